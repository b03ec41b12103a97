//! A state that a client sends, through either protocol or with `recover`.

use statekeep_api::{Code, Lock, RecoverQuery, Saved, StatePath};
use statekeep_db::{Transaction, change};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Intent, Operation, Pass, Scope, allows};
use statekeep_seal::OwnerKind;

use super::decision::{Cause, Decision, LockFact, Position, WriteFacts, decide};
use super::{append, providers, require_unmoved};
use crate::app::App;
use crate::authorize::perform;
use crate::blobs::upload::Upload;
use crate::blobs::{BlobOwner, Sealed};
use crate::event::NewEvent;
use crate::history::versions::Origin;
use crate::history::{quarantine, versions};
use crate::locks;
use crate::locks::recent;
use crate::runs::check;
use crate::runs::check::Checked;
use crate::states::{LockedState, State, check_reason, holds};

#[derive(Clone)]
struct Write {
    operation: Operation,
    lock_id: Option<String>,
    reason: Option<String>,
    if_version: Option<i64>,
    /// The client has said `-force`, which only the cloud API lets it do.
    forced: bool,
}

/// What was found in the content before the transaction.
enum PreCheck {
    /// Of a run's write; `None` when the run is not under way.
    Plan(Option<Checked>),
    Providers(Option<Error>),
}

impl Write {
    fn scope<'a>(&'a self, path: &'a StatePath) -> Scope<'a> {
        self.lock_id.as_deref().map_or(Scope::Path(path), |id| Scope::Lock(path, id))
    }

    fn names(&self, lock: &Lock, actor: &Actor) -> bool {
        self.lock_id.as_deref().is_some_and(|id| locks::is_own(lock, actor, id))
    }
}

/// `upload` is not polled unless the caller may write.
pub async fn write(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    lock_id: Option<String>,
    upload: impl Future<Output = Result<Upload>>,
) -> Result<Saved> {
    let mut write = Write {
        operation: Operation::Write,
        lock_id,
        reason: None,
        if_version: None,
        forced: false,
    };
    if !allows(actor, Operation::Write, write.scope(path))
        && let Some(held_locks) = recent::taken_with(app, &actor.credential).await?
        && held_locks.began_change(write.scope(path))
    {
        write.operation = Operation::DeliverLate;
    }
    submit(app, actor, path, write, upload).await
}

/// Stores an `errored.tfstate` as it is, under the same rules as a write with no lock.
pub async fn recover(
    app: &App,
    actor: &Actor,
    RecoverQuery { path, reason, if_version }: RecoverQuery,
    upload: impl Future<Output = Result<Upload>>,
) -> Result<Saved> {
    let write =
        Write { operation: Operation::Recover, lock_id: None, reason, if_version, forced: false };
    submit(app, actor, &path, write, upload).await
}

async fn submit(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    write: Write,
    upload: impl Future<Output = Result<Upload>>,
) -> Result<Saved> {
    perform(app, actor, write.operation, write.scope(path), async {
        // Whoever is not a writer here acts as an operator, and operators give reasons.
        let is_operator = write.operation == Operation::Recover
            && !allows(actor, Operation::Write, Scope::Path(path));
        if write.reason.is_some() || is_operator {
            check_reason(write.reason.as_deref().unwrap_or_default())?;
        }
        let upload = upload.await?;
        let content = upload.content.clone();
        let write = Write { forced: upload.forced, ..write.clone() };
        let check_content = async {
            match actor.run_scope {
                Some(_) => check::check(app, actor, content).await.map(PreCheck::Plan),
                None => providers::refusal(app, path, content).await.map(PreCheck::Providers),
            }
        };
        let (sealed, pre_check) = tokio::join!(upload.sealed(), check_content);
        let sealed = sealed?;
        let pre_check = pre_check?;
        change!(app.store, path, [app, actor, path, write], |tx| {
            let state = State::lock_or_create(&app, tx, &path).await?;
            commit_write(&app, tx, &actor, &state, sealed, write, pre_check).await
        })
        .await?
    })
    .await
}

/// What bars the write, apart from locks and serials. `own` is the writer's lock.
async fn blocking_error(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    (path, write): (&StatePath, &Write),
    own: Option<&Lock>,
    pre_check: &PreCheck,
) -> Result<Option<Error>> {
    let barred = |code, message| Ok(Some(Error::conflict(code, message)));
    let providers = match pre_check {
        _ if write.operation == Operation::DeliverLate => {
            return barred(
                Code::RightEnded,
                "the writer has lost its right to write since it took the lock",
            );
        }
        // Even the freeze that it has caused lets a run finish, so that nothing is stranded.
        PreCheck::Plan(Some(_)) if own.is_some() => return Ok(None),
        PreCheck::Plan(_) => {
            return barred(Code::NotLockHolder, "a run writes only under its own lock");
        }
        PreCheck::Providers(refusal) => refusal.clone(),
    };
    let intent = match own.map(|lock| Intent::of(&lock.operation)) {
        _ if write.operation == Operation::Recover => Intent::Edit,
        None | Some(Intent::Read) => Intent::Apply,
        Some(declared) => declared,
    };
    let pass =
        if actor.has_broken_glass(write.scope(path)) { Pass::BrokenGlass } else { Pass::None };
    Ok(holds::check(app, tx, path, intent, pass).await?.err().or(providers))
}

/// The inner error is a refusal that commits, since it has put the write in quarantine.
async fn commit_write(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    state: &LockedState,
    sealed: Sealed,
    write: Write,
    pre_check: PreCheck,
) -> Result<Result<Saved>> {
    let path = &state.path;
    let current = versions::current(tx, state).await?;
    let lock = locks::held(tx, path).await?;
    let own = lock.as_ref().filter(|lock| write.names(lock, actor));
    let hold = blocking_error(app, tx, actor, (path, &write), own, &pre_check).await?;
    let checked = match pre_check {
        PreCheck::Plan(checked) => checked.filter(|_| write.operation == Operation::Write),
        PreCheck::Providers(_) => None,
    };
    let identical = match &current {
        Some((head, blob)) => {
            sealed
                .is_same_as(
                    app,
                    BlobOwner { state, kind: OwnerKind::Version, number: head.version },
                    blob,
                )
                .await?
        }
        None => false,
    };
    let facts = WriteFacts {
        identical: identical && write.operation != Operation::DeliverLate,
        held: hold.is_some(),
        lock: match (&lock, &write.lock_id) {
            (None, None) => LockFact::Free,
            (None, Some(_)) => LockFact::Ended,
            (Some(_), _) if own.is_some() && write.forced => {
                LockFact::Own { operation: "state-push" }
            }
            (Some(lock), _) if own.is_some() => LockFact::Own { operation: &lock.operation },
            (Some(_), _) => LockFact::Others,
        },
        current: current
            .as_ref()
            .map(|(head, _)| Position { lineage: &head.lineage, serial: head.serial }),
        incoming: Position { lineage: &sealed.header.lineage, serial: sealed.header.serial },
        may_force: allows(actor, Operation::ForceWrite, Scope::Path(path)),
    };
    let (name, reason) = match decide(facts) {
        Decision::Unchanged => {
            let version = state.head.unwrap_or(0);
            let serial = sealed.header.serial;
            return Ok(Ok(Saved { path: path.clone(), version, serial, added: false }));
        }
        Decision::Quarantine(cause) => {
            let refusal = hold
                .filter(|_| cause == Cause::Held)
                .unwrap_or_else(|| explain(cause, facts, lock.as_ref()));
            if let Some(checked) = checked {
                checked.quarantined(app, tx, actor, state, &refusal).await?;
            }
            return refuse(app, tx, actor, state, sealed, &write, refusal).await.map(Err);
        }
        Decision::Force => ("forced", lock.as_ref().map(|lock| lock.operation.clone())),
        Decision::Append if write.operation == Operation::Recover => ("recover", write.reason),
        Decision::Append => ("write", None),
    };
    require_unmoved(state, write.if_version)?;
    let twin = quarantine::twin_of(app, tx, state, &sealed).await?;
    let origin =
        Origin { operation: write.operation, name, number: twin, lock, reason, authored_at: None };
    let saved = append(app, tx, actor, state, sealed, origin).await?;
    if let Some(checked) = checked {
        checked.stored(app, tx, actor, state, saved.version).await?;
    }
    if let Some(id) = twin {
        quarantine::resolve(tx, actor, path, id, Some(saved.version)).await?;
    }
    Ok(Ok(saved))
}

fn explain(
    cause: Cause,
    WriteFacts { current, incoming, .. }: WriteFacts,
    lock: Option<&Lock>,
) -> Error {
    const FORCING: &str = "Overriding that takes `state push -force` or a migration, with locking on and the operate role";
    let current = current.unwrap_or(incoming);
    match cause {
        Cause::Held => Error::conflict(Code::Held, "the path is on hold"),
        Cause::OthersLock => {
            let holder = lock.map(Lock::holding).unwrap_or_default();
            Error::conflict(
                Code::NotLockHolder,
                format!("the lock is not this writer's: it is {holder}"),
            )
        }
        Cause::EndedLock => Error::conflict(
            Code::LockEnded,
            "the writer's lock was released or broken, or never taken",
        ),
        Cause::OtherLineage => Error::conflict(
            Code::OtherLineage,
            format!(
                "lineage {} is not the stored state's, {}. {FORCING}",
                incoming.lineage, current.lineage
            ),
        ),
        Cause::StaleSerial => Error::conflict(
            Code::StaleSerial,
            format!(
                "serial {} is not above the stored state's, {}. {FORCING}",
                incoming.serial, current.serial
            ),
        ),
    }
}

async fn refuse(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    state: &LockedState,
    sealed: Sealed,
    write: &Write,
    refusal: Error,
) -> Result<Error> {
    let path = &state.path;
    let lock_id = write.lock_id.as_deref();
    let id = quarantine::keep(app, tx, actor, state, sealed, &refusal, lock_id).await?;
    let message = format!(
        "{}. Nothing is lost: the write is in quarantine, and an operator can take it with \
         `statekeep quarantine accept {path} {id} --reason …`",
        refusal.message
    );
    let error = Error { audited: true, ..Error::conflict(refusal.code, message) };
    let event = NewEvent::new(actor, write.operation).path(path).refused(&error);
    tx.record(event.with("quarantine_id", id).with("lock_id", lock_id));
    Ok(error)
}
