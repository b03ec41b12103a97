//! An operator's override on a protected path takes two people, as an approval does: whoever wrote
//! something that no plan allowed is not the one to let it stand.

use statekeep_api::{Code, Provenance, Run, StatePath};
use statekeep_error::{Error, Kind, Result};
use statekeep_policy::{Actor, Scope};

use crate::app::App;

/// `what` completes "… counts as the author of".
pub fn require_other_than(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    (principal, provenance): (&str, &Provenance),
    what: &str,
) -> Result<()> {
    let is_own = actor.is_same(principal, &provenance.person);
    if !is_own || !app.policy.get().protects(path) || actor.has_broken_glass(Scope::Path(path)) {
        return Ok(());
    }
    let message = format!(
        "{} counts as the author of {what}, and {path} is protected. Ask another operator, or in an emergency use `statekeep break-glass {path}` first",
        actor.name
    );
    Err(Error::new(Kind::Denied, Code::OwnWrite, message))
}

pub fn require_other_than_applier(app: &App, actor: &Actor, run: &Run) -> Result<()> {
    let what = format!("what run {} wrote against its plan", run.id);
    require_other_than(app, actor, &run.path, (&run.principal, &run.provenance), &what)
}
