//! The Tasks and the Pipeline that a run's annotations name: by a hub's name, an address or a path.

use std::path::Path;

use tekrun_engine::{Request, Run, Settings};
use tekrun_model::kubernetes::ObjectMeta;
use tekrun_model::{Document, FieldPath, Kind, Metadata, Problem};

use super::PREFIX;
use crate::input::candidate::{Candidate, Origin};
use crate::input::files::{self, Reader};
use crate::input::references::References;
use crate::notice::Notice;

/// One item of an annotation.
struct Item {
    text: String,
    key: String,
}

/// The items under `task`, `task-1` and so on, or under `pipeline`. Each holds `a` or `[a, b]`.
fn items(metadata: &ObjectMeta, kind: Kind) -> Vec<Item> {
    let word = format!("{PREFIX}{}", kind.to_string().to_lowercase());
    let is_meant =
        |key: &str| match key.strip_prefix(&word).map(|rest| rest.strip_prefix('-').ok_or(rest)) {
            Some(Ok(number)) => number.parse::<u32>().is_ok(),
            rest => rest == Some(Err("")),
        };
    let annotations = metadata.annotations.iter().flatten().filter(|(key, _)| is_meant(key));
    let each = annotations.flat_map(|(key, value)| {
        let list = value.trim().trim_start_matches('[').trim_end_matches(']');
        let texts = list.split(',').map(|it| it.trim().replace("&#44;", ","));
        texts.filter(|text| !text.is_empty()).map(|text| Item { text, key: key.clone() })
    });
    each.collect()
}

fn is_address(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

/// A file's page on GitHub or GitLab stands for the file.
fn raw(address: &str) -> String {
    match address.strip_prefix("https://github.com/").and_then(|path| path.split_once("/blob/")) {
        Some((repository, file)) => {
            format!("https://raw.githubusercontent.com/{repository}/{file}")
        }
        None => address.replacen("/-/blob/", "/-/raw/", 1),
    }
}

/// Nothing, for a file of the repository.
fn request(text: &str, kind: Kind) -> Option<Request> {
    let (resolver, params) = if is_address(text) {
        ("http", vec![("url", raw(text))])
    } else if text.contains('/') {
        return None;
    } else {
        let (name, version) = text.split_once(':').unwrap_or((text, ">= 0"));
        ("hub", vec![("name", name.to_owned()), ("version", version.to_owned())])
    };
    let params = params.into_iter().map(|(name, value)| (name.to_owned(), value.as_str().into()));
    Some(Request {
        kind,
        resolver: resolver.to_owned(),
        params: params.collect(),
        url: String::new(),
    })
}

/// Adds what a run's annotations name, and what those of its Pipeline do. These go before any
/// namesakes in the files, and the run's before the Pipeline's.
pub(crate) fn add(
    candidate: &mut Candidate<'_>,
    reader: &mut Reader<'_>,
    references: &References,
    settings: &Settings,
) {
    let (Origin::Written(written), Run::Pipeline(run)) = (candidate.origin, &candidate.run) else {
        return;
    };
    let (run, file) = (run.clone(), Path::new(written.source().name()));
    let mut gather = Gatherer { candidate, reader, references, settings, file };
    let pipelines = items(&run.metadata, Kind::Pipeline);
    gather.add(&pipelines, Kind::Pipeline, written);

    let name = run.spec.pipeline_ref.as_ref().map_or("", |it| &it.name);
    if let Some(pipeline) = gather.candidate.document(Kind::Pipeline, name).cloned()
        && let Some((_, metadata)) = pipeline.resource.definition()
    {
        let mut tasks = items(metadata, Kind::Task);
        // Those of a Pipeline at an address lie beside it.
        let address = pipelines.first().map(|it| &*it.text).filter(|it| is_address(it));
        if let Some((folder, _)) = address.and_then(|it| it.rsplit_once('/')) {
            for task in
                tasks.iter_mut().filter(|it| it.text.contains(['/', '.']) && !it.text.contains(':'))
            {
                task.text = format!("{folder}/{}", task.text);
            }
        }
        gather.add(&tasks, Kind::Task, &pipeline);
    }
    gather.add(&items(&run.metadata, Kind::Task), Kind::Task, written);
}

struct Gatherer<'a, 'b, 'c> {
    candidate: &'a mut Candidate<'b>,
    reader: &'a mut Reader<'c>,
    references: &'a References,
    settings: &'a Settings,
    /// The run's.
    file: &'a Path,
}

impl Gatherer<'_, '_, '_> {
    fn add(&mut self, items: &[Item], kind: Kind, holder: &Document) {
        let requests = Vec::from_iter(items.iter().filter_map(|it| request(&it.text, kind)));
        let mut answers = self.references.answers(&requests, &self.candidate.catalog).into_iter();
        self.candidate.annotation_requests.extend(requests);
        for Item { text, key } in items {
            let found = match request(text, kind).and_then(|_| answers.next()) {
                Some(Ok(fetched)) => {
                    Ok(self.reader.named_by(self.file, fetched.document.source(), self.settings))
                }
                Some(Err(failure)) => Err((failure.cause, failure.remedy)),
                None => self.in_repository(text),
            };
            match found {
                Ok(documents) => documents.into_iter().for_each(|document| {
                    let name = document.resource.definition().map(|(_, it)| it.name().to_owned());
                    self.candidate.adopt(&name.unwrap_or_default(), document);
                }),
                Err((cause, remedy)) => {
                    let at = FieldPath::default().field("metadata").field("annotations").field(key);
                    let problem =
                        Problem::new(at, format!("cannot fetch the {kind} `{text}`: {cause}"));
                    self.reader.report(Notice::from(holder.locate(&problem.help(remedy))));
                }
            }
        }
    }

    fn in_repository(&mut self, path: &str) -> Result<Vec<Document>, (String, String)> {
        let refusal = |cause: &str, remedy: &str| (cause.to_owned(), remedy.to_owned());
        if path.contains("://") {
            let remedy = "write the name alone, and set ARTIFACT_HUB_API to that hub";
            return Err(refusal("only a cluster knows this catalog", remedy));
        }
        let root = self.reader.variables.root(self.file);
        let file = root.join(path.trim_start_matches('/')).canonicalize();
        let file =
            file.ok().filter(|file| root.canonicalize().is_ok_and(|root| file.starts_with(root)));
        let file = file.ok_or_else(|| {
            refusal("the repository has no such file", "write its path from the top")
        })?;
        let source = files::source(&file).map_err(|notice| self.reader.report(notice));
        Ok(source.map(|it| self.reader.named_by(self.file, &it, self.settings)).unwrap_or_default())
    }
}
