//! What would make an apply fail after its lock, or run something that was not reviewed.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use statekeep_api::Plan;
use statekeep_api::summary;
use statekeep_formats::plan::notes::Tree;
use statekeep_formats::{lockfile, plan};

use crate::connect::{read_text, variable};
use crate::terraform::Terraform;

/// The plan is not of this checkout after all, though a new one could be.
#[derive(Debug)]
pub struct Unfit(String);

impl std::fmt::Display for Unfit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unfit {}

pub fn unfit(cause: impl std::fmt::Display) -> anyhow::Error {
    Unfit(format!("{cause:#}")).into()
}

pub fn require_client(plan: &Plan, terraform: &Terraform) -> anyhow::Result<()> {
    let wanted = summary::client(plan.client, &plan.client_version);
    let found = terraform.release().map(|it| summary::client(it.product, &it.version))?;
    ensure!(
        wanted == found,
        "plan {} was made with {wanted}, and {} is {found}; name the right program in STATEKEEP_TF",
        plan.id,
        terraform.program
    );
    Ok(())
}

pub fn require_tree(
    plan: &Plan,
    planned: Option<&Tree>,
    here: Option<&Tree>,
) -> anyhow::Result<()> {
    const MOST_NAMED: usize = 5;
    let Some(planned) = planned else {
        ensure!(
            here.is_none(),
            "plan {} was made outside Git, so it cannot be compared with this checkout. Its approval is unused; run `statekeep plan` in a checkout",
            plan.id
        );
        return Ok(());
    };
    let cause = match here {
        None => "this folder is in no Git checkout".into(),
        Some(here) if here.root != planned.root => {
            format!("its root is {}, and this is {}", planned.root, here.root)
        }
        Some(here) => {
            let names: BTreeSet<&String> = here.files.keys().chain(planned.files.keys()).collect();
            let differing =
                names.into_iter().filter(|name| here.files.get(*name) != planned.files.get(*name));
            match differing.take(MOST_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ") {
                names if names.is_empty() => return Ok(()),
                names => format!("this checkout differs in {names}"),
            }
        }
    };
    let commit =
        plan.checkout.as_ref().and_then(|it| it.commit.as_deref()).filter(|_| !planned.dirty);
    bail!(
        "plan {} was made from another tree: {cause}. Its approval is unused; check out {}, or plan again",
        plan.id,
        commit.unwrap_or("what was planned")
    )
}

/// Only the planner's notes tell the server which stacks a Terragrunt unit has read, and so when its
/// plan goes stale. `dependencies` are the unit's, by their paths.
pub fn require_upstreams(
    plan: &Plan,
    dependencies: &std::collections::BTreeMap<String, i64>,
) -> anyhow::Result<()> {
    let is_tracked = |path: &&String| {
        plan.upstreams.iter().any(|it| it.path.as_str() == *path && it.outputs.is_none())
    };
    match dependencies.keys().find(|path| !is_tracked(path)) {
        Some(path) => {
            bail!("plan {} does not say which version of {path} it has read; plan again", plan.id)
        }
        None => Ok(()),
    }
}

pub fn require_lock_file(saved: &plan::Plan) -> anyhow::Result<()> {
    let (file, planned) = (Path::new(lockfile::FILE_NAME), saved.locks()?);
    let text = if file.exists() { read_text(file)? } else { String::new() };
    let here = lockfile::read(&text).with_context(|| format!("cannot read {}", file.display()))?;
    match here.keys().chain(planned.keys()).find(|source| here.get(*source) != planned.get(*source))
    {
        Some(source) => bail!(
            "{} differs from the plan's for {source}; apply in a checkout of the code that was planned",
            file.display()
        ),
        None => Ok(()),
    }
}

/// A plan does not keep the values of ephemeral variables.
pub fn require_variables(saved: &plan::Plan, arguments: &[OsString]) -> anyhow::Result<()> {
    let from_environment = ["TF_CLI_ARGS", "TF_CLI_ARGS_apply"].into_iter().filter_map(variable);
    let given: Vec<String> = arguments
        .iter()
        .map(|word| word.to_string_lossy().into())
        .chain(from_environment)
        .collect();
    let entries = Path::new(".").read_dir().into_iter().flatten().flatten();
    let mut names = entries.map(|entry| entry.file_name().to_string_lossy().replace(".json", ""));
    // Which variables a file sets is the client's to find out.
    if given.iter().any(|word| word.contains("-var-file"))
        || names.any(|name| name == "terraform.tfvars" || name.ends_with(".auto.tfvars"))
    {
        return Ok(());
    }
    let is_missing = |name: &&String| {
        std::env::var_os(format!("TF_VAR_{name}")).is_none()
            && !given.iter().any(|word| word.contains(&format!("{name}=")))
    };
    match saved.configuration().ephemeral_variables.iter().find(is_missing) {
        Some(name) => bail!(
            "the variable {name} is ephemeral, so the plan does not hold it; set TF_VAR_{name}, or pass -var or -var-file after --"
        ),
        None => Ok(()),
    }
}
