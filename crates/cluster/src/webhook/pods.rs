//! Places the pods of a namespace that has asked for it, whoever makes them. It refuses none.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tekrun_diagnosis::{Misplacement, Offer};
use tekrun_engine::placement;
use tekrun_model::admission::Admitted;
use tekrun_model::kubernetes::{Pod, PodSpec};
use tokio::time::{Instant, timeout_at};

use crate::controller::Context;
use crate::images::Access;
use crate::pod;

/// How long the API server waits for the answer, and then goes on without it.
pub(crate) const PLACE_SECONDS: u64 = 2;
/// Less than that, so that a slow registry costs only its own image.
const LOOKUP: Duration = Duration::from_millis(1500);

/// The API server has already given the pod its service account's pull secrets.
pub(super) async fn place(context: &Arc<Context>, mut object: Value, namespace: &str) -> Admitted {
    let is_open = |it: &Pod| pod::node_name(it).is_none() && !placement::is_disabled(&it.metadata);
    let mut warnings = Vec::new();
    let Some(mut spec) = Pod::deserialize(&object).ok().filter(is_open).and_then(|it| it.spec)
    else {
        return Admitted { object, warnings };
    };
    let images = offers(context, namespace, &spec, &mut warnings).await;
    let (nodes, settings) = (context.nodes.borrow().clone(), context.settings.borrow().clone());
    let before = spec.affinity.clone();
    let confined = placement::confine(&mut spec, &images, &nodes, &settings.engine.extra_platforms);
    if let Err(why) = confined {
        warnings.push(format!("{why}; {}", why.remedy()));
        // It had better wait for a node that fits than crash on one that does not.
        if let (Misplacement::NoNode { .. }, Some(shared)) = (why, placement::shared(&images)) {
            placement::require_one_of(&mut spec, &shared);
        }
    }
    if spec.affinity != before {
        // Only this is written back, so that fields which are newer than tekrun stay.
        let affinity = spec.affinity.and_then(|it| it.node_affinity);
        object["spec"]["affinity"]["nodeAffinity"] = json!(affinity);
    }
    Admitted { object, warnings }
}

/// The images that can be read in time. The others are still read, which speeds up the next pod.
async fn offers(
    context: &Arc<Context>,
    namespace: &str,
    spec: &PodSpec,
    warnings: &mut Vec<String>,
) -> Vec<Offer> {
    let deadline = Instant::now() + LOOKUP;
    let access = match timeout_at(deadline, Access::of(&context.client, namespace, spec)).await {
        Ok(Ok(access)) => Arc::new(access),
        failed => {
            let why = failed.ok().and_then(Result::err).map(|error| error.to_string());
            let why = why.as_deref().unwrap_or("its pull secrets cannot be read in time");
            warnings.push(format!("tekrun cannot place the pod: {why}"));
            return Vec::new();
        }
    };
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let names: BTreeSet<String> = containers.filter_map(|it| it.image.clone()).collect();
    let start = |name: &String| {
        let (context, access, name) = (context.clone(), access.clone(), name.clone());
        tokio::spawn(async move { context.images.read(&name, &access).await })
    };
    let (reads, mut images) = (Vec::from_iter(names.iter().map(start)), Vec::new());
    for (name, read) in names.into_iter().zip(reads) {
        match timeout_at(deadline, read).await {
            Ok(Ok(Ok(image))) => images.push((name, image.platforms)),
            Ok(Ok(Err(failure))) => warnings
                .push(format!("not placed by this image: {}", access.explain(failure, None))),
            _ => warnings.push(format!("not placed by {name}, whose registry is slow")),
        }
    }
    images
}
