//! From files and flags to runs that are ready to start.

mod candidate;
mod cluster;
mod files;
mod interface;
mod objects;
mod pac;
mod param_file;
mod params;
mod piped;
mod references;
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
use tekrun_resolve::Workbench;

use self::candidate::Candidate;
pub(crate) use self::cluster::Provision;
use self::files::Reader;
use self::interface::Interface;
use self::objects::Objects;
pub(crate) use self::piped::Piped;
use self::references::References;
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
    /// What has fetched their references, and fetches those that only a result tells.
    pub(crate) references: Arc<Workbench>,
    /// For a cluster: the other objects of the files.
    pub(crate) provisions: Vec<Provision>,
}

/// Reads and admits the runs, and prints any warnings. It changes nothing anywhere, but for the
/// cache of references.
pub(crate) fn prepare(args: &RunArgs, cluster: Option<&Remote>) -> Result<Work> {
    let defaults = if cluster.is_some() { Defaults::left_open() } else { Defaults::default() };
    let mut reader = Reader::new(&defaults, &args.input.variables);
    let (documents, swaps) =
        (reader.read(&args.paths), references::swaps(&args.input.copies, &mut reader));
    let mut notices = reader.notices();
    let mut piped = Piped::capture(&args.paths, &documents);
    let objects = Objects::new(documents, &mut notices);
    let given_params = params::gather(args, &mut piped, &mut notices);
    Failure::if_any_error(notices)?;

    let (mut notices, mut provisions) = (Vec::new(), Vec::new());
    let references = References::new(args, &objects, swaps)?;
    let mut candidates = candidates(&objects, args, &defaults, &mut notices)?;
    for candidate in &mut candidates {
        pac::annotations::add(candidate, &mut reader, &references);
        references.copies().for_each(|(name, copy)| candidate.adopt(name, copy.clone()));
        let Candidate { run, catalog, scope, interface, .. } = candidate;
        reader.variables.provide_secret(catalog);
        let tried = params::tried_on(run, &given_params);
        if let Some(remote) = cluster {
            pac::free_name(run);
            cluster::address(run, remote, &args.place)?;
            cluster::provide(run, scope, catalog, &mut provisions)?;
            remote.wait(remote.cluster.complete(Arc::make_mut(catalog), run))?;
        } else {
            references.fetch_own(&tried, catalog);
        }
        *interface = Interface::of(run, &tried, catalog);
    }
    notices.extend(reader.variables.misfits().into_iter().chain(reader.notices()));
    params::apply(&given_params, &mut candidates, &mut notices);
    let folders = workspaces::apply(&args.workspaces, &mut candidates, &mut notices);
    Failure::if_any_error(notices)?;
    let mut notices = Vec::from_iter(candidates.iter().flat_map(Candidate::validate));
    if cluster.is_none() {
        // A resolver's params may use the run's name and UID.
        candidates.iter_mut().for_each(|it| identify(&mut it.run));
        Failure::if_any_error(references.fetch_all(&mut candidates))?;
    }

    Failure::if_any_error(skips::apply(&args.selection, &mut candidates))?;

    notices.extend(review(&candidates, |run, catalog| match cluster {
        Some(_) => cluster::admit(run, catalog),
        // A plan starts nothing, so it names the permissions and is not refused for them.
        None if args.dry_run => admit(run, catalog, &args.needed_permissions(run, catalog)),
        None => admit(run, catalog, &args.allow().permissions),
    }));
    Failure::if_any_error(notices)?;
    let runs = candidates.into_iter().map(|it| (it.run, it.catalog)).collect();
    Ok(Work { runs, folders, piped, references: references.into_bench(), provisions })
}

/// What a pod of an earlier run needs besides its own record. The files may be broken by now, so
/// what is wrong with them is only a warning.
pub(crate) fn surroundings(args: &RunArgs, namespace: &str) -> Result<(Catalog, Folders)> {
    let defaults = Defaults::default();
    let mut reader = Reader::new(&defaults, &args.input.variables);
    let (documents, mut faults) = (reader.read(&args.paths), reader.notices());
    let objects = Objects::new(documents, &mut faults);
    faults.into_iter().filter(Notice::is_error).for_each(|it| it.into_warning().print());

    // A run that names no namespace is stored with `default`.
    let scope = objects.seen_from(Some(namespace).filter(|it| *it != "default"));
    let (mut catalog, mut notices) = (Arc::new(scope.catalog()), Vec::new());
    let given = secrets::read(&args.secrets, &mut notices);
    secrets::add(&given, Arc::make_mut(&mut catalog), &mut notices);
    reader.variables.provide_secret(&mut catalog);
    let (folders, _) = workspaces::claims(&args.workspaces, &mut notices);
    Failure::if_any_error(notices)?;
    Ok((Arc::unwrap_or_clone(catalog), folders))
}

/// The runs that are chosen, each with the objects that it sees.
fn candidates<'a>(
    objects: &'a Objects,
    args: &RunArgs,
    defaults: &Defaults,
    notices: &mut Vec<Notice>,
) -> Result<Vec<Candidate<'a>>> {
    let (given_secrets, mut namespaces) = (secrets::read(&args.secrets, notices), BTreeMap::new());
    let candidate = |(run, origin): (Run, _)| {
        let namespace = objects::namespace(run.metadata()).map(str::to_owned);
        let (scope, catalog) = namespaces.entry(namespace).or_insert_with_key(|namespace| {
            let mut scope = objects.seen_from(namespace.as_deref());
            let mut catalog = scope.catalog();
            notices.append(&mut scope.rivals);
            secrets::add(&given_secrets, &mut catalog, notices);
            (Rc::new(scope), Arc::new(catalog))
        });
        Candidate::new(run, origin, scope.clone(), catalog.clone())
    };
    Ok(select::runs(objects, args, defaults)?.into_iter().map(candidate).collect())
}

/// Runs that are bound to fail are errors if there are no others, and else only warnings.
fn review(
    candidates: &[Candidate<'_>],
    admit: impl Fn(&Run, &Catalog) -> Admission,
) -> Vec<Notice> {
    let (mut notices, mut doomed) = (Vec::new(), Vec::new());
    for candidate in candidates {
        match admit(&candidate.run, &candidate.catalog) {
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
