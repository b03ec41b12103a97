//! The API's records, as they are read from rows.

use statekeep_api::chain::Checkpoint;
use statekeep_api::pages::Tab;
use statekeep_api::{
    ALIVE_FOR, Alert, AlertKind, Approval, Backup, BreakGlass, DriftCheck, Event, Hold, Lock,
    PlanRun, QuarantinedWrite, Reader, Removal, Run, StatePath, StateSummary, Time, Token, Version,
    pages,
};
use statekeep_error::{Error, Result};

use crate::from_row;
use crate::row::{FromRow, Row};

from_row!(Token {
    name,
    principal,
    grants,
    networks,
    created_by,
    created_at,
    expires_at,
    revoked_at
});

from_row!(BreakGlass { id, path, holder, principal, reason, upstreams, started_at, expires_at });

from_row!(Approval {
    approver,
    principal,
    provenance,
    rejected,
    comment,
    delegated,
    automatic,
    created_at,
    expires_at,
    used_by,
    valid,
    revoked
});

from_row!(Backup {
    id,
    created_at,
    made_by,
    root_keys,
    audit_seq,
    location,
    size,
    managed,
    verified_by,
    verified_at,
    failed_rehearsal
});

impl FromRow for Event {
    fn from_row(row: &Row) -> Result<Self> {
        let seq: i64 = row.get("seq")?;
        let event = serde_json::from_str::<Self>(&row.get::<String>("body")?).ok();
        event.filter(|event| event.seq == seq).ok_or_else(|| {
            Error::damaged(format!("event {seq}"), "it was altered; run `statekeep audit verify`")
        })
    }
}

from_row!(Checkpoint { seq, hash, time, closing, signature });

from_row!(DriftCheck { result, outside, unapplied, checked_by, checked_at });

from_row!(QuarantinedWrite {
    path,
    id,
    serial,
    lineage,
    size,
    resources,
    encrypted,
    cause,
    message,
    lock_id,
    base_version,
    author,
    principal,
    provenance,
    received_at,
    status,
    resolved_by,
    resolved_at,
    version,
});

from_row!(Removal { path, first, through, due_at });

from_row!(StateSummary {
    path,
    version,
    serial,
    resources,
    size,
    author,
    updated_at,
    locked,
    frozen,
    drift,
    drift_checked_at,
    deleted_at
});

from_row!(Hold { kind, message, placed_by, placed_at });

from_row!(Version {
    version,
    serial,
    lineage,
    size,
    resources,
    encrypted,
    client_version,
    origin,
    origin_number,
    operation,
    reason,
    author,
    principal,
    provenance,
    authored_at,
    stored_at,
    purged_at,
    digest,
});

from_row!(Reader { actor, principal, reads, writes, first, last });

impl FromRow for Alert {
    fn from_row(row: &Row) -> Result<Self> {
        let kind = row.get("kind")?;
        let path = row.get::<Option<StatePath>>("path")?;
        Ok(Self {
            page: page(kind, path.as_ref(), &row.get::<String>("topic")?),
            kind,
            path,
            id: row.get("id")?,
            message: row.get("message")?,
            actor: row.get("actor")?,
            event: row.get("event")?,
            raised_at: row.get("raised_at")?,
            acked_by: row.get("acked_by")?,
            acked_at: row.get("acked_at")?,
            comment: row.get("comment")?,
        })
    }
}

fn page(kind: AlertKind, path: Option<&StatePath>, topic: &str) -> String {
    use AlertKind::*;
    match (kind, path) {
        (PlanWaiting, _) => pages::review(topic),
        (Violation | IncompleteRun, _) => pages::run(topic),
        (KeyChange | BackupFailed | BackupOverdue | RehearsalFailed | RehearsalOverdue, _) => {
            pages::HEALTH.into()
        }
        (LockBroken | LockHeld, Some(path)) => Tab::Lock.of(path),
        (Quarantine, Some(path)) => Tab::Quarantine.of(path),
        (NewSecret | Purge, Some(path)) => Tab::Secrets.of(path),
        (NewReader | NewNetwork | OldVersion | Denials, Some(path)) => Tab::Access.of(path),
        (ResourceLoss | Override | Deletion, Some(path)) => Tab::History.of(path),
        (_, Some(path)) => Tab::Contents.of(path),
        (_, None) => pages::ALERTS.into(),
    }
}

from_row!(PlanRun { id, verdict });

from_row!(Run {
    id,
    path,
    plan_id,
    verdict,
    applier,
    principal,
    provenance,
    lock_id,
    started_at,
    ended_at,
    base_version,
    last_version,
    exit_code,
    froze
});

impl FromRow for Lock {
    fn from_row(row: &Row) -> Result<Self> {
        let acquired_at: Time = row.get("acquired_at")?;
        let heartbeat_at = row.get("heartbeat_at")?;
        let written_at = row.get("written_at")?;
        let is_held = row.get::<Option<Time>>("ended_at")?.is_none();
        Ok(Self {
            path: row.get("path")?,
            id: row.get("id")?,
            holder: row.get("holder")?,
            principal: row.get("principal")?,
            provenance: row.get("provenance")?,
            source: row.get("source")?,
            session: row.get("session")?,
            who: row.get("who")?,
            operation: row.get("operation")?,
            client_version: row.get("client_version")?,
            last_activity: [heartbeat_at, written_at]
                .into_iter()
                .flatten()
                .fold(acquired_at, Time::max),
            alive: is_held
                && Option::is_some_and(heartbeat_at, |time: Time| {
                    time.age() < ALIVE_FOR && !time.is_ahead()
                }),
            acquired_at,
            heartbeat_at,
            written_at,
        })
    }
}
