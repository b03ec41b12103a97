//! The JSON API. Routes are registered through their OpenAPI description, so none can lack one.

mod alerts;
mod audit;
mod backups;
mod identity;
mod keys;
mod locks;
mod plans;
mod quarantine;
mod secrets;
mod states;

use axum::Json;
use statekeep_api::ErrorReply;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::probes;
use crate::app::App;

#[derive(OpenApi)]
#[openapi(
    info(title = "statekeep", description = "A state backend for Terraform and OpenTofu."),
    security(("token" = [])),
    components(schemas(ErrorReply))
)]
struct Description;

pub fn routes() -> OpenApiRouter<App> {
    let api = states::routes()
        .merge(quarantine::routes())
        .merge(locks::routes())
        .merge(plans::routes())
        .merge(identity::routes())
        .merge(secrets::routes())
        .merge(keys::routes())
        .merge(backups::routes())
        .merge(alerts::routes())
        .merge(audit::routes());
    OpenApiRouter::with_openapi(Description::openapi())
        .routes(routes!(probes::health))
        .routes(routes!(probes::ready))
        .routes(routes!(probes::metrics))
        .nest("/api/v1", api.routes(routes!(openapi)))
}

/// This description.
#[utoipa::path(get, path = "/openapi.json", security(()), responses((status = OK, body = Object)))]
async fn openapi() -> Json<utoipa::openapi::OpenApi> {
    let mut description = routes().into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    let refusal = ResponseBuilder::new()
        .description("A refusal (4xx) or a fault (5xx)")
        .content("application/json", Content::new(Some(Ref::from_schema_name("ErrorReply"))))
        .build();
    for item in description.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.post].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
    Json(description)
}
