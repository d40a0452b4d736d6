//! The resolver `git`: a file of a repository, by git's own protocol or through a forge's API.

mod forge;
mod pack;
mod program;
mod tree;
mod wire;

use self::forge::Forge;
use crate::content::provenance;
use crate::failure::{Failure, Result};
use crate::fetcher::{Means, Resolver};
use crate::inquiry::{CONFIG_MAPS, Inquiry, unset};
use crate::web::without_login;
use crate::{Content, Namespace};

const DEFAULT_URL: &str = "https://github.com/tektoncd/catalog.git";
/// The user that goes with a token. Forges look at the token alone.
const USER: &str = "git";

pub(crate) struct Git {
    repository: Repository,
    wanted: Wanted,
    /// Whether the params alone say which file is meant.
    is_explicit: bool,
}

enum Repository {
    Cloned(Remote),
    OnForge(Box<Forge>),
}

struct Remote {
    url: String,
    token: Option<String>,
}

struct Wanted {
    revision: String,
    path: String,
}

/// A file, and the commit that it is from.
struct File {
    commit: String,
    bytes: Vec<u8>,
}

impl Wanted {
    fn is_commit(&self) -> bool {
        [40, 64].contains(&self.revision.len())
            && self.revision.bytes().all(|it| it.is_ascii_hexdigit())
    }

    fn no_such_revision(&self) -> Failure {
        let cause = format!("the repository has no revision `{}`", self.revision);
        Failure::certain(cause, "set the param `revision` to a branch, a tag or a whole commit id")
    }

    fn no_such_file(&self) -> Failure {
        let cause = format!("the revision `{}` has no file `{}`", self.revision, self.path);
        Failure::certain(cause, "correct the param `pathInRepo`")
    }
}

/// As in Tekton, a repository is on a server: a path, `file:` and git's helpers such as `ext::` are
/// refused.
fn check_url(url: &str) -> Result<()> {
    let is_on_server = match url.split_once("://") {
        Some((scheme, _)) => matches!(scheme, "http" | "https" | "ssh" | "git"),
        None => {
            url.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'))
        }
    };
    if is_on_server && !url.starts_with('-') && !url.contains(char::is_control) {
        return Ok(());
    }
    let cause = format!("`{}` is not the address of a repository on a server", without_login(url));
    Err(Failure::certain(cause, "write one such as `https://HOST/TEAM/REPOSITORY.git`"))
}

fn wanted(inquiry: &Inquiry<'_, impl Namespace>) -> Result<Wanted> {
    let revision = inquiry.param_or("revision", "default-revision").unwrap_or("main".to_owned());
    let is_odd = |it: char| it.is_control() || " :*?[^~\\".contains(it);
    if revision.starts_with(['-', '+']) || revision.contains(is_odd) || revision.contains("..") {
        let cause = format!("`{revision}` is not the name of a revision");
        return Err(Failure::certain(cause, "write a branch, a tag or a whole commit id"));
    }
    let written = inquiry.required("pathInRepo")?;
    let parts = Vec::from_iter(written.split('/').filter(|part| !matches!(*part, "" | ".")));
    if parts.contains(&"..") || written.contains(char::is_control) {
        let cause = format!("`{written}` is not a path inside a repository");
        return Err(Failure::certain(cause, "write the param `pathInRepo` without `..`"));
    }
    Ok(Wanted { revision, path: parts.join("/") })
}

/// Of settings for several forges, written `KEY.SETTING`, leaves those that `configKey` chooses.
fn choose_settings(inquiry: &mut Inquiry<'_, impl Namespace>) -> Result<()> {
    let key = inquiry.param("configKey").unwrap_or("default".to_owned());
    let chosen = inquiry.settings.iter().flatten().filter_map(|(name, value)| {
        let (owner, name) = name.split_once('.').unwrap_or(("default", name));
        (owner == key).then(|| (name.to_owned(), value.clone()))
    });
    let chosen = crate::Settings::from_iter(chosen);
    if chosen.is_empty() && key != "default" {
        let remedy = format!("add them to the ConfigMap `{}`", Git::SETTINGS);
        return Err(Failure::lasting(
            format!("there are no settings for the configKey `{key}`"),
            remedy,
        ));
    }
    inquiry.settings = Some(chosen);
    Ok(())
}

/// The token in the Secret that one param names, under the key that another does.
async fn token(inquiry: &mut Inquiry<'_, impl Namespace>, param: &str) -> Result<Option<String>> {
    let Some(secret) = inquiry.param(param) else { return Ok(None) };
    let key = inquiry.param(&format!("{param}Key")).unwrap_or("token".to_owned());
    inquiry.password(None, (&secret, &key)).await
}

impl Resolver for Git {
    const SETTINGS: &str = CONFIG_MAPS[1];
    const PARAMS: &[&str] = &[
        "url",
        "revision",
        "pathInRepo",
        "gitToken",
        "gitTokenKey",
        "repo",
        "org",
        "token",
        "tokenKey",
        "serverURL",
        "scmType",
        "configKey",
    ];

    async fn new(inquiry: &mut Inquiry<'_, impl Namespace>, _: &Means) -> Result<Self> {
        choose_settings(inquiry)?;
        let wanted = wanted(inquiry)?;
        let repository = match (inquiry.param("url"), inquiry.param("repo")) {
            (Some(_), Some(_)) => {
                let remedy = "keep `url` to clone, or `repo` to use the forge's API";
                return Err(Failure::certain("the params `url` and `repo` are both set", remedy));
            }
            (None, Some(name)) => {
                let owner = inquiry.param_or("org", "default-org").ok_or_else(|| unset("org"))?;
                Repository::OnForge(Forge::new(inquiry, owner, name).await?.into())
            }
            (url, None) => {
                let url = url.or(inquiry.setting("default-url")).unwrap_or(DEFAULT_URL.to_owned());
                check_url(&url)?;
                Repository::Cloned(Remote { url, token: token(inquiry, "gitToken").await? })
            }
        };
        let is_explicit = ["url", "revision"].iter().all(|it| inquiry.param(it).is_some());
        Ok(Self { repository, wanted, is_explicit })
    }

    fn is_pinned(&self) -> bool {
        self.wanted.is_commit()
    }

    async fn fetch(&self, means: &Means) -> Result<Content> {
        let Self { repository, wanted, is_explicit } = self;
        let (url, file) = match repository {
            Repository::OnForge(forge) => {
                (forge.clone_url(), forge.fetch(wanted, &means.web).await)
            }
            Repository::Cloned(remote) if means.own_logins.is_some() => {
                (remote.url.clone(), program::fetch(remote, wanted).await)
            }
            Repository::Cloned(remote) => {
                (remote.url.clone(), wire::fetch(remote, wanted, &means.web).await)
            }
        };
        let File { commit, bytes } =
            file.map_err(|it| if *is_explicit { it } else { it.in_doubt() })?;
        let (url, Wanted { revision, path }) = (without_login(&url), wanted);
        let algorithm = if commit.len() == 64 { "sha256" } else { "sha1" };
        let source = provenance(format!("git+{url}"), &format!("{algorithm}:{commit}"), path);
        let content = Content::new(format!("{url}@{revision}#{path}"), bytes, Some(source))?;
        Ok(content.pinned_by("revision", commit))
    }
}
