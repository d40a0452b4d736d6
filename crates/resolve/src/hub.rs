//! The resolver `hub`: a package of Artifact Hub, or of a Tekton Hub.

use reqwest::Url;
use serde::Deserialize;
use tekrun_model::{Source, yaml};

use crate::failure::{Failure, Result};
use crate::fetcher::{Means, Resolver};
use crate::inquiry::{CONFIG_MAPS, Inquiry, missing};
use crate::version::{Constraint, Version};
use crate::web::{self, Web};
use crate::{Content, Namespace};

const ARTIFACT_HUB: &str = "https://artifacthub.io";

pub(crate) struct Hub {
    is_artifact_hub: bool,
    /// The package on each server, in the order in which they are tried.
    packages: Vec<Url>,
    version: String,
}

/// Either hub's answer, about a package or about one version of it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Package {
    available_versions: Vec<Listed>,
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    versions: Vec<Listed>,
    #[serde(alias = "manifestRaw")]
    yaml: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    version: String,
    prerelease: bool,
}

/// The param `url`, or else the setting, the environment variable or the default.
fn servers(inquiry: &Inquiry<'_, impl Namespace>, hub: &str) -> Result<Vec<Url>> {
    let variable = format!("{}_HUB_API", hub.to_uppercase());
    let listed = inquiry.setting(&format!("{hub}-hub-urls")).and_then(|text| {
        let list = yaml::parse(&Source::new("", text).ok()?).documents.pop()?;
        let urls =
            Vec::from_iter(list.items().iter().filter_map(|it| it.as_str().map(str::to_owned)));
        (!urls.is_empty()).then_some(urls)
    });
    let by_default = (std::env::var(&variable).ok().filter(|url| !url.is_empty()))
        .or((hub == "artifact").then(|| ARTIFACT_HUB.to_owned()));
    let urls =
        inquiry.param("url").map(|url| vec![url]).or(listed).or(by_default.map(|it| vec![it]));
    let urls = urls.ok_or_else(|| {
        let remedy = format!("use `type: artifact`, or give the param `url`, or set {variable}");
        Failure::lasting("no Tekton Hub is known", remedy)
    })?;
    urls.iter().map(|url| web::address(url.trim())).collect()
}

impl Resolver for Hub {
    const SETTINGS: &str = CONFIG_MAPS[4];
    const PARAMS: &[&str] = &["name", "version", "kind", "catalog", "type", "url"];

    async fn new(inquiry: &mut Inquiry<'_, impl Namespace>, _: &Means) -> Result<Self> {
        let (name, version, kind) =
            (inquiry.required("name")?, inquiry.required("version")?, inquiry.kind()?);
        let hub = inquiry.param_or("type", "default-type").unwrap_or("artifact".to_owned());
        let (setting, catalog) = match (&*hub, &*kind) {
            ("tekton", _) => ("default-tekton-hub-catalog", Some("Tekton")),
            ("artifact", "task") => {
                ("default-artifact-hub-task-catalog", Some("tekton-catalog-tasks"))
            }
            ("artifact", "pipeline") => {
                ("default-artifact-hub-pipeline-catalog", Some("tekton-catalog-pipelines"))
            }
            ("artifact", _) => ("", None),
            _ => {
                let cause = format!("`{hub}` is not a type of hub");
                return Err(Failure::certain(cause, "write `artifact` or `tekton`"));
            }
        };
        let catalog = inquiry.param_or("catalog", setting).or(catalog.map(str::to_owned));
        let (catalog, repository) =
            (catalog.ok_or_else(|| missing("catalog"))?, format!("tekton-{kind}"));
        let is_artifact_hub = hub == "artifact";
        let path = match is_artifact_hub {
            true => vec!["api", "v1", "packages", &repository, &catalog, &name],
            false => vec!["v1", "resource", &catalog, &kind, &name],
        };
        let packages =
            servers(inquiry, &hub)?.iter().map(|it| web::below(it, path.clone())).collect();
        Ok(Self { is_artifact_hub, packages, version })
    }

    /// A catalog mends a version in place.
    fn is_pinned(&self) -> bool {
        false
    }

    async fn fetch(&self, means: &Means) -> Result<Content> {
        let mut outcome = Err(missing("url"));
        for package in &self.packages {
            outcome = self.fetch_from(package, &means.web).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

impl Hub {
    async fn fetch_from(&self, package: &Url, web: &Web) -> Result<Content> {
        let version = self.choose(package, web).await?;
        let ending = (!self.is_artifact_hub).then_some("yaml");
        let url = web::below(package, [&*version].into_iter().chain(ending));
        let Package { data, .. } = web.json(url.clone(), None).await?;
        let content = Content::at(web::without_login(url.as_str()), data.yaml.into_bytes())?;
        Ok(content.pinned_by("version", version))
    }

    /// Artifact Hub writes a version with three parts, and Tekton Hub with two.
    async fn choose(&self, package: &Url, web: &Web) -> Result<String> {
        let parts = if self.is_artifact_hub { 3 } else { 2 };
        let Some(constraint) = Constraint::parse(&self.version) else {
            return Ok(self.version.clone());
        };
        if let Some(version) = constraint.exact() {
            return Ok(version.cut(parts));
        }
        let Package { available_versions, data } = web.json(package.clone(), None).await?;
        let released = available_versions.iter().chain(&data.versions).filter(|it| !it.prerelease);
        let allowed = released
            .filter_map(|it| Version::parse(&it.version))
            .filter(|it| constraint.allows(it));
        allowed.max_by(Version::compare).map(|newest| newest.cut(parts)).ok_or_else(|| {
            let cause = format!("the hub has no version that fits `{}`", self.version);
            Failure::certain(cause, "correct the param `version`")
        })
    }
}
