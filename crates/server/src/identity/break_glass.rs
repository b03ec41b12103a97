//! Finding the emergency access that is in force.

use statekeep_api::{BreakGlass, Grant, StatePath, Time};
use statekeep_db::{Connection, sql};
use statekeep_error::Result;
use statekeep_policy::{Emergency, Operation, Scope, granted};

use crate::app::App;
use crate::locks::recent;
use crate::locks::recent::LATE_WRITE;

/// Emergency access lasts only while its holder is an operator there.
pub async fn of_principal(app: &App, principal: &str, grants: &[Grant]) -> Result<Vec<Emergency>> {
    let operates = |scope: Scope<'_>| granted(grants, Operation::BreakGlass, scope);
    if !operates(Scope::Anywhere) {
        return Ok(Vec::new());
    }
    let query = sql("SELECT * FROM break_glass b WHERE principal = $1 AND (expires_at > $2
        OR EXISTS (SELECT 1 FROM locks WHERE break_glass = b.id AND (ended_at IS NULL OR ended_at > $3)))
        ORDER BY started_at");
    let query = query.bind(principal).bind(Time::now()).bind(Time::now().minus(LATE_WRITE));
    let recent: Vec<BreakGlass> = query.all(&mut app.store.read().await?).await?;
    let mut emergencies = Vec::new();
    for access in recent {
        let is_open = access.expires_at > Time::now() && !access.started_at.is_ahead();
        let held_locks = if is_open { None } else { recent::taken_under(app, &access.id).await? };
        if operates(Scope::Path(&access.path)) && (is_open || held_locks.is_some()) {
            emergencies.push(Emergency { access, held_locks });
        }
    }
    Ok(emergencies)
}

/// On one path, or on all.
pub async fn open(db: &mut Connection, path: Option<&StatePath>) -> Result<Vec<BreakGlass>> {
    let query = sql("SELECT * FROM break_glass WHERE expires_at > $1").bind(Time::now());
    query.with("AND path = ?", path).push("ORDER BY expires_at").all(db).await
}
