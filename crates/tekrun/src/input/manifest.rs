//! From files that are parsed to objects. How they are read depends on settings that any file may hold.

use tekrun_engine::Settings;
use tekrun_model::yaml::Stream;
use tekrun_model::{Document, FieldPath, Problem, Reading, Resource, Source, read_stream};

use super::faults::Faults;
use crate::notice::Notice;

/// A file as YAML, with the variables of Pipelines-as-Code filled in.
pub(super) struct Manifest {
    pub(super) source: Source,
    pub(super) stream: Stream,
    /// Whether it is for Pipelines-as-Code, and so may have unknown fields.
    pub(super) is_for_pac: bool,
    /// A file that the user named must be for Kubernetes; one that was found in a folder need not.
    pub(super) is_named: bool,
}

impl Manifest {
    /// Its sound objects. The others go to `faults`, and all else that is amiss to `notices`.
    pub(super) fn read(
        self,
        settings: &Settings,
        faults: &mut Faults,
        notices: &mut Vec<Notice>,
    ) -> Vec<Document> {
        let features = &settings.features;
        let features = if self.is_for_pac { &features.forgiving() } else { features };
        let Reading { mut documents, refused, diagnostics, .. } =
            read_stream(&self.source, self.stream, &settings.defaults, features);
        refused.into_iter().for_each(|refused| faults.add_refused(refused));
        notices.extend(diagnostics.into_iter().filter(|found| !found.is_error()).map(Notice::from));

        let strays =
            documents.extract_if(.., |document| document.resource == Resource::NotAnObject);
        for stray in strays.filter(|_| self.is_named) {
            let problem = Problem::new(FieldPath::default(), "this is not a Kubernetes object")
                .help("give it an `apiVersion` and a `kind`");
            notices.push(stray.locate(&problem).into());
        }
        documents
    }

    /// Its Tasks, Pipelines and StepActions, for a file that is asked for because of those. Any
    /// fault in it is an error.
    pub(super) fn definitions(
        self,
        settings: &Settings,
        notices: &mut Vec<Notice>,
    ) -> Vec<Document> {
        let mut faults = Faults::default();
        let mut documents = self.read(settings, &mut faults, notices);
        notices.extend(faults.take_all());
        documents.retain(|document| document.resource.definition().is_some());
        documents
    }
}
