//! A run's credential. A lock names no plan, so this is what ties an apply to its approval.

use std::time::Duration;

use statekeep_api::{Code, Redeem, RunCredential, StatePath, TOKEN_PREFIX, Time};
use statekeep_db::{Transaction, change, columns, from_row, insert, sql};
use statekeep_error::{Error, Result, unauthenticated};
use statekeep_policy::{Actor, Basis, Operation, Policy, RunScope, Scope};
use statekeep_seal::{random_hex, sha256_hex};

use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::identity::{VerifiedIdentity, credentials, tokens};
use crate::locks::recent;
use crate::plans;

/// How long it may wait to take its lock.
const TIME_TO_LOCK: Duration = Duration::from_secs(15 * 60);

/// Forgets the credentials that never took their lock.
pub async fn sweep(app: &App) -> Result<()> {
    let unused = sql("DELETE FROM runs WHERE started_at IS NULL AND lock_by < $1");
    let unused = unused.bind(Time::now().minus(recent::LATE_WRITE));
    change!(app.store, "credentials", [], |tx| unused.execute(tx).await.map(drop)).await
}

struct Stored {
    id: String,
    plan_id: String,
    path: StatePath,
    applier: String,
    principal: String,
    issuer: Option<String>,
    claims: Option<String>,
    created_at: Time,
    lock_by: Time,
    started_at: Option<Time>,
    ended_at: Option<Time>,
    parent: Option<String>,
    session_ends_at: Option<Time>,
}

from_row!(Stored {
    id,
    plan_id,
    path,
    applier,
    principal,
    issuer,
    claims,
    created_at,
    lock_by,
    started_at,
    ended_at,
    parent,
    session_ends_at
});

/// The redeemer's revocation, grants and networks count. Once its token or session has ended, the
/// run can only finish under the lock that it has.
pub async fn identify(app: &App, policy: &Policy, hash: &str) -> Result<Option<VerifiedIdentity>> {
    let query = sql("SELECT id, plan_id, path, applier, principal, issuer, claims, created_at, lock_by, started_at, ended_at,
                            parent, session_ends_at
                     FROM runs WHERE credential = $1");
    let Some(run) = query.bind(hash).optional::<Stored>(&mut app.store.read().await?).await? else {
        return Ok(None);
    };
    let (basis, ends_at) = match run.issuer.zip(run.claims) {
        None => tokens::basis_of(app, &run.principal).await?,
        Some((issuer, claims)) => {
            credentials::require_unrevoked(app, &run.principal, Some(run.created_at)).await?;
            policy
                .issuer(&issuer)
                .ok_or_else(|| unauthenticated("the run's issuer is no longer configured"))?;
            (Basis::Claims { issuer, claims: serde_json::from_str(&claims)? }, run.session_ends_at)
        }
    };
    let is_over = run.ended_at.is_some() || run.started_at.is_none() && run.lock_by <= Time::now();
    let expired = if is_over {
        Some(format!(
            "run {} is over, and its credential was for that one apply; plan again",
            run.id
        ))
    } else if ends_at.is_some_and(|time| time <= Time::now())
        || credentials::has_ended(app, run.parent).await?
    {
        Some(format!(
            "the token or session that started run {} has ended, so it can only finish its own path",
            run.id
        ))
    } else {
        None
    };
    Ok(Some(VerifiedIdentity {
        name: run.applier,
        principal: run.principal,
        basis,
        expires_at: None,
        purpose: None,
        expired,
        run_scope: Some(RunScope { run_id: run.id, plan_id: run.plan_id, path: run.path }),
    }))
}

/// It uses nothing up. Of several credentials for one plan, the first to lock has the approval.
pub async fn redeem(app: &App, actor: &Actor, request: Redeem) -> Result<RunCredential> {
    let record = plans::require(app, actor, Operation::ApplyUnprotected, &request.id).await?;
    let path = &record.path;
    let operation = plans::apply_operation(app, &record.path);
    perform(app, actor, operation, Scope::Path(path), async {
        let mut db = app.store.read().await?;
        let plan = record.describe_to(app, &mut db, actor).await?;
        plans::require_ready(app, &mut db, actor, &plan).await?;
        drop(db);
        let problem = if record.is_edit {
            "is a state edit, which needs no client; use `statekeep apply`".into()
        } else if request.path != plan.path {
            format!("is for {path}, not {}; apply it there", request.path)
        } else if request.sha256 != plan.sha256 {
            "is another file than this one; download it again".into()
        } else if (request.client, &request.client_version) != (plan.client, &plan.client_version) {
            format!(
                "was made with {} {}; apply it with that client",
                plan.client, plan.client_version
            )
        } else {
            let issued = change!(app.store, path, [actor, record], |tx| {
                register(tx, &actor, &record, operation).await
            });
            return issued
                .await
                .map(|(RunScope { run_id, .. }, token)| RunCredential { run_id, token });
        };
        Err(Error::conflict(Code::OtherPlan, format!("plan {} {problem}", plan.id)))
    })
    .await
}

/// Adds a run that has not started, and returns it with its secret.
pub async fn register(
    tx: &mut Transaction,
    actor: &Actor,
    plan: &plans::Record,
    operation: Operation,
) -> Result<(RunScope, String)> {
    let run_id = random_hex::<8>()?;
    let token = format!("{TOKEN_PREFIX}{}", random_hex::<32>()?);
    let (issuer, claims) = match &actor.basis {
        Basis::Claims { issuer, claims } => {
            (Some(issuer.clone()), Some(serde_json::to_string(claims)?))
        }
        Basis::Token { .. } => (None, None),
    };
    let row = columns! {
        id: &run_id,
        plan_id: &plan.id,
        path: &plan.path,
        credential: sha256_hex(token.as_bytes()),
        applier: &actor.name,
        principal: &actor.principal,
        provenance: &actor.provenance,
        issuer: &issuer,
        claims: &claims,
        // A credential's own end moves with its heartbeats, so it is looked up each time.
        parent: actor.purpose.map(|_| actor.credential.as_str()),
        session_ends_at: actor.expires_at.filter(|_| actor.purpose.is_none()),
        created_at: Time::now(),
        lock_by: Time::now().plus(TIME_TO_LOCK),
        base_version: plan.base_version,
        froze: false,
    };
    let event = NewEvent::new(actor, operation).path(&plan.path).with("plan_id", plan.id.as_str());
    insert("runs", row).execute(tx).await?;
    tx.record(event.with("run_id", run_id.as_str()));
    Ok((RunScope { run_id, plan_id: plan.id.clone(), path: plan.path.clone() }, token))
}
