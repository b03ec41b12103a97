//! The wrapper through which every operation passes.

use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope, allows, denial};

use crate::app::App;
use crate::event::NewEvent;

/// Runs `work` only if the actor may, and audits a denial, refusal or failure. `work` audits its
/// own success, in the transaction that makes it one.
pub async fn perform<T>(
    app: &App,
    actor: &Actor,
    operation: Operation,
    scope: Scope<'_>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let result = match allows(actor, operation, scope) {
        true => work.await,
        false => Err(denial(&app.policy.get(), actor, operation, scope)),
    };
    let unrecorded = |error: &&Error| !error.audited && !error.is_database_outage();
    if let Some(error) = result.as_ref().err().filter(unrecorded) {
        // Anyone can get a token from a shared issuer, and must not be able to fill the log with it.
        if actor.is_stranger(&app.policy.get()) && !app.throttle.admit_stranger(actor.source).await
        {
            return result;
        }
        let mut event = NewEvent::new(actor, operation).refused(error);
        if let Some(path) = scope.path() {
            event = event.path(path);
        }
        if let Err(error) = app.store.record(event).await {
            tracing::error!(%error, "a refusal could not be audited");
        }
    }
    result
}
