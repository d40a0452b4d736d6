//! From files and flags to runs that are ready to start.

mod files;
mod objects;

use std::sync::Arc;

use tekrun_engine::{Catalog, Invalid, Run};
use tekrun_local::{Admission, Allow, admit, identify};

use self::objects::Objects;
use crate::args::RunArgs;
use crate::exit::{Failure, Result};
use crate::notice::Notice;

/// Reads and admits the runs, each with the objects of its namespace. Prints any warnings.
pub(crate) fn prepare(args: &RunArgs) -> Result<Vec<(Run, Arc<Catalog>)>> {
    let mut notices = Vec::new();
    let objects = Objects::new(files::read(&args.paths, &mut notices), &mut notices);
    Failure::if_any_error(notices)?;

    let (mut runs, mut refusals, mut dooms) = (Vec::new(), Vec::new(), Vec::new());
    for (mut run, document) in objects.runs() {
        let mut scope = objects.seen_from(objects::namespace(run.metadata()));
        refusals.append(&mut scope.rivals);
        let catalog = scope.catalog();
        let explain = |invalid: &Invalid| -> Vec<Notice> {
            let named = invalid.object.as_ref().and_then(|(kind, it)| scope.document(*kind, it));
            invalid.problems.iter().map(|it| named.unwrap_or(document).locate(it).into()).collect()
        };
        identify(&mut run);
        match admit(&run, &catalog, Allow::default()) {
            Admission::Admitted => {}
            Admission::Doomed(invalid) => dooms.push(explain(&invalid)),
            Admission::Refused(all) => refusals.extend(all.iter().flat_map(explain)),
        }
        runs.push((run, Arc::new(catalog)));
    }
    if runs.is_empty() {
        return Err(Notice::error("the files hold no PipelineRun or TaskRun").into());
    }
    let is_hopeless = dooms.len() == runs.len();
    let dooms = dooms.into_iter().flatten();
    refusals.extend(dooms.map(|it| if is_hopeless { it } else { it.into_warning() }));
    Failure::if_any_error(refusals)?;
    Ok(runs)
}
