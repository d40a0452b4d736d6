//! From paths to documents.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tekrun_model::{Defaults, Document, Features, FieldPath, Problem, Resource, Source};

use crate::notice::Notice;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Reads every path. What is wrong with any goes into `notices`.
pub(super) fn read(
    paths: &[PathBuf],
    defaults: &Defaults,
    notices: &mut Vec<Notice>,
) -> Vec<Document> {
    let mut reader = Reader { seen: HashSet::new(), documents: Vec::new(), defaults, notices };
    for path in paths {
        if path.as_os_str() == "-" {
            reader.add(path, Ok(io::stdin().lock()), true);
        } else if path.is_dir() {
            reader.folder(path);
        } else {
            reader.file(path, true);
        }
    }
    reader.documents
}

/// What messages call a path.
pub(super) fn name(path: &Path) -> String {
    if path.as_os_str() == "-" { "<stdin>".to_owned() } else { path.to_string_lossy().into_owned() }
}

/// This goes by the bytes, as other tools' files need not even parse.
fn may_be_manifest(bytes: &[u8]) -> bool {
    let is_utf16 = matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let text = String::from_utf8_lossy(bytes);
    is_utf16 || text.contains("apiVersion") || text.contains("tekton.dev/")
}

struct Reader<'a> {
    /// So that a file counts once however it is reached, and links make no circle.
    seen: HashSet<PathBuf>,
    documents: Vec<Document>,
    defaults: &'a Defaults,
    notices: &'a mut Vec<Notice>,
}

impl Reader<'_> {
    fn is_new(&mut self, path: &Path) -> bool {
        self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned()))
    }

    fn unreadable(&mut self, path: &Path, error: &io::Error) {
        self.notices.push(Notice::error(format!("cannot read {}: {error}", name(path))));
    }

    fn folder(&mut self, folder: &Path) {
        if !self.is_new(folder) {
            return;
        }
        let entries = fs::read_dir(folder).and_then(|it| it.map(|it| Ok(it?.path())).collect());
        let mut entries: Vec<PathBuf> = match entries {
            Ok(entries) => entries,
            Err(error) => return self.unreadable(folder, &error),
        };
        entries.sort();
        for path in entries {
            let is_hidden =
                path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
            let is_manifest =
                path.extension().is_some_and(|it| EXTENSIONS.iter().any(|e| it == *e));
            if path.is_dir() && !is_hidden {
                self.folder(&path);
            } else if path.is_file() && is_manifest {
                self.file(&path, false);
            }
        }
    }

    fn file(&mut self, path: &Path, is_named: bool) {
        if self.is_new(path) {
            self.add(path, File::open(path), is_named);
        }
    }

    /// A file that the user named must be for Kubernetes; one that was found in a folder need not.
    fn add(&mut self, path: &Path, file: io::Result<impl Read>, is_named: bool) {
        let mut bytes = Vec::new();
        let limit = Source::MAX_BYTES as u64 + 1;
        if let Err(error) = file.and_then(|file| file.take(limit).read_to_end(&mut bytes)) {
            return self.unreadable(path, &error);
        }
        if !is_named && !may_be_manifest(&bytes) {
            return;
        }
        let source = match Source::new(name(path), bytes) {
            Ok(source) => source,
            Err(diagnostic) => return self.notices.push(diagnostic.into()),
        };
        let reading = tekrun_model::read_under(&source, self.defaults, &Features::default());
        self.notices.extend(reading.diagnostics.into_iter().map(Notice::from));
        for document in reading.documents {
            if document.resource != Resource::NotAnObject {
                self.documents.push(document);
            } else if is_named {
                let problem = Problem::new(FieldPath::default(), "this is not a Kubernetes object")
                    .help("give it an `apiVersion` and a `kind`");
                self.notices.push(document.locate(&problem).into());
            }
        }
    }
}
