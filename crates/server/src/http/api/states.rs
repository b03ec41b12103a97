//! States and versions.

use axum::Json;
use axum::extract::{Request, State};
use axum::response::Response;
use statekeep_api::{
    AcceptState, ContentQuery, Delete, DriftCheck, ImportQuery, ImportStatus, Imported, Paging,
    PathQuery, Preview, RecoverQuery, ReportDrift, Restore, Saved, StateFilter, StatePage, Status,
    Undelete, VersionPage, VersionQuery,
};
use statekeep_error::Result;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::history::versions;
use crate::http::extract::{Caller, Input, Params};
use crate::http::{reply, upload};
use crate::operations::head;
use crate::operations::states::{freeze, overview, preview, read};
use crate::states;
use crate::states::drift;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_states))
        .routes(routes!(status))
        .routes(routes!(history))
        .routes(routes!(download_state))
        .routes(routes!(preview_restore))
        .routes(routes!(restore))
        .routes(routes!(preview_recovery))
        .routes(routes!(recover))
        .routes(routes!(import_status, import))
        .routes(routes!(hold_for_import))
        .routes(routes!(delete))
        .routes(routes!(undelete))
        .routes(routes!(accept_state))
        .routes(routes!(report_drift))
}

/// The states on which the caller has a role, by path.
#[utoipa::path(
    get, path = "/states",
    params(StateFilter, Paging),
    responses((status = OK, body = StatePage))
)]
async fn list_states(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(filter): Params<StateFilter>,
    Params(paging): Params<Paging>,
) -> Result<Json<StatePage>> {
    overview::list(&app, &actor, filter, paging).await.map(Json)
}

/// A path's current version, lock and holds.
#[utoipa::path(
    get, path = "/states/status",
    params(PathQuery),
    responses((status = OK, body = Status))
)]
async fn status(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<PathQuery>,
) -> Result<Json<Status>> {
    overview::status(&app, &actor, &query.path).await.map(Json)
}

/// A state's versions, newest first.
#[utoipa::path(
    get, path = "/states/versions",
    params(PathQuery, Paging),
    responses((status = OK, body = VersionPage))
)]
async fn history(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<PathQuery>,
    Params(paging): Params<Paging>,
) -> Result<Json<VersionPage>> {
    versions::history(&app, &actor, &query.path, paging).await.map(Json)
}

/// Download a version.
#[utoipa::path(
    get, path = "/states/content",
    params(ContentQuery),
    responses((status = OK, description = "The state file, byte for byte", body = Object))
)]
async fn download_state(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(ContentQuery { path, version }): Params<ContentQuery>,
) -> Result<Response> {
    let content = match version {
        Some(number) => read::version(&app, &actor, &path, number).await?,
        None => {
            read::current(&app, &actor, &path).await?.ok_or_else(|| states::State::absent(&path))?
        }
    };
    Ok(reply::state_file(content))
}

/// What restoring a version would forget.
#[utoipa::path(
    get, path = "/states/restore/preview",
    params(VersionQuery),
    responses((status = OK, body = Preview))
)]
async fn preview_restore(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<VersionQuery>,
) -> Result<Json<Preview>> {
    preview::of_version(&app, &actor, &query.path, query.version).await.map(Json)
}

/// Append an earlier version as the current one.
#[utoipa::path(
    post, path = "/states/restore",
    request_body = Restore,
    responses((status = OK, body = Saved))
)]
async fn restore(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<Restore>,
) -> Result<Json<Saved>> {
    head::restore(&app, &actor, request).await.map(Json)
}

/// What recovering a state file would forget.
#[utoipa::path(
    post, path = "/states/recover/preview",
    params(PathQuery),
    request_body(content = Object, description = "A state file"),
    responses((status = OK, body = Preview))
)]
async fn preview_recovery(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<PathQuery>,
    request: Request,
) -> Result<Json<Preview>> {
    let upload = upload::state(&app, request);
    preview::of_upload(&app, &actor, &query.path, upload).await.map(Json)
}

/// Store an `errored.tfstate`. A refused file goes to quarantine.
#[utoipa::path(
    post, path = "/states/recover",
    params(RecoverQuery),
    request_body(content = Object, description = "A state file"),
    responses((status = OK, body = Saved))
)]
async fn recover(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<RecoverQuery>,
    request: Request,
) -> Result<Json<Saved>> {
    let upload = upload::state(&app, request);
    head::recover(&app, &actor, query, upload).await.map(Json)
}

/// How far an import to a path has come.
#[utoipa::path(get, path = "/imports", params(PathQuery), responses((status = OK, body = ImportStatus)))]
async fn import_status(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<PathQuery>,
) -> Result<Json<ImportStatus>> {
    head::import_status(&app, &actor, &query.path).await.map(Json)
}

/// Append one version of another backend's history.
#[utoipa::path(post, path = "/imports", params(ImportQuery), request_body = Object, responses((status = OK, body = Imported)))]
async fn import(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<ImportQuery>,
    request: Request,
) -> Result<Json<Imported>> {
    head::import(&app, &actor, query, upload::state(&app, request)).await.map(Json)
}

/// Keep clients off a path whose source's current version could not be taken.
#[utoipa::path(post, path = "/imports/hold", request_body = PathQuery, responses((status = OK, body = ImportStatus)))]
async fn hold_for_import(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<PathQuery>,
) -> Result<Json<ImportStatus>> {
    head::hold_for_import(&app, &actor, request.path).await.map(Json)
}

/// Delete a state, keeping its versions.
#[utoipa::path(
    post, path = "/states/delete",
    request_body = Delete,
    responses((status = OK, body = Status))
)]
async fn delete(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<Delete>,
) -> Result<Json<Status>> {
    head::delete(&app, &actor, request).await.map(Json)
}

/// Bring a deleted state back.
#[utoipa::path(
    post, path = "/states/undelete",
    request_body = Undelete,
    responses((status = OK, body = Status))
)]
async fn undelete(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<Undelete>,
) -> Result<Json<Status>> {
    head::undelete(&app, &actor, request).await.map(Json)
}

/// Lift a freeze, taking the state as it stands.
#[utoipa::path(
    post, path = "/states/accept",
    request_body = AcceptState,
    responses((status = OK, body = Status))
)]
async fn accept_state(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<AcceptState>,
) -> Result<Json<Status>> {
    freeze::accept(&app, &actor, request).await.map(Json)
}

/// Record the result of a drift check.
#[utoipa::path(
    post, path = "/drift",
    request_body = ReportDrift,
    responses((status = OK, body = DriftCheck))
)]
async fn report_drift(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<ReportDrift>,
) -> Result<Json<DriftCheck>> {
    drift::report(&app, &actor, request).await.map(Json)
}
