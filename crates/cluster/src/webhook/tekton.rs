//! Tekton's own objects: the model judges and converts them.

use axum::Json;
use kube::api::DynamicObject;
use kube::core::Status;
use kube::core::admission::AdmissionRequest;
use kube::core::conversion::{ConversionRequest, ConversionResponse, ConversionReview};
use serde_json::{Value, json};
use tekrun_model::admission;

use super::Verdict;
use crate::controller::Context;

/// A large pipeline takes a while, and the threads that carry out runs must not wait for it.
pub(super) async fn admit(
    context: &Context,
    object: Value,
    request: AdmissionRequest<DynamicObject>,
) -> Verdict {
    let settings = context.settings.borrow().clone();
    let judge = move || {
        let (old, engine) = (request.old_object.map(|old| json!(old)), &settings.engine);
        admission::admit(&object, old.as_ref(), &engine.defaults, &engine.features)
    };
    tokio::task::spawn_blocking(judge).await.unwrap_or_else(|error| Err(vec![error.to_string()]))
}

pub(super) async fn convert(Json(review): Json<ConversionReview>) -> Json<ConversionReview> {
    let failure = |error: &dyn std::error::Error| Status::failure(&error.to_string(), "BadRequest");
    let mut request = match ConversionRequest::from_review(review) {
        Ok(request) => request,
        Err(error) => return Json(ConversionResponse::invalid(failure(&error)).into_review()),
    };
    let mut objects = std::mem::take(&mut request.objects);
    let version = &request.desired_api_version;
    let converted =
        objects.iter_mut().try_for_each(|object| tekrun_model::convert(object, version));
    let response = ConversionResponse::for_request(request);
    Json(match converted {
        Ok(()) => response.success(objects).into_review(),
        Err(error) => response.failure(failure(&error)).into_review(),
    })
}
