//! Large input is read, and input past the bounds is refused, on a test thread's small stack.

use tekrun_model::yaml::MAX_DEPTH;
use tekrun_model::{Resource, Source};

use crate::{admitted, messages, object, reading};

fn assert_refused(text: &str, cause: &str) {
    let found = messages(text);
    assert!(matches!(&found[..], [only] if only.contains(cause)), "{found:?}");
}

#[test]
fn a_file_has_a_largest_size() {
    assert!(Source::new("a", vec![b' '; Source::MAX_BYTES]).is_ok());
    let error = Source::new("a", vec![b' '; Source::MAX_BYTES + 1]).unwrap_err();
    assert_eq!(error.to_string(), "a:1:1: the file is larger than 32 MiB; split it up");
}

#[test]
fn nesting_has_a_greatest_depth() {
    let flow = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let block = |depth| "- ".repeat(depth);
    let json = |depth| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    for nested in [flow, block, json] as [fn(usize) -> String; 3] {
        assert_eq!(admitted(&nested(MAX_DEPTH)), Resource::NotAnObject);
        assert_refused(&nested(MAX_DEPTH + 1), "nest more than 200");
        assert_refused(&nested(100_000), "nest more than 200");
    }
    assert_refused(&format!("- &a {}\n- [*a]", flow(MAX_DEPTH - 1)), "nest more than 200");
}

#[test]
fn the_deepest_objects_are_read() {
    let nest = |inner| format!("{{tasks: [{{name: a, pipelineSpec: {inner}}}]}}");
    let pipelines = |depth| (1..depth).fold("{description: a}".to_owned(), |inner, _| nest(inner));
    admitted(&object("v1beta1", "Pipeline", &pipelines(16)));
    assert_refused(&object("v1", "Pipeline", &pipelines(17)), "pipelines nest more than 16 deep");
    assert_refused(&object("v1beta1", "Pipeline", &pipelines(MAX_DEPTH / 3)), "more than 16");
    let value = format!("{}{}", "[".repeat(MAX_DEPTH - 4), "]".repeat(MAX_DEPTH - 4));
    let spec = format!("{{taskRef: {{name: a}}, params: [{{name: a, value: {value}}}]}}");
    admitted(&object("v1", "TaskRun", &spec));
}

#[test]
fn aliases_have_a_greatest_expansion() {
    let level = |n: usize| format!("- &a{} [{}]\n", n + 1, format!("*a{n}, ").repeat(10));
    let laughs = format!("- &a0 ha\n{}", (0..30).map(level).collect::<String>());
    assert_refused(&laughs, "aliases expand to more than 32 MiB");
    let long = format!("- &a {}\n{}", "a".repeat(1 << 16), "- *a\n".repeat(300));
    assert_eq!(admitted(&long), Resource::NotAnObject);
    assert_refused(&[&*long; 3].join("---\n"), "aliases expand");
}

#[test]
fn annotations_and_data_have_a_largest_size() {
    let head = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";
    assert_refused(&format!("{head}  annotations: {{a: {}}}", "a".repeat(256 << 10)), "too long");
    assert_refused(&format!("{head}data: {{a: a{}}}", "a".repeat(1 << 20)), "larger than");
}

#[test]
fn a_deep_cel_expression_is_refused() {
    let task = |cel: &str| {
        object("v1", "Task", &format!("{{steps: [{{image: a, when: [{{cel: \"{cel}\"}}]}}]}}"))
    };
    let parentheses = |depth| format!("{}true{}", "(".repeat(depth), ")".repeat(depth));
    admitted(&task(&parentheses(90)));
    admitted(&task(&["'a' == 'b'"; 50].join(" || ")));
    for cel in [
        parentheses(5000),
        "[".repeat(5000),
        format!("1{}", "+1".repeat(5000)),
        format!("[]{}", "[0]".repeat(5000)),
        format!("a{}", ".a".repeat(5000)),
        format!("{}1", "true?1:".repeat(5000)),
        "a".repeat(200_000),
    ] {
        assert_refused(&task(&cel), "invalid CEL expression");
    }
}

#[test]
fn a_long_chain_of_tasks_is_checked_to_its_end() {
    let chain = |first: &str| {
        let task = |n: usize| {
            let value = format!("$(tasks.t{}.results.r)", n - 1);
            format!(
                "\n  - {{name: t{n}, taskRef: {{name: a}}, params: [{{name: a, value: {value}}}]}}"
            )
        };
        let rest: String = (1..3000).rev().map(task).collect();
        let spec = format!("\n  tasks:{rest}\n  - {{name: t0, taskRef: {{name: a}}, {first}}}");
        object("v1", "Pipeline", &spec)
    };
    admitted(&chain(""));
    assert_refused(&chain("runAfter: [t1]"), "cycle: `t1` waits for `t0` waits for `t1`");
    assert_refused(&chain("runAfter: [t2999]"), "`t2992` waits for 2992 more tasks");
}

#[test]
fn diagnostics_have_a_greatest_number() {
    let fields: String = (0..1500).map(|n| format!("\n  f{n}: a\n  f{n}: a")).collect();
    let diagnostics = reading(&object("v1", "Task", &fields)).diagnostics;
    assert_eq!(diagnostics.iter().filter(|found| found.is_error()).count(), 1000);
    assert_eq!(diagnostics.len(), 2000);
}
