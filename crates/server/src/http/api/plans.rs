//! Plans, approvals and runs.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use statekeep_api::{
    Decide, EditState, FinishRun, FinishedRun, GlobQuery, IdQuery, Paging, Plan, PlanFilter,
    PlanPage, Redeem, Review, RunCredential, RunPage, RunRecord, SubmitQuery,
};
use statekeep_error::Result;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::http::extract::{Caller, Input, Params};
use crate::http::upload;
use crate::operations::plans::{edit, submit};
use crate::operations::{finish_run, head};
use crate::plans;
use crate::plans::{approve, list, review};
use crate::runs::credential;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(submit_plan))
        .routes(routes!(submit_edit))
        .routes(routes!(apply_edit))
        .routes(routes!(list_plans))
        .routes(routes!(plan_status))
        .routes(routes!(review))
        .routes(routes!(approve))
        .routes(routes!(reject))
        .routes(routes!(download_plan))
        .routes(routes!(redeem))
        .routes(routes!(finish_run))
        .routes(routes!(list_runs))
        .routes(routes!(show_run))
}

/// Upload a saved plan.
#[utoipa::path(
    post, path = "/plans",
    params(SubmitQuery),
    request_body(content_type = "application/zip", description = "The file of `plan -out`"),
    responses((status = OK, body = Plan))
)]
async fn submit_plan(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<SubmitQuery>,
    request: Request,
) -> Result<Json<Plan>> {
    let upload = upload::state(&app, request);
    submit::submit(&app, &actor, query, upload).await.map(Json)
}

/// Submit a state edit for approval.
#[utoipa::path(
    post, path = "/edits",
    request_body = EditState,
    responses((status = OK, body = Plan))
)]
async fn submit_edit(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<EditState>,
) -> Result<Json<Plan>> {
    edit::submit(&app, &actor, request).await.map(Json)
}

/// Carry an approved state edit out.
#[utoipa::path(
    post, path = "/edits/apply",
    request_body = IdQuery,
    responses((status = OK, body = RunRecord))
)]
async fn apply_edit(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<IdQuery>,
) -> Result<Json<RunRecord>> {
    head::apply_edit(&app, &actor, &request.id).await.map(Json)
}

/// Download an approved plan.
#[utoipa::path(
    get, path = "/plans/content",
    params(IdQuery),
    responses((status = OK, description = "The file, byte for byte", content_type = "application/zip"))
)]
async fn download_plan(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<IdQuery>,
) -> Result<Response> {
    let file = plans::download(&app, &actor, &query.id).await?;
    Ok(([(header::CONTENT_TYPE, "application/zip")], file).into_response())
}

/// The plans that wait for the caller, or all, newest first.
#[utoipa::path(
    get, path = "/plans",
    params(PlanFilter, Paging),
    responses((status = OK, body = PlanPage))
)]
async fn list_plans(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<PlanFilter>,
    Params(paging): Params<Paging>,
) -> Result<Json<PlanPage>> {
    list::list(&app, &actor, query, paging).await.map(Json)
}

/// A plan and its approvals.
#[utoipa::path(
    get, path = "/plans/status",
    params(IdQuery),
    responses((status = OK, body = Plan))
)]
async fn plan_status(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<IdQuery>,
) -> Result<Json<Plan>> {
    list::show(&app, &actor, &query.id).await.map(Json)
}

/// What a plan would do, with secrets masked.
#[utoipa::path(
    get, path = "/plans/review",
    params(IdQuery),
    responses((status = OK, body = Review))
)]
async fn review(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<IdQuery>,
) -> Result<Json<Review>> {
    review::show(&app, &actor, &query.id).await.map(Json)
}

/// Approve a plan.
#[utoipa::path(
    post, path = "/plans/approve",
    request_body = Decide,
    responses((status = OK, body = Plan))
)]
async fn approve(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<Decide>,
) -> Result<Json<Plan>> {
    approve::decide(&app, &actor, request, false).await.map(Json)
}

/// Reject a plan, for good.
#[utoipa::path(
    post, path = "/plans/reject",
    request_body = Decide,
    responses((status = OK, body = Plan))
)]
async fn reject(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<Decide>,
) -> Result<Json<Plan>> {
    approve::decide(&app, &actor, request, true).await.map(Json)
}

/// Get the credential with which an approved plan is applied.
#[utoipa::path(
    post, path = "/runs",
    request_body = Redeem,
    responses((status = OK, body = RunCredential))
)]
async fn redeem(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<Redeem>,
) -> Result<Json<RunCredential>> {
    credential::redeem(&app, &actor, request).await.map(Json)
}

/// With a run's credential: say how its client exited, and get the verdict.
#[utoipa::path(
    post, path = "/runs/finish",
    request_body = FinishRun,
    responses((status = OK, body = FinishedRun))
)]
async fn finish_run(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<FinishRun>,
) -> Result<Json<FinishedRun>> {
    finish_run::finish(&app, &actor, request.exit_code).await.map(Json)
}

/// Runs, newest first.
#[utoipa::path(
    get, path = "/runs",
    params(GlobQuery, Paging),
    responses((status = OK, body = RunPage))
)]
async fn list_runs(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<GlobQuery>,
    Params(paging): Params<Paging>,
) -> Result<Json<RunPage>> {
    crate::runs::list::list(&app, &actor, query, paging).await.map(Json)
}

/// A run with its plan, approvals and findings.
#[utoipa::path(
    get, path = "/runs/show",
    params(IdQuery),
    responses((status = OK, body = RunRecord))
)]
async fn show_run(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<IdQuery>,
) -> Result<Json<RunRecord>> {
    crate::runs::list::show(&app, &actor, &query.id).await.map(Json)
}
