//! Jobs that cannot be updated.

use crate::support::{Repo, flux};

fn job(metadata: &str, container: &str) -> String {
    format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: load{metadata}}}\nspec:\n  template:\n    spec:\n      \
         containers: [{{name: a, {container}}}]\n"
    )
}

#[test]
fn a_template_differs_only_where_the_api_server_would_say_so() {
    let before = "image: 'REGISTRY/app:1', resources: {limits: {cpu: 0.5}}";
    let repo =
        Repo::new(&[("flux.yaml", &flux("./apps", "")), ("apps/old-name.yaml", &job("", before))]);
    repo.commit();
    std::fs::remove_file(repo.path("apps/old-name.yaml")).unwrap();
    let same = "resources: {limits: {cpu: 500m}}, imagePullPolicy: IfNotPresent, env: [], image: 'REGISTRY/app:1'";
    repo.write("apps/a.yaml", &job(", namespace: default", same));
    repo.finds(&[]);
    let other = before.replace("0.5", "1");
    repo.write("apps/a.yaml", &job("", &other));
    repo.finds(&["apps/a.yaml:5 job-immutable runs again"]);
    repo.write(
        "apps/a.yaml",
        &job(", annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}", &other),
    );
    repo.finds(&[]);
}

#[test]
fn a_fix_that_leaves_a_job_stuck_says_so() {
    let argo = ", annotations: {argocd.argoproj.io/sync-wave: '1'}";
    let repo = Repo::new(&[("a.yaml", &job(argo, "image: 'REGISTRY/app:1'"))]);
    repo.commit();
    let repair = repo.fix(&["REGISTRY/app:1=REGISTRY/app:2"]);
    assert!(repair.report.has_errors());
    assert!(
        matches!(&repair.reruns[..], [words] if words.contains("`load`") && words.contains("runs again"))
    );
}

#[test]
fn a_base_that_is_no_commit_is_refused() {
    let mut repo = Repo::new(&[("a.yaml", "")]);
    repo.base = Some("--output=x");
    assert!(repo.try_check().unwrap_err().to_string().contains("needs a git repository"));
    repo.commit();
    assert!(repo.try_check().unwrap_err().to_string().contains("no commit `--output=x`"));
}
