//! Tokens and the caller's identity.

use axum::Json;
use axum::extract::State;
use statekeep_api::{CreateToken, CreatedToken, Identity, Paging, RevokeToken, Token, TokenPage};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::error::Result;
use crate::http::extract::{Caller, Input, Params};
use crate::identity::{self, tokens};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(whoami))
        .routes(routes!(list_tokens))
        .routes(routes!(create_token))
        .routes(routes!(revoke_token))
}

/// The caller and its grants.
#[utoipa::path(get, path = "/whoami", responses((status = OK, body = Identity)))]
async fn whoami(State(app): State<App>, Caller(actor): Caller) -> Result<Json<Identity>> {
    identity::whoami(&app, &actor).await.map(Json)
}

/// Every token, by name.
#[utoipa::path(get, path = "/tokens", params(Paging), responses((status = OK, body = TokenPage)))]
async fn list_tokens(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(paging): Params<Paging>,
) -> Result<Json<TokenPage>> {
    tokens::list(&app, &actor, paging).await.map(Json)
}

/// Make a token. Its secret is in this reply only.
#[utoipa::path(
    post, path = "/tokens",
    request_body = CreateToken,
    responses((status = OK, body = CreatedToken))
)]
async fn create_token(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<CreateToken>,
) -> Result<Json<CreatedToken>> {
    tokens::create(&app, &actor, request).await.map(Json)
}

/// Revoke a token, with effect from its next request.
#[utoipa::path(
    post, path = "/tokens/revoke",
    request_body = RevokeToken,
    responses((status = OK, body = Token))
)]
async fn revoke_token(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<RevokeToken>,
) -> Result<Json<Token>> {
    tokens::revoke(&app, &actor, request.name).await.map(Json)
}
