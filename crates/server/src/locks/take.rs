//! Storing a new lock.

use statekeep_api::{Code, StatePath, Time};
use statekeep_db::{Transaction, columns, insert};
use statekeep_error::{Error, Kind, Result};
use statekeep_policy::{Actor, Scope};

/// What the client says of itself. None of it is verified.
#[derive(Clone)]
pub struct Request {
    pub id: String,
    pub operation: String,
    pub who: String,
    pub client_version: String,
}

pub async fn take(
    tx: &mut Transaction,
    actor: &Actor,
    path: &StatePath,
    request: &Request,
) -> Result<()> {
    let now = Time::now();
    let provenance = actor.provenance_on(path);
    let is_emergency = actor.has_broken_glass(Scope::Path(path));
    let row = columns! {
        path: path,
        id: &request.id,
        holder: &actor.name,
        principal: &actor.principal,
        provenance: &provenance,
        credential: &actor.credential,
        break_glass: provenance.break_glass.as_deref().filter(|_| is_emergency),
        source: &actor.address(),
        session: &actor.session,
        who: &request.who,
        operation: &request.operation,
        client_version: &request.client_version,
        acquired_at: now,
        // A lock from `run` is its first heartbeat.
        heartbeat_at: actor.session.is_some().then_some(now),
    };
    if insert("locks", row).push("ON CONFLICT DO NOTHING").execute(tx).await? == 0 {
        let message = format!(
            "lock {} has ended and cannot be taken again; run the command anew",
            request.id
        );
        return Err(Error::new(Kind::Locked, Code::LockEnded, message));
    }
    Ok(())
}
