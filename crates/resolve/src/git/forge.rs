//! Fetches through the API of GitHub, GitLab, Gitea or Bitbucket.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Url;
use serde::Deserialize;

use super::{File, Wanted, token};
use crate::Namespace;
use crate::failure::{Failure, Result};
use crate::inquiry::{Inquiry, unset};
use crate::web::{self, Call, Login, Web};

#[derive(Clone, Copy, PartialEq)]
enum Make {
    GitHub,
    GitLab,
    Gitea,
    BitbucketServer,
    BitbucketCloud,
}

pub(super) struct Forge {
    make: Make,
    /// Where its pages and its repositories are.
    site: Url,
    /// The repository in its API.
    api: Url,
    owner: String,
    name: String,
    login: Option<Login>,
}

#[derive(Deserialize)]
struct Commit {
    #[serde(alias = "id", alias = "hash")]
    sha: String,
}

#[derive(Deserialize)]
struct Encoded {
    content: String,
}

impl Make {
    fn parse(text: &str) -> Result<Self> {
        Ok(match text {
            "github" => Self::GitHub,
            "gitlab" => Self::GitLab,
            "gitea" => Self::Gitea,
            "stash" | "bitbucketserver" => Self::BitbucketServer,
            "bitbucket" | "bitbucketcloud" => Self::BitbucketCloud,
            _ => {
                let remedy = "write github, gitlab, gitea, bitbucketserver or bitbucketcloud, or clone by `url`";
                return Err(Failure::lasting(format!("tekrun knows no scmType `{text}`"), remedy));
            }
        })
    }

    /// The site and the root of the API, for a server as users write it: either of the two.
    fn addresses(self, server: Option<&str>) -> Result<(Url, Url)> {
        let (public, root) = match self {
            Self::GitHub => (Some("github.com"), "api/v3"),
            Self::GitLab => (Some("gitlab.com"), "api/v4"),
            Self::Gitea => (None, "api/v1"),
            Self::BitbucketServer => (None, "rest/api/1.0"),
            Self::BitbucketCloud => (Some("bitbucket.org"), "2.0"),
        };
        let server = server.map(str::to_owned).or(public.map(|host| format!("https://{host}")));
        let server = server.ok_or_else(|| unset("serverURL"))?;
        let site = web::address(server.trim_end_matches('/').trim_end_matches(root))?;
        match site.host_str().map(|host| host.trim_start_matches("api.")) {
            Some(host) if public == Some(host) && self != Self::GitLab => {
                let root = if self == Self::GitHub { "" } else { root };
                let [site, api] = [format!("https://{host}"), format!("https://api.{host}/{root}")];
                Ok((web::address(&site)?, web::address(&api)?))
            }
            _ => Ok((site.clone(), web::below(&site, root.split('/')))),
        }
    }
}

/// The token that an operator has set goes only to the server that was set with it.
async fn operators_token(inquiry: &mut Inquiry<'_, impl Namespace>) -> Result<Option<String>> {
    let is_set_server = [("serverURL", "server-url"), ("scmType", "scm-type")]
        .into_iter()
        .all(|(param, key)| inquiry.param_or(param, key) == inquiry.setting(key));
    let [name, key, namespace] =
        ["name", "key", "namespace"].map(|it| inquiry.setting(&format!("api-token-secret-{it}")));
    let Some((name, key)) = name.zip(key).filter(|_| is_set_server) else { return Ok(None) };
    let namespace = namespace.unwrap_or(crate::SETTINGS_NAMESPACE.to_owned());
    inquiry.password(Some(&namespace), (&name, &key)).await
}

impl Forge {
    pub(super) async fn new(
        inquiry: &mut Inquiry<'_, impl Namespace>,
        owner: String,
        name: String,
    ) -> Result<Self> {
        let make =
            Make::parse(inquiry.param_or("scmType", "scm-type").as_deref().unwrap_or("github"))?;
        let (site, root) =
            make.addresses(inquiry.param_or("serverURL", "server-url").as_deref())?;
        let token = match inquiry.param("token") {
            Some(_) => token(inquiry, "token").await?,
            None => operators_token(inquiry).await?,
        };
        let scheme = if make == Make::Gitea { "token" } else { "Bearer" };
        let login = token.map(|token| Login::new(&root, scheme, &token)).transpose()?;
        let api = match make {
            Make::GitHub | Make::Gitea => web::below(&root, ["repos", &owner, &name]),
            Make::GitLab => web::below(&root, ["projects", &format!("{owner}/{name}")]),
            Make::BitbucketServer => web::below(&root, ["projects", &owner, "repos", &name]),
            Make::BitbucketCloud => web::below(&root, ["repositories", &owner, &name]),
        };
        Ok(Self { make, site, api, owner, name, login })
    }

    pub(super) fn clone_url(&self) -> String {
        let prefix = (self.make == Make::BitbucketServer).then_some("scm");
        let file = format!("{}.git", self.name);
        web::below(&self.site, prefix.into_iter().chain(self.owner.split('/')).chain([&*file]))
            .into()
    }

    /// The file is asked for by its commit, as a branch may move between the two requests.
    pub(super) async fn fetch(&self, wanted: &Wanted, web: &Web) -> Result<File> {
        let Wanted { revision, path } = wanted;
        let commits = match self.make {
            Make::GitHub | Make::BitbucketServer => "commits",
            Make::GitLab => "repository/commits",
            Make::Gitea => "git/commits",
            Make::BitbucketCloud => "commit",
        };
        let login = self.login.as_ref();
        let url = web::below(&self.api, commits.split('/').chain([&**revision]));
        let Commit { sha: commit } = web.json(url, login).await?;

        let within =
            |folder: &[&str]| web::below(&self.api, folder.iter().copied().chain(path.split('/')));
        let (mut url, key) = match self.make {
            Make::GitHub | Make::Gitea => (within(&["contents"]), Some("ref")),
            Make::GitLab => (web::below(&self.api, ["repository", "files", path]), Some("ref")),
            Make::BitbucketServer => (within(&["raw"]), Some("at")),
            Make::BitbucketCloud => (within(&["src", &commit]), None),
        };
        if let Some(key) = key {
            url.query_pairs_mut().append_pair(key, &commit);
        }
        let bytes = if matches!(self.make, Make::BitbucketServer | Make::BitbucketCloud) {
            web.call(Call::get(url, login)).await?.body
        } else {
            let Encoded { content } = web.json(url, login).await?;
            STANDARD.decode(content.replace(char::is_whitespace, "")).map_err(Failure::garbled)?
        };
        Ok(File { commit, bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_written_as_its_site_or_as_its_api() {
        for (make, server, site, api) in [
            ("github", None, "https://github.com/", "https://api.github.com/"),
            (
                "github",
                Some("https://api.github.com"),
                "https://github.com/",
                "https://api.github.com/",
            ),
            ("github", Some("https://a.test/api/v3/"), "https://a.test/", "https://a.test/api/v3"),
            ("gitlab", None, "https://gitlab.com/", "https://gitlab.com/api/v4"),
            ("gitea", Some("http://a.test/git"), "http://a.test/git", "http://a.test/git/api/v1"),
            ("bitbucket", None, "https://bitbucket.org/", "https://api.bitbucket.org/2.0"),
        ] {
            let found = Make::parse(make).unwrap().addresses(server).unwrap();
            assert_eq!((found.0.as_str(), found.1.as_str()), (site, api));
        }
    }
}
