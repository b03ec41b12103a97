//! Which audit events raise which alerts.

use std::time::Duration;

use serde_json::Value;
use statekeep_api::{AlertKind as Kind, Code, Counts, Event, PlanStatus};
use statekeep_db::{Single, Transaction, sql};
use statekeep_error::Result;

use super::{HOUR, NewAlert};
use crate::app::App;
use crate::event::SERVER;
use crate::plans::Record;

const DENIALS: i64 = 5;
const DENIALS_WITHIN: Duration = Duration::from_secs(600);
/// Wrong values in a day, from one principal.
const GUESSES: i64 = 20;
/// A loss is sudden when it is this many resources, and half of them.
const LOSS: i64 = 3;
/// An apply saves every 20 seconds at most, so an hour is this many versions.
const LOSS_OVER: i64 = 180;
/// A first start logs itself, its policy and the admin token.
const FIRST_START_EVENTS: i64 = 3;

pub fn text<'a>(event: &'a Event, key: &str) -> Option<&'a str> {
    event.details.get(key).and_then(Value::as_str)
}

fn number(event: &Event, key: &str) -> Option<i64> {
    event.details.get(key).and_then(Value::as_i64)
}

fn flag(event: &Event, key: &str) -> Option<bool> {
    event.details.get(key).and_then(Value::as_bool)
}

pub async fn judge(app: &App, tx: &mut Transaction, event: &Event) -> Result<Vec<NewAlert>> {
    let alerts = match event.outcome.as_str() {
        "ok" if event.seq <= FIRST_START_EVENTS => [None, None],
        "ok" if event.action == "plan.submit" => [waiting_plan(app, tx, event).await?, None],
        "ok" if event.action == "import.version" => [None, None],
        "ok" => [of_success(app, event), resource_loss(tx, event).await?],
        "denied" => [denials(tx, event).await?, of_failure(event)],
        _ => [of_failure(event), None],
    };
    Ok(alerts.into_iter().flatten().collect())
}

fn of_success(app: &App, event: &Event) -> Option<NewAlert> {
    let actor = &event.actor;
    let detail = |key| text(event, key).unwrap_or("?");
    let path = event.path.as_ref().map_or("", |path| path.as_str());
    let version = event.version.unwrap_or(0);
    let because = text(event, "reason").map(|reason| format!(": {reason}")).unwrap_or_default();
    let is_protected = event.path.as_ref().is_some_and(|path| app.policy.get().protects(path));
    let alert = |kind, message| NewAlert::of(event, kind, message);
    Some(match event.action.as_str() {
        "state.read" if flag(event, "current") == Some(false) => {
            alert(Kind::OldVersion, format!("{actor} read the old version {version}"))
                .once_in(HOUR, format!("{path} {}", event.principal))
        }
        "lock.break" => alert(
            Kind::LockBroken,
            format!("{actor} broke the lock of {}{because}", detail("holder")),
        ),
        "break-glass.start" => alert(
            Kind::BreakGlass,
            format!("{actor} took emergency access until {}{because}", detail("expires_at")),
        ),
        "run.violation" => {
            let frozen =
                if flag(event, "froze") == Some(true) { ", and the path is frozen" } else { "" };
            let run = detail("run_id");
            alert(Kind::Violation, format!("run {run} did what its plan did not say{frozen}; see `statekeep runs show {run}`")).once_in(Duration::MAX, run)
        }
        "drift.report" if detail("result") == "changes" => {
            let [outside, unapplied] =
                ["outside", "unapplied"].map(|key| number(event, key).unwrap_or(0));
            let message =
                format!("{actor} found drift: {outside} changed outside, {unapplied} not applied");
            alert(Kind::Drift, message).once_in(20 * HOUR, format!("{path} {outside} {unapplied}"))
        }
        "secrets.found" => {
            let count = number(event, "count").unwrap_or(0);
            alert(
                Kind::NewSecret,
                format!("new secrets in it: {count}; see `statekeep secrets list {path}`"),
            )
        }
        "state.delete" => alert(Kind::Deletion, format!("{actor} deleted it{because}")),
        "quarantine.discard" => {
            alert(Kind::Deletion, format!("{actor} destroyed a quarantined write{because}"))
        }
        "retention.schedule" if flag(event, "whole_state") == Some(true) => alert(
            Kind::Deletion,
            format!(
                "retention removes this deleted state at {}; `statekeep state undelete {path}` keeps it",
                detail("due_at")
            ),
        ),
        "retention.remove" if flag(event, "whole_state") == Some(true) => {
            alert(Kind::Deletion, "retention removed this deleted state for good".into())
        }
        "secrets.purge" => {
            alert(Kind::Purge, format!("{actor} purged secrets from its history{because}"))
        }
        "key.rotate" => alert(
            Kind::KeyChange,
            format!(
                "{actor} began a rotation from key {} to {}",
                detail("old_key"),
                detail("new_key")
            ),
        ),
        "policy.install" => {
            let mut message = format!("policy {} is in force", number(event, "number")?);
            if let Some(weakened) = event.details.get("weakened").and_then(Value::as_array) {
                let weakened: Vec<&str> = weakened.iter().filter_map(Value::as_str).collect();
                message += &format!(", and is weaker: {}", weakened.join("; "));
            }
            alert(Kind::PolicyChange, message)
        }
        "job.set-aside" => {
            let outcome = match text(event, "wait") {
                Some(wait) => format!("it is tried again in {wait}"),
                None => "that content is marked as not scanned".into(),
            };
            alert(
                Kind::JobSetAside,
                format!("the server kept dying during the job `{}`; {outcome}", detail("job")),
            )
        }
        "secrets.find" if number(event, "misses") >= Some(GUESSES) => {
            let message = format!(
                "{actor} has tried {GUESSES} or more values with `secrets find` in a day that are no secrets"
            );
            alert(Kind::Guessing, message).once_in(HOUR, &event.principal)
        }
        "token.create" => {
            let maker = if actor == SERVER { "a start with --new-admin-token" } else { actor };
            alert(Kind::NewToken, format!("{maker} made the token {}", detail("name")))
        }
        "backup.restore" => alert(
            Kind::Override,
            format!("the server was restored from a backup of {}", detail("taken_at")),
        ),
        action @ ("state.import" | "state.restore" | "state.recover" | "state.accept"
        | "quarantine.accept")
            if is_protected =>
        {
            alert(
                Kind::Override,
                format!("{actor} ran `{}` on a protected path{because}", action.replace('.', " ")),
            )
        }
        _ => return None,
    })
}

fn of_failure(event: &Event) -> Option<NewAlert> {
    let actor = &event.actor;
    let code = text(event, "code").unwrap_or_default();
    if let Some((id, path)) = number(event, "quarantine_id").zip(event.path.as_ref()) {
        let message = format!(
            "a write by {actor} was refused ({code}) and kept as {id}; see `statekeep quarantine list {path}`"
        );
        return Some(
            NewAlert::of(event, Kind::Quarantine, message)
                .once_in(Duration::MAX, format!("{path} {id}")),
        );
    }
    let is_fault =
        event.outcome == "failed" || matches!(code.parse(), Ok(Code::BadArchive | Code::WrongKey));
    let (kind, what) = match event.action.as_str() {
        "backup.create" if is_fault => (Kind::BackupFailed, "a backup failed"),
        "backup.remove" => (Kind::BackupFailed, "an old backup could not be removed"),
        "backup.verify" if is_fault => (Kind::RehearsalFailed, "a rehearsal failed"),
        _ => return None,
    };
    let message = format!("{what}: {}", text(event, "message").unwrap_or(code));
    Some(NewAlert::of(event, kind, message).once_in(HOUR, format!("{what} {code}")))
}

async fn denials(tx: &mut Transaction, event: &Event) -> Result<Option<NewAlert>> {
    let from = event.source.as_ref().map(|source| format!(" from {source}")).unwrap_or_default();
    let message = format!(
        "{} was denied {DENIALS} times within minutes, last {}{from}",
        event.actor, event.action
    );
    let alert = NewAlert::of(event, Kind::Denials, message).once_in(HOUR, &event.principal);
    if alert.is_repeat(tx).await? {
        return Ok(None);
    }
    let query = sql(
        "SELECT count(*) AS value FROM audit_events WHERE outcome = 'denied' AND principal = $1 AND time > $2 AND seq <= $3",
    );
    let query = query.bind(&event.principal).bind(event.time.minus(DENIALS_WITHIN)).bind(event.seq);
    let Single::<i64>(count) = query.one(tx).await?;
    Ok((count >= DENIALS).then_some(alert))
}

/// A run's writes are held against its plan, and have alerts of their own.
async fn resource_loss(tx: &mut Transaction, event: &Event) -> Result<Option<NewAlert>> {
    let (Some(now), Some(path), Some(version), None) =
        (number(event, "resources"), &event.path, event.version, text(event, "run_id"))
    else {
        return Ok(None);
    };
    // A slow destroy saves as it goes, so the comparison reaches back an hour.
    let most_after = |first: i64| {
        let query = sql("SELECT coalesce(max(resources), 0) AS value FROM (
            SELECT resources, lead(stored_at) OVER (ORDER BY version) AS replaced_at
            FROM versions WHERE path = $1 AND version > $2 AND version <= $3) AS recent WHERE replaced_at > $4");
        query
            .bind(path)
            .bind(first.max(version - LOSS_OVER))
            .bind(version)
            .bind(event.time.minus(HOUR))
    };
    let is_loss = |before: i64| before - now >= LOSS && now * 2 <= before;
    if !is_loss(most_after(0).one::<Single<_>>(tx).await?.0) {
        return Ok(None);
    }
    // What came before a deletion is another stack's, and what a run removed was planned.
    let start = sql("SELECT coalesce(max(first), 0) AS value FROM (
        SELECT version AS first FROM audit_events WHERE path = $1 AND action IN ('state.delete', 'workspace.delete')
        UNION ALL SELECT last_version - 1 FROM runs WHERE path = $1) AS starts WHERE first < $2");
    let Single(start) = start.bind(path).bind(version).one(tx).await?;
    let Single(before) = most_after(start).one(tx).await?;
    let message = format!(
        "it went from {before} resources to {now} with no plan, by {} in version {version}",
        event.actor
    );
    Ok(is_loss(before)
        .then(|| NewAlert::of(event, Kind::ResourceLoss, message).once_in(HOUR, path.as_str())))
}

async fn waiting_plan(app: &App, tx: &mut Transaction, event: &Event) -> Result<Option<NewAlert>> {
    let is_protected = event.path.as_ref().is_some_and(|path| app.policy.get().protects(path));
    let Some(id) = text(event, "plan_id").filter(|_| is_protected) else { return Ok(None) };
    let plan = match Record::load(tx, id).await?.describe(app, tx).await {
        Err(error) if error.is_damage() => return Ok(None),
        other => other?,
    };
    let message = format!("plan {id} by {} is waiting; see `statekeep review {id}`", event.actor);
    Ok((plan.status == PlanStatus::Pending && plan.counts != Counts::default())
        .then(|| NewAlert::of(event, Kind::PlanWaiting, message).once_in(Duration::ZERO, id)))
}
