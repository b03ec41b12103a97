//! Root keys and their rotation.

use axum::Json;
use axum::extract::State;
use statekeep_api::{KeyStatus, Rotate, Rotation};
use statekeep_error::Result;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::http::extract::{Caller, Input};
use crate::operations::keys::{rotation, status};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(key_status)).routes(routes!(latest_rotation, rotate))
}

/// What depends on which root key.
#[utoipa::path(get, path = "/keys", responses((status = OK, body = KeyStatus)))]
async fn key_status(State(app): State<App>, Caller(actor): Caller) -> Result<Json<KeyStatus>> {
    status::status(&app, &actor).await.map(Json)
}

/// The latest rotation, or null.
#[utoipa::path(get, path = "/keys/rotation", responses((status = OK, body = Option<Rotation>)))]
async fn latest_rotation(
    State(app): State<App>,
    Caller(actor): Caller,
) -> Result<Json<Option<Rotation>>> {
    status::rotation(&app, &actor).await.map(Json)
}

/// Start a rotation, or take up the one under way. The server then works on it by itself.
#[utoipa::path(post, path = "/keys/rotation", request_body = Rotate, responses((status = OK, body = Rotation)))]
async fn rotate(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<Rotate>,
) -> Result<Json<Rotation>> {
    rotation::rotate(&app, &actor, request).await.map(Json)
}
