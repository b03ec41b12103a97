//! Tokens, credentials and rights.

use axum::Json;
use axum::extract::State;
use statekeep_api::{
    Access, CreateToken, CreatedToken, Credential, EndedCredential, Exchange, Identity,
    LoginIssuers, Paging, PathQuery, Revocation, RevokePrincipal, RevokeToken, Token, TokenPage,
};
use statekeep_error::Result;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::http::extract::{Caller, Input, Params};
use crate::identity::{access, credentials, tokens};
use crate::operations::authenticate;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(whoami))
        .routes(routes!(list_tokens))
        .routes(routes!(create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(revoke_principal))
        .routes(routes!(exchange))
        .routes(routes!(end_credential))
        .routes(routes!(list_access))
        .routes(routes!(login_issuers))
}

/// The caller and its grants.
#[utoipa::path(get, path = "/whoami", responses((status = OK, body = Identity)))]
async fn whoami(State(app): State<App>, Caller(actor): Caller) -> Result<Json<Identity>> {
    authenticate::whoami(&app, &actor).await.map(Json)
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

/// Refuse every token and credential that an issuer's principal holds now.
#[utoipa::path(
    post, path = "/principals/revoke",
    request_body = RevokePrincipal,
    responses((status = OK, body = Revocation))
)]
async fn revoke_principal(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<RevokePrincipal>,
) -> Result<Json<Revocation>> {
    credentials::revoke(&app, &actor, request.principal).await.map(Json)
}

/// Exchange the issuer's token that authenticates this request for a longer-lived credential.
#[utoipa::path(
    post, path = "/credentials",
    request_body = Exchange,
    responses((status = OK, body = Credential))
)]
async fn exchange(
    State(app): State<App>,
    Caller(actor): Caller,
    Input(request): Input<Exchange>,
) -> Result<Json<Credential>> {
    credentials::exchange(&app, &actor, request.purpose).await.map(Json)
}

/// End the credential that authenticates this request.
#[utoipa::path(
    post, path = "/credentials/end",
    responses((status = OK, body = EndedCredential))
)]
async fn end_credential(
    State(app): State<App>,
    Caller(actor): Caller,
) -> Result<Json<EndedCredential>> {
    credentials::end(&app, &actor).await.map(Json)
}

/// Who has which rights on a path, and from where.
#[utoipa::path(
    get, path = "/access",
    params(PathQuery),
    responses((status = OK, body = Access))
)]
async fn list_access(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<PathQuery>,
) -> Result<Json<Access>> {
    access::list(&app, &actor, &query.path).await.map(Json)
}

/// Where people can log in.
#[utoipa::path(get, path = "/login", security(()), responses((status = OK, body = LoginIssuers)))]
async fn login_issuers(State(app): State<App>) -> Json<LoginIssuers> {
    Json(credentials::login_issuers(&app))
}
