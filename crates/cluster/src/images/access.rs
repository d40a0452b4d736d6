//! The logins of one pod.

use futures_util::future::try_join_all;
use kube::{Api, Client};
use sha2::{Digest, Sha256};
use tekrun_diagnosis::{ClusterPull, PullFailure};
use tekrun_image::Logins;
use tekrun_model::kubernetes::{PodSpec, Secret};

use crate::Error;

/// Equal only for equal logins, so nothing that one login has read is shown to another.
pub(super) type Fingerprint = [u8; 32];

pub(crate) struct Access {
    pub(super) logins: Logins,
    pub(super) fingerprint: Fingerprint,
    account: String,
    /// Each pull secret, with any fault that it has.
    secrets: Vec<String>,
}

/// The kubelet takes these two types alone.
fn content(secret: &Secret) -> Option<&[u8]> {
    let key = match secret.type_.as_deref()? {
        "kubernetes.io/dockerconfigjson" => ".dockerconfigjson",
        "kubernetes.io/dockercfg" => ".dockercfg",
        _ => return None,
    };
    Some(&secret.data.as_ref()?.get(key)?.0)
}

impl Access {
    /// Reads a pod's pull secrets. One that is missing or unusable is passed over, as on a node.
    pub(crate) async fn of(client: &Client, namespace: &str, pod: &PodSpec) -> Result<Self, Error> {
        let api = Api::<Secret>::namespaced(client.clone(), namespace);
        let names = pod.image_pull_secrets.iter().flatten().map(|it| &*it.name);
        let names: Vec<&str> =
            names.filter(|name| tekrun_model::kubernetes::is_dns_subdomain(name)).collect();
        let found =
            try_join_all(names.iter().map(|name| api.get_opt(name)).collect::<Vec<_>>()).await?;

        let (mut logins, mut secrets, mut hash) = (Logins::default(), Vec::new(), Sha256::new());
        for (name, secret) in names.into_iter().zip(found) {
            let fault = match secret.as_ref().map(content) {
                None => " (which does not exist in this namespace)",
                Some(None) => " (which is not of the type kubernetes.io/dockerconfigjson)",
                Some(Some(content)) => {
                    hash.update(Sha256::digest(content));
                    logins
                        .add_pull_secret(name, content)
                        .map_or(" (which is not a Docker config)", |()| "")
                }
            };
            secrets.push(format!("`{name}`{fault}"));
        }
        let account = pod.service_account_name.clone().unwrap_or_default();
        Ok(Self { logins, fingerprint: hash.finalize().into(), account, secrets })
    }

    /// A failure of the controller's, or with `node` of a node's, in the words of a cluster.
    pub(crate) fn explain(&self, failure: PullFailure, node: Option<String>) -> ClusterPull {
        ClusterPull { failure, node, account: self.account.clone(), secrets: self.secrets.clone() }
    }
}
