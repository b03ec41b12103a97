//! Azurite for blobs and leases. Entra and the Resource Manager are mocks.

use std::path::Path;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Variables, cli, diagnosed, leaky, lock_record, scanned, unsound, with};
use crate::support::*;

with_tools!(each_layer_and_a_scan_on_azurite, the_azure_bootstrap_is_valid);

pub struct Azurite {
    _process: Running,
    pub url: String,
    pub key: String,
    pub variables: Variables,
}

impl Azurite {
    pub fn start() -> Self {
        let key = BASE64_STANDARD.encode(statekeep_seal::random_hex::<16>().unwrap());
        let mut command = isolated(tool("nodejs/bin/node"));
        command
            .arg(tool("azurite/node_modules/.bin/azurite-blob"))
            .env("AZURITE_ACCOUNTS", format!("acme:{key}"));
        let mut process = Running::start(command.args("--blobHost 127.0.0.1 --blobPort 0 --inMemoryPersistence --disableTelemetry --silent".split(' ')));
        process.wait_until_it_says("listens on http://");
        let url = format!(
            "{}/acme",
            process.stdout().split_whitespace().find(|word| word.starts_with("http://")).unwrap()
        );
        let variables = vec![
            (
                "AZURE_STORAGE_CONNECTION_STRING",
                format!("AccountName=acme;AccountKey={key};BlobEndpoint={url};"),
            ),
            ("ARM_USE_CLI", "false".into()),
        ];
        Self { _process: process, url, key, variables }
    }

    #[tokio::main(flavor = "current_thread")]
    pub async fn put(&self, route: &str, headers: &[(&str, &str)], body: &str) {
        let credential =
            reqsign::azure::StaticCredentialProvider::new_shared_key("acme", &self.key);
        let signer = reqsign::Signer::new(
            reqsign::Context::new(),
            credential,
            reqsign::azure::RequestSigner::new(),
        );
        let request = axum::http::Request::put(format!("{}/states{route}", self.url))
            .header("x-ms-version", "2023-11-03")
            .header("content-length", body.len());
        let (mut head, body) = headers
            .iter()
            .fold(request, |it, (name, value)| it.header(*name, *value))
            .body(body.to_owned())
            .unwrap()
            .into_parts();
        signer.sign(&mut head, None).await.unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        client
            .execute(axum::http::Request::from_parts(head, body).try_into().unwrap())
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }

    pub fn blob(&self, name: &str, content: &str) {
        self.put(&format!("/{name}"), &[("x-ms-blob-type", "BlockBlob")], content);
    }
}

fn each_layer_and_a_scan_on_azurite() {
    let azurite = Azurite::start();
    let secret = password();
    let azure = &azurite.variables;
    let target = "azurerm://acme/states/app.tfstate";
    diagnosed(azure, target, Some("config")).says("ContainerNotFound");
    azurite.put("?restype=container", &[], "");
    azurite.blob("app.tfstate", &leaky(1, &secret));
    azurite.put("/app.tfstate?comp=snapshot", &[], "");
    azurite.blob("app.tfstate", &state(2));
    azurite.blob("app.tfstateenv:blue", &leaky(1, &secret));
    diagnosed(azure, target, None).says("serial 2");
    assert_eq!(
        scanned(azure, target, &secret),
        [format!("{target}?snapshot"), format!("{target}env:blue")]
    );
    diagnosed(azure, &format!("{target} --backend-config access_key=d3Jvbmc="), Some("identity"));

    let lease = "11111111-2222-3333-4444-555555555555";
    let acquire = [
        ("x-ms-lease-action", "acquire"),
        ("x-ms-lease-duration", "-1"),
        ("x-ms-proposed-lease-id", lease),
    ];
    azurite.put("/app.tfstate?comp=lease", &acquire, "");
    diagnosed(azure, target, Some("lock")).says("a lease with no metadata");
    azurite.put(
        "/app.tfstate?comp=metadata",
        &[
            ("x-ms-lease-id", lease),
            ("x-ms-meta-terraformlockid", &BASE64_STANDARD.encode(lock_record())),
        ],
        "",
    );
    diagnosed(azure, target, Some("lock")).says("user@runner has held it for 3h");
}

const ACCOUNT: &str =
    "/subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/acme";

/// Entra, and whatever `rest` answers once the caller has a token from it.
fn behind_entra(
    rest: impl Fn(Request) -> Answer + Send + Sync + 'static,
) -> ((Stub, TlsFront), Variables) {
    let stub = Stub::start(move |request| {
        match (&*request.target, &*request.authorization) {
        ("/tenant/oauth2/v2.0/token", _) if request.body.contains("client_assertion=job-token") => (200, vec![], json!({"access_token": "granted", "expires_in": 3599}).to_string()),
        (_, "Bearer granted") => rest(request),
        _ => (401, vec![], json!({"error_description": "AADSTS700213: No matching federated identity record found."}).to_string()),
    }
    });
    // Azure's SDK signs in over https only.
    let entra = TlsFront::before(&stub.url);
    let authority = format!("https://{}", entra.host);
    let certificate = entra.file();
    let names = ["ARM_RESOURCE_MANAGER_ENDPOINT", "AZURE_STORAGE_SERVICE_ENDPOINT"]
        .map(|name| (name, &*stub.url));
    let identity = [
        ("AZURE_AUTHORITY_HOST", &*authority),
        ("STATEKEEP_CA_FILE", &*certificate),
        ("ARM_TENANT_ID", "tenant"),
        ("ARM_CLIENT_ID", "c"),
        ("ARM_OIDC_TOKEN", "job-token"),
        ("ARM_SUBSCRIPTION_ID", "s"),
        ("ARM_USE_CLI", "false"),
    ];
    let variables =
        names.into_iter().chain(identity).map(|(name, value)| (name, value.into())).collect();
    ((stub, entra), variables)
}

#[test]
fn a_firewall_is_told_from_a_missing_role() {
    let (_stub, azure) = behind_entra(|request| {
        let code = request.target[1..].split(['/', '?']).next().unwrap().to_owned();
        (403, vec![("x-ms-error-code", code)], String::new())
    });
    for (code, layer) in [
        ("AuthorizationFailure", "tcp"),
        ("AuthorizationPermissionMismatch", "permission"),
        ("KeyBasedAuthenticationNotPermitted", "identity"),
    ] {
        diagnosed(&azure, &format!("azurerm://acme/{code}/app"), Some(layer));
    }
    diagnosed(
        &with(&azure, "ARM_OIDC_TOKEN", "other"),
        "azurerm://acme/states/app",
        Some("identity"),
    )
    .says("AADSTS700213");
}

fn sound() -> Value {
    let role = |id: &str, scope: &str| json!({"properties": {"roleDefinitionId": format!("/x/{id}"), "principalId": "p", "principalType": "ServicePrincipal", "scope": scope}});
    json!({
        "acme": {"properties": {
            "allowSharedKeyAccess": false, "allowBlobPublicAccess": false, "supportsHttpsTrafficOnly": true, "minimumTlsVersion": "TLS1_2",
            "publicNetworkAccess": "Disabled", "encryption": {"keySource": "Microsoft.Keyvault"},
        }},
        "default": {"properties": {"isVersioningEnabled": true, "deleteRetentionPolicy": {"enabled": true}, "containerDeleteRetentionPolicy": {"enabled": true}}},
        "locks": {"value": [{"properties": {"level": "CanNotDelete"}}]},
        "diagnosticSettings": {"value": [{"properties": {"logs": [{"categoryGroup": "allLogs", "enabled": true}]}}]},
        "roleAssignments": {"value": [role("acdd72a7-3385-48ef-bd42-f606fba81ae7", "/subscriptions/s")], "nextLink": "/more"},
        "more": {"value": [role("ba92f5b4-2d11-453d-a403-e96b0029c9fe", ACCOUNT)]},
        "storageAccounts": {"value": [{"name": "acme", "id": ACCOUNT}]},
    })
}

#[test]
fn each_azure_setting_undone_is_reported() {
    let settings = Arc::new(Mutex::new(Value::Null));
    let shared = settings.clone();
    let (stub, azure) = behind_entra(move |request| {
        assert_eq!(request.method, "GET");
        let found = shared.lock().unwrap()
            [request.target.split('?').next().unwrap().rsplit('/').next().unwrap()]
        .clone();
        (if found.is_null() { 403 } else { 200 }, vec![], found.to_string())
    });
    for (pointer, value, expected, code) in [
        ("/locks/value/0/properties/level", json!("ReadOnly"), "", 0),
        (
            "/acme/properties/encryption/keySource",
            json!("Microsoft.Storage"),
            "dedicated-key fail",
            2,
        ),
        ("/acme/properties/allowSharedKeyAccess", Value::Null, "shared-keys fail", 2),
        ("/acme/properties/allowBlobPublicAccess", json!(true), "public-access fail", 2),
        ("/acme/properties/minimumTlsVersion", json!("TLS1_0"), "tls-only fail", 2),
        ("/acme/properties/publicNetworkAccess", json!("Enabled"), "network-rules fail", 2),
        ("/default/properties/isVersioningEnabled", json!(false), "versioning fail", 2),
        ("/locks/value", json!([]), "deletion-protection fail", 2),
        ("/diagnosticSettings/value", json!([]), "logging fail", 2),
        ("/more/value/0/properties/scope", json!("/subscriptions/s"), "roles fail", 2),
        ("/more/value/0/properties/principalType", json!("Unknown"), "roles fail", 2),
        ("/default", Value::Null, "versioning unknown, deletion-protection unknown", 1),
    ] {
        let mut now = sound();
        now["roleAssignments"]["nextLink"] = json!(format!("{}/more", stub.0.url));
        *now.pointer_mut(pointer).unwrap() = value;
        *settings.lock().unwrap() = now;
        assert_eq!(
            unsound(
                &cli(&azure, "doctor --posture azurerm://acme/states --format json")
                    .exits(code)
                    .json()
            ),
            expected
        );
    }
}

fn the_azure_bootstrap_is_valid() {
    let root = Root::bare(Client::Terraform1_15, Via::Unwrapped, &Caller::new("", ""), "");
    root.copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/bootstrap/azure"));
    for folder in [".", "guardrail"] {
        finish(&mut root.local(&format!(
            "-chdir={folder} init -plugin-dir={}",
            tool("azurerm/plugins").display()
        )))
        .ok();
        finish(&mut root.local(&format!("-chdir={folder} validate")))
            .ok()
            .says("The configuration is valid.");
    }
}
