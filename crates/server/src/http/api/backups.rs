//! Backups, and what retention is about to remove.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use statekeep_api::{
    ArchiveQuery, Backup, BackupKept, BackupPage, GlobQuery, Paging, Rehearsal, RemovalPage,
    WhichBackup,
};
use statekeep_error::Result;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::backups;
use crate::http::extract::{Caller, Input, Params};
use crate::http::upload;
use crate::operations::backups::rehearse;
use crate::operations::states::retention;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_backups, store_backup))
        .routes(routes!(download_backup))
        .routes(routes!(confirm_backup))
        .routes(routes!(verify_backup))
        .routes(routes!(verify_archive))
        .routes(routes!(list_removals))
}

/// Backups that are known to have been stored whole, newest first.
#[utoipa::path(get, path = "/backups", params(Paging), responses((status = OK, body = BackupPage)))]
async fn list_backups(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(paging): Params<Paging>,
) -> Result<Json<BackupPage>> {
    backups::list(&app, &actor, paging).await.map(Json)
}

/// Take a backup to the server's configured place.
#[utoipa::path(post, path = "/backups", responses((status = OK, body = Backup)))]
async fn store_backup(State(app): State<App>, Caller(actor): Caller) -> Result<Json<Backup>> {
    backups::store(&app, &actor).await.map(Json)
}

/// Take a backup and download it.
#[utoipa::path(get, path = "/backups/archive", responses((status = OK, content_type = "application/octet-stream", body = String)))]
async fn download_backup(State(app): State<App>, Caller(actor): Caller) -> Result<Response> {
    let pieces = backups::download(&app, &actor).await?;
    let pieces = pieces.inspect_err(|error| tracing::error!(%error, "a backup was cut short"));
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], Body::from_stream(pieces))
        .into_response())
}

/// Say that a download is stored whole, after which it counts as a backup.
#[utoipa::path(post, path = "/backups/confirm", request_body = BackupKept, responses((status = OK, body = Backup)))]
async fn confirm_backup(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(kept): Input<BackupKept>,
) -> Result<Json<Backup>> {
    backups::confirm(&app, &actor, kept).await.map(Json)
}

/// Rehearse the restore of a backup that the server has stored.
#[utoipa::path(post, path = "/backups/verify", request_body = WhichBackup, responses((status = OK, body = Rehearsal)))]
async fn verify_backup(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(which): Input<WhichBackup>,
) -> Result<Json<Rehearsal>> {
    rehearse::verify_stored(&app, &actor, which).await.map(Json)
}

/// Rehearse the restore of the archive in the body.
#[utoipa::path(
    post, path = "/backups/archive/verify", params(ArchiveQuery),
    request_body(content_type = "application/octet-stream", content = String),
    responses((status = OK, body = Rehearsal))
)]
async fn verify_archive(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<ArchiveQuery>,
    body: Body,
) -> Result<Json<Rehearsal>> {
    rehearse::verify_upload(&app, &actor, query, upload::as_it_arrives(body)).await.map(Json)
}

/// Versions of protected paths that retention will remove once their delay is over.
#[utoipa::path(get, path = "/removals", params(GlobQuery, Paging), responses((status = OK, body = RemovalPage)))]
async fn list_removals(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(filter): Params<GlobQuery>,
    Params(paging): Params<Paging>,
) -> Result<Json<RemovalPage>> {
    retention::list(&app, &actor, filter, paging).await.map(Json)
}
