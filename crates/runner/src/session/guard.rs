//! Refuses a run whose state would go somewhere else, or come from there. Clients ignore
//! `TF_HTTP_*` without a word when the root has another backend or sets an address itself.

use anyhow::{Context, bail};
use statekeep_api::Status;
use statekeep_check::backend::{self, Backend, Declared};

use super::invocation::Invocation;
use super::leftovers::local_states;

pub const BACKEND_BLOCK: &str = "  terraform {\n    backend \"http\" {}\n  }";

pub fn require_our_backend(invocation: &Invocation, address: &str) -> anyhow::Result<()> {
    let declared = backend::declared(&invocation.folder, invocation.may_be_opentofu())
        .context("cannot tell which backend this root uses")?;
    let initialised = invocation.initialised_backend().filter(|backend| backend.kind == "http");
    // Even `init` reads from the recorded backend, and fills its gaps from the variables.
    let self_contained = |old: &Backend| old.has("password") && old.places().count() == 3;
    if let Some(recorded) = &initialised
        && !invocation.inits_with("reconfigure")
        && !(invocation.migrates_state() && self_contained(recorded))
    {
        let remedy = "Run `init -reconfigure` through `statekeep run`. To bring that backend's state along, \
                      `state pull` it first and `state push` it afterwards";
        require_no_other_address(recorded, address, remedy)?;
    }
    let block = match declared {
        Declared::NotARoot => return Ok(()),
        Declared::Backend(block) if block.kind == "http" => block,
        // Moving out: the variables then describe the source.
        _ if invocation.migrates_state() && initialised.is_some() => return Ok(()),
        Declared::NoBackend => bail!(
            "this root has no backend \"http\", so its state would stay in a plain local file. \
             Add this to a .tf file:\n\n{BACKEND_BLOCK}\n\nThen run `init`, with -migrate-state if a local state exists."
        ),
        Declared::Backend(block) if may_be_served_here(&block) => bail!(
            "{} has a `{}` block. If that names this server, run the client by itself, after its `login`. \
             To work through `statekeep run`, replace the block with:\n\n{BACKEND_BLOCK}",
            block.file.display(),
            block.kind
        ),
        Declared::Backend(Backend { kind, file, .. }) => bail!(
            "{} keeps this root's state in `{kind}`, not in statekeep. Replace that block with:\
             \n\n{BACKEND_BLOCK}\n\nThen run `init -migrate-state` through `statekeep run`.",
            file.display()
        ),
    };
    require_no_other_address(&block, address, "Remove the setting")?;
    for argument in invocation.backend_configs() {
        require_no_other_address(
            &backend::overridden(&invocation.folder, argument)?,
            address,
            "Remove the setting",
        )?;
    }
    Ok(())
}

fn may_be_served_here(block: &Backend) -> bool {
    ["cloud", "remote"].contains(&&*block.kind)
        && block.get("hostname").is_some_and(|host| !host.ends_with(".terraform.io"))
}

/// An `init` with no recorded backend, or told to forget it, migrates any local state that it finds.
pub fn require_no_stray_migration(invocation: &Invocation, status: &Status) -> anyhow::Result<()> {
    let starts_afresh = invocation.inits_with("reconfigure")
        || invocation.is_init() && invocation.initialised_backend().is_none();
    let is_meant = invocation.migrates_state() || invocation.inits_with("backend=false");
    if !starts_afresh || is_meant || status.version.is_none() {
        return Ok(());
    }
    let Some(file) = local_states(&invocation.folder).into_iter().next() else { return Ok(()) };
    bail!(
        "{} has a state, and `init` would offer to copy {} over it. If that file is imported or outdated, \
         move the local state files out of this folder. If it should replace the state, run `init -migrate-state`",
        status.path,
        file.strip_prefix(".").unwrap_or(&file).display()
    )
}

/// The other address is not shown, since it may hold a password.
fn require_no_other_address(backend: &Backend, address: &str, remedy: &str) -> anyhow::Result<()> {
    match backend.places().find(|(_, value)| *value != Some(address)) {
        Some((name, _)) => bail!(
            "{} sets `{name}` to something other than {address}, and the client would send the \
             token and the state there. {remedy}",
            backend.file.display()
        ),
        None => Ok(()),
    }
}
