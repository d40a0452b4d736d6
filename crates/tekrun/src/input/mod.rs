//! From files and flags to runs that are ready to start.

mod candidate;
mod files;
mod interface;
mod objects;
mod params;
mod secrets;
mod select;
mod workspaces;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use tekrun_engine::{Catalog, Run};
use tekrun_local::{Admission, Allow, admit, identify};

use self::candidate::Candidate;
use self::objects::Objects;
pub(crate) use self::workspaces::Folders;
use crate::args::RunArgs;
use crate::exit::{Failure, Result};
use crate::notice::Notice;

/// What `tekrun run` is to do.
pub(crate) struct Work {
    /// Each run with the objects of its namespace.
    pub(crate) runs: Vec<(Run, Arc<Catalog>)>,
    pub(crate) folders: Folders,
}

/// Reads and admits the runs, and prints any warnings. It changes nothing on disk.
pub(crate) fn prepare(args: &RunArgs) -> Result<Work> {
    let mut notices = Vec::new();
    let objects = Objects::new(files::read(&args.paths, &mut notices), &mut notices);
    Failure::if_any_error(notices)?;

    let mut notices = Vec::new();
    let given_secrets = secrets::read(&args.secrets, &mut notices);
    let mut namespaces = BTreeMap::new();
    let mut candidates = Vec::new();
    for (run, origin) in select::runs(&objects, args)? {
        let namespace = objects::namespace(run.metadata()).map(str::to_owned);
        let (scope, catalog) = namespaces.entry(namespace).or_insert_with_key(|namespace| {
            let mut scope = objects.seen_from(namespace.as_deref());
            let mut catalog = scope.catalog();
            notices.append(&mut scope.rivals);
            secrets::add(&given_secrets, &mut catalog, &mut notices);
            (Rc::new(scope), Arc::new(catalog))
        });
        candidates.push(Candidate::new(run, origin, scope.clone(), catalog.clone()));
    }
    params::apply(&args.params, &mut candidates, &mut notices);
    let folders = workspaces::apply(&args.workspaces, &mut candidates, &mut notices);
    Failure::if_any_error(notices)?;

    Failure::if_any_error(review(&mut candidates, args.allow()))?;
    let runs = candidates.into_iter().map(|it| (it.run, it.catalog)).collect();
    Ok(Work { runs, folders })
}

/// Runs that are bound to fail are errors if there are no others, and else only warnings.
fn review(candidates: &mut [Candidate<'_>], allow: Allow) -> Vec<Notice> {
    let (mut notices, mut doomed) = (Vec::new(), Vec::new());
    for candidate in &mut *candidates {
        notices.extend(candidate.validate());
        identify(&mut candidate.run);
        match admit(&candidate.run, &candidate.catalog, allow) {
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
