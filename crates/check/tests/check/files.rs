//! Which files are read, what configures a check, and the forms of its report.

use serde_json::json;
use tekrun_check::output;

use crate::support::{Repo, deployment};

#[test]
fn what_is_not_for_tekrun_is_passed_over() {
    let bad = deployment("web", "REGISTRY/old:1", "");
    let repo = Repo::new(&[
        (".gitignore", "build/\n"),
        ("build/a.yaml", &bad),
        (".tekton/a.yaml", &bad),
        ("notes.md", &bad),
        ("tsconfig.json", "{// a comment\n}"),
        ("vendor/.travis.yml", "- [[ a ]] || b"),
        ("play.yml", "{% if a %}\nb: c\n{% endif %}"),
        ("other.yaml", "? [a, b]\n: .inf"),
        ("org.example.service", "[D-BUS Service]\nExec=/bin/a\nUser=root"),
        ("eclipse.target", "<?xml version=\"1.0\"?>"),
        ("masked.service", ""),
    ]);
    repo.finds(&[".tekton/a.yaml:9 image-platform"]);
}

#[test]
fn an_ordinary_file_reads_like_a_clean_one() {
    let clean = deployment("web", "REGISTRY/old:1", "");
    let item = r#"{"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "REGISTRY/old:1"}]}}"#;
    let repo = Repo::new(&[
        ("é.yaml", &format!("\u{feff}{}---\r\n", clean.replace('\n', "\r\n"))),
        (
            "b.json",
            &format!("{{\"apiVersion\": \"v1\", \"kind\": \"PodList\", \"items\": [\n{item}]}}"),
        ),
        ("c.json", "{\"apiVersion\": \"v1\",\n\"kind\": \"Pod\",\n}"),
    ]);
    repo.finds(&["b.json:2 image-platform", "c.json:3 yaml JSON", "é.yaml:9 image-platform"]);
}

#[test]
fn a_mistake_in_the_config_file_names_its_line_and_remedy() {
    for (config, words) in [
        ("\nnode: [amd64]", ":2:1: unknown key `node`; did you mean `nodes`?"),
        ("nodes: [x86_64]", "write `amd64`"),
        ("nodes: amd64", "must be a list"),
        ("engine: argo", "use one of `tekrun`, `tekton`"),
        ("ignore: [{rule: image-platfrom}]", "did you mean `image-platform`?"),
        ("ignore: [{path: 'a/{'}]", "write a glob"),
    ] {
        let error = Repo::new(&[(".tekrun.yaml", config)]).try_check().unwrap_err().to_string();
        assert!(error.contains(".tekrun.yaml") && error.contains(words), "{error}");
    }
}

#[test]
fn only_two_stars_cross_a_slash() {
    let bad = deployment("web", "REGISTRY/old:1", "");
    let config = "ignore: [{rule: image-platform, path: 'a/*.yaml'}]";
    let repo = Repo::new(&[(".tekrun.yaml", config), ("a/x.yaml", &bad), ("a/b/x.yaml", &bad)]);
    repo.finds(&["a/b/x.yaml:9 image-platform"]);
}

#[test]
fn a_users_text_stays_text_in_every_format() {
    let bad = deployment("\"[a](b)%0A\\n::error::\"", "REGISTRY/old:1", "");
    let report = Repo::new(&[("a, b:c.yaml", &bad)]).check();
    let annotations = output::github(&report);
    assert!(annotations.lines().count() == 1 && annotations.contains("%250A%0A"), "{annotations}");
    assert!(
        annotations.contains("a%2C b%3Ac.yaml,line=9,col=18,title=image-platform::"),
        "{annotations}"
    );

    let sarif = output::sarif(&report);
    let result = &sarif["runs"][0]["results"][0];
    let location = &result["locations"][0]["physicalLocation"];
    assert_eq!(
        (&result["ruleId"], &location["region"]["startLine"]),
        (&json!("image-platform"), &json!(9))
    );
    assert!(location["artifactLocation"]["uri"].as_str().unwrap().ends_with("/a%2C%20b%3Ac.yaml"));
    assert!(result["message"]["text"].as_str().unwrap().contains(r"\[a\](b)"));
}
