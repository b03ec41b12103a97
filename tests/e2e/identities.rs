//! One identity in a cloud serves the root key, backups and `doctor` alike.

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::*;

with_tools!(one_aws_profile_serves_the_key_the_backups_and_doctor);

fn one_aws_profile_serves_the_key_the_backups_and_doctor() {
    let kms = Kms::start();
    kms.create("root");
    let mut variables = kms.variables();
    let mut aws = isolated(tool("aws-cli/bin/aws"));
    finish(aws.envs(variables.clone()).args(["s3", "mb", "s3://kept"])).ok();

    // The keys and the region are in the profile alone.
    let mut server = Server::new(Db::Sqlite);
    let profile = "[profile team]\nregion = eu-west-3\naws_access_key_id = testing\naws_secret_access_key = testing\n";
    std::fs::write(server.file("aws"), profile).unwrap();
    variables.retain(|(name, _)| *name == "AWS_ENDPOINT_URL");
    variables.push(("AWS_CONFIG_FILE", server.file("aws").display().to_string()));
    variables.push(("AWS_PROFILE", "team".into()));
    server.variables = variables;
    server
        .configure(&format!("key {}\nbackup {{ to = \"s3://kept/backups\" }}", kms.block("root")));
    server.up();
    server.admin().write("a", &state(1)).is(200);
    server.admin().cli("backup create").ok().says("s3://kept/backups/");
    let doctor =
        |profile| finish(server.beside("doctor s3://kept/a.tfstate").env("AWS_PROFILE", profile));
    doctor("team").says("the credentials are accepted");
    doctor("other").says("no credentials can sign the request");
}

/// A bucket that keeps its objects, and who sent each request. It answers a write with `stored`.
fn bucket(stored: StatusCode) -> (Stub, Arc<Mutex<Vec<String>>>) {
    let seen = Arc::<Mutex<Vec<String>>>::default();
    let senders = seen.clone();
    let objects = Arc::<Mutex<HashMap<String, Bytes>>>::default();
    let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
        senders.lock().unwrap().push(headers["authorization"].to_str().unwrap().into());
        let mut objects = objects.lock().unwrap();
        let about = [("etag", "\"1\""), ("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")];
        if method == Method::PUT {
            objects.insert(uri.path().into(), body);
            return (stored, about, Bytes::new());
        }
        match objects.get(uri.path()) {
            Some(object) => (StatusCode::OK, about, object.clone()),
            None if uri.path().ends_with(".backup") => (StatusCode::NOT_FOUND, about, Bytes::new()),
            None => (StatusCode::OK, about, Bytes::new()),
        }
    };
    (Stub::serve(axum::Router::new().fallback(answer)), seen)
}

#[test]
fn one_managed_identity_serves_the_key_the_backups_and_doctor() {
    let vault = KeyVault::start();
    vault.create("root");
    let (storage, seen) = bucket(StatusCode::CREATED);
    let machine = Stub::start(|_| {
        let token = json!({"access_token": KeyVault::TOKEN, "expires_on": (now() + 3600).to_string(), "token_type": "Bearer", "resource": ""});
        (200, Vec::new(), token.to_string())
    });
    let mut server = Server::new(Db::Sqlite);
    server.variables = vec![
        ("IDENTITY_ENDPOINT", machine.url.clone()),
        ("IDENTITY_HEADER", "proof".into()),
        ("ARM_USE_MSI", String::new()),
        ("ARM_USE_CLI", "false".into()),
        ("AZURE_STORAGE_ACCOUNT_NAME", "acme".into()),
        ("AZURE_STORAGE_ENDPOINT", storage.url.clone()),
        ("AZURE_STORAGE_SERVICE_ENDPOINT", storage.url.clone()),
    ];
    server.configure(&format!(
        "key {}\nbackup {{ to = \"az://kept/backups\" }}",
        vault.block("root")
    ));
    server.up();
    server.admin().write("a", &state(1)).is(200);
    let signed_in = || {
        let mut senders = std::mem::take(&mut *seen.lock().unwrap());
        senders.dedup();
        assert_eq!(senders, [format!("Bearer {}", KeyVault::TOKEN)]);
    };
    server.admin().cli("backup create").ok().says("az://kept/backups/");
    signed_in();
    finish(&mut server.beside("doctor azurerm://acme/kept/a.tfstate"))
        .says("by a managed identity");
    signed_in();
}

#[test]
fn one_google_token_serves_the_backups_and_doctor() {
    let (storage, seen) = bucket(StatusCode::OK);
    let mut server = Server::new(Db::Sqlite);
    server.variables = vec![
        ("GOOGLE_OAUTH_ACCESS_TOKEN", "granted".into()),
        ("GOOGLE_BASE_URL", storage.url.clone()),
        ("GOOGLE_STORAGE_CUSTOM_ENDPOINT", storage.url.clone()),
    ];
    server.configure("backup { to = \"gs://kept/backups\" }");
    server.up();
    server.admin().cli("backup create").ok().says("gs://kept/backups/");
    let by_backup = seen.lock().unwrap().len();
    finish(&mut server.beside("doctor gs://kept/a.tfstate"));
    let seen = seen.lock().unwrap();
    assert!(
        (1..seen.len()).contains(&by_backup) && seen.iter().all(|it| it == "Bearer granted"),
        "{seen:?}"
    );
}

#[test]
fn a_credential_that_cannot_be_used_is_not_replaced_by_another() {
    let refused = |config: &str, variables: &[(&str, &str)]| {
        let mut server = Server::new(Db::Sqlite);
        server.configure(config);
        finish(server.command().envs(variables.iter().copied()))
    };
    refused(
        "backup { to = \"gs://kept\" }",
        &[("GOOGLE_APPLICATION_CREDENTIALS", "unmounted.json")],
    )
    .fails("the Google credentials file cannot be read");
    let vault = KeyVault::start();
    for proof in ["AZURE_CLIENT_SECRET", "AZURE_FEDERATED_TOKEN_FILE"] {
        refused(&format!("key {}", vault.block("root")), &[(proof, "x"), ("AZURE_CLIENT_ID", "a")])
            .fails("also needs a client id and a tenant id");
    }
}

#[test]
fn a_server_whose_managed_identity_fails_does_not_take_a_persons_login() {
    let vault = KeyVault::start();
    vault.create("root");
    let machine = Stub::start(|_| (400, Vec::new(), "{}".into()));
    let mut server = Server::new(Db::Sqlite);
    let login =
        json!({"accessToken": KeyVault::TOKEN, "expires_on": now() + 3600, "tokenType": "Bearer"});
    let az = server.file("az");
    std::fs::write(&az, format!("#!/bin/sh\necho '{login}'")).unwrap();
    std::fs::set_permissions(&az, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    server.variables = vec![
        ("PATH", format!("{}:/usr/bin:/bin", server.file("").display())),
        ("IDENTITY_ENDPOINT", machine.url.clone()),
        ("IDENTITY_HEADER", "proof".into()),
    ];
    server.configure(&format!("key {}", vault.block("root")));
    finish(server.command().env("ARM_USE_MSI", "")).fails("a managed identity");
    server.up_with(server.command().env("ARM_USE_MSI", "false"));
    server.admin().write("a", &state(1)).is(200);
}
