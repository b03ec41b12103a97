//! The part of HCP Terraform's API that `cloud {}` and `backend "remote"` use with local execution.
//! `docs/cloud.md` says what the clients make of it.

mod locks;
mod states;
mod workspaces;

use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, delete, get, patch, post};
use axum::{Json, Router};
use serde::Serialize;
use serde_json::{Value, json};
use statekeep_api::{Code, StatePath};
use statekeep_error::{Error, Kind, Result};
use statekeep_policy::{Operation, Scope};

use super::extract::Caller;
use super::ui::terraform_login;
use crate::app::App;
use crate::authorize::perform;

pub const BASE: &str = "/api/v2";

#[rustfmt::skip]
fn table() -> [(&'static str, &'static str, MethodRouter<App>); 20] {
    [
        ("GET", "/ping", get(ping)),
        ("GET", "/organizations/{organization}/entitlement-set", get(entitlements)),
        ("GET", "/organizations/{organization}/projects", get(workspaces::projects)),
        ("GET", "/organizations/{organization}/workspaces", get(workspaces::list)),
        ("POST", "/organizations/{organization}/workspaces", post(workspaces::create)),
        ("GET", "/organizations/{organization}/workspaces/{name}", get(workspaces::show)),
        ("DELETE", "/organizations/{organization}/workspaces/{name}", delete(workspaces::force_delete)),
        ("POST", "/organizations/{organization}/workspaces/{name}/actions/safe-delete", post(workspaces::safe_delete)),
        ("PATCH", "/workspaces/{id}", patch(workspaces::update)),
        ("POST", "/workspaces/{id}/relationships/tags", post(workspaces::add_tags)),
        ("GET", "/workspaces/{id}/tag-bindings", get(workspaces::bindings)),
        ("PATCH", "/workspaces/{id}/tag-bindings", patch(workspaces::add_bindings)),
        ("POST", "/workspaces/{id}/actions/lock", post(locks::lock)),
        ("POST", "/workspaces/{id}/actions/unlock", post(locks::unlock)),
        ("POST", "/workspaces/{id}/actions/force-unlock", post(locks::force_unlock)),
        ("GET", "/workspaces/{id}/current-state-version", get(states::current)),
        ("GET", "/workspaces/{id}/state", get(states::download)),
        ("POST", "/workspaces/{id}/state-versions", post(states::create)),
        ("GET", "/workspaces/{id}/current-state-version-outputs", get(states::outputs)),
        ("GET", "/state-version-outputs/{id}", get(states::output)),
    ]
}

pub fn routes() -> Router<App> {
    let api = table()
        .into_iter()
        .fold(Router::new(), |api, (_, route, handler)| api.route(route, handler));
    let api = api.layer(axum::middleware::map_response(in_its_terms));
    Router::new().nest(BASE, api).route("/.well-known/terraform.json", get(discovery))
}

/// Every method and route under `/api/v2`.
pub fn cloud_route_list() -> Vec<(&'static str, &'static str)> {
    table().map(|(method, route, _)| (method, route)).into()
}

async fn discovery() -> Json<Value> {
    let base = format!("{BASE}/");
    Json(json!({ "tfe.v2": base, "tfe.v2.1": base, "login.v1": terraform_login::description() }))
}

async fn ping() -> impl IntoResponse {
    (StatusCode::NO_CONTENT, [("tfp-api-version", "2.5")])
}

/// With no operations, clients run everything themselves.
async fn entitlements(State(app): State<App>, Caller(actor): Caller) -> Result<Response> {
    let set = json!({ "type": "entitlement-sets", "id": "local", "attributes": { "operations": false, "state-storage": true } });
    perform(&app, &actor, Operation::Introspect, Scope::Anywhere, async { Ok(data(set)) }).await
}

fn document(body: impl Serialize) -> Response {
    // Without an interval, a client saves nothing until its apply ends.
    let headers = [
        (header::CONTENT_TYPE.as_str(), "application/vnd.api+json"),
        ("x-terraform-snapshot-interval", "20"),
    ];
    (headers, Json(body)).into_response()
}

fn data(data: impl Serialize) -> Response {
    document(std::collections::BTreeMap::from([("data", data)]))
}

/// The only 404 that this API gives. Clients answer it by creating things.
fn absent() -> Response {
    StatusCode::NOT_FOUND.into_response()
}

/// Clients print an error's title and detail, if it comes in JSON:API's form.
async fn in_its_terms(mut response: Response) -> Response {
    let Some(error) = response.extensions_mut().remove::<Error>() else { return response };
    let status = match error.kind {
        Kind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
        Kind::NotFound => StatusCode::CONFLICT,
        // What `-lock-timeout` waits out.
        Kind::Locked if error.lock.is_some() => StatusCode::CONFLICT,
        _ => response.status(),
    };
    let problem = json!({ "status": status.as_str(), "code": error.code.as_str(), "title": "statekeep refused", "detail": error.message });
    let mut response = (status, document(json!({ "errors": [problem] }))).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response.extensions_mut().insert(error);
    response
}

/// Ids are made of what they name, so none is stored.
fn id(prefix: &str, name: &str) -> String {
    format!("{prefix}-{}", hex::encode(name))
}

fn named_by(id: &str, prefix: &str) -> Result<String> {
    let name = id
        .strip_prefix(prefix)
        .and_then(|rest| String::from_utf8(hex::decode(rest.strip_prefix('-')?).ok()?).ok());
    name.ok_or_else(|| {
        Error::invalid(Code::BadId, "the id is not one of this server's; run `init` again")
    })
}

fn path_of(organization: &str, name: &str) -> Result<StatePath> {
    let path = format!("{organization}/{name}")
        .parse()
        .ok()
        .filter(|_| !organization.contains('/') && !name.contains('/'));
    path.ok_or_else(|| Error::invalid(Code::BadPath, "the names of an organization and a workspace may hold only letters, digits, `.`, `_` and `-`"))
}

/// The parameters in a route.
struct Named<T>(T);

impl<T: serde::de::DeserializeOwned + Send> FromRequestParts<App> for Named<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let named = Path::from_request_parts(parts, app).await;
        named
            .map(|Path(names)| Self(names))
            .map_err(|error| Error::invalid(Code::BadPath, error.body_text()))
    }
}

/// The path of the workspace whose id is in the route.
struct At(StatePath);

impl FromRequestParts<App> for At {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Named::<String>(id) = Named::from_request_parts(parts, app).await?;
        named_by(&id, "ws")?
            .parse()
            .map(Self)
            .map_err(|cause| Error::invalid(Code::BadPath, format!("{cause}")))
    }
}
