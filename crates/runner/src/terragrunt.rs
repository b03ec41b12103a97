//! A Terragrunt unit. It names its own state, so what it would do is asked of Terragrunt first.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use statekeep_api::{ContentQuery, StatePath};
use statekeep_check::modules::LocalCode;

use crate::checkout::code::Code;
use crate::checkout::{Checkout, normal};
use crate::session::{Invocation, Session};
use crate::terraform::Terraform;

const ADDRESSES: [&str; 3] = ["TF_HTTP_ADDRESS", "TF_HTTP_LOCK_ADDRESS", "TF_HTTP_UNLOCK_ADDRESS"];
const COMMANDS: [&str; 3] = ["init", "plan", "apply"];

/// The parts of `terragrunt render --json` that matter here.
#[derive(Deserialize)]
pub struct Unit {
    terraform: Option<Settings>,
    dependency: Option<BTreeMap<String, Dependency>>,
    generate: Option<BTreeMap<String, Generated>>,
    remote_state: Option<RemoteState>,
    #[serde(skip)]
    folder: PathBuf,
    /// The files that it includes or reads, relative to its folder.
    #[serde(skip)]
    reading: Vec<PathBuf>,
}

/// An item of `terragrunt find --json`.
#[derive(Deserialize)]
struct Found {
    path: PathBuf,
    #[serde(default)]
    reading: Vec<PathBuf>,
    #[serde(default)]
    include: BTreeMap<String, PathBuf>,
}

/// What `terragrunt info print` prints.
#[derive(Deserialize)]
struct Info {
    working_dir: PathBuf,
    download_dir: PathBuf,
}

#[derive(Deserialize)]
struct Generated {
    path: PathBuf,
}

#[derive(Deserialize)]
struct RemoteState {
    generate: Option<Generated>,
}

#[derive(Deserialize)]
struct Hook {
    execute: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Settings {
    source: Option<String>,
    before_hook: Option<BTreeMap<String, Hook>>,
    after_hook: Option<BTreeMap<String, Hook>>,
    error_hook: Option<BTreeMap<String, Hook>>,
    extra_arguments: Option<BTreeMap<String, Extra>>,
}

#[derive(Deserialize)]
struct Extra {
    commands: Vec<String>,
    env_vars: Option<BTreeMap<String, String>>,
    arguments: Option<Vec<String>>,
    required_var_files: Option<Vec<PathBuf>>,
    optional_var_files: Option<Vec<PathBuf>>,
}

#[derive(Deserialize)]
struct Dependency {
    config_path: PathBuf,
    enabled: Option<bool>,
    /// `skip_outputs`.
    skip: Option<bool>,
    mock_outputs: Option<serde_json::Map<String, Value>>,
    mock_outputs_allowed_terraform_commands: Option<Vec<String>>,
    mock_outputs_merge_strategy_with_state: Option<String>,
    mock_outputs_merge_with_state: Option<bool>,
}

/// Whether a deep merge would take nothing from `mock`.
fn covers(real: &Value, mock: &Value) -> bool {
    mock.as_object().is_none_or(|members| {
        members.iter().all(|(key, it)| real.get(key).is_some_and(|real| covers(real, it)))
    })
}

impl Dependency {
    /// `outputs` are those of the upstream's state; null if there are none to be had.
    fn gives_mocks(&self, outputs: &Value) -> bool {
        let for_plans = self
            .mock_outputs_allowed_terraform_commands
            .as_ref()
            .is_none_or(|all| all.is_empty() || all.contains(&"plan".into()));
        let Some(mocks) = self.mock_outputs.as_ref().filter(|mocks| for_plans && !mocks.is_empty())
        else {
            return false;
        };
        let shallow =
            self.mock_outputs_merge_with_state.filter(|merges| *merges).map(|_| "shallow");
        match self.mock_outputs_merge_strategy_with_state.as_deref().or(shallow) {
            _ if outputs.as_object().is_none_or(|all| all.is_empty()) => true,
            None | Some("no_merge") => false,
            Some("shallow") => mocks.keys().any(|name| outputs.get(name).is_none()),
            Some(_) => mocks.iter().any(|(name, mock)| {
                !outputs.get(name).is_some_and(|it| covers(&it["value"], mock))
            }),
        }
    }
}

/// Runs Terragrunt in `folder`, and reads the JSON that it prints.
async fn ask<T: serde::de::DeserializeOwned>(
    session: &mut Session,
    terraform: &Terraform,
    folder: &Path,
    command: &str,
    more: &[&Path],
) -> anyhow::Result<T> {
    let words = [&*terraform.program].into_iter().chain(command.split(' ')).map(OsString::from);
    let words = words.chain(more.iter().map(OsString::from)).collect();
    let printed =
        session.capture(&Invocation::new(&session.runner.variables, folder, words)?).await?;
    serde_json::from_slice(&printed).ok().with_context(|| {
        format!("cannot read what `terragrunt {command}` prints; use Terragrunt 1.0 or later")
    })
}

impl Unit {
    /// The unit in `folder`. The command starts in the session's `root`, where its var-files are.
    async fn render(
        session: &mut Session,
        terraform: &Terraform,
        root: &Path,
        folder: &Path,
    ) -> anyhow::Result<Self> {
        let unit: Self = ask(
            session,
            terraform,
            root,
            "render --json --non-interactive --working-dir",
            &[folder],
        )
        .await?;
        Ok(Self { folder: folder.into(), ..unit })
    }

    /// The checkout's unit, unless it would use another state than `path`.
    pub async fn open(
        session: &mut Session,
        terraform: &Terraform,
        checkout: &Checkout,
        path: &StatePath,
    ) -> anyhow::Result<Self> {
        let mut unit = Self::render(session, terraform, &checkout.root, &checkout.root).await?;
        let found: Vec<Found> =
            ask(session, terraform, &checkout.root, "find --json --reading --include", &[]).await?;
        unit.reading = found
            .into_iter()
            .filter(|it| it.path == Path::new("."))
            .flat_map(|it| it.reading.into_iter().chain(it.include.into_values()))
            .collect();
        ensure!(
            unit.path(session).as_ref() == Some(path),
            "this unit does not keep its state at {path}. Set {} to {}/state/{path} in `extra_arguments.env_vars`, for {}; see docs/terragrunt.md",
            ADDRESSES.join(", "),
            session.client().url(),
            COMMANDS.join(", ")
        );
        Ok(unit)
    }

    /// Where Terragrunt runs the client: its copy of the unit and its module.
    pub async fn code(
        &self,
        session: &mut Session,
        terraform: &Terraform,
        checkout: &Checkout,
    ) -> anyhow::Result<Code> {
        let Info { working_dir, download_dir } =
            ask(session, terraform, &self.folder, "info print --non-interactive", &[]).await?;
        let is_remote = self.source(checkout).is_some_and(|source| !source.exists());
        // The cache has a folder for each unit, and in that one for each source.
        let download =
            working_dir.ancestors().find(|it| it.ancestors().nth(2) == Some(&download_dir));
        let download = is_remote.then(|| download.unwrap_or(&working_dir).canonicalize());
        let for_backend = self.remote_state.iter().flat_map(|it| &it.generate);
        let generated = self.generate.iter().flat_map(BTreeMap::values).chain(for_backend);
        Ok(Code {
            download: download.transpose()?,
            generated: generated.map(|it| normal(&it.path)).collect(),
            ..Code::read(checkout, working_dir.canonicalize()?)?
        })
    }

    /// The one state on this server that each address of each command names.
    fn path(&self, session: &Session) -> Option<StatePath> {
        let extras = self.terraform.as_ref()?.extra_arguments.as_ref()?;
        let mut addresses = BTreeSet::new();
        for (command, name) in
            COMMANDS.iter().flat_map(|command| ADDRESSES.map(|name| (command, name)))
        {
            let applying =
                extras.values().filter(|extra| extra.commands.iter().any(|it| it == command));
            let values: Vec<_> =
                applying.filter_map(|extra| extra.env_vars.as_ref()?.get(name)).collect();
            addresses.extend(Some(values).filter(|values| !values.is_empty())?);
        }
        let address = addresses.first().filter(|_| addresses.len() == 1)?;
        address.strip_prefix(session.client().url())?.strip_prefix("/state/")?.parse().ok()
    }

    /// Where its module is, if that is local.
    pub fn source(&self, checkout: &Checkout) -> Option<PathBuf> {
        Some(checkout.root.join(self.terraform.as_ref()?.source.as_ref()?))
    }

    /// What its own files and those that it includes or reads name in turn.
    pub fn mentions(&self, checkout: &Checkout) -> LocalCode {
        let files = self.reading.iter().map(|file| normal(&checkout.root.join(file)));
        LocalCode::of_unit(&checkout.root, files.chain([checkout.root.join("terragrunt.hcl")]))
    }

    /// Its var-files, and the files and folders among the words of its hooks and arguments.
    fn named_in_settings(&self, checkout: &Checkout) -> Vec<PathBuf> {
        let Some(Settings { before_hook, after_hook, error_hook, extra_arguments, .. }) =
            &self.terraform
        else {
            return Vec::new();
        };
        let extras = || extra_arguments.iter().flat_map(BTreeMap::values);
        let hooks =
            [before_hook, after_hook, error_hook].into_iter().flatten().flat_map(BTreeMap::values);
        let commands =
            hooks.flat_map(|it| &it.execute).chain(extras().flat_map(|it| &it.arguments));
        let words = commands.flatten().flat_map(|it| it.split([' ', '\n', '=', '"', '\'', ';']));
        let named = words
            .map(|word| checkout.root.join(word))
            .filter(|it| it.exists() && !checkout.root.starts_with(normal(it)));
        let var_files = extras().flat_map(|it| [&it.required_var_files, &it.optional_var_files]);
        let all = var_files.flatten().flatten().map(|file| checkout.root.join(file)).chain(named);
        all.map(|file| normal(&file)).filter(|file| file.starts_with(&checkout.top)).collect()
    }

    /// Its module if that is local, and the files that it includes, reads or runs.
    pub fn places(&self, checkout: &Checkout) -> BTreeSet<PathBuf> {
        let read = self.reading.iter().map(|file| normal(&checkout.root.join(file)));
        let module = self.source(checkout).map(|source| LocalCode::of(&source).places());
        let named =
            self.mentions(checkout).places().into_iter().chain(self.named_in_settings(checkout));
        module.into_iter().flatten().chain(read).chain(named).collect()
    }

    /// The version of each state whose outputs it takes. Fails if a mock would stand in for one,
    /// since a saved plan applies the mock even once the real output exists.
    pub async fn inputs_from(
        &self,
        session: &mut Session,
        terraform: &Terraform,
    ) -> anyhow::Result<BTreeMap<String, i64>> {
        let client = session.client();
        let mut versions = BTreeMap::new();
        for (name, dependency) in
            self.dependency.iter().flatten().filter(|(_, it)| it.enabled != Some(false))
        {
            let mut outputs = Value::Null;
            let place = normal(&self.folder.join(&dependency.config_path));
            let folder = if place.is_file() { place.parent().unwrap_or(&place) } else { &place };
            if dependency.skip != Some(true)
                && let Some(path) =
                    Self::render(session, terraform, &self.folder, folder).await?.path(session)
            {
                let version = client.status(&path).await?.version;
                versions.insert(path.to_string(), version.unwrap_or(0));
                if version.is_some() && dependency.mock_outputs.is_some() {
                    let state = client
                        .download("states/content", &ContentQuery { path, version: None })
                        .await?
                        .whole()
                        .await?;
                    outputs =
                        serde_json::from_slice::<Value>(&state).unwrap_or_default()["outputs"]
                            .clone();
                }
            }
            if dependency.gives_mocks(&outputs) {
                bail!(
                    "the dependency {name} would give mock outputs, and the plan would apply them. Apply {} first, or take \"plan\" out of its mock_outputs_allowed_terraform_commands",
                    dependency.config_path.display()
                );
            }
        }
        Ok(versions)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mock_stands_in_as_terragrunt_merges_it() {
        let whole = json!({"net": {"value": {"id": 1}}});
        let part = json!({"net": {"value": {}}});
        for (settings, outputs, expected) in [
            (json!({}), Value::Null, true),
            (json!({}), json!({"other": {}}), false),
            (json!({"mock_outputs_allowed_terraform_commands": ["validate"]}), json!({}), false),
            (json!({"mock_outputs_merge_with_state": true}), json!({"other": {}}), true),
            (json!({"mock_outputs_merge_strategy_with_state": "shallow"}), part.clone(), false),
            (json!({"mock_outputs_merge_strategy_with_state": "deep_map_only"}), part, true),
            (json!({"mock_outputs_merge_strategy_with_state": "deep_map_only"}), whole, false),
        ] {
            let mut dependency = settings.clone();
            (dependency["config_path"], dependency["mock_outputs"]) =
                (json!("."), json!({"net": {"id": 0}}));
            let dependency: Dependency = serde_json::from_value(dependency).unwrap();
            assert_eq!(dependency.gives_mocks(&outputs), expected, "{settings} {outputs}");
        }
    }
}
