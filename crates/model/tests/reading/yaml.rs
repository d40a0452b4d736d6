//! The tree: its values, as `kubectl` gives them, and its spans.

use serde_json::{Value as Json, json};
use tekrun_model::Source;
use tekrun_model::yaml::{Content, Node, parse};

use crate::{messages, source};

pub(crate) fn to_json(node: &Node) -> Json {
    match &node.content {
        Content::Null => Json::Null,
        Content::Bool(value) => json!(value),
        Content::Integer(number) => json!(number),
        Content::Float(number) => json!(number),
        Content::String(text) => json!(**text),
        Content::Sequence(items) => items.iter().map(to_json).collect(),
        Content::Mapping(entries) => {
            entries.iter().map(|entry| (&*entry.key, to_json(&entry.value))).collect()
        }
    }
}

pub(crate) fn values(source: &Source) -> Vec<Json> {
    let stream = parse(source);
    assert!(!stream.diagnostics.iter().any(|found| found.is_error()), "{:?}", stream.diagnostics);
    stream.documents.iter().map(to_json).collect()
}

#[test]
fn values_are_those_of_kubectl() {
    for (written, expected) in [
        (
            "[y, Yes, ON, true, n, No, off, FALSE]",
            json!([true, true, true, true, false, false, false, false]),
        ),
        ("[yEs, 'yes', \"null\", ~, Null]", json!(["yEs", "yes", "null", null, null])),
        (
            "[0755, 0o7, 089, 0x1F, -0x10, 0b11, 1_000, +1, 0]",
            json!([493, 7, 89, 31, -16, 3, 1000, 1, 0]),
        ),
        ("[1.0, 1e3, 5., -0.0, .5, 1.10, 1_0.5]", json!([1, 1000, 5, 0, 0.5, 1.1, 10.5])),
        ("[9223372036854775807, 18446744073709551615]", json!([i64::MAX, 1.8446744073709552e19])),
        (
            "[1e999, _1, ._5, 1:30, 1.2.3, -inf, 0x, +]",
            json!(["1e999", "_1", "._5", "1:30", "1.2.3", "-inf", "0x", "+"]),
        ),
        ("[2001-01-01, 2001-12-14t21:59:43Z]", json!(["2001-01-01", "2001-12-14t21:59:43Z"])),
        (
            "[!!str 1, !!int '1', !!float 1, !!bool 'yes', !own 1, ! 1]",
            json!(["1", 1, 1, true, "1", "1"]),
        ),
        ("[!!binary aGk=, !!timestamp 2001-01-01]", json!(["hi", "2001-01-01"])),
        (
            "{on: a, 0x10: b, 1.50: c, '<<': d}",
            json!({"true": "a", "16": "b", "1.5": "c", "<<": "d"}),
        ),
        ("{<<: [{a: 1}, {a: 2, b: 2}], c: 3}", json!({"a": 1, "b": 2, "c": 3})),
        ("{a: 9, <<: {a: 1, b: 1}, b: 9}", json!({"a": 1, "b": 9})),
        ("{a: 1, a: 2}", json!({"a": 2})),
        ("[&a {b: c}, *a]", json!([{"b": "c"}, {"b": "c"}])),
        ("|\n  no line end", json!("no line end\n")),
        ("|\r\n  a\r\n  b\r\n", json!("a\nb\n")),
        ("[apply, -f, -, {a: -}, -]", json!(["apply", "-f", "-", {"a": "-"}, "-"])),
        ("[\"\u{e9}\\'s \\\\' \\\"\\'\", '\\']#\u{e9}", json!(["\u{e9}'s \\' \"'", "\\"])),
        ("|#c\n  a", json!("a\n")),
        ("a\tb", json!("a\tb")),
        ("", Json::Null),
    ] {
        assert_eq!(
            values(&source(&format!("v: {written}"))),
            [json!({"v": expected})],
            "{written}"
        );
    }
}

#[test]
fn documents_are_found_in_every_form_of_file() {
    let both = [json!({"a": "\u{e9}\u{1f600}"}), json!({"b": 2})];
    let yaml =
        "\u{feff}# c\r\n---\r\n---\r\na: \u{e9}\u{1f600}\r\n--- # c\r\nb: 2\r\n...\r\n---\r\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| yaml.encode_utf16().flat_map(unit).collect();
    for bytes in [
        Vec::from(yaml),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        "%YAML 1.1\n---\na: \u{e9}\u{1f600}\n---\nb: 2".into(),
        "{\n\t\"a\":\t\"\\u00e9\\ud83d\\ude00\"\n}\n {\"b\":2}".into(),
        "{\"a\": \"\u{e9}\u{1f600}\"}\n---\n{b: 2}".into(),
    ] {
        assert_eq!(values(&Source::new("a", bytes).unwrap()), both);
    }
}

#[test]
fn spans_are_bytes_of_the_file() {
    let text = "\u{feff}\u{e9}: 1\r\n---\r\nplain: &a \u{1f600} b # c\r\n'quoted': \"x\" # c\r\n\
                flow: [1, {a: b}] # c\r\nblock:\r\n  - a\r\n  - b: c # d\r\nalias: *a\r\n";
    let source = source(text);
    let documents = parse(&source).documents;
    assert_eq!(&text[documents[0].span.clone()], "\u{e9}: 1");
    let entries = documents[1].entries().iter();
    let written: Vec<_> = entries
        .map(|entry| (&text[entry.key_span.clone()], &text[entry.value.span.clone()]))
        .collect();
    let expected = [
        ("plain", "\u{1f600} b"),
        ("'quoted'", "\"x\""),
        ("flow", "[1, {a: b}]"),
        ("block", "- a\r\n  - b: c"),
        ("alias", "\u{1f600} b"),
    ];
    assert_eq!(written, expected);
    assert_eq!(source.position(documents[0].entries()[0].value.span.start), (1, 4));
}

#[test]
fn bytes_that_are_not_text_are_refused_at_their_place() {
    for (bytes, place) in [
        (&b"a: b\nc: \xe9\n"[..], "2:4"),
        (b"\xff\xfea\0\x00\xd8", "1:2"),
        (b"\xfe\xff\0", "1:1"),
        (b"a: b\n\0c: d", "2:1"),
    ] {
        let error = Source::new("a", bytes).unwrap_err();
        assert!(
            error.to_string().starts_with(&format!("a:{place}: the file is not text")),
            "{error}"
        );
        assert!(error.sensitive);
    }
    assert!(messages("a: b\n\x01c: d")[0].starts_with("test.yaml:2:1: YAML does not allow"));
}

#[test]
fn a_text_is_encoded_as_its_file_was() {
    let text = "\u{feff}a: \u{e9}\u{1f600}\r\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    for bytes in [Vec::from(text), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let source = Source::new("a", bytes.clone()).unwrap();
        assert_eq!(source.encode(source.text()), bytes);
    }
}

#[test]
fn a_line_is_secret_by_its_own_words_or_by_where_it_stands() {
    let pod = "apiVersion: v1\nkind: Pod\n";
    let unit = "[Service]\n";
    // Each line with HIDDEN is to be secret, and none with SHOWN.
    for (head, body) in [
        (
            pod,
            "env:\n- name: A\n  value: @HIDDEN\n# a\n- name: B\n  value: |\n    HIDDEN\nargs: SHOWN",
        ),
        (pod, "  env:\n    - name: A\n value: HIDDEN"),
        (pod, "  env:\n    - name: A\n\tvalu: HIDDEN"),
        (pod, "- env: [{name: A, value: HIDDEN}]\n  image: example.com/secrets:SHOWN"),
        (pod, "- name: apiToken\n  type: string\n  default: HIDDEN\n- name: b\n  default: SHOWN"),
        (pod, "- value: HIDDEN\n  name: db-pass"),
        (pod, "params: [{name: token, value: HIDDEN}]"),
        (pod, "args:\n- --api-key\n- HIDDEN\n- SHOWN"),
        (pod, "script: |\n  curl -u me:HIDDEN\n  true\n  mkdir -p SHOWN\n  mysql -pHIDDEN"),
        (pod, "url: https://HIDDEN@example.com\nb: postgres://me:a/HIDDEN@db\nc: ssh://git@SHOWN"),
        (pod, "a: HIDDEN0aaaaaaaaaaaaaaaaaaaaaaaa\nsecretName: SHOWN"),
        (pod, "\"env\": [\n{\n\"a\": \"HIDDEN\"\n}],\n\"args\": \"SHOWN\""),
        (pod, "data:\n  a: HIDDEN"),
        ("apiVersion: v1\nkind: ConfigMap\n", "data:\n  a: SHOWN\n  dbPwd: HIDDEN"),
        ("apiVersion: v1\n", "secretGenerator:\n- name: a\n  literals:\n  - a=b\n  - c=HIDDEN"),
        ("apiVersion: v2\nkind: HelmRelease\n", "values:\n  db: HIDDEN\n  image: SHOWN"),
        ("", "db: @HIDDEN\nlist:\n- a\n- HIDDEN\ntag: SHOWN"),
        ("", "a: HIDDEN\nkind: Secret\n---\napiVersion: SHOWN"),
        ("", r#"{"apiVersion":"v1","env":[{"name":"A","value":"HIDDEN"}]}"#),
        (unit, "Environment=A=a \\\n\n B=b \\\n C=HIDDEN\nExecStart=/SHOWN"),
        (unit, "SetCredential=a:HIDDEN\nUser=SHOWN\nExecStart=docker run -e A=HIDDEN"),
    ] {
        let source = source(&format!("{head}{body}"));
        for (word, is_secret) in [("HIDDEN", true), ("SHOWN", false)] {
            for (offset, _) in source.text().match_indices(word) {
                let line = source.slice(&source.line_span(offset));
                assert_eq!(source.may_be_secret(offset), is_secret, "{line:?} in {body:?}");
            }
        }
    }
}
