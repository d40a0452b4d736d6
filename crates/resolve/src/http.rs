//! The resolver `http`: a file at an address.

use reqwest::Url;
use tekrun_image::Digest;

use crate::failure::{Failure, Result};
use crate::fetcher::{Means, Resolver};
use crate::inquiry::{CONFIG_MAPS, Inquiry, missing};
use crate::web::{self, Call, Login};
use crate::{Content, Namespace};

const USER: &str = "http-username";
const SECRET: &str = "http-password-secret";
const KEY: &str = "http-password-secret-key";

pub(crate) struct Http {
    url: Url,
    login: Option<Login>,
    digest: Option<Digest>,
}

impl Resolver for Http {
    const SETTINGS: &str = CONFIG_MAPS[3];
    const PARAMS: &[&str] = &["url", USER, SECRET, KEY, "digest"];

    async fn new(inquiry: &mut Inquiry<'_, impl Namespace>, _: &Means) -> Result<Self> {
        let concise = Some(inquiry.request.url.clone()).filter(|url| !url.is_empty());
        let url = web::address(&inquiry.param("url").or(concise).ok_or_else(|| missing("url"))?)?;
        let login = match (inquiry.param(USER), inquiry.param(SECRET)) {
            (None, None) => None,
            (Some(_), None) => return Err(missing(SECRET)),
            (None, Some(_)) => return Err(missing(USER)),
            (Some(user), Some(secret)) => {
                let key = inquiry.param(KEY).unwrap_or("password".to_owned());
                let password = inquiry.password(None, (&secret, &key)).await?;
                password.map(|password| Login::basic(&url, &user, &password)).transpose()?
            }
        };
        let digest = inquiry.param("digest").map(|text| text.to_ascii_lowercase().parse());
        let digest = digest.transpose().map_err(|error: tekrun_image::InvalidDigest| {
            Failure::certain(error.to_string(), "write the param `digest` as `sha256:HEX`")
        })?;
        Ok(Self { url, login, digest })
    }

    fn is_pinned(&self) -> bool {
        self.digest.is_some()
    }

    async fn fetch(&self, means: &Means) -> Result<Content> {
        let body = means.web.call(Call::get(self.url.clone(), self.login.as_ref())).await?.body;
        let uri = web::without_login(self.url.as_str());
        if let Some(digest) = self.digest.as_ref().filter(|digest| !digest.is_of(&body)) {
            let remedy = "find out why the file has changed, and only then update `digest`";
            return Err(Failure::certain(
                format!("{uri} does not have the digest {digest}"),
                remedy,
            ));
        }
        Content::at(uri, body)
    }
}
