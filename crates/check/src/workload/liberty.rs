//! Open Liberty, WebSphere Liberty and Runtime Component applications, whose operators share code.

use tekrun_engine::placement::ARCHITECTURE;

use super::{Access, Account, Container, Maker, Role, Selection, Workload};
use crate::load::{Field, Object};

pub(crate) const KINDS: [(&str, &str); 3] = [
    ("apps.openliberty.io", "OpenLibertyApplication"),
    ("liberty.websphere.ibm.com", "WebSphereLibertyApplication"),
    ("rc.app.stacks", "RuntimeComponent"),
];

pub(super) fn workload(object: &Object) -> Option<Workload<'_>> {
    let spec = object.root().get("spec")?;
    let mut app = Container::of_image(
        "app".to_owned(),
        Role::Container,
        spec.get("applicationImage")?.text()?,
    );
    app.is_never_pulled = spec.str("pullPolicy") == Some("Never");
    app.start.mounts =
        spec.list("volumeMounts").filter_map(|it| Some(it.str("mountPath")?.to_owned())).collect();
    let others = spec.list("initContainers").chain(spec.list("sidecarContainers"));

    let mut selection =
        Selection::of(spec.get("nodeSelector"), spec.get("affinity"), spec.get("tolerations"));
    selection.require(ARCHITECTURE, spec.list("affinity.architecture").collect());
    for (label, values) in
        spec.at("affinity.nodeAffinityLabels").into_iter().flat_map(Field::entries)
    {
        selection.require_listed(label, values);
    }

    let names = spec.str("pullSecret").into_iter().flat_map(|names| names.split(','));
    let secrets: Vec<String> = names.map(|name| name.trim().to_owned()).collect();
    let account =
        spec.get("serviceAccount").map_or(spec.str("serviceAccountName"), |it| it.str("name"));
    let access = match account {
        None => Access { secrets, account: Account::Made, unlinked: None },
        Some(_) => {
            let place = spec.get("pullSecret").map(|it| it.place()).filter(|_| !secrets.is_empty());
            Access {
                secrets: Vec::new(),
                account: Account::of(account),
                unlinked: place.map(|it| (secrets, it)),
            }
        }
    };
    let maker =
        if spec.is_true("createKnativeService") { Maker::Knative } else { Maker::Kubernetes };
    Some(Workload {
        containers: [app]
            .into_iter()
            .chain(others.filter_map(|it| Container::of(it, Role::Container)))
            .collect(),
        selection,
        access,
        ..Workload::new(object, maker)
    })
}
