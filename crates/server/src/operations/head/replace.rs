//! An operator's replacement of the head: by an earlier version, or by a quarantined write.

use bytes::Bytes;
use statekeep_api::{AcceptWrite, HoldKind, Restore, Saved, StatePath, Version};
use statekeep_db::change;
use statekeep_error::{Error, Result};
use statekeep_formats::state::{Header, with_serial};
use statekeep_policy::{Actor, Intent, Operation, Pass, Scope};

use super::{append, require_unmoved};
use crate::app::App;
use crate::authorize::perform;
use crate::blobs::Sealed;
use crate::history::versions::Origin;
use crate::history::{quarantine, versions};
use crate::operations::states::separation;
use crate::states::{State, check_reason, holds};
use crate::{locks, runs};

const RESTORE: &str = "restore";
const QUARANTINE: &str = "quarantine";

pub async fn restore(app: &App, actor: &Actor, request: Restore) -> Result<Saved> {
    let Restore { path, version, reason, if_version } = request;
    perform(app, actor, Operation::Restore, Scope::Path(&path), async {
        check_reason(&reason)?;
        let mut db = app.store.read().await?;
        let state = State::require(&mut db, &path).await?;
        let head = match state.current() {
            Some(number) => versions::find(&mut db, &path, number).await?,
            None => None,
        };
        let source = versions::find(&mut db, &path, version).await?;
        let run = match source.and_then(|(source, _)| source.provenance.run_id) {
            Some(id) => runs::find(&mut db, &id).await?,
            None => None,
        };
        drop(db);
        if let Some(run) = run.filter(|run| run.verdict == statekeep_api::Verdict::Violation) {
            separation::require_other_than_applier(app, actor, &run)?;
        }
        // The same request again, after its reply was lost.
        let is_repeat = |head: &Version| {
            (head.origin.as_str(), head.origin_number) == (RESTORE, Some(version))
                && (&head.principal, head.reason.as_ref()) == (&actor.principal, Some(&reason))
                && if_version.is_none_or(|before| before == head.version - 1)
        };
        if let Some((head, _)) = head.filter(|(head, _)| is_repeat(head)) {
            return Ok(done_already(&path, &head));
        }
        require_unmoved(&state, if_version)?;
        let content = versions::open(app, &state, version).await?;
        let origin = origin(Operation::Restore, RESTORE, version, reason);
        replace(app, actor, &state, content, origin).await
    })
    .await
}

pub async fn accept(app: &App, actor: &Actor, request: AcceptWrite) -> Result<Saved> {
    let AcceptWrite { path, id, reason, if_version } = request;
    perform(app, actor, Operation::AcceptQuarantined, Scope::Path(&path), async {
        check_reason(&reason)?;
        let mut db = app.store.read().await?;
        let write = quarantine::require(&mut db, &path, id).await?;
        let state = State::require(&mut db, &path).await?;
        if let Some(number) = write.version {
            return Ok(done_already(&path, &versions::require(&mut db, &state, number).await?.0));
        }
        drop(db);
        require_unmoved(&state, if_version)?;
        let author = (&*write.principal, &write.provenance);
        let what = format!("quarantined write {id}");
        separation::require_other_than(app, actor, &path, author, &what)?;
        let content = quarantine::open(app, &state, id).await?;
        let origin = origin(Operation::AcceptQuarantined, QUARANTINE, id, reason);
        replace(app, actor, &state, content, origin).await
    })
    .await
}

fn origin(operation: Operation, name: &'static str, number: i64, reason: String) -> Origin {
    Origin {
        operation,
        name,
        number: Some(number),
        lock: None,
        reason: Some(reason),
        authored_at: None,
    }
}

fn done_already(path: &StatePath, version: &Version) -> Saved {
    Saved { path: path.clone(), version: version.version, serial: version.serial, added: false }
}

/// `seen` is the state against which the content is renumbered, so it must not have moved.
async fn replace(
    app: &App,
    actor: &Actor,
    seen: &State,
    content: Bytes,
    origin: Origin,
) -> Result<Saved> {
    let path = &seen.path;
    let seen_head = seen.head.unwrap_or(0);
    let top_serial = seen.top_serial;
    let content = tokio::task::spawn_blocking(move || above(content, top_serial)).await??;
    let sealed = Sealed::new(content).await?;
    change!(app.store, path, [app, actor, path], |tx| {
        let state = State::lock_existing(tx, &path).await?;
        require_unmoved(&state, Some(seen_head))?;
        holds::check(&app, tx, &path, Intent::Repair, Pass::None).await??;
        locks::require_none(tx, &state).await?;
        if origin.name == RESTORE {
            holds::lift(tx, &state, HoldKind::Frozen).await?;
            holds::lift(tx, &state, HoldKind::Importing).await?;
        }
        let accepted = origin.number.filter(|_| origin.name == QUARANTINE);
        let saved = append(&app, tx, &actor, &state, sealed, origin).await?;
        if let Some(id) = accepted {
            quarantine::resolve(tx, &actor, &path, id, Some(saved.version)).await?;
        }
        Ok(saved)
    })
    .await
}

/// Raises the serial above every earlier one, which makes every saved plan stale. OpenTofu checks
/// an encrypted state's serial against the one inside, so such a state keeps its bytes.
pub(super) fn above(content: Bytes, top_serial: Option<i64>) -> Result<Bytes> {
    let header = Header::read(&content).map_err(Error::fault)?;
    let Some(top) = top_serial.filter(|top| header.serial <= *top && !header.encrypted) else {
        return Ok(content);
    };
    Ok(with_serial(&content, top + 1).map_err(Error::fault)?.into())
}
