//! Secrets in states, and the masked views of their content.

use axum::Json;
use axum::extract::State;
use statekeep_api::{
    Diff, DiffQuery, Eviction, ExposureFilter, FindSecret, FoundSecrets, GlobQuery, Paging, Proof,
    Purge, Purged, SearchPage, SearchQuery, SecretsPage, Selection, Status,
};
use statekeep_error::Result;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::http::extract::{Caller, Input, Params};
use crate::operations::secrets::{eviction, prove, purge};
use crate::operations::states::masked;
use crate::secrets::{exposure, find, inventory};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_secrets))
        .routes(routes!(exposure))
        .routes(routes!(find))
        .routes(routes!(hold_for_eviction))
        .routes(routes!(purge))
        .routes(routes!(prove))
        .routes(routes!(diff))
        .routes(routes!(search))
}

/// Each state's secrets, with every place and version.
#[utoipa::path(get, path = "/secrets", params(GlobQuery, Paging), responses((status = OK, body = SecretsPage)))]
async fn list_secrets(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(filter): Params<GlobQuery>,
    Params(paging): Params<Paging>,
) -> Result<Json<SecretsPage>> {
    inventory::list(&app, &actor, filter, paging).await.map(Json)
}

/// Who has read or written each secret.
#[utoipa::path(
    get, path = "/secrets/exposure",
    params(ExposureFilter, Paging),
    responses((status = OK, body = SecretsPage))
)]
async fn exposure(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(filter): Params<ExposureFilter>,
    Params(paging): Params<Paging>,
) -> Result<Json<SecretsPage>> {
    exposure::report(&app, &actor, filter, paging).await.map(Json)
}

/// Where a leaked value is.
#[utoipa::path(post, path = "/secrets/find", request_body = FindSecret, responses((status = OK, body = FoundSecrets)))]
async fn find(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<FindSecret>,
) -> Result<Json<FoundSecrets>> {
    find::find(&app, &actor, request.value).await.map(Json)
}

/// Place or lift the hold that keeps applies off during an eviction.
#[utoipa::path(post, path = "/secrets/eviction", request_body = Eviction, responses((status = OK, body = Status)))]
async fn hold_for_eviction(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<Eviction>,
) -> Result<Json<Status>> {
    eviction::set_hold(&app, &actor, request).await.map(Json)
}

/// Cut secrets out of a state's history, and replace its key.
#[utoipa::path(post, path = "/secrets/purge", request_body = Purge, responses((status = OK, body = Purged)))]
async fn purge(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<Purge>,
) -> Result<Json<Purged>> {
    purge::purge(&app, &actor, request).await.map(Json)
}

/// Search all that a path stores for secrets that should be gone, and sign the result.
#[utoipa::path(post, path = "/secrets/prove", request_body = Selection, responses((status = OK, body = Proof)))]
async fn prove(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<Selection>,
) -> Result<Json<Proof>> {
    prove::prove(&app, &actor, request).await.map(Json)
}

/// What differs between two versions, masked.
#[utoipa::path(get, path = "/states/diff", params(DiffQuery), responses((status = OK, body = Diff)))]
async fn diff(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<DiffQuery>,
) -> Result<Json<Diff>> {
    masked::diff(&app, &actor, query).await.map(Json)
}

/// Resources in current versions, by type, address or id. A secret never matches.
#[utoipa::path(
    get, path = "/states/search",
    params(SearchQuery, Paging),
    responses((status = OK, body = SearchPage))
)]
async fn search(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<SearchQuery>,
    Params(paging): Params<Paging>,
) -> Result<Json<SearchPage>> {
    masked::search(&app, &actor, query, paging).await.map(Json)
}
