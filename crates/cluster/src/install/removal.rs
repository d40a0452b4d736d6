//! Takes tekrun out of a cluster.

use std::collections::BTreeMap;

use kube::Api;
use kube::api::{DeleteParams, DynamicObject, ListParams};
use serde_json::{Value, json};
use tekrun_model::Metadata;

use super::manifests::{INFO, local};
use super::{Installation, Installer, Release, is_ours};
use crate::error::Fault;
use crate::runs::{self, KINDS};
use crate::{Error, api, names};

/// What [`Installer::remove`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Removal {
    /// How many objects of the installation it deleted.
    pub removed: usize,
    /// How many runs had not ended, and are left as they stand.
    pub unfinished: usize,
}

impl Installer {
    /// Deletes the controller and its access. With `purge` it also deletes the settings and the
    /// CRDs, and with those every Task, Pipeline and run.
    ///
    /// # Errors
    ///
    /// If the cluster refuses, or a purge would take the CRDs from under Tekton.
    pub async fn remove(&self, purge: bool) -> Result<Removal, Error> {
        let tekton = self.sign_of_tekton().await?;
        if let Some(sign) = tekton.as_ref().filter(|_| purge) {
            let problem =
                format!("Tekton is here ({sign}), and needs its CRDs; leave out `--purge`");
            return Err(Error::InTheWay(problem));
        }
        let release = Release::unseen(names::APP).map_err(|it| Error::InTheWay(it.to_string()))?;
        let any = Installation { release, node_selector: BTreeMap::new(), beside_tekton: false };
        let lease = local("coordination.k8s.io/v1", "Lease", names::APP, json!({}));
        let unfinished = if purge { 0 } else { self.unfinished_runs().await? };
        let mut removal = Removal { removed: 0, unfinished };
        for object in any.manifests().iter().rev().chain([&lease]) {
            let (api, name) =
                (self.api(object), object["metadata"]["name"].as_str().unwrap_or_default());
            let Some(found) = api.get_opt(name).await?.filter(|it| is_ours(it) || *object == lease)
            else {
                continue;
            };
            let is_doomed = match object["kind"].as_str().unwrap_or_default() {
                // Triggers, Chains and the dashboard live there too.
                "Namespace" => false,
                "ConfigMap" => purge || (name == INFO && tekton.is_none()),
                "CustomResourceDefinition" if !purge => {
                    stop_converting(&api, found).await?;
                    false
                }
                _ => true,
            };
            if is_doomed {
                removal.removed +=
                    usize::from(api.delete_opt(name, &DeleteParams::background()).await?.is_some());
            }
        }
        Ok(removal)
    }

    async fn unfinished_runs(&self) -> Result<usize, Error> {
        let mut count = 0;
        for kind in KINDS.into_iter().take(2) {
            let api = Api::all_with(self.client.clone(), &runs::resource(kind));
            let is_open = |run| !runs::decode(kind, run).run.status().is_done();
            match api::list_each(&api, ListParams::default(), |run| {
                count += usize::from(is_open(run))
            })
            .await
            {
                Err(error) if error.fault() != Fault::Absent => return Err(error),
                _ => {}
            }
        }
        Ok(count)
    }
}

/// With no webhook, only the stored version can be served. Objects that an old Tekton stored in the
/// other must not be passed off as this one, so for those the webhook stays named.
async fn stop_converting(api: &Api<DynamicObject>, mut crd: DynamicObject) -> Result<(), Error> {
    let has_one_form =
        crd.data["status"]["storedVersions"].as_array().is_some_and(|it| it.len() == 1);
    let spec = &mut crd.data["spec"];
    if spec.pointer("/conversion/webhook/clientConfig/service/name")
        != Some(&Value::from(names::APP))
    {
        return Ok(());
    }
    for version in spec["versions"].as_array_mut().into_iter().flatten() {
        version["served"] = version["storage"].clone();
    }
    if has_one_form {
        spec["conversion"] = json!({"strategy": "None"});
    }
    Ok(api.replace(crd.metadata.name(), &api::as_tekrun(), &crd).await.map(drop)?)
}
