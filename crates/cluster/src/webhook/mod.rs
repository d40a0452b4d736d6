//! The admission and conversion webhooks, which every replica serves.

mod certificate;
mod pods;
mod renewal;
mod tekton;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::routing::post;
use axum::{Json, Router};
use kube::api::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde_json::{Value, json};
use tekrun_model::admission::{Admitted, Refusal};
use tekrun_model::kubernetes::ConfigMap;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;

pub(crate) use self::pods::PLACE_SECONDS;
use crate::Error;
use crate::controller::Context;
use crate::settings::Settings;

pub(crate) const DEFAULT: &str = "/default";
pub(crate) const VALIDATE: &str = "/validate";
pub(crate) const CONVERT: &str = "/convert";
pub(crate) const PLACE: &str = "/place";
pub(crate) const SETTINGS: &str = "/settings";

/// An API server takes 3 MiB, and sends an object along with its old self.
const LARGEST_REVIEW: usize = 8 << 20;
/// A list in another version comes as one request.
const LARGEST_CONVERSION: usize = 256 << 20;
/// How many requests of each kind are read at once. The others cost no memory while they wait.
const REVIEWS: usize = 32;
const CONVERSIONS: usize = 2;
/// By then an API server has given up.
const LONGEST_REQUEST: Duration = Duration::from_secs(30);
/// The API server cuts a refusal that is much longer.
const MOST_REASONS: usize = 20;

type Review = Json<AdmissionReview<DynamicObject>>;
type Verdict = Result<Admitted, Refusal>;

/// Returns once there is a certificate that API servers trust, and serves from then on.
pub(crate) async fn serve(context: Arc<Context>, listener: TcpListener) -> Result<(), Error> {
    let certificates = renewal::follow(context.client.clone(), context.options.beside_tekton).await;
    let reviews = Router::new()
        .route(DEFAULT, post(default))
        .route(VALIDATE, post(validate))
        .route(PLACE, post(place))
        .route(SETTINGS, post(settings));
    let conversions = Router::new().route(CONVERT, post(tekton::convert));
    let routes = bounded(reviews, LARGEST_REVIEW, REVIEWS)
        .merge(bounded(conversions, LARGEST_CONVERSION, CONVERSIONS))
        .with_state(context);
    tokio::spawn(axum::serve(tls::Listener::new(listener, certificates)?, routes).into_future());
    Ok(())
}

fn bounded(routes: Router<Arc<Context>>, bytes: usize, at_once: usize) -> Router<Arc<Context>> {
    let in_turn = async |State(turns): State<Arc<Semaphore>>, request: Request, next: Next| {
        let served = async {
            let _turn = turns.acquire().await;
            next.run(request).await
        };
        timeout(LONGEST_REQUEST, served).await.map_err(|_| StatusCode::REQUEST_TIMEOUT)
    };
    let turns = middleware::from_fn_with_state(Arc::new(Semaphore::new(at_once)), in_turn);
    routes.layer(DefaultBodyLimit::max(bytes)).layer(turns)
}

/// Answers a review. The object is changed into the one that `judge` admits, if this hook `mutates`.
async fn answer(
    Json(review): Review,
    mutates: bool,
    judge: impl AsyncFnOnce(Value, AdmissionRequest<DynamicObject>) -> Verdict,
) -> Review {
    let request: AdmissionRequest<DynamicObject> = match review.try_into() {
        Ok(request) => request,
        Err(error) => return Json(AdmissionResponse::invalid(error).into_review()),
    };
    let (mut response, object) = (AdmissionResponse::from(&request), json!(request.object));
    response = match judge(object.clone(), request).await {
        Ok(admitted) if mutates => {
            response.warnings = Some(admitted.warnings);
            let patch = json_patch::diff(&object, &admitted.object);
            response.clone().with_patch(patch).unwrap_or_else(|error| response.deny(error))
        }
        Ok(admitted) => {
            response.warnings = Some(admitted.warnings);
            response
        }
        Err(mut reasons) => {
            reasons.truncate(MOST_REASONS);
            (response.result.code, response.result.reason) = (400, "BadRequest".to_owned());
            response.deny(reasons.join("\n"))
        }
    };
    Json(response.into_review())
}

async fn default(State(context): State<Arc<Context>>, review: Review) -> Review {
    answer(review, true, async move |object, request| {
        tekton::admit(&context, object, request).await
    })
    .await
}

/// Other webhooks may have changed the object since it got its defaults.
async fn validate(State(context): State<Arc<Context>>, review: Review) -> Review {
    answer(review, false, async move |object, request| {
        tekton::admit(&context, object, request).await
    })
    .await
}

async fn place(State(context): State<Arc<Context>>, review: Review) -> Review {
    let judge = async move |pod, request: AdmissionRequest<_>| {
        Ok(pods::place(&context, pod, &request.namespace.unwrap_or_default()).await)
    };
    answer(review, true, judge).await
}

async fn settings(review: Review) -> Review {
    let judge = async |object: Value, request: AdmissionRequest<_>| {
        let map: ConfigMap =
            serde_json::from_value(object.clone()).map_err(|it| vec![it.to_string()])?;
        let found = Settings::default().read(&request.name, &map.data.unwrap_or_default());
        if found.errors.is_empty() {
            Ok(Admitted { object, warnings: found.warnings })
        } else {
            Err(found.errors)
        }
    };
    answer(review, false, judge).await
}
