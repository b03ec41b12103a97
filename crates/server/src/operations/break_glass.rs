//! Starting and ending emergency access, with which an operator may write one path for a short time.

use std::time::Duration;

use statekeep_api::{
    BreakGlass, Code, EndedBreakGlass, Grant, StartBreakGlass, StartedBreakGlass, StatePath, Time,
};
use statekeep_db::{Transaction, change, columns, insert, jobs, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope};
use statekeep_seal::random_hex;

use super::states::upstreams::Upstreams;
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::locks;
use crate::states::{State, check_reason};

const DEFAULT_TTL: Duration = Duration::from_secs(3600);

pub async fn start(
    app: &App,
    actor: &Actor,
    request: StartBreakGlass,
) -> Result<StartedBreakGlass> {
    let StartBreakGlass { path, reason, ttl_seconds } = request;
    perform(app, actor, Operation::BreakGlass, Scope::Path(&path), async {
        check_reason(&reason)?;
        let cap = app.policy.get().max_break_glass;
        let ttl = ttl_seconds.map_or(DEFAULT_TTL.min(cap), Duration::from_secs);
        if ttl.is_zero() || ttl > cap {
            let cap = humantime::format_duration(cap);
            let message =
                format!("emergency access lasts from 1s to {cap}; ask for a time in that range");
            return Err(Error::invalid(Code::BadTtl, message));
        }
        let Upstreams { granted, withheld, are_known } = Upstreams::of(app, actor, &path).await?;
        let access = BreakGlass {
            id: random_hex::<8>()?,
            path: path.clone(),
            holder: actor.name.clone(),
            principal: actor.principal.clone(),
            reason,
            upstreams: granted,
            started_at: Time::now(),
            expires_at: Time::now().plus(ttl),
        };
        change!(app.store, path, [actor, access], |tx| store(tx, &actor, access).await).await?;
        Ok(StartedBreakGlass { access, withheld, upstreams_known: are_known })
    })
    .await
}

async fn store(tx: &mut Transaction, actor: &Actor, access: BreakGlass) -> Result<()> {
    let row = columns! {
        id: &access.id,
        path: &access.path,
        holder: &access.holder,
        principal: &access.principal,
        reason: &access.reason,
        upstreams: serde_json::to_string(&access.upstreams)?,
        started_at: access.started_at,
        expires_at: access.expires_at,
        closed: false,
    };
    insert("break_glass", row).execute(tx).await?;
    jobs::enqueue(tx, jobs::CLOSE_BREAK_GLASS, access.path.as_str(), Duration::ZERO).await?;
    let upstreams: Vec<String> = access.upstreams.iter().map(Grant::to_string).collect();
    let event = about(NewEvent::new(actor, Operation::BreakGlass), &access);
    tx.record(
        (event.with("reason", access.reason).with("upstreams", upstreams))
            .with("expires_at", access.expires_at.to_string()),
    );
    Ok(())
}

fn about(event: NewEvent, access: &BreakGlass) -> NewEvent {
    let event = event.path(&access.path).with("holder", access.holder.as_str());
    event.with("break_glass", access.id.as_str())
}

/// Ends everyone's emergency access to the path.
pub async fn end(app: &App, actor: &Actor, path: StatePath) -> Result<EndedBreakGlass> {
    perform(app, actor, Operation::EndBreakGlass, Scope::Path(&path), async {
        change!(app.store, path, [actor, path], |tx| {
            State::lock(tx, &path).await?;
            let update = sql("UPDATE break_glass SET expires_at = $1, closed = TRUE
                              WHERE path = $2 AND expires_at > $1 RETURNING *");
            let ended: Vec<BreakGlass> = update.bind(Time::now()).bind(&path).all(tx).await?;
            // Unlike access that runs out, it does not last for the lock that it took.
            locks::detach_from_break_glass(tx, &path).await?;
            for access in &ended {
                tx.record(about(NewEvent::new(&actor, Operation::EndBreakGlass), access));
            }
            Ok(EndedBreakGlass { ended })
        })
        .await
    })
    .await
}

/// Logs the end of access that has run out, and returns how long until the next does. The access
/// itself ends on time whether or not this runs.
pub async fn close_expired(app: &App, path: &StatePath) -> Result<Option<Duration>> {
    change!(app.store, path, [path], |tx| {
        let update = sql("UPDATE break_glass SET closed = TRUE
                          WHERE path = $1 AND NOT closed AND expires_at <= $2 RETURNING *");
        for access in update.bind(&path).bind(Time::now()).all::<BreakGlass>(tx).await? {
            tx.record(about(NewEvent::by_server(Operation::EndBreakGlass.rule().action), &access));
        }
        let open = sql(
            "SELECT * FROM break_glass WHERE path = $1 AND NOT closed ORDER BY expires_at LIMIT 1",
        );
        let next = open.bind(&path).optional::<BreakGlass>(tx).await?;
        Ok(next.map(|access| access.expires_at.remaining()))
    })
    .await
}
