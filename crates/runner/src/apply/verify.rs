//! Every check of an apply that the server cannot make. They all come before the approval is
//! used, and refuse what would fail after the lock or run something that was not reviewed.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use statekeep_api::child::Variables;
use statekeep_api::{Plan, Product, summary};
use statekeep_check::read_text;
use statekeep_formats::plan::notes::{Notes, Tree};
use statekeep_formats::{lockfile, plan};
use statekeep_seal::sha256_hex;

use super::mismatch::mismatch;
use super::replan;
use crate::checkout::attachments::Restored;
use crate::checkout::{scripts, tree};
use crate::session::Session;
use crate::steps::Steps;
use crate::terraform::Terraform;

/// Initialises the root, and puts the plan's attachments in place once every check has passed.
pub async fn verify(
    plan: &Plan,
    content: &[u8],
    steps: &Steps,
    session: &mut Session,
) -> anyhow::Result<Restored> {
    let Steps { runner, checkout, target, terraform, arguments } = steps;
    ensure!(
        sha256_hex(content) == plan.sha256,
        "the download is not the plan that was approved; try again"
    );
    let saved = plan::Plan::read_admitted(content).context("the plan cannot be read")?;
    let notes = Notes::read(content).context("the plan cannot be read")?;
    let require_same_tree = |places: &_| {
        let here = checkout.tree_for(places, plan)?;
        let commit = plan.checkout.as_ref().and_then(|it| it.commit.as_deref());
        require_tree(&plan.id, commit, notes.tree.as_ref(), here.as_ref())?;
        let trees = notes.tree.as_ref().zip(here);
        trees.map_or(Ok(()), |(planned, here)| {
            checkout.require_commit(planned, &notes.commit_pack, &here)
        })
    };

    // The checkout comes first, since Terragrunt and `init` run its code.
    let places = tree::places(target);
    require_same_tree(&places).map_err(mismatch)?;
    require_lock_file(&checkout.root, &saved.locks()?)?;
    checkout.require_data(target, &notes.attachments).map_err(mismatch)?;
    let unit = steps.unit(session).await?;
    match &unit {
        // Terragrunt gives the client its variables.
        Some(unit) => require_upstreams(plan, &unit.inputs_from(session, terraform).await?)?,
        None => {
            let ephemeral = saved.configuration().ephemeral_variables;
            require_variables(&ephemeral, &checkout.root, &runner.variables, &arguments.rest)?;
        }
    }
    let initialised = steps.init_afresh(session).await;
    require_client(plan, terraform).and(initialised)?;

    let code = steps.code(session, unit.as_ref()).await?;
    code.require_same(&saved, plan.client == Product::OpenTofu).map_err(mismatch)?;
    // Terragrunt and the client may have shown more places than the code alone did.
    let own = checkout.own_places(target, &code);
    let more = &own | &unit.map(|unit| unit.places(checkout)).unwrap_or_default();
    if !more.is_subset(&places) {
        require_same_tree(&more).map_err(mismatch)?;
    }
    if let Some(name) = scripts::first_difference(&checkout.scripts(&code, &own)?, &notes) {
        return Err(mismatch(format!(
            "plan {} was made with another {name} than is here now. Its approval is unused; pin each module's source, and plan again",
            plan.id
        )));
    }
    replan::require_confirmed(&plan.id, &saved, steps, session).await?;
    checkout.restore(&notes.attachments)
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

fn require_tree(
    id: &str,
    commit: Option<&str>,
    planned: Option<&Tree>,
    here: Option<&Tree>,
) -> anyhow::Result<()> {
    const MOST_NAMED: usize = 5;
    let Some(planned) = planned else {
        ensure!(
            here.is_none(),
            "plan {id} was made outside Git, so it cannot be compared with this checkout. Its approval is unused; run `statekeep plan` in a checkout"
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
    bail!(
        "plan {id} was made from another tree: {cause}. Its approval is unused; check out {}, or plan again",
        commit.filter(|_| !planned.dirty).unwrap_or("what was planned")
    )
}

/// Only the planner's notes tell the server which stacks a Terragrunt unit has read, and so when its
/// plan goes stale. `dependencies` are the unit's, by their paths.
fn require_upstreams(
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

fn require_lock_file(root: &Path, planned: &lockfile::Locks) -> anyhow::Result<()> {
    let file = root.join(lockfile::FILE_NAME);
    let text = if file.exists() { read_text(&file)? } else { String::new() };
    let here = lockfile::read(&text).with_context(|| format!("cannot read {}", file.display()))?;
    match here.keys().chain(planned.keys()).find(|source| here.get(*source) != planned.get(*source))
    {
        Some(source) => bail!(
            "{} differs from the plan's for {source}; apply in a checkout of the code that was planned",
            lockfile::FILE_NAME
        ),
        None => Ok(()),
    }
}

/// A plan does not keep the values of ephemeral variables.
fn require_variables<'n>(
    ephemeral: impl IntoIterator<Item = &'n String>,
    root: &Path,
    variables: &Variables,
    arguments: &[OsString],
) -> anyhow::Result<()> {
    let from_environment =
        ["TF_CLI_ARGS", "TF_CLI_ARGS_apply"].into_iter().filter_map(|name| variables.get(name));
    let given: Vec<String> = arguments
        .iter()
        .map(|word| word.to_string_lossy().into())
        .chain(from_environment)
        .collect();
    let entries = root.read_dir().into_iter().flatten().flatten();
    let mut names = entries.map(|entry| entry.file_name().to_string_lossy().replace(".json", ""));
    // Which variables a file sets is the client's to find out.
    if given.iter().any(|word| word.contains("-var-file"))
        || names.any(|name| name == "terraform.tfvars" || name.ends_with(".auto.tfvars"))
    {
        return Ok(());
    }
    let is_missing = |name: &&String| {
        !variables.names().any(|it| *it == *format!("TF_VAR_{name}"))
            && !given.iter().any(|word| word.contains(&format!("{name}=")))
    };
    match ephemeral.into_iter().find(is_missing) {
        Some(name) => bail!(
            "the variable {name} is ephemeral, so the plan does not hold it; set TF_VAR_{name}, or pass -var or -var-file after --"
        ),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_outcome(outcome: anyhow::Result<()>, refusal: Option<&str>) {
        match (outcome.map_err(|error| error.to_string()), refusal) {
            (Ok(()), None) => {}
            (Err(message), Some(part)) if message.contains(part) => {}
            (outcome, _) => panic!("expected {refusal:?}, got {outcome:?}"),
        }
    }

    fn tree(root: &str, files: &[(&str, &str)]) -> Option<Tree> {
        let files = files.iter().map(|(name, id)| (name.to_string(), id.to_string())).collect();
        Some(Tree { commit: None, dirty: false, root: root.into(), places: Vec::new(), files })
    }

    #[test]
    fn only_the_same_files_of_the_same_root_pass() {
        let planned = || tree("app", &[("a.sh", "1")]);
        for (planned, here, refusal) in [
            (planned(), planned(), None),
            (None, None, None),
            (None, planned(), Some("made outside Git")),
            (planned(), None, Some("in no Git checkout")),
            (planned(), tree("db", &[("a.sh", "1")]), Some("its root is app, and this is db")),
            (planned(), tree("app", &[("a.sh", "2")]), Some("differs in a.sh")),
            (planned(), tree("app", &[]), Some("differs in a.sh")),
            (planned(), tree("app", &[("a.sh", "1"), ("b.sh", "1")]), Some("differs in b.sh")),
        ] {
            assert_outcome(require_tree("7", None, planned.as_ref(), here.as_ref()), refusal);
        }
    }

    #[test]
    fn the_lock_file_must_have_the_plans_providers_and_no_others() {
        let lock = |version| format!("provider \"a.example/b/c\" {{ version = \"{version}\" }}");
        for (planned, here, refusal) in [
            (lock(1), lock(1), None),
            (lock(1), lock(2), Some("for a.example/b/c")),
            (lock(1), String::new(), Some("for a.example/b/c")),
            (String::new(), lock(1), Some("for a.example/b/c")),
        ] {
            let root = tempfile::tempdir().unwrap();
            std::fs::write(root.path().join(lockfile::FILE_NAME), here).unwrap();
            assert_outcome(
                require_lock_file(root.path(), &lockfile::read(&planned).unwrap()),
                refusal,
            );
        }
    }

    #[test]
    fn an_ephemeral_variable_needs_a_source() {
        let root = tempfile::tempdir().unwrap();
        for (variable, argument, refusal) in [
            (("HOME", "/"), "-lock=true", Some("set TF_VAR_key")),
            (("TF_VAR_other", "x"), "-var=other=x", Some("set TF_VAR_key")),
            (("TF_VAR_key", ""), "-lock=true", None),
            (("TF_CLI_ARGS_apply", "-var key=x"), "-lock=true", None),
            (("HOME", "/"), "-var-file=a.tfvars", None),
        ] {
            let variables = Variables::from_iter([variable]);
            let outcome =
                require_variables(&["key".into()], root.path(), &variables, &[argument.into()]);
            assert_outcome(outcome, refusal);
        }
    }
}
