//! Locks, and the ways out of a stuck one.

use axum::Json;
use axum::extract::State;
use statekeep_api::{
    BreakLock, BrokenLock, ConfirmPlan, ConfirmedPlan, EndBreakGlass, EndedBreakGlass, GlobQuery,
    Heartbeat, HeartbeatReply, LockPage, Paging, ReportPlan, StartBreakGlass, StartedBreakGlass,
};
use statekeep_error::Result;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::http::extract::{Caller, Input, Params};
use crate::locks;
use crate::operations::break_glass;
use crate::operations::locks::{end, heartbeat, needs_plan};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_locks))
        .routes(routes!(break_lock))
        .routes(routes!(confirm_plan))
        .routes(routes!(report_plan))
        .routes(routes!(heartbeat))
        .routes(routes!(start_break_glass))
        .routes(routes!(end_break_glass))
}

/// The locks held now, by path.
#[utoipa::path(
    get, path = "/locks",
    params(GlobQuery, Paging),
    responses((status = OK, body = LockPage))
)]
async fn list_locks(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(filter): Params<GlobQuery>,
    Params(paging): Params<Paging>,
) -> Result<Json<LockPage>> {
    locks::list(&app, &actor, filter, paging).await.map(Json)
}

/// Break a lock, by its id.
#[utoipa::path(
    post, path = "/locks/break",
    request_body = BreakLock,
    responses((status = OK, body = BrokenLock))
)]
async fn break_lock(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<BreakLock>,
) -> Result<Json<BrokenLock>> {
    end::break_lock(&app, &actor, request).await.map(Json)
}

/// Lift `needs-plan`, on a person's word that a plan has succeeded and been read.
#[utoipa::path(
    post, path = "/locks/confirm-plan",
    request_body = ConfirmPlan,
    responses((status = OK, body = ConfirmedPlan))
)]
async fn confirm_plan(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<ConfirmPlan>,
) -> Result<Json<ConfirmedPlan>> {
    needs_plan::confirm(&app, &actor, request).await.map(Json)
}

/// Lift `needs-plan` wherever a session has planned, since its plans have succeeded.
#[utoipa::path(
    post, path = "/locks/report-plan",
    request_body = ReportPlan,
    responses((status = OK, body = ConfirmedPlan))
)]
async fn report_plan(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<ReportPlan>,
) -> Result<Json<ConfirmedPlan>> {
    needs_plan::report(&app, &actor, request).await.map(Json)
}

/// Say that a run is alive, which also extends its credential.
#[utoipa::path(
    post, path = "/heartbeat",
    request_body = Heartbeat,
    responses((status = OK, body = HeartbeatReply))
)]
async fn heartbeat(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<Heartbeat>,
) -> Result<Json<HeartbeatReply>> {
    heartbeat::heartbeat(&app, &actor, request).await.map(Json)
}

/// Give the caller write access to one path, for a short time.
#[utoipa::path(
    post, path = "/break-glass",
    request_body = StartBreakGlass,
    responses((status = OK, body = StartedBreakGlass))
)]
async fn start_break_glass(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<StartBreakGlass>,
) -> Result<Json<StartedBreakGlass>> {
    break_glass::start(&app, &actor, request).await.map(Json)
}

/// End all emergency access to a path.
#[utoipa::path(
    post, path = "/break-glass/end",
    request_body = EndBreakGlass,
    responses((status = OK, body = EndedBreakGlass))
)]
async fn end_break_glass(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<EndBreakGlass>,
) -> Result<Json<EndedBreakGlass>> {
    break_glass::end(&app, &actor, request.path).await.map(Json)
}
