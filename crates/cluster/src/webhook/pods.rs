//! Places the pods of a namespace that has asked for it, whoever makes them.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use tekrun_engine::placement;
use tekrun_model::admission::Admitted;
use tekrun_model::kubernetes::Pod;
use tokio::time::timeout;

use super::Verdict;
use crate::controller::Context;
use crate::images::Access;
use crate::pod;

/// Less than the API server waits, so that a slow registry costs only its own image.
const LOOKUP: Duration = Duration::from_secs(6);

/// The API server has already given the pod its service account's pull secrets.
pub(super) async fn place(context: &Context, mut object: Value, namespace: &str) -> Verdict {
    let is_open = |it: &Pod| pod::node_name(it).is_none() && !placement::is_disabled(&it.metadata);
    let mut warnings = Vec::new();
    let Some(mut spec) = Pod::deserialize(&object).ok().filter(is_open).and_then(|it| it.spec)
    else {
        return Ok(Admitted { object, warnings });
    };
    let access = match Access::of(&context.client, namespace, &spec).await {
        Ok(access) => access,
        Err(error) => {
            return Ok(Admitted {
                object,
                warnings: vec![format!("tekrun cannot place the pod: {error}")],
            });
        }
    };
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let names: BTreeSet<String> = containers.filter_map(|it| it.image.clone()).collect();
    let reads: Vec<_> =
        names.iter().map(|name| timeout(LOOKUP, context.images.read(name, &access))).collect();
    let (read, mut images) = (join_all(reads).await, Vec::new());
    for (name, read) in names.into_iter().zip(read) {
        match read {
            Ok(Ok(image)) => images.push((name, image.platforms)),
            Ok(Err(failure)) => warnings
                .push(format!("not placed by this image: {}", access.explain(failure, None))),
            Err(_) => warnings.push(format!("not placed by {name}, whose registry is slow")),
        }
    }
    let (nodes, settings) = (context.nodes.borrow().clone(), context.settings.borrow().clone());
    let confined = placement::confine(&mut spec, &images, &nodes, &settings.engine.extra_platforms);
    if confined.map_err(|why| vec![format!("{why}; {}", why.remedy())])?.is_some() {
        // Only this is written back, so that fields which are newer than tekrun stay.
        let affinity = spec.affinity.and_then(|it| it.node_affinity);
        object["spec"]["affinity"]["nodeAffinity"] = json!(affinity);
    }
    Ok(Admitted { object, warnings })
}
