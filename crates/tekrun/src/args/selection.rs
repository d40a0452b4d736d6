//! The flags that choose a part of a pipeline.

use clap::Args;

use super::named_text;

#[derive(Debug, Args)]
pub(crate) struct Selection {
    /// Leave out this task of the pipeline, and run those after it all the same
    #[arg(long, value_name = "TASK", value_delimiter = ',', conflicts_with_all = ["only", "cluster"])]
    pub(crate) skip: Vec<String>,
    /// Leave out every other task, also those in `finally`
    #[arg(long, value_name = "TASK", value_delimiter = ',', conflicts_with = "cluster")]
    pub(crate) only: Vec<String>,
    /// Give a result of a task that is left out, written as for --param
    #[arg(long = "result", value_name = "TASK.NAME=VALUE", value_parser = result, conflicts_with = "cluster")]
    pub(crate) results: Vec<GivenResult>,
}

#[derive(Clone, Debug)]
pub(crate) struct GivenResult {
    pub(crate) task: String,
    pub(crate) name: String,
    pub(crate) text: String,
}

impl Selection {
    pub(crate) fn is_empty(&self) -> bool {
        self.skip.is_empty() && self.only.is_empty() && self.results.is_empty()
    }

    pub(crate) fn skips(&self, task: &str) -> bool {
        let is_among = |names: &[String]| names.iter().any(|name| name == task);
        is_among(&self.skip) || !(self.only.is_empty() || is_among(&self.only))
    }
}

fn result(text: &str) -> Result<GivenResult, &'static str> {
    const FORM: &str =
        "write a task, then `.`, then the name of a result, then `=`, then the value";
    let (path, text) = named_text(text).map_err(|_| FORM)?;
    // A result's name may have dots, and a task's may not.
    let (task, name) = path.split_once('.').ok_or(FORM)?;
    Ok(GivenResult { task: task.to_owned(), name: name.to_owned(), text })
}
