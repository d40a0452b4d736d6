//! Runs, arranged under the runs that started them.

use std::collections::HashMap;

use tekrun_engine::Run;
use tekrun_model::{Metadata, PipelineRun, PipelineTask};

use super::row::{Row, Subject};
use crate::term::text;

/// The latest of each run that has been seen.
#[derive(Default)]
pub(crate) struct Forest {
    /// In the order in which they were first seen.
    entries: Vec<Entry>,
    by_uid: HashMap<String, usize>,
}

pub(crate) struct Entry {
    pub(crate) run: Run,
    /// Its place among all the runs.
    pub(crate) number: usize,
    /// Its name in its pipeline, with its index if it is one of a matrix.
    name: String,
    /// The names from below its root down to it, such as `build/test[2]`. A root's is empty.
    pub(crate) path: String,
    root: usize,
    /// By the names of their runs.
    children: HashMap<String, usize>,
}

impl Entry {
    pub(crate) fn is_root(&self) -> bool {
        self.root == self.number
    }
}

/// Enough of a run's UID to find it by.
pub(crate) fn short_uid(run: &Run) -> String {
    text::line(&run.metadata().uid().chars().take(8).collect::<String>())
}

pub(super) fn join(path: &str, name: &str) -> String {
    if path.is_empty() || name.is_empty() {
        format!("{path}{name}")
    } else {
        format!("{path}/{name}")
    }
}

fn tasks(run: &PipelineRun) -> impl Iterator<Item = &PipelineTask> {
    run.status.pipeline_spec.iter().flat_map(|spec| spec.all_tasks())
}

/// The name of a child in its parent's pipeline.
fn name_in(parent: &Run, child: &str) -> Option<String> {
    let Run::Pipeline(parent) = parent else { return None };
    let references = &parent.status.child_references;
    let task = &references.iter().find(|it| it.name == child)?.pipeline_task_name;
    if tasks(parent).any(|it| it.name == *task && it.fan_out().is_some()) {
        let siblings = references.iter().filter(|it| it.pipeline_task_name == *task);
        return Some(format!("{task}[{}]", siblings.take_while(|it| it.name != child).count()));
    }
    Some(task.clone())
}

impl FromIterator<Run> for Forest {
    fn from_iter<T: IntoIterator<Item = Run>>(runs: T) -> Self {
        let mut forest = Self::default();
        runs.into_iter().for_each(|run| drop(forest.put(run)));
        forest
    }
}

impl Forest {
    /// Adds a run, or gives back what it replaces. A parent must come before its children.
    pub(crate) fn put(&mut self, run: Run) -> Option<Run> {
        let (metadata, number) = (run.metadata(), self.entries.len());
        if let Some(known) = self.by_uid.get(metadata.uid()) {
            return Some(std::mem::replace(&mut self.entries[*known].run, run));
        }
        let mut owners = metadata.owner_references.iter().flatten();
        let parent = owners.find_map(|owner| self.by_uid.get(&owner.uid));
        let (mut name, mut path, mut root) = (text::line(metadata.name()), String::new(), number);
        if let Some(parent) = parent.map(|parent| &mut self.entries[*parent]) {
            name = name_in(&parent.run, metadata.name()).map_or(name, |name| text::line(&name));
            (path, root) = (join(&parent.path, &name), parent.root);
            parent.children.insert(metadata.name().to_owned(), number);
        }
        self.by_uid.insert(metadata.uid().to_owned(), number);
        self.entries.push(Entry { run, number, name, path, root, children: HashMap::new() });
        None
    }

    pub(crate) fn get(&self, uid: &str) -> Option<&Entry> {
        self.by_uid.get(uid).map(|number| &self.entries[*number])
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(crate) fn roots(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_root())
    }

    /// The path of a run, after the name of its root if there are several.
    pub(crate) fn label(&self, entry: &Entry) -> String {
        match self.roots().nth(1) {
            Some(_) => join(&self.entries[entry.root].name, &entry.path),
            None => entry.path.clone(),
        }
    }

    /// A row for a root, and then for each of its steps, or for each task below it.
    pub(crate) fn rows<'a>(&'a self, root: &'a Entry) -> Vec<Row<'a>> {
        let mut rows = Vec::new();
        self.add_run(root, None, 0, &mut rows);
        if let Run::Task(run) = &root.run {
            let steps = run.status.steps.iter();
            rows.extend(steps.map(|step| {
                // A step that its pod could not start keeps the state that it had then.
                let never_started = root.run.status().is_done() && step.terminated.is_none();
                let subject =
                    if never_started { Subject::NeverStarted } else { Subject::Step(step) };
                Row::new(1, &step.name, "", subject)
            }));
        }
        rows
    }

    fn add_run<'a>(
        &'a self,
        entry: &'a Entry,
        task: Option<&'a PipelineTask>,
        depth: usize,
        rows: &mut Vec<Row<'a>>,
    ) {
        let subject = Subject::Run(&entry.run, task);
        rows.push(Row { depth, name: entry.name.clone(), path: entry.path.clone(), subject });
        let Run::Pipeline(run) = &entry.run else { return };
        let mut started = HashMap::<&str, Vec<&Entry>>::new();
        for reference in &run.status.child_references {
            let child = entry.children.get(&reference.name).map(|it| &self.entries[*it]);
            child.inspect(|it| started.entry(&reference.pipeline_task_name).or_default().push(it));
        }
        let skips: HashMap<_, _> =
            run.status.skipped_tasks.iter().map(|it| (&it.name, it)).collect();
        for task in tasks(run) {
            let subject = match (started.get(&*task.name), skips.get(&task.name)) {
                (Some(children), _) => {
                    children.iter().for_each(|it| self.add_run(it, Some(task), depth + 1, rows));
                    continue;
                }
                (None, Some(skip)) => Subject::Skipped(skip),
                (None, None) if entry.run.status().is_done() => Subject::NeverStarted,
                (None, None) => Subject::Waiting(task),
            };
            rows.push(Row::new(depth + 1, &task.name, &entry.path, subject));
        }
    }
}
