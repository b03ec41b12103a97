//! Quarantined writes.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use statekeep_api::{
    AcceptWrite, DiscardWrite, Paging, Preview, QuarantineFilter, QuarantinePage, QuarantineQuery,
    QuarantinedWrite, Saved,
};
use statekeep_error::Result;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::history::quarantine;
use crate::http::extract::{Caller, Input, Params};
use crate::http::reply;
use crate::operations::head;
use crate::operations::states::{preview, read};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_quarantine))
        .routes(routes!(download_quarantined))
        .routes(routes!(preview_accept))
        .routes(routes!(accept))
        .routes(routes!(discard))
}

/// Quarantined writes, by path and id.
#[utoipa::path(
    get, path = "/quarantine",
    params(QuarantineFilter, Paging),
    responses((status = OK, body = QuarantinePage))
)]
async fn list_quarantine(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(filter): Params<QuarantineFilter>,
    Params(paging): Params<Paging>,
) -> Result<Json<QuarantinePage>> {
    quarantine::list(&app, &actor, filter, paging).await.map(Json)
}

/// Download a quarantined write.
#[utoipa::path(
    get, path = "/quarantine/content",
    params(QuarantineQuery),
    responses((status = OK, description = "The state file, byte for byte", body = Object))
)]
async fn download_quarantined(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<QuarantineQuery>,
) -> Result<Response> {
    read::quarantined(&app, &actor, &query.path, query.id).await.map(reply::state_file)
}

/// What accepting a write would forget.
#[utoipa::path(
    get, path = "/quarantine/accept/preview",
    params(QuarantineQuery),
    responses((status = OK, body = Preview))
)]
async fn preview_accept(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<QuarantineQuery>,
) -> Result<Json<Preview>> {
    preview::of_quarantined(&app, &actor, &query.path, query.id).await.map(Json)
}

/// Append a quarantined write as the current version.
#[utoipa::path(
    post, path = "/quarantine/accept",
    request_body = AcceptWrite,
    responses((status = OK, body = Saved))
)]
async fn accept(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<AcceptWrite>,
) -> Result<Json<Saved>> {
    head::accept(&app, &actor, request).await.map(Json)
}

/// Destroy a quarantined write's content.
#[utoipa::path(
    post, path = "/quarantine/discard",
    request_body = DiscardWrite,
    responses((status = OK, body = QuarantinedWrite))
)]
async fn discard(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<DiscardWrite>,
) -> Result<Json<QuarantinedWrite>> {
    quarantine::discard(&app, &actor, request).await.map(Json)
}
