//! Tokens. Each has 256 random bits, so a plain hash is enough to keep it.

use std::time::Duration;

use statekeep_api::{
    Code, CreateToken, CreatedToken, Glob, Grant, Paging, Role, TOKEN_PREFIX, Time, Token,
    TokenPage,
};
use statekeep_db::{Connection, Sql, Transaction, change, columns, insert, sql};
use statekeep_error::{Error, Result, unauthenticated};
use statekeep_policy::{Actor, Basis, Operation, Scope};
use statekeep_seal::{random_hex, sha256_hex};

use super::VerifiedIdentity;
use crate::app::App;
use crate::authorize::perform;
use crate::event::{NewEvent, SERVER};
use crate::paging;
use crate::paging::Listed;

const MAX_NAME: usize = 64;
const MAX_GRANTS: usize = 100;
const LONGEST_TTL_SECONDS: u64 = 100 * 366 * 86_400;

impl Listed for Token {
    fn cursor(&self) -> String {
        format!("{} {}", self.name, self.principal)
    }
}

pub async fn identify(app: &App, hash: &str) -> Result<Option<VerifiedIdentity>> {
    known(app, sql("SELECT * FROM tokens WHERE hash = $1").bind(hash)).await
}

pub(super) async fn of_principal(app: &App, principal: &str) -> Result<Option<VerifiedIdentity>> {
    known(app, sql("SELECT * FROM tokens WHERE principal = $1").bind(principal)).await
}

async fn known(app: &App, query: Sql) -> Result<Option<VerifiedIdentity>> {
    let Some(token) = query.optional(&mut app.store.read().await?).await? else { return Ok(None) };
    let Token { name, principal, grants, networks, expires_at, revoked_at, .. } = token;
    if let Some(time) = revoked_at {
        return Err(revoked(&name, time));
    }
    let expired = (expires_at.filter(|time| *time <= Time::now()))
        .map(|time| format!("token {name} expired at {time}; ask an admin for another"));
    Ok(Some(VerifiedIdentity {
        name,
        principal,
        basis: Basis::Token { grants, networks },
        expires_at,
        expired,
        purpose: None,
        run_scope: None,
    }))
}

/// A token's rights and its expiry, whether or not that has passed.
pub async fn basis_of(app: &App, principal: &str) -> Result<(Basis, Option<Time>)> {
    let query = sql("SELECT * FROM tokens WHERE principal = $1").bind(principal);
    let Token { name, grants, networks, expires_at, revoked_at, .. } =
        query.one(&mut app.store.read().await?).await?;
    match revoked_at.filter(|time| Some(*time) != expires_at) {
        Some(time) => Err(revoked(&name, time)),
        None => Ok((Basis::Token { grants, networks }, expires_at)),
    }
}

fn revoked(name: &str, time: Time) -> Error {
    unauthenticated(format!("token {name} was revoked at {time}; ask an admin for another"))
}

pub(super) async fn valid(db: &mut Connection) -> Result<Vec<Token>> {
    let query = sql("SELECT * FROM tokens
        WHERE revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $1) ORDER BY name");
    query.bind(Time::now()).all(db).await
}

fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
    if name.is_empty() || name.len() > MAX_NAME || !name.chars().all(allowed) || name == SERVER {
        let message = format!(
            "a token's name is 1 to {MAX_NAME} letters, digits, `.`, `_`, `-` or `@`, and not `{SERVER}`"
        );
        return Err(Error::invalid(Code::BadName, message));
    }
    Ok(())
}

pub async fn create(app: &App, actor: &Actor, request: CreateToken) -> Result<CreatedToken> {
    perform(app, actor, Operation::CreateToken, Scope::Everywhere, async {
        check_name(&request.name)?;
        if !(1..=MAX_GRANTS).contains(&request.grants.len()) {
            return Err(Error::invalid(
                Code::BadGrants,
                format!("give a token 1 to {MAX_GRANTS} grants"),
            ));
        }
        if request.ttl_seconds.is_some_and(|ttl| !(1..=LONGEST_TTL_SECONDS).contains(&ttl)) {
            return Err(Error::invalid(
                Code::BadTtl,
                "give a token a life of 1 second to 100 years, or no limit",
            ));
        }
        change!(app.store, format!("token:{}", request.name), [actor], |tx| {
            mint(tx, request, NewEvent::new(&actor, Operation::CreateToken)).await
        })
        .await
    })
    .await
}

/// Makes the token `admin`, with every role on every path, in place of any earlier one.
pub async fn mint_admin(tx: &mut Transaction) -> Result<CreatedToken> {
    let name = "admin";
    end(tx, name, NewEvent::by_server(Operation::RevokeToken.rule().action)).await?;
    let grants = Role::ALL.iter().map(|&role| Grant { role, paths: Glob::everything() }).collect();
    let request =
        CreateToken { name: name.into(), grants, networks: Vec::new(), ttl_seconds: None };
    mint(tx, request, NewEvent::by_server(Operation::CreateToken.rule().action)).await
}

async fn mint(tx: &mut Transaction, request: CreateToken, event: NewEvent) -> Result<CreatedToken> {
    let secret = format!("{TOKEN_PREFIX}{}", random_hex::<32>()?);
    let now = Time::now();
    let token = Token {
        name: request.name,
        principal: format!("token:{}", random_hex::<8>()?),
        grants: request.grants,
        networks: request.networks,
        created_by: event.actor().into(),
        created_at: now,
        expires_at: request.ttl_seconds.map(|ttl| now.plus(Duration::from_secs(ttl))),
        revoked_at: None,
    };
    // An expired token gives up its name.
    sql("UPDATE tokens SET revoked_at = expires_at
         WHERE name = $1 AND revoked_at IS NULL AND expires_at <= $2")
    .bind(&token.name)
    .bind(now)
    .execute(tx)
    .await?;
    let row = columns! {
        principal: &token.principal,
        name: &token.name,
        hash: sha256_hex(secret.as_bytes()),
        grants: serde_json::to_string(&token.grants)?,
        networks: serde_json::to_string(&token.networks)?,
        created_by: &token.created_by,
        created_at: now,
        expires_at: token.expires_at,
    };
    if insert("tokens", row).push("ON CONFLICT DO NOTHING").execute(tx).await? == 0 {
        let message =
            format!("a token named {} exists; revoke it or pick another name", token.name);
        return Err(Error::conflict(Code::NameTaken, message));
    }
    let grants: Vec<String> = token.grants.iter().map(Grant::to_string).collect();
    let expires_at = token.expires_at.map(|time| time.to_string());
    let event = about(event, &token).with("grants", grants).with("expires_at", expires_at);
    tx.record(event.with("networks", serde_json::to_value(&token.networks)?));
    Ok(CreatedToken { token: secret, details: token })
}

fn about(event: NewEvent, token: &Token) -> NewEvent {
    event.with("name", token.name.as_str()).with("token_principal", token.principal.as_str())
}

async fn end(tx: &mut Transaction, name: &str, event: NewEvent) -> Result<()> {
    let update =
        sql("UPDATE tokens SET revoked_at = $1 WHERE name = $2 AND revoked_at IS NULL RETURNING *");
    if let Some(token) = update.bind(Time::now()).bind(name).optional(tx).await? {
        tx.record(about(event, &token));
    }
    Ok(())
}

pub async fn revoke(app: &App, actor: &Actor, name: String) -> Result<Token> {
    perform(app, actor, Operation::RevokeToken, Scope::Everywhere, async {
        check_name(&name)?;
        change!(app.store, format!("token:{name}"), [actor], |tx| {
            end(tx, &name, NewEvent::new(&actor, Operation::RevokeToken)).await?;
            let latest =
                sql("SELECT * FROM tokens WHERE name = $1 ORDER BY created_at DESC LIMIT 1");
            latest.bind(&name).optional(tx).await?.ok_or_else(|| {
                Error::not_found(format!("no token is named {name}; see `statekeep token list`"))
            })
        })
        .await
    })
    .await
}

pub async fn list(app: &App, actor: &Actor, paging: Paging) -> Result<TokenPage> {
    let query = |after: Option<&str>| {
        let (name, principal) =
            after.unwrap_or(" ").split_once(' ').ok_or_else(paging::bad_cursor)?;
        Ok(sql("SELECT * FROM tokens WHERE (name, principal) > ($1, $2) ORDER BY name, principal")
            .bind(name)
            .bind(principal))
    };
    let page = paging::page(&app.store, paging, query, |_| true);
    perform(app, actor, Operation::ListTokens, Scope::Everywhere, page).await
}
