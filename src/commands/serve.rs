use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use clap::Args;
use statekeep_server::config::{Config, parse_size};
use statekeep_server::{ADMIN_TOKEN_FILE, Server};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::connect::{config_folder, default_data_folder, default_url, variable};
use crate::output::Output;

/// Run the server
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep serve
  statekeep serve --data /var/lib/statekeep --key-dir /var/lib/statekeep-keys --listen 0.0.0.0:8420 --config statekeep.hcl

Environment:
  STATEKEEP_DATABASE_URL  Use PostgreSQL in place of SQLite
  STATEKEEP_LOG           error, warn, info (the default) or debug")]
pub struct Serve {
    /// Folder for the database [default: ~/.local/share/statekeep]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Folder for the root key and admin token [default: the data folder, on a loopback trial]
    #[arg(long, value_name = "DIR")]
    key_dir: Option<PathBuf>,
    /// Address to listen on [default: 127.0.0.1:8420]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// HCL configuration; flags and variables take precedence over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Allow plain HTTP beyond loopback, because a proxy terminates TLS
    #[arg(long)]
    behind_tls_proxy: bool,
    /// Serve HTTPS with a certificate made for localhost, to try `cloud {}` and `terraform login`
    #[arg(long, conflicts_with = "behind_tls_proxy")]
    local_tls: bool,
    /// The largest state to accept [default: 256MB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_state_size: Option<ByteSize>,
    /// Revoke the token named admin and write a new one to admin.token
    #[arg(long)]
    new_admin_token: bool,
    /// Accept a policy that protects less, or removes more, than the one in force
    #[arg(long)]
    weaken_policy: bool,
    /// Form of the log on stderr [default: text on a terminal, otherwise json]
    #[arg(long, value_enum, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Serve {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        start_log(self.log_format)?;
        let local_tls = self.local_tls;
        let config = self.config()?;
        let stop = stop_signal()?;
        let server = Server::start(&config).await?;

        let facts = serde_json::json!({
            "url": server.url(),
            "data": config.data.to_string_lossy(),
            "first_start": server.is_first_start(),
            "admin_token_file": server.admin_token_file().map(|file| file.display().to_string()),
        });
        output.result(&facts, || welcome(&server, &config, local_tls))?;
        server.run(stop).await;
        Ok(())
    }

    fn config(self) -> anyhow::Result<Config> {
        let mut config = configured(self.config.as_deref(), self.data)?;
        config.listen = self.listen.unwrap_or(config.listen);

        config.max_state_size = self.max_state_size.unwrap_or(config.max_state_size);
        config.behind_tls_proxy |= self.behind_tls_proxy;
        config.new_admin_token = self.new_admin_token;
        config.weaken_policy = self.weaken_policy;
        config.key_dir = self.key_dir.or(config.key_dir).map(std::path::absolute).transpose()?;
        config.user_folder = config_folder();
        // A release build has only the default timings.
        if let Some(timings) = variable("STATEKEEP_TEST_TIMINGS").filter(|_| cfg!(debug_assertions))
        {
            config.timings = timings.parse()?;
        }
        if self.local_tls {
            ensure!(
                config.tls.is_none(),
                "the configuration has a `tls` block; leave out --local-tls"
            );
            statekeep_server::use_local_certificate(&mut config)?;
        }
        Ok(config)
    }
}

/// Listens from now on, and completes at Ctrl-C or SIGTERM.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// The file's settings, under those of --data and the environment.
pub fn configured(file: Option<&Path>, data: Option<PathBuf>) -> anyhow::Result<Config> {
    let mut config = Config::new(default_data_folder().unwrap_or_default());
    if let Some(file) = file {
        config.read_file(file)?;
    }
    let data = data.unwrap_or(config.data);
    ensure!(
        !data.as_os_str().is_empty(),
        "there is no home folder to keep data in; pass --data DIR"
    );
    config.data = std::path::absolute(data)?;
    config.database_url = variable("STATEKEEP_DATABASE_URL").or(config.database_url);
    Ok(config)
}

fn start_log(format: Option<LogFormat>) -> anyhow::Result<()> {
    let level = variable("STATEKEEP_LOG").map_or(Ok(Level::INFO), |level| level.parse());
    let level = level.ok().context("STATEKEEP_LOG must be error, warn, info or debug")?;
    // Libraries stay at warnings: below that they may log what they carry.
    let filter =
        Targets::new().with_target("statekeep", level).with_default(level.min(Level::WARN));
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let log = tracing_subscriber::registry().with(filter);
    match format.unwrap_or(if io::stderr().is_terminal() {
        LogFormat::Text
    } else {
        LogFormat::Json
    }) {
        LogFormat::Text => log.with(layer).try_init()?,
        LogFormat::Json => log.with(layer.json().flatten_event(true)).try_init()?,
    }
    Ok(())
}

fn welcome(server: &Server, config: &Config, local_tls: bool) -> String {
    let url = server.url();
    let data = &config.data;
    let mut lines = vec![
        format!("statekeep is serving {url} from {}", data.display()),
        format!("Its console is at {url}/ui/"),
    ];
    if let Some(file) = config.own_key_file().filter(|_| server.is_first_start()) {
        let key = file.0.display();
        lines
            .push(format!("\nCopy the root key {key} to a safe place: no state opens without it."));
    }
    if let Some(key) = config.own_key_file().filter(|_| server.has_moved_key()) {
        lines.push(format!(
            "\nThe root key has moved from the data folder to {}. Keep a copy in a safe place: no state opens without it.",
            key.0.display()
        ));
    }
    if config.weaken_policy {
        lines.push("\nLeave out --weaken-policy next time, so that no slip can weaken it.".into());
    }
    let token_file = server.admin_token_file();
    if let Some(file) =
        token_file.as_ref().filter(|_| config.new_admin_token && !server.is_first_start())
    {
        lines.push(format!(
            "\nThe earlier admin token is revoked, and the new one is in {}. Leave out --new-admin-token next time.",
            file.display()
        ));
    }
    if let Some(tls) = config.tls.as_ref().filter(|_| local_tls) {
        lines.push(how_to_trust(&tls.certificate, url));
    }
    lines.push("\nGive a Terraform or OpenTofu root this block:\n".into());
    lines.push(statekeep_runner::session::BACKEND_BLOCK.into());
    lines.push("\nThen, in its folder:\n".into());
    let usual_file = default_data_folder().map(|folder| folder.join(ADMIN_TOKEN_FILE));
    if url != default_url() || token_file != usual_file {
        let quoted = token_file
            .and_then(|file| Some(shlex::try_quote(&file.to_string_lossy()).ok()?.into_owned()));
        let token = quoted.map_or("YOUR_TOKEN".into(), |file| format!("$(cat {file})"));
        lines.push(format!("  export STATEKEEP_URL={url} STATEKEEP_TOKEN={token}"));
    }
    lines.extend(
        ["init", "apply"].map(|step| format!("  statekeep run dev/example -- terraform {step}")),
    );
    lines.join("\n")
}

fn how_to_trust(certificate: &Path, url: &str) -> String {
    let file = shlex::try_quote(&certificate.to_string_lossy()).unwrap_or_default().into_owned();
    let host = format!("localhost:{}", url.rsplit(':').next().unwrap_or_default());
    format!(
        "\nIts certificate is for this machine only. To trust it and log in:\n\n  \
         export SSL_CERT_FILE={file} STATEKEEP_CA_FILE={file}\n  \
         terraform login {host}\n\n\
         On macOS, add it to your keychain in place of SSL_CERT_FILE. A browser will warn once.\n\
         A `cloud` block then takes hostname = \"{host}\"."
    )
}
