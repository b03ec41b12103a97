//! What can be told about the command from its words.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Context;
use statekeep_api::child::Variables;
use statekeep_check::backend::{self, Backend};

/// Flags of `apply` whose value may be the next word.
const VALUE_FLAGS: [&str; 12] = [
    "var",
    "var-file",
    "target",
    "target-file",
    "exclude",
    "exclude-file",
    "replace",
    "parallelism",
    "lock-timeout",
    "state",
    "state-out",
    "backup",
];

/// Where a command's output goes.
pub enum Streams {
    Inherited,
    /// It is one step of a statekeep command, so all that it prints goes to stderr.
    Progress,
    /// It may print secrets, so its errors go to this file and the rest is dropped.
    ErrorsTo(File),
}

pub struct Invocation {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// Where the program is started.
    pub(crate) start_folder: PathBuf,
    /// Where the client will work: the start folder, or where `-chdir` says.
    pub folder: PathBuf,
    pub streams: Streams,
    pub(crate) inherited: Variables,
    /// Set on top of the inherited ones.
    pub(crate) variables: Vec<(String, String)>,
    words: Vec<String>,
}

/// Go's flags take one dash or two.
fn flag(word: &str) -> Option<&str> {
    word.strip_prefix("--").or(word.strip_prefix('-'))
}

impl Invocation {
    pub fn new(
        inherited: &Variables,
        start_folder: &Path,
        command: Vec<OsString>,
    ) -> anyhow::Result<Self> {
        let mut command = command.into_iter();
        let program = command.next().context("put the command after --")?;
        let arguments: Vec<OsString> = command.collect();
        let words: Vec<String> =
            arguments.iter().map(|word| word.to_string_lossy().into()).collect();
        let chdir = words.iter().find_map(|word| word.strip_prefix("-chdir="));
        Ok(Self {
            program,
            arguments,
            start_folder: start_folder.into(),
            folder: chdir.map_or(start_folder.into(), |folder| start_folder.join(folder)),
            streams: Streams::Inherited,
            inherited: inherited.clone(),
            variables: Vec::new(),
            words,
        })
    }

    /// False only for what is known to be Terraform: a script may run either client.
    pub fn may_be_opentofu(&self) -> bool {
        !Path::new(&self.program)
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("terraform"))
    }

    pub fn is_terragrunt(&self) -> bool {
        crate::terraform::is_terragrunt(self.program.as_ref())
    }

    fn subcommand(&self) -> Option<&str> {
        self.words.iter().map(String::as_str).find(|word| !word.starts_with('-') && *word != "run")
    }

    pub fn is_init(&self) -> bool {
        self.subcommand() == Some("init")
    }

    /// Whether this is a client's own plan of the whole root, and `code` says that it succeeded. A
    /// script's code says nothing of the plans inside it.
    pub fn has_planned_all(&self, code: u8) -> bool {
        const PARTIAL: [&str; 7] = [
            "target",
            "target-file",
            "exclude",
            "exclude-file",
            "destroy",
            "refresh-only",
            "refresh",
        ];
        let name = Path::new(&self.program).file_name().unwrap_or_default().to_string_lossy();
        let is_client = ["terraform", "tofu", "terragrunt"].iter().any(|it| name.starts_with(it));
        let more = ["TF_CLI_ARGS", "TF_CLI_ARGS_plan"]
            .into_iter()
            .filter_map(|name| self.inherited.get(name));
        let words = [self.words.clone(), more.flat_map(|it| shlex::split(&it)).flatten().collect()]
            .concat();
        let has = |names: &[&str]| {
            let mut flags =
                words.iter().filter_map(|word| flag(word)).filter(|it| *it != "refresh=true");
            flags.any(|it| names.contains(&it.split('=').next().unwrap_or(it)))
        };
        is_client
            && self.subcommand() == Some("plan")
            && !has(&PARTIAL)
            && (code == 0 || code == 2 && has(&["detailed-exitcode"]))
    }

    pub fn migrates_state(&self) -> bool {
        self.inits_with("migrate-state") || self.inits_with("force-copy")
    }

    pub fn inits_with(&self, name: &str) -> bool {
        self.is_init() && self.words.iter().any(|word| flag(word) == Some(name))
    }

    pub fn applies_saved_plan(&self) -> bool {
        let [.., before, last] = &self.words[..] else { return false };
        self.subcommand() == Some("apply")
            && last != "apply"
            && flag(last).is_none()
            && !flag(before).is_some_and(|name| VALUE_FLAGS.contains(&name))
    }

    pub fn backend_configs(&self) -> impl Iterator<Item = &str> {
        self.words.iter().enumerate().filter_map(|(index, word)| {
            match flag(word)?.strip_prefix("backend-config")? {
                "" => self.words.get(index + 1).map(String::as_str),
                rest => rest.strip_prefix('=').filter(|value| !value.is_empty()),
            }
        })
    }

    /// The backend that the last `init` recorded. If that is unreadable, the client stops on it.
    pub fn initialised_backend(&self) -> Option<Backend> {
        let data = self.inherited.get("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into());
        backend::initialised(&self.folder.join(data)).ok().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn invocation(line: &str) -> Invocation {
        let words = line.split(' ').map(OsString::from).collect();
        Invocation::new(&Variables::default(), Path::new("/code"), words).unwrap()
    }

    #[test]
    fn a_saved_plan_is_told_from_a_flags_value() {
        for (line, expected) in [
            ("tofu apply saved.plan", true),
            ("tofu -chdir=net apply -auto-approve saved.plan", true),
            ("tofu apply", false),
            ("tofu -chdir=net apply", false),
            ("tofu apply -var-file extra.tfvars", false),
            ("tofu plan -out saved.plan", false),
        ] {
            assert_eq!(invocation(line).applies_saved_plan(), expected, "{line}");
        }
    }

    #[test]
    fn only_a_clients_whole_plan_that_succeeded_counts() {
        for (line, code, expected) in [
            ("tofu -chdir=net plan -out=x", 0, true),
            ("terragrunt run --all -- plan", 0, true),
            ("terraform plan -detailed-exitcode", 2, true),
            ("terraform plan", 2, false),
            ("terraform plan", 1, false),
            ("terraform plan -target=a.b", 0, false),
            ("terraform plan -refresh=false", 0, false),
            ("terraform show plan", 0, false),
            ("make plan", 0, false),
        ] {
            assert_eq!(invocation(line).has_planned_all(code), expected, "{line}");
        }
    }

    #[test]
    fn backend_settings_are_found_in_both_spellings() {
        let init = invocation(
            "terraform -chdir=net init -backend-config=address=x --backend-config b.hcl",
        );
        assert_eq!(init.backend_configs().collect::<Vec<_>>(), ["address=x", "b.hcl"]);
        assert_eq!(
            (init.is_init(), init.may_be_opentofu(), init.folder),
            (true, false, "/code/net".into())
        );
    }
}
