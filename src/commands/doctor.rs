use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use statekeep_backends::doctor::Diagnosis;
use statekeep_backends::posture::{Change, Check, Posture, Status};
use statekeep_backends::{Backend, Fault, Layer, NetworkOptions, Settings};
use statekeep_check::backend::{self, Declared};
use statekeep_check::project::Project;

use crate::connect::{self, Connection, read_text, variable};
use crate::output::{Output, columns};
use crate::{ERROR, FINDINGS};

/// Find out why a backend cannot be used, or how well it is guarded; needs no server
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep doctor
  statekeep doctor s3://acme-state/app.tfstate
  statekeep doctor --posture s3://acme-state --baseline posture.json

It changes nothing. It exits 2 if a layer or a setting fails, and otherwise 1 if a setting is unknown.")]
pub struct Doctor {
    /// A root's folder, or s3://BUCKET/KEY, azurerm://ACCOUNT/CONTAINER/KEY, gs://BUCKET/PREFIX or an http address
    #[arg(default_value = ".", value_name = "DIR|URL")]
    target: String,
    /// Further settings of the backend, as for `init`; repeat it for more
    #[arg(long, value_name = "FILE|KEY=VALUE")]
    backend_config: Vec<String>,
    /// Which environment in .statekeep.hcl
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
    /// Assess the storage's settings
    #[arg(long)]
    posture: bool,
    /// Also report what has changed since this output of --posture --format json
    #[arg(long, requires = "posture", value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// The limit on each network step
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Ask this DNS server in place of the system's
    #[arg(long, value_name = "IP:PORT")]
    resolver: Option<SocketAddr>,
    /// Go on when a private endpoint resolves to a public address
    #[arg(long)]
    allow_public: bool,
}

fn misconfigured(cause: impl std::fmt::Display) -> Fault {
    Layer::Config.fault(cause.to_string(), "Correct that, or name the backend by its URL")
}

/// The caller's token for the server of `STATEKEEP_URL`, if the address is there.
async fn own_token(address: &str) -> Option<String> {
    let url = variable("STATEKEEP_URL").unwrap_or_else(connect::default_url);
    address.strip_prefix(url.trim_end_matches('/'))?.strip_prefix("/state/")?;
    Some(Connection::from_environment().await.ok()?.client.token().into())
}

/// An address that the user has typed may get `STATEKEEP_TOKEN`; one from a file may not.
pub async fn settings_of_url(url: &str) -> Settings {
    Settings {
        statekeep_token: variable("STATEKEEP_TOKEN").or(own_token(url).await),
        ..Settings::from_url(url)
    }
}

impl Doctor {
    async fn settings(&self) -> Result<Settings, Fault> {
        let is_url = Settings::is_url(&self.target);
        let folder = Path::new(if is_url { "." } else { &self.target });
        let mut settings =
            if is_url { settings_of_url(&self.target).await } else { self.declared(folder)? };
        for argument in &self.backend_config {
            let given = backend::overridden(folder, argument).map_err(misconfigured)?.settings;
            settings
                .values
                .extend(given.into_iter().filter_map(|(name, value)| Some((name, value?))));
        }
        if settings.kind != "http" || is_url {
            return Ok(settings);
        }
        if !settings.values.contains_key("address") && variable("TF_HTTP_ADDRESS").is_none() {
            let project = Project::find(folder).map_err(misconfigured)?;
            let target = project
                .as_ref()
                .map(|it| it.target(folder, None, self.env.as_deref()))
                .transpose()
                .map_err(misconfigured)?;
            let url = variable("STATEKEEP_URL").unwrap_or_else(connect::default_url);
            settings.values.extend(target.flatten().map(|it| {
                ("address".into(), format!("{}/state/{}", url.trim_end_matches('/'), it.path))
            }));
            if !settings.values.contains_key("address") {
                return Err(Layer::Config.fault(
                    "the http backend has no address",
                    "For a state in statekeep, run `statekeep run PATH -- statekeep doctor`. For another, \
                     set TF_HTTP_ADDRESS, or pass --backend-config as to `init`",
                ));
            }
        }
        let has_own =
            settings.values.contains_key("password") || variable("TF_HTTP_PASSWORD").is_some();
        if let Some(address) = settings
            .values
            .get("address")
            .cloned()
            .or(variable("TF_HTTP_ADDRESS"))
            .filter(|_| !has_own)
        {
            settings.statekeep_token = own_token(&address).await;
        }
        Ok(settings)
    }

    /// The block, with its gaps filled from the last `init`.
    fn declared(&self, folder: &Path) -> Result<Settings, Fault> {
        let block = match backend::declared(folder, true).map_err(misconfigured)? {
            Declared::Backend(block) => block,
            Declared::NotARoot => {
                return Err(misconfigured(format!("{} has no configuration", folder.display())));
            }
            Declared::NoBackend => {
                return Err(Layer::Config.fault(
                    "the root has no backend, so its state is a local file",
                    "Add a backend block",
                ));
            }
        };
        let data = folder.join(variable("TF_DATA_DIR").unwrap_or(".terraform".into()));
        let recorded =
            backend::initialised(&data).map_err(misconfigured)?.filter(|it| it.kind == block.kind);
        let all = recorded.into_iter().flat_map(|it| it.settings).chain(block.settings);
        let workspace = variable("TF_WORKSPACE")
            .or(read_text(&data.join("environment")).ok())
            .map(|name| ("workspace".into(), name.trim().into()));
        let values =
            all.filter_map(|(name, value)| Some((name, value?))).chain(workspace).collect();
        Ok(Settings { kind: block.kind, values, are_from_url: false, statekeep_token: None })
    }

    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let network = NetworkOptions {
            timeout: self.timeout,
            resolver: self.resolver,
            allow_public: self.allow_public,
        };
        if self.posture {
            return self.assess(&network, output).await;
        }
        let diagnosis = Diagnosis::of(self.settings().await, &network).await;
        output.result(&diagnosis, || {
            let rows = diagnosis
                .layers
                .iter()
                .map(|it| [it.layer.to_string(), it.status.to_string(), it.evidence.clone()]);
            format!(
                "{}\n\n{}.",
                columns(rows),
                diagnosis.next_step.as_deref().unwrap_or("No layer fails")
            )
        })?;
        Ok(ExitCode::from(if diagnosis.failed_layer.is_some() { FINDINGS } else { 0 }))
    }

    async fn assess(&self, network: &NetworkOptions, output: &Output) -> anyhow::Result<ExitCode> {
        let read = |file: &PathBuf| {
            let parsed = serde_json::from_str::<Posture>(&read_text(file)?).ok();
            parsed.with_context(|| {
                format!("{} is not the output of `doctor --posture --format json`", file.display())
            })
        };
        let baseline = self.baseline.as_ref().map(read).transpose()?;
        let posture = Posture::of(&Backend::open(self.settings().await?, network).await?).await?;
        if let Some(Posture { storage, .. }) = &baseline {
            ensure!(
                *storage == posture.storage,
                "the baseline is of {storage}, not of {}; name the right one",
                posture.storage
            );
        }
        let changes = baseline.map(|baseline| posture.changes_since(&baseline)).unwrap_or_default();
        let report = serde_json::json!({"storage": posture.storage, "checks": posture.checks, "changes": changes});
        output.result(&report, || {
            let side = |it: &Option<Check>| {
                it.as_ref().map_or("absent".into(), |it| format!("{} ({})", it.status, it.evidence))
            };
            let change = |Change { name, before, after }: &Change| {
                format!("\nChanged: {name} was {}, and is {}.", side(before), side(after))
            };
            let table = columns(
                posture
                    .checks
                    .iter()
                    .map(|it| [it.name.clone(), it.status.to_string(), it.evidence.clone()]),
            );
            [table, "\n".into()].into_iter().chain(changes.iter().map(change)).collect()
        })?;
        let has = |status| posture.checks.iter().any(|check| check.status == status);
        Ok(ExitCode::from(match (has(Status::Fail) || !changes.is_empty(), has(Status::Unknown)) {
            (true, _) => FINDINGS,
            (false, true) => ERROR,
            (false, false) => 0,
        }))
    }
}
