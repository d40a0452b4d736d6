//! `tekrun run --cluster`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tekrun_cluster::client::{Cluster, Extent, Family, LogAddress};
use tekrun_engine::Run;
use tekrun_local::{LogSource, Reporter, identify};
use tekrun_model::Metadata;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

use super::{UNNOTICED, cannot, run, signals};
use crate::args::{Output, RunArgs};
use crate::exit::{Exit, Failure, Result};
use crate::input::{self, Provision};
use crate::notice::Notice;
use crate::records::Remote;
use crate::view::{Display, containers};

/// How long the logs of a run that has ended may be silent before they are given up.
const LAST_LINES: Duration = Duration::from_secs(10);

pub(super) fn run(args: &RunArgs) -> Result<Exit> {
    let remote = super::remote(&args.place)?;
    let mut work = input::prepare(args, Some(&remote))?;
    if args.dry_run {
        work.runs.iter_mut().for_each(|(run, _)| identify(run));
        return run::dry_run(work, args).map(|()| Exit::Success);
    }
    work.provisions.iter().try_for_each(|provision| provide(&remote, provision))?;
    let create = |run: &Run| remote.wait(remote.cluster.create(run));
    start(&remote, work.runs.iter().map(|(run, _)| run), create, &args.output)
}

/// Has each run created, and shows them until they have ended.
pub(super) fn start<'a>(
    remote: &Remote,
    runs: impl IntoIterator<Item = &'a Run>,
    create: impl Fn(&Run) -> Result<Run>,
    output: &Output,
) -> Result<Exit> {
    let (display, writer) = Display::open().map_err(cannot("start threads"))?;
    let ((cancel, cancelled), messenger) = (watch::channel(false), display.clone());
    let interruption = signals::watch(&remote.executor, move || {
        cancel.send_replace(true);
        messenger.notify(&Notice::note("cancelling; press Ctrl-C again to leave at once"));
    });
    let interruption = interruption.map_err(cannot("listen for signals"))?;
    let roots = runs.into_iter().map(|run| create(run).inspect(|root| display.run(root)));
    let roots = roots.collect::<Result<Vec<_>>>()?;
    let followers = roots
        .iter()
        .map(|root| follow(remote.cluster.clone(), root, display.clone(), cancelled.clone()));
    let followed = remote.executor.block_on(join_all(followers));
    drop(writer);
    let mut families = Vec::new();
    let keep = |(root, family): (&Run, Result<Family>)| {
        family.map(|family| families.push(remote.keep_watched(root, family)))
    };
    Failure::join(roots.iter().zip(followed).map(keep))?;
    let exit = run::conclude(&families, &families, remote, output)?;
    Ok(if interruption.has_come() { Exit::Interrupted } else { exit })
}

fn provide(remote: &Remote, Provision { object, overwrites }: &Provision) -> Result<()> {
    let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    let title = format!("the {} `{}`", text(&object["kind"]), text(&object["metadata"]["name"]));
    match remote.executor.block_on(remote.cluster.apply(object, *overwrites)) {
        Ok(()) => Notice::note(format!("applied {title}")).print(),
        Err(error) if error.is_conflict() => {
            let notice =
                Notice::error(format!("{title} is in the cluster already, with other values"));
            return Err(notice.help("leave it out of the files, or change it with kubectl").into());
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// Shows a run and its logs until it has ended, and gives its family as it is then.
async fn follow(
    cluster: Cluster,
    root: &Run,
    display: Arc<Display>,
    mut cancelled: watch::Receiver<bool>,
) -> Result<Family> {
    let mut family = Family::read_patiently(&cluster, root).await?;
    let (progress, mut heard) = watch::channel(());
    let mut shown = Shown {
        cluster,
        display,
        runs: HashMap::new(),
        logs: HashSet::new(),
        copies: HashMap::new(),
        progress,
    };
    let mut may_hint = true;
    while !family.has_ended() {
        let members = family.members();
        let is_unnoticed = members.first().is_some_and(|it| it.status().condition().is_none());
        shown.update(members);
        tokio::select! {
            changed = family.changed() => changed?,
            Ok(()) = cancelled.changed() => shown.cluster.cancel(root, false).await?,
            () = tokio::time::sleep(UNNOTICED), if is_unnoticed && may_hint => {
                let notice = Notice::note(format!("no controller has taken `{}` yet", root.metadata().name()));
                shown.display.notify(&notice.help("check that tekrun is installed, and the run's `managedBy`"));
                may_hint = false;
            }
        }
    }
    // The watch of a child may lag behind its parent's.
    let family = Family::read_patiently(&shown.cluster, root).await?;
    let members = family.members();
    if members.is_empty() {
        shown.display.warning(&format!("`{}` was deleted", root.metadata().name()));
    }
    shown.update(members);
    drop(shown.progress);
    while let Ok(Ok(())) = timeout(LAST_LINES, heard.changed()).await {}
    Ok(family)
}

struct Shown {
    cluster: Cluster,
    display: Arc<Display>,
    runs: HashMap<String, Arc<Run>>,
    logs: HashSet<LogSource>,
    /// The copy of the latest step of each attempt, by its run's UID and its number.
    copies: HashMap<(String, usize), JoinHandle<()>>,
    /// Each copy holds this, and touches it as it goes.
    progress: watch::Sender<()>,
}

impl Shown {
    fn update(&mut self, members: Vec<Arc<Run>>) {
        for run in members {
            let known = self.runs.insert(run.metadata().uid().to_owned(), run.clone());
            if known.is_some_and(|known| Arc::ptr_eq(&known, &run)) {
                continue;
            }
            self.display.run(&run);
            for container in containers::of(&run).into_iter().filter(|it| it.has_started) {
                let source = container.source;
                let Some(address) = LogAddress::of(&run, source.attempt, &source.container) else {
                    continue;
                };
                if self.logs.insert(source.clone()) {
                    let attempt =
                        Some((source.uid.clone(), source.attempt)).filter(|_| container.is_step);
                    let before = attempt.as_ref().and_then(|attempt| self.copies.remove(attempt));
                    let copy = tokio::spawn(self.copy(source, address, before));
                    self.copies.extend(attempt.map(|attempt| (attempt, copy)));
                }
            }
        }
    }

    /// A step's lines come after all those of the step `before` it.
    fn copy(
        &self,
        source: LogSource,
        address: LogAddress,
        before: Option<JoinHandle<()>>,
    ) -> impl Future<Output = ()> + use<> {
        let (cluster, display, progress) =
            (self.cluster.clone(), self.display.clone(), self.progress.clone());
        async move {
            if let Some(before) = before {
                let _ = before.await;
            }
            let mut log = cluster.log(address, Extent::Follow);
            while let Some(piece) = log.recv().await {
                let (display, source) = (display.clone(), source.clone());
                let show = move || match piece {
                    Ok(bytes) => display.output(&source, &bytes),
                    Err(tekrun_cluster::Error::PodGone(_)) => {}
                    Err(error) => {
                        display.warning(&format!("the log of {} is cut: {error}", source.container))
                    }
                };
                let _ = spawn_blocking(show).await;
                progress.send_replace(());
            }
            display.output_ended(&source);
        }
    }
}
