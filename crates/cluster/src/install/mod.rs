//! Puts tekrun into a cluster, and takes it out.

mod access;
mod crds;
mod hooks;
mod image;
mod manifests;
mod readiness;
mod removal;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client};
use serde_json::Value;
use tekrun_model::Metadata;
use tekrun_model::kubernetes::ConfigMap;

pub(crate) use self::crds::CONVERTED_KINDS;
pub use self::image::{ImageError, Release};
pub use self::manifests::Installation;
pub use self::removal::Removal;
use crate::settings::{CONFIG_MAPS, Settings};
use crate::{Connection, Error, api, names};

/// Scheduling gates and webhooks' conditions are stable from this version.
const OLDEST_KUBERNETES: u32 = 30;
const TEKTON_WEBHOOK: &str = "validation.webhook.pipeline.tekton.dev";

/// A cluster, for its administrator.
pub struct Installer {
    client: Client,
}

impl Installer {
    /// Reads the kubeconfig.
    ///
    /// # Errors
    ///
    /// If there is no kubeconfig.
    pub async fn open(connection: &Connection) -> Result<Self, Error> {
        Ok(Self { client: connection.open().await? })
    }

    /// Looks for what would make an installation fail or do harm. It changes nothing.
    ///
    /// # Errors
    ///
    /// With the reason and the remedy.
    pub async fn check(&self, beside_tekton: bool) -> Result<(), Error> {
        let version = self.client.apiserver_version().await?;
        self.check_settings().await?;
        let minor = version.minor.trim_end_matches('+').parse::<u32>();
        let crd = self.api(&crds::all()[0]).get_opt(CONVERTED_KINDS[0]).await?;
        let problem = match self.sign_of_tekton().await? {
            _ if version.major == "1" && minor.is_ok_and(|minor| minor < OLDEST_KUBERNETES) => {
                format!(
                    "tekrun needs Kubernetes 1.{OLDEST_KUBERNETES} or later, and this is {}",
                    version.git_version
                )
            }
            Some(sign) if !beside_tekton => format!(
                "Tekton is still here ({sign}), and both would take every run; pass \
                 `--beside-tekton`, or delete Tekton's Deployments and webhook configurations, but not its CRDs"
            ),
            _ if beside_tekton && crd.is_none() => {
                "there are no Tekton CRDs to run beside; leave out `--beside-tekton`".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Error::InTheWay(problem))
    }

    /// Tekton passes over some mistakes that would cost a whole setting here.
    async fn check_settings(&self) -> Result<(), Error> {
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), names::NAMESPACE);
        for name in CONFIG_MAPS {
            let data = api.get_opt(name).await?.and_then(|map| map.data).unwrap_or_default();
            if let Some(error) = Settings::default().read(name, &data).errors.first() {
                return Err(Error::InTheWay(format!(
                    "correct the ConfigMap `{name}` first: {error}"
                )));
            }
        }
        Ok(())
    }

    async fn sign_of_tekton(&self) -> Result<Option<String>, Error> {
        let labels = "app.kubernetes.io/part-of=tekton-pipelines,app.kubernetes.io/name=controller";
        let controllers = Api::<Deployment>::all(self.client.clone());
        let mut controllers =
            controllers.list(&ListParams::default().labels(labels)).await?.into_iter();
        let running =
            controllers.find(|it| it.spec.as_ref().is_some_and(|it| it.replicas != Some(0)));
        let hooks = Api::<ValidatingWebhookConfiguration>::all(self.client.clone());
        Ok(match running {
            Some(it) => Some(format!("the Deployment {}", it.metadata.name())),
            None => hooks
                .get_opt(TEKTON_WEBHOOK)
                .await?
                .map(|_| format!("the webhook {TEKTON_WEBHOOK}")),
        })
    }

    /// Applies everything. Settings, certificates, the number of replicas and runs stay as they are.
    ///
    /// # Errors
    ///
    /// If no node can run the controller, or the cluster refuses an object.
    pub async fn apply(&self, installation: &Installation) -> Result<(), Error> {
        readiness::check_nodes(&self.client, installation).await?;
        for object in installation.manifests() {
            let api = self.api(&object);
            readiness::outwait_deletion(&api, &object).await?;
            api::apply(&api, &object, true).await?;
        }
        Ok(())
    }

    /// Waits until the new controller has replaced any old one, and a run would be admitted.
    ///
    /// # Errors
    ///
    /// With what the controller's pod is waiting for.
    pub async fn wait(&self) -> Result<(), Error> {
        readiness::wait(&self.client).await
    }

    fn api(&self, object: &Value) -> Api<DynamicObject> {
        api::for_object(&self.client, object)
    }
}

fn is_ours(object: &DynamicObject) -> bool {
    object.metadata.label(manifests::MANAGED_BY) == Some(names::APP)
}
