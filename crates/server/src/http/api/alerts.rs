//! Alerts.

use axum::Json;
use axum::extract::State;
use statekeep_api::{AckAlert, Alert, AlertFilter, AlertPage, AlertTests, Paging, TestAlert};
use statekeep_error::Result;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::alerts;
use crate::app::App;
use crate::http::extract::{Caller, Input, Params};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_alerts))
        .routes(routes!(ack_alert))
        .routes(routes!(test_alert))
}

/// Alerts, newest first.
#[utoipa::path(get, path = "/alerts", params(AlertFilter, Paging), responses((status = OK, body = AlertPage)))]
async fn list_alerts(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(filter): Params<AlertFilter>,
    Params(paging): Params<Paging>,
) -> Result<Json<AlertPage>> {
    alerts::list(&app, &actor, filter, paging).await.map(Json)
}

/// Mark an alert as dealt with.
#[utoipa::path(post, path = "/alerts/ack", request_body = AckAlert, responses((status = OK, body = Alert)))]
async fn ack_alert(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<AckAlert>,
) -> Result<Json<Alert>> {
    alerts::ack(&app, &actor, request).await.map(Json)
}

/// Send a test alert now, and say how each receiver answered.
#[utoipa::path(post, path = "/alerts/test", request_body = TestAlert, responses((status = OK, body = AlertTests)))]
async fn test_alert(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<TestAlert>,
) -> Result<Json<AlertTests>> {
    alerts::test(&app, &actor, request).await.map(Json)
}
