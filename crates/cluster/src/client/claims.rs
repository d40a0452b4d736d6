//! The claims that a resumed run goes on with.

use std::collections::BTreeSet;

use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tekrun_engine::{Run, resume};
use tekrun_model::Metadata;
use tekrun_model::kubernetes::{PersistentVolumeClaim, is_dns_subdomain};

use super::Cluster;
use crate::Error;
use crate::runs::Id;

impl Cluster {
    fn claims(&self, run: &Run) -> Api<PersistentVolumeClaim> {
        Api::namespaced(self.client.clone(), run.metadata().namespace())
    }

    async fn claim(&self, run: &Run, name: &str) -> Result<Option<PersistentVolumeClaim>, Error> {
        // The name goes into a URL, and may still have a variable in it.
        if !is_dns_subdomain(name) {
            return Ok(None);
        }
        let found = self.claims(run).get_opt(name).await?;
        Ok(found.filter(|claim| claim.metadata.deletion_timestamp.is_none()))
    }

    /// Those of these claims that exist beside a run, and are not being deleted.
    pub async fn present_claims(
        &self,
        run: &Run,
        names: BTreeSet<String>,
    ) -> Result<BTreeSet<String>, Error> {
        let mut present = BTreeSet::new();
        for name in names {
            present.extend(self.claim(run, &name).await?.map(|_| name));
        }
        Ok(present)
    }

    /// Makes `heir` a further owner of the claims that `earlier` owns, so that they last until both
    /// are deleted.
    pub async fn share_claims(&self, earlier: &Run, heir: &Run) -> Result<(), Error> {
        let (owner, kind) = (Id::new(earlier.kind(), earlier.metadata()), heir.kind());
        let patch = Patch::Strategic(json!({"metadata": {"ownerReferences": [{
            "apiVersion": kind.api_version(),
            "kind": kind.to_string(),
            "name": heir.metadata().name(),
            "uid": heir.metadata().uid(),
        }]}}));
        for name in resume::bound_claims(heir).into_values().map(|claim| claim.claim_name) {
            if self.claim(heir, &name).await?.is_some_and(|claim| owner.owns(&claim.metadata)) {
                self.claims(heir).patch(&name, &PatchParams::default(), &patch).await?;
            }
        }
        Ok(())
    }
}
