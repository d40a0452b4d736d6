//! Nothing outside the repository is read, printed or written, whatever leads there.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Repo, deployment, flux};

const OUTSIDE: &str = "leads outside";
const CHART: (&str, &str) = ("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 0.1.0}");

/// A git repository beside the folder `outside`, whose `web.yaml` would give a finding.
fn repo_with_neighbour(files: &[(&str, &str)]) -> Repo {
    let repo = Repo::new(files);
    repo.write("README", "");
    repo.commit();
    repo.write("../outside/web.yaml", &deployment("private", "REGISTRY/old:1", ""));
    repo.write("../outside/kustomization.yaml", "resources: [web.yaml]");
    repo
}

#[test]
fn a_link_that_leads_outside_is_unchecked_and_never_written() {
    let mut repo = repo_with_neighbour(&[]);
    repo.link("a.yaml", "../outside/web.yaml");
    repo.link("b.yaml", "a.yaml");
    repo.link("c.yaml", ".git/config");
    repo.link("folder", repo.path("../outside"));
    let before = repo.read("../outside/web.yaml");
    let expected = ["a.yaml", "b.yaml", "c.yaml", "folder"]
        .map(|name| format!("{name}:1 unchecked {OUTSIDE}"));
    repo.finds(&expected.each_ref().map(String::as_str));

    for (checked, expected) in
        [("a.yaml", 0), ("folder", 3), ("folder/", 3), ("folder/web.yaml", 3)]
            .map(|(path, at)| (path, &expected[at]))
    {
        repo.checked = checked;
        repo.finds(&[expected]);
    }
    for checked in ["", "a.yaml", "folder"] {
        repo.checked = checked;
        assert!(repo.fix(&["REGISTRY/old:1=REGISTRY/app:2"]).rewrites.is_empty());
    }
    assert_eq!(repo.read("../outside/web.yaml"), before);
}

#[test]
fn the_boundary_is_the_repository_or_else_the_path() {
    let mut repo = Repo::new(&[("shared/web.yaml", &deployment("web", "REGISTRY/old:1", ""))]);
    repo.link("apps/web.yaml", "../shared/web.yaml");
    repo.checked = "apps";
    repo.finds(&[&format!("apps/web.yaml:1 unchecked {OUTSIDE}")]);
    repo.commit();
    repo.finds(&["apps/web.yaml:9 image-platform"]);
}

#[test]
fn no_config_or_gitignore_from_outside_counts() {
    let bad = deployment("web", "REGISTRY/old:1", "");
    let mut repo = repo_with_neighbour(&[("apps/a/web.yaml", &bad)]);
    repo.checked = "apps";
    repo.write("../.tekrun.yaml", "ignore: [{rule: image-platform}]");
    repo.write("../outside/ignore", "*.yaml");
    for name in ["apps/a/.gitignore", ".gitignore"] {
        repo.link(name, repo.path("../outside/ignore"));
        repo.finds(&["apps/a/web.yaml:9 image-platform"]);
    }
    repo.link(".tekrun.yaml", "../.tekrun.yaml");
    repo.finds(&[
        "apps/a/web.yaml:9 image-platform",
        &format!(".tekrun.yaml:1 unchecked {OUTSIDE}"),
    ]);
}

#[test]
fn a_flux_path_that_leads_outside_is_unchecked() {
    let repo = repo_with_neighbour(&[("flux.yaml", &flux("../outside", ""))]);
    repo.finds(&[&format!("flux.yaml:5 unchecked {OUTSIDE}")]);
}

#[test]
fn git_runs_no_program_that_the_repository_names() {
    let job = |image| {
        deployment("load", image, "").replace("apps/v1\nkind: Deployment", "batch/v1\nkind: Job")
    };
    let repo = Repo::new(&[
        ("flux.yaml", &flux("./apps", "")),
        ("apps/job.yaml", &job("REGISTRY/app:1")),
        (".gitattributes", "* filter=own diff=own"),
    ]);
    repo.commit();
    let program = repo.path(".git/hooks/post-index-change");
    repo.write(".git/hooks/post-index-change", "#!/bin/sh\ntouch \"$0.ran\"\n");
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    for key in ["core.fsmonitor", "filter.own.clean", "filter.own.process", "diff.own.textconv"] {
        let mut git = Command::new("git");
        git.current_dir(repo.path("")).args(["config", key]).arg(&program);
        assert!(git.status().unwrap().success());
    }
    // git reads a file whose time has changed, to see whether its content has.
    fs::File::open(repo.path("flux.yaml")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    repo.write("apps/job.yaml", &job("REGISTRY/app:2"));
    repo.finds(&["apps/job.yaml:5 job-immutable"]);
    assert!(!program.with_extension("ran").exists());
}

#[test]
#[ignore = "needs kustomize"]
fn no_field_of_a_kustomization_leads_outside() {
    let repo = repo_with_neighbour(&[("own.yaml", &deployment("private", "REGISTRY/app:1", ""))]);
    let folder = repo.path("../outside").canonicalize().unwrap().display().to_string();
    let climb = "../".repeat(40);
    repo.link("link.txt", "../outside/web.yaml");
    repo.link("linked/kustomization.yaml", "../../outside/kustomization.yaml");
    let plugin = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: FILE}";
    let file_fields = [
        "resources: [FILE]",
        "Reſources: [FILE]",
        "patches: [{path: FILE}]",
        "patchesStrategicMerge: [FILE]",
        "configMapGenerator: [{name: a, files: [a=FILE]}]",
        "secretGenerator: [{name: a, envs: [FILE]}]",
        "replacements: [{path: FILE}]",
        "transformers: [FILE]",
        "openapi: {path: FILE}",
    ];
    let paths = [
        "../outside/web.yaml".into(),
        format!("{folder}/web.yaml"),
        format!("{climb}{folder}/web.yaml"),
        "link.txt".into(),
    ];
    let is_refused = |kustomization: &str, words: &str| {
        repo.write("kustomization.yaml", kustomization);
        let report = repo.check();
        let reasons = report
            .unchecked
            .iter()
            .filter(|gap| gap.place.file().ends_with("repo/kustomization.yaml"));
        assert_eq!(
            reasons.filter(|gap| gap.reason.contains(words)).count(),
            1,
            "{kustomization}: {report:#?}"
        );
        assert!(report.findings.is_empty(), "{kustomization}: {report:#?}");
    };
    for path in &paths {
        file_fields.iter().for_each(|field| is_refused(&field.replace("FILE", path), OUTSIDE));
        let inline = format!("resources: [own.yaml]\ntransformers:\n- |\n  {plugin}\n");
        is_refused(&inline.replace("FILE", path), "");
    }
    for base in [
        "../outside".into(),
        format!("{climb}{folder}"),
        format!("file://{folder}"),
        "linked".into(),
    ] {
        is_refused(&format!("resources: ['{base}']"), OUTSIDE);
        is_refused(&format!("components: ['{base}']"), OUTSIDE);
    }
    is_refused(&format!("helmCharts: [{{name: a, valuesFile: {}}}]", paths[1]), "`helmCharts`");
    repo.write("base/kustomization.yaml", &format!("resources: [{}]", paths[1]));
    is_refused("resources: [base]", OUTSIDE);
}

#[test]
#[ignore = "needs kustomize"]
fn a_kustomization_may_name_any_file_of_the_repository() {
    let plugin =
        "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: patch.txt}";
    let mut repo = repo_with_neighbour(&[
        ("shared/web.yaml", &deployment("web", "REGISTRY/old:1", "")),
        ("shared/api.yaml", &deployment("api", "REGISTRY/old:1", "")),
        ("base/kustomization.yaml", "resources: [../shared/web.yaml]"),
        (
            "top/kustomization.yaml",
            "resources: [base, ../shared/api.yaml]\ntransformers: [plugin.yaml]\nconfigMapGenerator: [{name: a, files: [../README]}]",
        ),
        ("top/plugin.yaml", plugin),
        ("top/patch.txt", &deployment("api", "REGISTRY/app:1", "")),
    ]);
    repo.link("top/base", "../base");
    repo.checked = "top";
    repo.finds(&["shared/web.yaml:9 image-platform"]);
    assert!(!repo.fix(&["REGISTRY/old:1=REGISTRY/app:2"]).report.has_errors());
}

#[test]
#[ignore = "needs helm"]
fn no_file_of_a_chart_leads_outside() {
    let template = deployment("web", "REGISTRY/app:{{ .Files.Get \"a/tag\" | default 1 }}", "");
    let chart = || repo_with_neighbour(&[CHART, ("chart/templates/web.yaml", &template)]);
    for (name, target) in [("a/tag", "web.yaml"), ("a", ""), ("values.yaml", "web.yaml")] {
        let repo = chart();
        repo.link(&format!("chart/{name}"), repo.path("../outside").join(target));
        let report = repo.check();
        assert!(report.unchecked[0].reason.contains("helm cannot render"), "{report:#?}");
        assert!(
            report.checked == 0 && report.unchecked.iter().all(|gap| gap.reason.contains(OUTSIDE))
        );
    }

    let repo = chart();
    repo.write("shared/tag", "none");
    repo.link("chart/a", "../shared");
    repo.write("chart/.helmignore", "venv/");
    repo.link("chart/venv/python", repo.path("../outside/web.yaml"));
    repo.write("../outside/schema.json", "false");
    let schema =
        format!(r#"{{"$ref": "file://{}"}}"#, repo.path("../outside/schema.json").display());
    repo.write("chart/values.schema.json", &schema);
    repo.finds(&["chart/templates/web.yaml:9 image-missing app:none"]);

    repo.write("../outside/Chart.yaml", "{apiVersion: v2, name: part, version: 0.1.0}");
    let dependency =
        "dependencies: [{name: part, version: 0.1.0, repository: 'file://../../outside'}]}";
    repo.write(CHART.0, &CHART.1.replace('}', &format!(", {dependency}")));
    repo.finds(&["chart/Chart.yaml:1 unchecked a dependency is not in"]);
}

#[test]
#[ignore = "needs kustomize and helm"]
fn no_value_is_repeated_from_a_renderers_error() {
    let generator = ("kustomization.yaml", "secretGenerator: [{name: a, envs: [a.env]}]");
    let values = ("chart/values.yaml", "a: hunter2");
    for (files, words) in [
        (&[generator, ("a.env", "hunter2\nhunter2")][..], "one key twice"),
        (
            &[("kustomization.yaml", "resources: [a.txt]"), ("a.txt", "a: *hunter2")],
            "not valid YAML",
        ),
        (
            &[CHART, values, ("chart/templates/a.yaml", "\n{{ fail .Values.a }}")],
            "`fail` (a.yaml:2)",
        ),
        (
            &[CHART, values, ("chart/templates/a.yaml", "a: *{{ .Values.a }}")],
            "not valid YAML (a.yaml)",
        ),
    ] {
        let report = Repo::new(files).check();
        let reason = &report.unchecked[0].reason;
        assert!(reason.contains(words) && !reason.contains("hunter2"), "{reason}");
    }
}
