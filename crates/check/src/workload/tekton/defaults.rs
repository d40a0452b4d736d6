//! Tekton's `config-defaults`, where the files or the cluster have it.

use tekrun_engine::Settings;

use crate::load::{Field, Object};

pub(crate) const NAME: &str = "config-defaults";

pub(crate) struct Defaults {
    pub(super) config: Object,
    pod_template: Option<Object>,
    pub(crate) settings: Settings,
}

impl Defaults {
    /// Knative has a ConfigMap of the same name, whose keys are others.
    pub(crate) fn of(config: &Object) -> Option<Self> {
        let is_named = config.identity() == ("", "ConfigMap") && config.name() == NAME;
        let data = config.root().get("data").filter(|_| is_named)?;
        let mut settings = Settings::default();
        for (key, value) in data.entries() {
            let _unusable = settings.defaults.set(key, &value.scalar().unwrap_or_default());
        }
        let template = data.get("default-pod-template").and_then(Field::text);
        let pod_template = template.and_then(|text| Object::all_within(text, &config.file)?.pop());
        (settings != Settings::default()).then(|| Self {
            config: config.clone(),
            pod_template,
            settings,
        })
    }

    pub(super) fn pod_template(&self) -> Option<Field<'_>> {
        self.pod_template.as_ref().map(Object::root)
    }

    pub(super) fn account(&self) -> Option<&str> {
        self.config.root().str("data.default-service-account")
    }
}
