//! Finding Terraform or OpenTofu, and a private place for its plan files.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use anyhow::Context;
use statekeep_api::Product;
use tempfile::TempDir;

use crate::connect::variable;

pub struct Terraform {
    pub program: String,
    pub product: Product,
    pub version: String,
}

impl Terraform {
    /// `STATEKEEP_TF`, or else the program of the `wanted` product, or else whichever there is.
    pub fn find(wanted: Option<Product>) -> anyhow::Result<Self> {
        let usual = if wanted == Some(Product::OpenTofu) {
            ["tofu", "terraform"]
        } else {
            ["terraform", "tofu"]
        };
        let candidates = variable("STATEKEEP_TF")
            .map_or(usual.map(String::from).into(), |program| vec![program]);
        let found = candidates.into_iter().find_map(Self::ask);
        found.context("cannot run terraform or tofu; name the program in STATEKEEP_TF")
    }

    fn ask(program: String) -> Option<Self> {
        let mut command = Command::new(&program);
        // Otherwise it asks its maker whether it is the latest.
        command
            .arg("version")
            .env("CHECKPOINT_DISABLE", "1")
            .env_remove("TF_CLI_ARGS")
            .stdin(Stdio::null());
        let said = String::from_utf8(command.output().ok()?.stdout).ok()?;
        let (product, rest) = said.lines().find_map(|line| line.split_once(" v"))?;
        let product = product.to_lowercase().parse().ok()?;
        Some(Self { program, product, version: rest.split_whitespace().next()?.into() })
    }

    pub fn is_at_least(&self, version: [u32; 2]) -> bool {
        self.version.split('.').map_while(|number| number.parse::<u32>().ok()).ge(version)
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
