//! moto, a mock of AWS on loopback, and the scenarios that are applied on it.

use std::path::Path;

use serde_json::Value;

use super::{Caller, Client, Root, Running, Via, isolated, tool};

pub struct Moto {
    _process: Running,
    pub url: String,
}

impl Moto {
    pub fn start() -> Self {
        let mut process = Running::start(isolated(tool("moto/bin/moto_server")).args([
            "-H",
            "127.0.0.1",
            "-p",
            "0",
        ]));
        process.wait_until_it_says("Running on http://");
        let url = process
            .stderr()
            .split_whitespace()
            .find(|word| word.starts_with("http://"))
            .unwrap()
            .into();
        Self { _process: process, url }
    }

    /// With these, nothing looks for credentials or an endpoint anywhere else.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let fixed = [
            ("AWS_REGION", "eu-west-3"),
            ("AWS_ACCESS_KEY_ID", "testing"),
            ("AWS_SECRET_ACCESS_KEY", "testing"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ENDPOINT_URL", &self.url),
        ];
        let path = format!("{}:{}", tool("aws-cli/bin").display(), std::env::var("PATH").unwrap());
        fixed
            .into_iter()
            .map(|(name, value)| (name, value.into()))
            .chain([("PATH", path)])
            .collect()
    }

    /// A copy of `tests/scenarios/NAME`, applied through the server, and its labels.
    pub fn apply(&self, scenario: &str, client: Client, caller: &Caller) -> (Root, Value) {
        let mut root = Root::bare(client, Via::Run, caller, "");
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios").join(scenario);
        root.copy(&source);
        root.variables = self.variables();
        root.write("backend.tf", Root::BACKEND);
        root.tf("init").ok();
        root.tf("apply -auto-approve -parallelism=20").ok();
        let labels =
            serde_json::from_slice(&std::fs::read(source.join("expected.json")).unwrap()).unwrap();
        (root, labels)
    }
}
