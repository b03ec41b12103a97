//! The command line.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{
    access, alerts, audit, backup, break_glass, check, demo, doctor, key, lock, login, manuals,
    moving, plans, providers, quarantine, recover, retention, run, scan, secrets, serve, state,
    token, validate, verify, whoami,
};
use crate::output::{Format, Output};

const AFTER_HELP: &str = "\
Examples:
  statekeep demo
  statekeep serve
  statekeep run dev/network -- terraform apply
  statekeep plan prod/network

Environment:
  STATEKEEP_URL       The server [default: http://127.0.0.1:8420]
  STATEKEEP_TOKEN     A token or a JWT [default: your login, the local server's admin token, or the CI job's identity]
  STATEKEEP_AUDIENCE  The audience to ask the CI system for [default: statekeep]
  STATEKEEP_TF        The client for plan, apply and drift [default: terraform, or else tofu]; it may be terragrunt
  STATEKEEP_CA_FILE   A PEM file with the CA that signed the server's certificate

Exit codes: 0 fine, 1 error or refusal, 2 findings or a failed verification.";

/// How `--help` groups the commands.
const GROUPS: [(&str, &[&str]); 8] = [
    ("Get started", &["demo", "serve", "run", "login", "logout", "whoami"]),
    ("Change a protected path", &["plan", "review", "approve", "reject", "apply", "runs", "drift"]),
    ("Inspect and repair states", &["state", "lock", "quarantine", "recover", "break-glass"]),
    ("Move states in and out", &["import", "export"]),
    (
        "Find secrets and check code",
        &["secrets", "scan", "check", "validate", "providers", "doctor"],
    ),
    ("Control and audit access", &["token", "access", "audit", "alerts"]),
    ("Operate a server", &["backup", "retention", "key", "verify"]),
    ("Set up the shell", &["completions", "man"]),
];

/// A state backend for Terraform and OpenTofu that lets only approved plans change production
#[derive(Parser)]
#[command(name = "statekeep", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(flatten)]
    output: Output,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Serve(serve::Serve),
    Run(run::Run),
    Plan(plans::plan::Plan),
    Review(plans::review::Review),
    Approve(plans::approve::Approve),
    Reject(plans::approve::Reject),
    Apply(plans::apply::Apply),
    #[command(subcommand)]
    Runs(plans::runs::Runs),
    Drift(plans::drift::Drift),

    #[command(subcommand)]
    State(state::State),
    #[command(subcommand)]
    Lock(lock::Lock),
    BreakGlass(break_glass::BreakGlass),
    #[command(subcommand)]
    Quarantine(quarantine::Quarantine),
    Recover(recover::Recover),
    Import(moving::import::Import),
    Export(moving::export::Export),
    Check(check::Check),
    Validate(validate::Validate),
    Doctor(doctor::Doctor),
    #[command(subcommand)]
    Providers(providers::Providers),
    Scan(scan::Scan),
    #[command(subcommand)]
    Secrets(secrets::Secrets),
    #[command(subcommand)]
    Token(token::Token),
    Login(login::Login),
    Logout(login::Logout),
    Whoami(whoami::Whoami),
    Access(access::Access),
    #[command(subcommand)]
    Audit(audit::Audit),
    Verify(verify::Verify),
    #[command(subcommand)]
    Key(key::Key),
    #[command(subcommand)]
    Backup(backup::Backup),
    #[command(subcommand)]
    Retention(retention::Retention),
    #[command(subcommand)]
    Alerts(alerts::Alerts),
    Completions(manuals::Completions),
    Man(manuals::Man),
}

impl Command {
    /// Fails unless it prints that format.
    fn require_format(&self, format: Format) -> anyhow::Result<()> {
        let only = match (format, self) {
            (Format::Text | Format::Json, _)
            | (Format::Sarif, Self::Scan(_) | Self::Check(_))
            | (
                Format::Markdown,
                Self::Plan(_) | Self::Review(_) | Self::State(state::State::Edit(_)),
            )
            | (Format::Cyclonedx, Self::Providers(providers::Providers::List { .. })) => {
                return Ok(());
            }
            (Format::Sarif, _) => "`scan` and `check` print SARIF",
            (Format::Markdown, _) => "`plan`, `review` and `state edit` print Markdown",
            (Format::Cyclonedx, _) => "`providers list` prints CycloneDX",
        };
        anyhow::bail!("only {only}; use text or json")
    }
}

/// The command line, with `-backend-config` allowed in Terraform's own spelling.
fn arguments() -> Vec<OsString> {
    let words: Vec<OsString> = std::env::args_os().collect();
    let takes_it = words.get(1).is_some_and(|command| {
        ["check", "validate", "doctor", "import", "export"].iter().any(|it| command == it)
    });
    let respell = |word: OsString| match word.to_str() {
        Some(text) if takes_it && text.starts_with("-backend-config") => format!("-{text}").into(),
        _ => word,
    };
    words.into_iter().map(respell).collect()
}

/// clap lists subcommands under one heading, so the template has the list.
fn with_grouped_help(cli: clap::Command) -> clap::Command {
    let group = |(heading, names): (&'static str, &[&str])| {
        let commands = names.iter().filter_map(|name| cli.find_subcommand(name));
        let width = cli.get_subcommands().map(|it| it.get_name().len()).max().unwrap_or(0);
        let line = |it: &clap::Command| {
            format!("  {:width$}  {}\n", it.get_name(), it.get_about().cloned().unwrap_or_default())
        };
        let style = cli.get_styles().get_header();
        format!("{style}{heading}:{style:#}\n{}\n", commands.map(line).collect::<String>())
    };
    let style = cli.get_styles().get_header();
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{}{style}Options:{style:#}\n{{options}}{{after-help}}",
        GROUPS.map(group).concat()
    );
    cli.help_template(template)
}

impl Cli {
    pub fn from_arguments() -> Result<Self, clap::Error> {
        Self::from_arg_matches(
            &with_grouped_help(Self::command()).try_get_matches_from(arguments())?,
        )
    }

    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let mut runtime = match self.command {
            Command::Serve(_) | Command::Demo(_) => tokio::runtime::Builder::new_multi_thread(),
            _ => tokio::runtime::Builder::new_current_thread(),
        };
        // Blocking threads do compression and parsing, so more than the cores only costs memory.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        runtime.max_blocking_threads(cores + 1).enable_all().build()?.block_on(self.dispatch())
    }

    async fn dispatch(self) -> anyhow::Result<ExitCode> {
        let output = &self.output;
        self.command.require_format(output.format)?;
        match self.command {
            Command::Apply(command) => return command.execute(output).await,
            Command::Drift(command) => return command.execute(output).await,
            Command::Plan(command) => return command.execute(output).await,
            Command::Review(command) => command.execute(output).await?,
            Command::Approve(command) => command.execute(output).await?,
            Command::Reject(command) => command.execute(output).await?,
            Command::Runs(command) => command.execute(output).await?,
            Command::Scan(command) => return command.execute(output).await,
            Command::Doctor(command) => return command.execute(output).await,
            Command::Check(command) => return command.execute(output),
            Command::Validate(command) => return command.execute(output),
            Command::Providers(command) => command.execute(output)?,
            Command::Run(command) => return command.execute().await,
            Command::Secrets(command) => return command.execute(output).await,
            Command::Audit(command) => return command.execute(output).await,
            Command::Verify(command) => return command.execute(output).await,
            Command::Import(command) => return command.execute(output).await,
            Command::Export(command) => return command.execute(output).await,
            Command::Key(command) => return command.execute(output).await,
            Command::Backup(command) => return command.execute(output).await,
            Command::Alerts(command) => return command.execute(output).await,
            Command::Retention(command) => command.execute(output).await?,
            Command::Demo(command) => command.execute(output).await?,
            Command::Completions(command) => command.execute(Self::command())?,
            Command::Man(command) => command.execute(Self::command())?,
            Command::Serve(command) => command.execute(output).await?,
            Command::State(command) => command.execute(output).await?,
            Command::Lock(command) => command.execute(output).await?,
            Command::Quarantine(command) => command.execute(output).await?,
            Command::Recover(command) => command.execute(output).await?,
            Command::Token(command) => command.execute(output).await?,
            Command::BreakGlass(command) => command.execute(output).await?,
            Command::Login(command) => command.execute(output).await?,
            Command::Logout(command) => command.execute(output).await?,
            Command::Access(command) => command.execute(output).await?,
            Command::Whoami(command) => command.execute(output).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    fn check_examples(command: &clap::Command, name: &str) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<&str> =
            help.lines().filter_map(|line| line.strip_prefix("  statekeep ")).collect();
        assert!(
            examples.iter().any(|example| name
                .split_whitespace()
                .all(|word| example.split(' ').any(|it| it == word))),
            "`{name}` has no example"
        );
        for example in examples {
            let words =
                shlex::split(example.replace(" < ", " > ").split(" > ").next().unwrap()).unwrap();
            let parsed = Cli::try_parse_from([vec!["statekeep".into()], words].concat());
            assert!(parsed.is_ok(), "{example}");
        }
        for inner in command.get_subcommands() {
            check_examples(inner, &format!("{name} {}", inner.get_name()));
        }
    }

    #[test]
    fn help_lists_each_command_in_one_group() {
        let cli = Cli::command();
        let mut all = Vec::from_iter(cli.get_subcommands().map(clap::Command::get_name));
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, all);
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        Cli::command().debug_assert();
        check_examples(&Cli::command(), "");
    }
}
