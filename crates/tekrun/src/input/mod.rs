//! From files and flags to runs that are ready to start.

mod candidate;
mod cluster;
mod files;
mod interface;
mod objects;
mod params;
mod piped;
mod secrets;
mod select;
mod skips;
mod workspaces;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use tekrun_engine::{Catalog, Run};
use tekrun_local::{Admission, admit, identify};
use tekrun_model::Defaults;

use self::candidate::Candidate;
pub(crate) use self::cluster::Provision;
use self::objects::Objects;
pub(crate) use self::piped::Piped;
pub(crate) use self::workspaces::Folders;
use crate::args::RunArgs;
use crate::exit::{Failure, Result};
use crate::notice::Notice;
use crate::records::Remote;

/// What `tekrun run` is to do.
pub(crate) struct Work {
    /// Each run with the objects of its namespace.
    pub(crate) runs: Vec<(Run, Arc<Catalog>)>,
    pub(crate) folders: Folders,
    pub(crate) piped: Piped,
    /// For a cluster: the other objects of the files.
    pub(crate) provisions: Vec<Provision>,
}

/// Reads and admits the runs, and prints any warnings. It changes nothing anywhere.
pub(crate) fn prepare(args: &RunArgs, cluster: Option<&Remote>) -> Result<Work> {
    let mut notices = Vec::new();
    let defaults = if cluster.is_some() { Defaults::left_open() } else { Defaults::default() };
    let documents = files::read(&args.paths, &defaults, &mut notices);
    let piped = Piped::capture(&args.paths, &documents);
    let objects = Objects::new(documents, &mut notices);
    Failure::if_any_error(notices)?;

    let mut notices = Vec::new();
    let given_secrets = secrets::read(&args.secrets, &mut notices);
    let mut namespaces = BTreeMap::new();
    let (mut candidates, mut provisions) = (Vec::new(), Vec::new());
    for (mut run, origin) in select::runs(&objects, args, &defaults)? {
        let namespace = objects::namespace(run.metadata()).map(str::to_owned);
        let (scope, catalog) = namespaces.entry(namespace).or_insert_with_key(|namespace| {
            let mut scope = objects.seen_from(namespace.as_deref());
            let mut catalog = scope.catalog();
            notices.append(&mut scope.rivals);
            secrets::add(&given_secrets, &mut catalog, &mut notices);
            (Rc::new(scope), Arc::new(catalog))
        });
        let mut catalog = catalog.clone();
        if let Some(remote) = cluster {
            cluster::address(&mut run, remote, &args.place)?;
            cluster::provide(&run, scope, &catalog, &mut provisions);
            remote.wait(remote.cluster.complete(Arc::make_mut(&mut catalog), &run))?;
        }
        candidates.push(Candidate::new(run, origin, scope.clone(), catalog));
    }
    params::apply(&args.params, &mut candidates, &mut notices);
    let folders = workspaces::apply(&args.workspaces, &mut candidates, &mut notices);
    Failure::if_any_error(notices)?;

    Failure::if_any_error(skips::apply(&args.selection, &mut candidates))?;

    let admission = |run: &mut Run, catalog: &Catalog| match cluster {
        Some(_) => cluster::admit(run, catalog),
        None => {
            identify(run);
            admit(run, catalog, args.allow())
        }
    };
    Failure::if_any_error(review(&mut candidates, admission))?;
    let runs = candidates.into_iter().map(|it| (it.run, it.catalog)).collect();
    Ok(Work { runs, folders, piped, provisions })
}

/// Runs that are bound to fail are errors if there are no others, and else only warnings.
fn review(
    candidates: &mut [Candidate<'_>],
    admit: impl Fn(&mut Run, &Catalog) -> Admission,
) -> Vec<Notice> {
    let (mut notices, mut doomed) = (Vec::new(), Vec::new());
    for candidate in &mut *candidates {
        notices.extend(candidate.validate());
        match admit(&mut candidate.run, &candidate.catalog) {
            Admission::Admitted => {}
            Admission::Doomed(invalid) => {
                doomed.push((candidate.title(), candidate.explain(&invalid)))
            }
            Admission::Refused(all) => {
                notices.extend(all.iter().flat_map(|it| candidate.explain(it)))
            }
        }
    }
    let is_hopeless = doomed.len() == candidates.len();
    for (title, causes) in doomed {
        let soften = |cause: Notice| cause.into_warning().detail(format!("{title} will fail"));
        notices.extend(causes.into_iter().map(|it| if is_hopeless { it } else { soften(it) }));
    }
    notices
}
