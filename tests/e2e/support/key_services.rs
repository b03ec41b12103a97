//! Places for a root key, behind one face: files, a real Vault, and moto's KMS.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Caller, Moto, Reply, Running, free_address, isolated, text, tool, wait_for};

pub trait KeyService {
    fn start() -> Self;
    /// What the server needs in its environment.
    fn variables(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }
    fn create(&self, name: &str);
    /// What follows `key` or `previous_key`.
    fn block(&self, name: &str) -> String;
    fn set_enabled(&self, name: &str, enabled: bool);
}

pub struct KeyFiles(TempDir);

impl KeyService for KeyFiles {
    fn start() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn create(&self, name: &str) {
        std::fs::write(self.0.path().join(name), statekeep_seal::random_hex::<32>().unwrap())
            .unwrap();
    }

    fn block(&self, name: &str) -> String {
        format!("\"file\" {{ path = \"{}\" }}\n", self.0.path().join(name).display())
    }

    fn set_enabled(&self, name: &str, enabled: bool) {
        let here = self.0.path().join(name);
        let away = self.0.path().join(format!("{name}-away"));
        if enabled { std::fs::rename(away, here) } else { std::fs::rename(here, away) }.unwrap();
    }
}

/// Vault in dev mode. Each key has a token with the rights that `docs/keys.md` gives.
pub struct Transit {
    pub process: Running,
    url: String,
    tokens: TempDir,
}

impl Transit {
    pub fn post(&self, route: &str, body: Value) -> Value {
        let request = Caller::new(&self.url, "").request("POST", &format!("/v1/{route}"));
        let reply = Reply::to(request.header("X-Vault-Token", "root").json(&body));
        assert!(reply.status < 300, "{}", reply.body);
        serde_json::from_str(&reply.body).unwrap_or_default()
    }
}

impl KeyService for Transit {
    fn start() -> Self {
        let address = free_address();
        let tokens = tempfile::tempdir().unwrap();
        let mut command = isolated(tool("vault/bin/vault"));
        command.args(["server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root"]);
        let mut process = Running::start(
            command.arg(format!("-dev-listen-address={address}")).env("HOME", tokens.path()),
        );
        process.wait_until_it_says("Root Token");
        let vault = Self { process, url: format!("http://{address}"), tokens };
        wait_for("Vault", || {
            Caller::new(&vault.url, "").send("GET", "/v1/sys/health", "").status == 200
        });
        vault.post("sys/mounts/transit", json!({"type": "transit"}));
        vault
    }

    fn create(&self, name: &str) {
        self.post(&format!("transit/keys/{name}"), json!({}));
        self.set_enabled(name, true);
        let made =
            self.post("auth/token/create", json!({"policies": [name], "no_default_policy": true}));
        std::fs::write(self.tokens.path().join(name), text(&made["auth"]["client_token"])).unwrap();
    }

    fn block(&self, name: &str) -> String {
        let token = self.tokens.path().join(name);
        format!(
            "\"vault\" {{\naddress = \"{}\"\nname = \"{name}\"\ntoken_file = \"{}\"\n}}\n",
            self.url,
            token.display()
        )
    }

    /// Transit has no switch on a key; its users take the right away.
    fn set_enabled(&self, name: &str, enabled: bool) {
        let rule = |(route, right)| {
            let right = if enabled { right } else { "deny" };
            format!("path \"transit/{route}/{name}\" {{ capabilities = [\"{right}\"] }}\n")
        };
        let policy =
            [("keys", "read"), ("encrypt", "update"), ("decrypt", "update")].map(rule).concat();
        self.post(&format!("sys/policies/acl/{name}"), json!({"policy": policy}));
    }
}

pub struct Kms(Moto);

impl Kms {
    fn call(&self, action: &str, body: Value) -> Value {
        let request = (Caller::new(&self.0.url, "").request("POST", "/"))
            .header("X-Amz-Target", format!("TrentService.{action}"))
            .header("Content-Type", "application/x-amz-json-1.1")
            .header(
                "Authorization",
                "AWS4-HMAC-SHA256 Credential=testing/20260101/eu-west-3/kms/aws4_request",
            );
        serde_json::from_str(&Reply::to(request.body(body.to_string())).is(200).body)
            .unwrap_or_default()
    }
}

impl KeyService for Kms {
    fn start() -> Self {
        Self(Moto::start())
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        self.0.variables()
    }

    fn create(&self, name: &str) {
        let id = &self.call("CreateKey", json!({}))["KeyMetadata"]["KeyId"];
        self.call("CreateAlias", json!({"AliasName": format!("alias/{name}"), "TargetKeyId": id}));
    }

    fn block(&self, name: &str) -> String {
        format!("\"aws-kms\" {{ key_id = \"alias/{name}\" }}\n")
    }

    fn set_enabled(&self, name: &str, enabled: bool) {
        let id = &self.call("DescribeKey", json!({"KeyId": format!("alias/{name}")}))["KeyMetadata"]
            ["KeyId"];
        self.call(if enabled { "EnableKey" } else { "DisableKey" }, json!({"KeyId": id}));
    }
}
