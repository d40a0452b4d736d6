//! Requests to the Docker Engine API, which Podman serves too.

use std::error::Error as _;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, iter};

use reqwest::header::{CONNECTION, CONTENT_TYPE, UPGRADE};
use reqwest::{Certificate, Client, Identity, Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tekrun_diagnosis::Platform;

use crate::Unusable;
use crate::endpoint::{Endpoint, START_ONE};

/// The version that this crate is written for, which Docker has had since 20.10.
const VERSION: (u32, u32) = (1, 41);
/// How long a daemon has to say what it is. One may be woken by the question.
const GREETING: Duration = Duration::from_secs(30);
/// How long it has for any other request but the loading of an image.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Why a request came to nothing.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the daemon does not answer: {}", deepest(.0))]
    Silent(#[from] reqwest::Error),
    #[error("{1}")]
    Refused(StatusCode, String),
    #[error("the daemon's answer makes no sense: {0}")]
    Garbled(#[from] serde_json::Error),
}

impl Fault {
    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused(StatusCode::NOT_FOUND, _))
    }
}

fn deepest(error: &reqwest::Error) -> &(dyn std::error::Error + 'static) {
    iter::successors(error.source(), |cause| (*cause).source()).last().unwrap_or(error)
}

/// What a daemon says about itself.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct About {
    version: String,
    api_version: String,
    #[serde(default, rename = "MinAPIVersion")]
    oldest_api: String,
    os: String,
    arch: String,
    #[serde(default)]
    components: Vec<Value>,
}

impl About {
    pub(crate) fn is_podman(&self) -> bool {
        self.components.iter().any(|part| part["Name"] == "Podman Engine")
    }

    pub(crate) fn name(&self) -> String {
        format!("{} {}", if self.is_podman() { "Podman" } else { "Docker" }, self.version)
    }

    pub(crate) fn platform(&self) -> Platform {
        Platform::new(&self.os, &self.arch, None)
    }

    /// The version of the API to speak: ours, or the oldest that a newer daemon still has.
    fn common_version(&self) -> Option<(u32, u32)> {
        let parse = |text: &str| {
            let (major, minor) = text.split_once('.')?;
            Some((major.parse().ok()?, minor.parse().ok()?))
        };
        (parse(&self.api_version)? >= VERSION)
            .then(|| parse(&self.oldest_api).max(Some(VERSION)))?
    }
}

/// A daemon that has answered. Cheap to clone, and of use on any executor.
#[derive(Clone, Debug)]
pub(crate) struct Api {
    client: Client,
    base: Url,
}

fn client(endpoint: &Endpoint) -> Result<Api, Box<dyn std::error::Error>> {
    tekrun_image::install_tls();
    // A connection that was kept would belong to the executor that made it.
    let builder = Client::builder().no_proxy().http1_only().pool_max_idle_per_host(0);
    let builder = builder.redirect(reqwest::redirect::Policy::none());
    let (builder, base) = match endpoint {
        Endpoint::Socket(path) => {
            (builder.unix_socket(path.clone()).tls_certs_only([]), "http://docker".to_owned())
        }
        Endpoint::Tcp(address, None) => (builder.tls_certs_only([]), format!("http://{address}")),
        Endpoint::Tcp(address, Some(folder)) => {
            (with_certificates(builder, folder)?, format!("https://{address}"))
        }
    };
    Ok(Api { client: builder.build()?, base: base.parse()? })
}

fn with_certificates(
    builder: reqwest::ClientBuilder,
    folder: &Path,
) -> Result<reqwest::ClientBuilder, Box<dyn std::error::Error>> {
    let read = |name| {
        let path = folder.join(name);
        fs::read(&path).map_err(|error| format!("cannot read {path:?}: {error}"))
    };
    let builder = builder.tls_certs_only(Certificate::from_pem_bundle(&read("ca.pem")?)?);
    if !folder.join("cert.pem").exists() {
        return Ok(builder);
    }
    let own = [read("cert.pem")?, read("key.pem")?].join(&b'\n');
    Ok(builder.identity(Identity::from_pem(&own)?))
}

fn no_answer(endpoint: &Endpoint, fault: &Fault) -> Unusable {
    let Fault::Silent(error) = fault else {
        let problem = format!("what answers at {endpoint} is no Docker or Podman daemon: {fault}");
        return Unusable::new(problem, "correct DOCKER_HOST; for TLS, set DOCKER_TLS_VERIFY=1");
    };
    let cause = deepest(error);
    let remedy = match cause.downcast_ref().map(io::Error::kind) {
        Some(io::ErrorKind::PermissionDenied) => {
            "join the socket's group, as with `sudo usermod -aG docker $USER`, and log in again"
        }
        _ => START_ONE,
    };
    Unusable::new(format!("no daemon answers at {endpoint}: {cause}"), remedy)
}

impl Api {
    pub(crate) async fn connect(endpoint: &Endpoint) -> Result<(Self, About), Unusable> {
        let mut api = client(endpoint).map_err(|error| {
            let remedy = "correct DOCKER_HOST, and for TLS DOCKER_CERT_PATH";
            Unusable::new(format!("cannot connect to {endpoint}: {error}"), remedy)
        })?;
        let about = read(api.request(Method::GET, "/version", &[]).timeout(GREETING)).await;
        let about: About = about.map_err(|fault| no_answer(endpoint, &fault))?;
        let Some((major, minor)) = about.common_version() else {
            let problem = format!("{} at {endpoint} is too old", about.name());
            return Err(Unusable::new(problem, "use Docker 20.10 or Podman 4.3, or later"));
        };
        api.base.set_path(&format!("/v{major}.{minor}"));
        Ok((api, about))
    }

    pub(crate) fn request(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
    ) -> RequestBuilder {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        self.client.request(method, url).timeout(PATIENCE)
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Fault> {
        read(self.request(Method::GET, path, &[])).await
    }

    pub(crate) fn post(&self, path: &str, query: &[(&str, &str)], body: &Value) -> RequestBuilder {
        let request = self.request(Method::POST, path, query);
        request.header(CONTENT_TYPE, "application/json").body(body.to_string())
    }
}

pub(crate) async fn send(request: RequestBuilder) -> Result<Response, Fault> {
    let response = request.send().await?;
    let status = response.status();
    if !status.is_client_error() && !status.is_server_error() {
        return Ok(response);
    }
    let text = response.text().await?;
    let json: Value = serde_json::from_str(&text).unwrap_or_default();
    let message = json["message"].as_str().unwrap_or(&text).trim();
    let message = if message.is_empty() { status.to_string() } else { format!("{message:.2000}") };
    Err(Fault::Refused(status, message))
}

pub(crate) async fn read<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Fault> {
    Ok(serde_json::from_slice(&send(request).await?.bytes().await?)?)
}

/// Turns a request's connection into a process's standard streams.
pub(crate) async fn hijack(request: RequestBuilder) -> Result<reqwest::Upgraded, Fault> {
    let request = request.header(CONNECTION, "Upgrade").header(UPGRADE, "tcp");
    Ok(send(request).await?.upgrade().await?)
}

/// The answer to a request that makes something.
#[derive(Deserialize)]
pub(crate) struct Made {
    #[serde(rename = "Id")]
    pub(crate) id: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_ours_unless_the_daemon_has_left_it_behind() {
        let common = |newest: &str, oldest: &str| {
            let about = serde_json::json!({
                "Version": "", "Os": "", "Arch": "", "ApiVersion": newest, "MinAPIVersion": oldest,
            });
            About::deserialize(about).unwrap().common_version()
        };
        assert_eq!(common("1.41", "1.9"), Some((1, 41)));
        assert_eq!(common("1.52", "1.44"), Some((1, 44)));
        assert_eq!(common("1.50", ""), Some((1, 41)));
        assert_eq!(common("1.9", "1.2"), None);
    }
}
