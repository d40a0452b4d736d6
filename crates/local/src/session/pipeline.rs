//! Carries out the engine's decisions about one PipelineRun.

use std::sync::Arc;

use jiff::Timestamp;
use tekrun_engine::pipeline::{self, Children, Graph};
use tekrun_engine::{Catalog, Run, resume};
use tekrun_model::Metadata;
use tokio::task::JoinSet;

use super::{Context, Inbox, Request, joined, sleep_until, spawn};
use crate::{Error, identify};

pub(super) async fn drive(
    context: &Arc<Context>,
    catalog: &Arc<Catalog>,
    run: &mut Run,
    mut inbox: Inbox,
) -> Result<(), Error> {
    let settings = &context.options.settings;
    let (mut graph, mut children, mut running) = (None, Children::new(), JoinSet::new());
    while let Run::Pipeline(state) = run {
        let graph = graph.get_or_insert_with(|| Graph::new(state, catalog, settings));
        let mut decision = pipeline::advance(state, graph.as_ref(), &children, Timestamp::now());
        for child in &mut decision.start {
            identify(child);
            resume::stamp(child, catalog, settings);
        }
        context.save([&*run].into_iter().chain(&decision.start)).await?;

        for child in decision.start {
            children.insert(child.metadata().name().to_owned(), child.clone());
            spawn(&mut running, context, catalog.clone(), child);
        }
        for stop in decision.stop {
            if let Some(child) = children.get_mut(&stop.name) {
                stop.apply(child);
                context.send(child.metadata().uid(), Request::Stop(stop));
            }
        }
        if run.status().is_done() && running.is_empty() {
            break;
        }

        let mut ended = tokio::select! {
            Some(child) = running.join_next() => Some(child),
            Some(request) = inbox.recv() => {
                request.apply(run);
                None
            }
            () = sleep_until(decision.wake_at) => None,
        };
        while let Some(child) = ended.take().or_else(|| running.try_join_next()) {
            let child = joined(child)?;
            children.insert(child.metadata().name().to_owned(), child);
        }
    }
    Ok(())
}
