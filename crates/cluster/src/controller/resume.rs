//! Shows the engine the run that a PipelineRun resumes.

use jiff::Timestamp;
use tekrun_engine::resume::{self, Scrutiny};
use tekrun_engine::{Run, Settings};
use tekrun_model::kubernetes::is_dns_subdomain;
use tekrun_model::{Kind, Metadata, PipelineRun};

use super::Context;
use crate::Error;
use crate::catalog::Shelf;
use crate::client::descendants;
use crate::runs::{Id, Runs};

/// Settles what a run keeps, if it resumes another. Only its own namespace is read.
pub(super) async fn look_back(
    context: &Context,
    shelf: &mut Shelf<'_>,
    run: &mut PipelineRun,
    settings: &Settings,
    now: Timestamp,
) -> Result<(), Error> {
    let Some(earlier) = resume::predecessor(&run.metadata) else { return Ok(()) };
    let parent = Id::of_owner(Kind::PipelineRun, &run.metadata);
    let name = parent.as_ref().map_or(&earlier.name, |parent| &parent.name);
    // The name goes into a URL, and a tenant wrote it.
    let found = match is_dns_subdomain(name) {
        true => {
            Runs::new(&context.client, Kind::PipelineRun, run.metadata.namespace())
                .get(name)
                .await?
        }
        false => None,
    };
    let found = found.map(|found| found.run);
    if parent.is_some() {
        resume::take_over(run, found.as_ref(), now);
        return Ok(());
    }
    let family = descendants(&context.client, found).await?;
    shelf.fill(|catalog| catalog.wanted_by_pipeline(run)).await?;
    for nested in family.iter().skip(1) {
        if let Run::Pipeline(nested) = nested {
            let fresh = PipelineRun::new(nested.metadata.clone(), nested.spec.clone());
            shelf.fill(|catalog| catalog.wanted_by_pipeline(&fresh)).await?;
        }
    }
    // A pipeline that is invalid fails the run in the usual way, when its graph is made.
    let _ = resume::plan(run, &family, (&shelf.catalog, settings), Scrutiny::Spec, now);
    Ok(())
}
