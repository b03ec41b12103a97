//! Finding Terraform or OpenTofu, and a private place for its plan files.

use std::cell::{OnceCell, RefCell};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Stdio};

use anyhow::Context;
use statekeep_api::Product;
use statekeep_api::child::Variables;
use tempfile::TempDir;

const NOT_FOUND: &str = "cannot run terraform or tofu; name the program in STATEKEEP_TF";
const THROUGH_TERRAGRUNT: [&str; 4] = ["run", "--non-interactive", "--tf-forward-stdout", "--"];

pub struct Terraform {
    pub program: String,
    /// Its release is then that of the client that it runs.
    pub is_terragrunt: bool,
    /// `version`, which takes about as long as `init` and so runs beside it.
    asking: RefCell<Child>,
    release: OnceCell<Option<Release>>,
}

#[derive(Clone, PartialEq)]
pub struct Release {
    pub product: Product,
    pub version: String,
}

pub fn is_terragrunt(program: &Path) -> bool {
    program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("terragrunt"))
}

/// The program in `STATEKEEP_TF`. A path is made absolute, since each root runs in its own folder.
pub(crate) fn named(variables: &Variables) -> Option<String> {
    let program = variables.get("STATEKEEP_TF")?;
    let absolute = std::path::absolute(&program).ok().filter(|_| program.contains('/'));
    Some(absolute.map_or(program, |it| it.to_string_lossy().into()))
}

impl Terraform {
    /// `STATEKEEP_TF`, or else the program of the `wanted` product, or else whichever there is.
    /// A version manager may choose the release by `folder`.
    pub fn find(
        variables: &Variables,
        folder: &Path,
        wanted: Option<Product>,
    ) -> anyhow::Result<Self> {
        let usual = if wanted == Some(Product::OpenTofu) {
            ["tofu", "terraform"]
        } else {
            ["terraform", "tofu"]
        };
        let candidates =
            named(variables).map_or(usual.map(String::from).into(), |program| vec![program]);
        candidates
            .into_iter()
            .find_map(|program| Self::ask(variables, folder, program))
            .context(NOT_FOUND)
    }

    fn ask(variables: &Variables, folder: &Path, program: String) -> Option<Self> {
        let is_terragrunt = is_terragrunt(program.as_ref());
        let mut command = variables.command(&program);
        command.current_dir(folder);
        command.args(if is_terragrunt { &THROUGH_TERRAGRUNT[..] } else { &[] }).arg("version");
        // Otherwise it asks its maker whether it is the latest.
        command.env("CHECKPOINT_DISABLE", "1").env_remove("TF_CLI_ARGS");
        let asking = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let terraform =
            Self { program, is_terragrunt, asking: asking.into(), release: OnceCell::new() };
        // Two Terragrunts in one unit would share its cache.
        (!is_terragrunt || terraform.release().is_ok()).then_some(terraform)
    }

    pub fn release(&self) -> anyhow::Result<&Release> {
        let listen = || {
            let mut asking = self.asking.borrow_mut();
            let said = std::io::read_to_string(asking.stdout.take()?).ok()?;
            // A supervised command may have reaped it already.
            let _ = asking.wait();
            let (product, rest) = said.lines().find_map(|line| line.split_once(" v"))?;
            Some(Release {
                product: product.to_lowercase().parse().ok()?,
                version: rest.split_whitespace().next()?.into(),
            })
        };
        self.release.get_or_init(listen).as_ref().context(NOT_FOUND)
    }

    /// The words before a subcommand.
    pub fn command(&self) -> Vec<OsString> {
        let through = THROUGH_TERRAGRUNT.into_iter().filter(|_| self.is_terragrunt);
        [&*self.program].into_iter().chain(through).map(OsString::from).collect()
    }

    pub fn is_at_least(&self, version: [u32; 2]) -> bool {
        self.release().is_ok_and(|it| {
            it.version.split('.').map_while(|number| number.parse::<u32>().ok()).ge(version)
        })
    }
}

/// A saved plan holds the state, so it lies where only its owner can look, and not for long.
pub fn scratch_folder() -> anyhow::Result<TempDir> {
    let made = tempfile::Builder::new()
        .prefix("statekeep-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir();
    made.context("cannot make a temporary folder; check TMPDIR")
}
