//! The variables that configure an empty `backend "http" {}`.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use statekeep_api::SESSION_USER_PREFIX;
use statekeep_api::child::Variables;
use statekeep_check::project::FILE_NAME;

use super::invocation::{Invocation, Streams};

/// About two minutes of retries. The clients' own default gives up after three seconds.
const RETRIES: [(&str, &str); 2] = [("TF_HTTP_RETRY_MAX", "30"), ("TF_HTTP_RETRY_WAIT_MAX", "5")];
const TAKE_VAR_FILES: [&str; 6] = ["plan", "apply", "destroy", "refresh", "import", "console"];

pub struct Credentials<'a> {
    pub url: &'a str,
    pub token: &'a str,
    pub session: &'a str,
    pub ca_pem: Option<&'a str>,
}

/// What a child process gets on top of the runner's variables, and those that it does not get.
pub struct Environment {
    pub set: Vec<(String, String)>,
    pub withheld: Vec<OsString>,
}

impl Environment {
    /// `own` is the caller's token, and `token` the child's.
    pub fn new(
        inherited: &Variables,
        mut set: Vec<(String, String)>,
        own: &str,
        token: &str,
    ) -> Self {
        let mut withheld = inherited.copies(Some(own));
        // A `cloud` or `remote` block reaches the same server by these.
        let hosts = withheld.iter().filter_map(|name| name.to_str()).filter(|name| {
            name.starts_with("TF_TOKEN_") && inherited.get(name).is_some_and(|value| value == own)
        });
        set.extend(hosts.map(|name| (name.into(), token.into())));
        withheld.retain(|name| !set.iter().any(|(set, _)| name == &**set));
        Self { set, withheld }
    }

    /// `program` is the invocation's own, or a shell that starts it.
    pub fn command(&self, invocation: &Invocation, program: &OsStr) -> Command {
        let mut command = invocation.inherited.command(program);
        self.withheld.iter().for_each(|name| _ = command.env_remove(name));
        command.envs(self.set.iter().cloned()).current_dir(&invocation.start_folder);
        command
    }
}

/// An empty `address` hides any that this process was given.
pub fn variables(
    Credentials { url, token, session, ca_pem }: &Credentials,
    address: &str,
    invocation: &Invocation,
    var_files: &[String],
) -> anyhow::Result<Vec<(String, String)>> {
    let user = format!("{SESSION_USER_PREFIX}{session}");
    let mut settings = vec![
        // For configurations that build their own addresses.
        ("STATEKEEP_URL", *url),
        ("TF_HTTP_ADDRESS", address),
        ("TF_HTTP_LOCK_ADDRESS", address),
        ("TF_HTTP_UNLOCK_ADDRESS", address),
        // The defaults, in case those of an earlier backend are still set.
        ("TF_HTTP_UPDATE_METHOD", "POST"),
        ("TF_HTTP_LOCK_METHOD", "LOCK"),
        ("TF_HTTP_UNLOCK_METHOD", "UNLOCK"),
        ("TF_HTTP_USERNAME", &user),
        ("TF_HTTP_PASSWORD", token),
        // For a `statekeep run` inside this one, which would otherwise look for a wider token.
        ("STATEKEEP_TOKEN", token),
    ];
    settings
        .extend(RETRIES.into_iter().filter(|(name, _)| invocation.inherited.get(name).is_none()));
    settings.extend(ca_pem.map(|pem| ("TF_HTTP_CLIENT_CA_CERTIFICATE_PEM", pem)));
    // It keeps the client from advising commands that would go round statekeep.
    settings.extend(
        matches!(invocation.streams, Streams::Progress).then_some(("TF_IN_AUTOMATION", "1")),
    );
    let mut variables: Vec<_> =
        settings.into_iter().map(|(name, value)| (name.into(), value.into())).collect();

    if !var_files.is_empty() && !invocation.applies_saved_plan() {
        // Terraform 1.15 reports a missing one, and then plans without it and exits 0.
        if let Some(missing) = var_files.iter().find(|file| !invocation.folder.join(file).exists())
        {
            anyhow::bail!(
                "the var-file {missing} does not exist; restore it, or correct {FILE_NAME}"
            );
        }
        // Terragrunt runs the client in another folder.
        let base = if invocation.is_terragrunt() {
            invocation.start_folder.canonicalize()?
        } else {
            PathBuf::new()
        };
        let flags: Vec<String> = var_files
            .iter()
            .map(|file| format!("-var-file={}", base.join(file).display()))
            .collect();
        let flags = shlex::try_join(flags.iter().map(String::as_str))?;
        for name in TAKE_VAR_FILES.map(|subcommand| format!("TF_CLI_ARGS_{subcommand}")) {
            // The user's own come later, and so win.
            let value = format!("{flags} {}", invocation.inherited.get(&name).unwrap_or_default());
            variables.push((name, value));
        }
    }
    Ok([variables, invocation.variables.clone()].concat())
}
