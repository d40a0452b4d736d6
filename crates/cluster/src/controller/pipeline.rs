//! Carries out the engine's decisions about one PipelineRun.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use tekrun_engine::pipeline::{self, Children, Decision, Graph, Pins};
use tekrun_engine::{Catalog, Invalid, Run, Settings, Status, reason};
use tekrun_model::{ChildReference, Kind, Metadata, PipelineRun, Verdict};

use super::driver::Next;
use super::{Context, claims, resume, store};
use crate::Error;
use crate::api::is_newer;
use crate::catalog::Shelf;
use crate::error::Fault;
use crate::references::Ledger;
use crate::runs::{Id, Runs};

/// How many of a matrix's runs are created, or read, at once.
const AT_ONCE: usize = 16;

/// What is known of a PipelineRun's pipeline and children.
#[derive(Default)]
pub(super) struct PipelineState {
    graph: Option<Result<Graph, Invalid>>,
    children: Children,
    /// The children that were seen to be deleted before they ended.
    deleted: HashSet<String>,
    ledger: Option<Arc<Ledger>>,
}

impl PipelineState {
    /// A child that is pruned after it has ended still counts as it ended.
    pub(super) fn hear_of_child(&mut self, child: Arc<Run>, is_gone: bool) -> bool {
        let name = child.metadata().name().to_owned();
        let known = self.children.get(&name);
        if is_gone && !child.status().is_done() {
            self.children.remove(&name);
            return self.deleted.insert(name);
        }
        if known.is_some_and(|known| !is_newer(child.metadata(), known.metadata())) {
            return false;
        }
        let gist = |run: &Run| (run.status().verdict(), run.is_cancelled());
        let matters = known.is_none_or(|known| gist(known) != gist(&child));
        self.children.insert(name, Arc::unwrap_or_clone(child));
        matters
    }

    pub(super) fn doubt(&mut self) {
        self.children
            .retain(|_, child| child.status().is_done() || child.metadata().uid().is_empty());
    }

    pub(super) async fn turn(
        &mut self,
        context: &Context,
        id: &Id,
        stored: &mut Run,
        now: Timestamp,
    ) -> Result<Next, Error> {
        let Run::Pipeline(before) = &*stored else { return Ok(Next::default()) };
        let (mut run, settings) = ((**before).clone(), context.settings.borrow().clone());
        if !self.prepare(context, id, &mut run, &settings.engine, now).await {
            store::save(context, stored, run.into(), now).await?;
            return Ok(Next::BLOCKED);
        }
        if run.status.verdict() != Verdict::Succeeded {
            self.find_children(context, id, &run, now).await?;
        }
        // A run that is pending, cancelled or over is advanced with no look at its graph.
        let unused;
        let graph = match &self.graph {
            Some(graph) => graph,
            None => {
                unused = Graph::new(&run, &Catalog::default(), &settings.engine);
                &unused
            }
        };
        let Decision { start, stop, wake_at } =
            pipeline::advance(&mut run, graph.as_ref(), &self.children, now);
        if !before.status.is_done() {
            pipeline::note_made(&mut run, &self.children);
        }
        let mut run = Run::from(run);
        if !start.is_empty() {
            run.end_if_deleted(now);
        }
        store::save(context, stored, run, now).await?;

        for stop in stop {
            let Some(mut child) = self.children.get(&stop.name).cloned() else { continue };
            stop.apply(&mut child);
            match Runs::of(&context.client, &child).request(&child).await {
                Ok(child) => _ = self.hear_of_child(child.into(), false),
                Err(error) if error.fault() == Fault::Absent => {}
                Err(error) => return Err(error),
            }
        }
        if start.is_empty() || stored.status().is_done() {
            return Ok(Next::at(wake_at));
        }
        match self.create(context, start).await {
            Ok(()) => Ok(Next::at(Some(now))),
            Err(error) if matches!(error.fault(), Fault::Refused | Fault::TooLarge) => {
                let mut failed = stored.clone();
                failed.fail(reason::pipeline::CREATE_RUN_FAILED, error.to_string(), now);
                store::save(context, stored, failed, now).await.map(|()| Next::default())
            }
            Err(error) => {
                context.events.warn(id, "RunCreationFailed", error.to_string());
                Ok(Next { wake_at, is_blocked: true })
            }
        }
    }

    /// Resolves the pipeline and, before the run starts, settles its claims. Says whether the run
    /// can be advanced.
    async fn prepare(
        &mut self,
        context: &Context,
        id: &Id,
        run: &mut PipelineRun,
        settings: &Settings,
        now: Timestamp,
    ) -> bool {
        let has_started = run.status.pipeline_spec.is_some();
        let new_ledger = || context.references.ledger(id.kind, &run.metadata, has_started);
        let ledger = self.ledger.get_or_insert_with(new_ledger).clone();
        let mut shelf = Shelf::new(&context.client, &id.namespace, Some(&ledger));
        if !pipeline::is_starting(run) {
            if has_started && !run.status.is_done() && self.graph.is_none() {
                // The graph does without a Task that cannot be read, whose own run then says so.
                let _ = shelf.fill(|catalog| catalog.wanted_by_pipeline(run)).await;
                self.graph = Some(Graph::new(run, &shelf.catalog, settings));
            }
            return true;
        }
        let start = async {
            shelf.fill(|catalog| catalog.wanted_to_start(run)).await?;
            if let Some(request) = shelf.awaited() {
                pipeline::await_reference(run, request, now);
                return Ok(false);
            }
            Pins::record(run, &shelf.catalog);
            resume::look_back(context, &mut shelf, run, settings, now).await?;
            if run.status.is_done() {
                return Ok(true);
            }
            if shelf.is_worth_a_wait(&run.metadata, now) {
                return Ok(false);
            }
            let Ok(graph) = self.graph.insert(Graph::new(run, &shelf.catalog, settings)) else {
                return Ok(true);
            };
            match claims::make(context, &pipeline::claims(run)).await {
                Err(error) if error.fault() == Fault::Refused => {
                    pipeline::forgo_claims(run, &error.to_string(), now);
                    return Ok(false);
                }
                made => made?,
            }
            claims::share(context, &mut shelf, run, graph, settings, now).await.map(|()| true)
        };
        start.await.unwrap_or_else(|error| {
            pipeline::hold_back(run, &error.to_string(), now);
            false
        })
    }

    /// Reads the listed children that no watch has shown. One that existed and is gone has failed.
    async fn find_children(
        &mut self,
        context: &Context,
        id: &Id,
        run: &PipelineRun,
        now: Timestamp,
    ) -> Result<(), Error> {
        let unseen =
            run.status.child_references.iter().filter(|it| !self.children.contains_key(&it.name));
        let read = |reference: ChildReference| async move {
            let runs =
                Runs::new(&context.client, reference.kind.unwrap_or(Kind::TaskRun), &id.namespace);
            (runs.get(&reference.name).await, reference)
        };
        let mut reads =
            stream::iter(Vec::from_iter(unseen.cloned())).map(read).buffer_unordered(AT_ONCE);
        while let Some((found, reference)) = reads.next().await {
            let existed =
                self.deleted.contains(&reference.name) || pipeline::made(run).contains(&reference);
            let own = found?.map(|found| found.run).filter(|child| id.owns(child.metadata()));
            let child = own.or_else(|| existed.then(|| pipeline::stand_in(&reference, now)));
            self.children.extend(child.map(|child| (reference.name, child)));
        }
        Ok(())
    }

    async fn create(&mut self, context: &Context, children: Vec<Run>) -> Result<(), Error> {
        let create =
            |child: Run| async move { Runs::of(&context.client, &child).create(&child).await };
        let made: Vec<_> = stream::iter(children).map(create).buffered(AT_ONCE).collect().await;
        let each = made
            .into_iter()
            .map(|made| made.map(|child| _ = self.hear_of_child(child.into(), false)));
        Vec::from_iter(each).into_iter().collect()
    }
}
