//! The paths, and the headers that every answer has.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};

use crate::site::{Executor, Executors, Site};
use crate::{access, pages};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// The queries are shown even while the scheduler is silent.
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(2);
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; connect-src 'self'; img-src data:; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

type Shared = State<Arc<Site>>;

pub fn all(site: Arc<Site>) -> Router {
    Router::new()
        .route("/", get(list))
        .route("/queries/{id}", get(query))
        .route("/queries/{id}/cancel", post(cancel))
        .route("/refresh.js", get(([(CONTENT_TYPE, "text/javascript")], include_str!("refresh.js"))))
        .route("/metrics", get(metrics))
        .route_layer(from_fn_with_state(Arc::clone(&site), guard))
        // It tells nothing, so a probe needs no token.
        .route("/healthz", get("ok"))
        .layer(map_response(with_headers))
        .with_state(site)
}

async fn guard(State(site): Shared, request: Request, next: Next) -> Response {
    match access::refusal(request.method(), request.headers(), site.token.as_deref()) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    }
}

async fn with_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn list(State(site): Shared) -> Response {
    let executors = match &site.executors {
        Some(executors) => Some(ask(executors).await),
        None => None,
    };
    drawn(move || pages::list(&site.activity.entries(), executors)).await
}

async fn ask(executors: &Executors) -> Result<Vec<Executor>, String> {
    match tokio::time::timeout(SCHEDULER_PATIENCE, executors()).await {
        Ok(answer) => answer.map_err(|error| error.to_string()),
        Err(_) => Err("the scheduler does not answer".to_owned()),
    }
}

async fn query(State(site): Shared, Path(id): Path<u64>) -> Response {
    let Some(entry) = site.activity.find(id) else { return unknown(id) };
    drawn(move || pages::query(&entry)).await
}

async fn cancel(State(site): Shared, Path(id): Path<u64>) -> Response {
    let Some(entry) = site.activity.find(id) else { return unknown(id) };
    entry.cancel();
    Redirect::to(&format!("/queries/{id}")).into_response()
}

async fn metrics(State(site): Shared) -> Response {
    site.activity.metrics().map_or_else(broken, |text| ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

/// Drawing many tasks must not hold up the threads that drive queries.
async fn drawn(draw: impl FnOnce() -> askama::Result<String> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(draw).await {
        Ok(page) => page.map_or_else(broken, |page| Html(page).into_response()),
        Err(error) => broken(error),
    }
}

fn unknown(id: u64) -> Response {
    (StatusCode::NOT_FOUND, format!("there is no query {id}; only the latest are kept\n")).into_response()
}

fn broken(_: impl std::error::Error) -> Response {
    (StatusCode::INTERNAL_SERVER_ERROR, "the page hit a bug; please report it\n").into_response()
}
