//! `tekrun run`.

use std::sync::Arc;

use tekrun_engine::Run;
use tekrun_image::Progress;
use tekrun_local::{Home, LogSource, Options, Reporter, Session};
use tekrun_model::{Metadata, Verdict};

use crate::args::RunArgs;
use crate::exit::{Exit, Failure, Result};
use crate::notice::Notice;
use crate::term::text;
use crate::{data, input, term};

pub(super) fn run(args: &RunArgs) -> Result<Exit> {
    let runs = input::prepare(args)?;
    let options = Options {
        jobs: args.jobs,
        platform: None,
        offline: false,
        rewrites: Vec::new(),
        allow: Default::default(),
        folders: Default::default(),
    };
    let session = Session::new(Home::from_env()?, tekrun_sandbox::enter()?, options);
    let outcome = super::runtime()?.block_on(session.run(runs, Arc::new(Lines)))?;
    if let Some(format) = args.output {
        data::print(outcome.runs.iter().flatten(), format)?;
    }
    if let Some(trouble) = outcome.trouble {
        return Err(Failure::broken(Notice::error(trouble)));
    }
    let mut given = outcome.runs.iter().filter_map(|family| family.first());
    let succeeded = given.all(|run| run.status().verdict() == Verdict::Succeeded);
    Ok(if succeeded { Exit::Success } else { Exit::RunFailed })
}

struct Lines;

impl Reporter for Lines {
    fn run(&self, run: &Run) {
        let (name, status) = (run.metadata().name(), run.status());
        if status.is_done() {
            let ending = format!("{name}: {}: {}", status.reason(), status.message());
            term::say(&(text::lines(&ending) + "\n"));
        }
    }

    fn output(&self, source: &LogSource, bytes: &[u8]) {
        for line in String::from_utf8_lossy(bytes).lines() {
            term::say(&format!("{} | {}\n", text::line(&source.container), text::line(line)));
        }
    }

    fn output_ended(&self, _: &LogSource) {}

    fn pull(&self, _: &str, _: Progress) {}

    fn pull_ended(&self, _: &str) {}

    fn warning(&self, message: &str) {
        Notice::warning(message).print();
    }
}
