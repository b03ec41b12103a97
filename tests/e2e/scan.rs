//! `scan`, with no server.

use std::path::Path;

use serde_json::json;

use crate::support::*;

with_each_client!(a_working_folder_gives_up_all_its_copies);

fn leaky() -> String {
    state_with(
        1,
        &[("thing", json!({"id": "1"})), ("aws_db_instance", json!({"password": password()}))],
    )
}

fn scan(folder: &Path, arguments: &str) -> Finished {
    finish(statekeep(&format!("scan {arguments}")).current_dir(folder))
}

fn a_working_folder_gives_up_all_its_copies(client: Client) {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let unused = password();
    let main = "variable \"api_token\" {}\nresource \"random_password\" \"db\" { length = 24 }\n\
                resource \"terraform_data\" \"next\" { input = { password = \"Planned-4Xq9z\" } }";
    let root = Root::bare(client, Via::Unwrapped, &admin, main);
    root.write("terraform.tfvars", &format!("api_token = \"{unused}\""));
    finish(&mut root.local("init")).ok();
    finish(&mut root.local("apply -auto-approve -target random_password.db")).ok();
    root.write("backend.tf", Root::BACKEND);
    root.tf(&format!("init -migrate-state -force-copy -backend-config=password={}", admin.token))
        .ok();
    root.tf("plan -out any-name").ok();

    let shown = scan(&root.file(""), ". --format json").exits(2);
    assert_free_of(&shown.stdout, &[unused, admin.token]);
    let report = shown.json();
    let place = |it: &serde_json::Value| {
        ["file", "part", "address", "attribute"]
            .map(|key| it[key].as_str().unwrap_or("-"))
            .join(" ")
    };
    let mut places: Vec<String> =
        report["findings"].as_array().unwrap().iter().map(place).collect();
    places.retain(|place| !place.ends_with("bcrypt_hash") && !place.ends_with("output.password"));
    let expected = [
        "./.terraform/terraform.tfstate - backend.http password",
        "./any-name tfstate random_password.db result",
        "./any-name tfstate-prev random_password.db result",
        "./any-name tfplan var.api_token value",
        "./any-name tfplan backend.http password",
        "./any-name tfplan terraform_data.next input.password",
        "./terraform.tfstate.backup - random_password.db result",
    ];
    assert_eq!((places, &report["unscanned"]), (expected.map(String::from).into(), &json!([])));
}

#[test]
fn a_state_gives_the_same_findings_however_it_was_saved() {
    let state = leaky();
    let from_stdin = |bytes: &[u8]| {
        finish_with_input(&mut statekeep("scan - --format json"), bytes).exits(2).json()
    };
    let report = from_stdin(state.as_bytes());
    let finding = json!({"file": "stdin", "line": 19, "address": "aws_db_instance.n", "attribute": "password",
                         "rule": "catalog", "confidence": "high", "remedy": "write-only"});
    assert_eq!(report["findings"], json!([finding]));
    let windows = format!("\u{feff}{}", state.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!((from_stdin(windows.as_bytes()), from_stdin(&utf16)), (report.clone(), report));

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("pulled.json"), utf16).unwrap();
    std::fs::write(
        folder.path().join("package.json"),
        r#"{"version": "1.0.0", "password": "Zq7vK2mXw9Lr"}"#,
    )
    .unwrap();
    scan(folder.path(), ".").exits(2).says("1 finding in 1 file.");
}

#[test]
fn what_cannot_be_read_is_never_clean() {
    let folder = tempfile::tempdir().unwrap();
    let state = leaky();
    for (content, cause) in [
        (&state.as_bytes()[..state.len() - 9], "its JSON is cut short"),
        (
            br#"{"serial":1,"encrypted_data":"AAAA","encryption_version":"v0"}"#,
            "OpenTofu encrypted it",
        ),
        (b"PK\x03\x04 cut", "not a whole zip archive"),
        (br#"{"version":9}"#, "it is in format 9"),
        (b"{\"a\":\"\xff\"}", "not UTF-8 or UTF-16"),
    ] {
        std::fs::write(folder.path().join("a.tfstate"), content).unwrap();
        scan(folder.path(), ".").fails(cause).says("1 not scanned");
        assert_eq!(
            scan(folder.path(), "a.tfstate --format sarif").exits(1).json()["runs"][0]["invocations"]
                [0]["executionSuccessful"],
            false
        );
    }
    scan(folder.path(), "absent.tfstate").fails("No such file");
    scan(folder.path(), "-").fails("it is empty");
}

#[test]
fn a_baseline_accepts_findings_with_a_reason() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a b.tfstate"), leaky()).unwrap();
    let with = |settings: &str, format: &str| {
        let block = format!(
            "accept {{\n address = \"aws_db_instance.n\"\n attribute = \"password\"\n{settings}\n}}"
        );
        std::fs::write(folder.path().join("accepted.hcl"), block).unwrap();
        scan(folder.path(), &format!(". --baseline accepted.hcl --format {format}"))
    };
    with("", "text").fails("line 1: `accept` needs `reason`");
    with("reason = \"r\"\nfile = \"other.tfstate\"", "text")
        .exits(2)
        .says("block at line 1 accepts nothing");
    with("reason = \"a test database\"", "text").ok().says("1 accepted by the baseline");
    let result =
        &with("reason = \"a test database\"", "sarif").ok().json()["runs"][0]["results"][0];
    assert_eq!(result["suppressions"][0]["justification"], "a test database");
    let location =
        json!({"artifactLocation": {"uri": "a%20b.tfstate"}, "region": {"startLine": 19}});
    assert_eq!(result["locations"][0]["physicalLocation"], location);
}

#[test]
fn a_users_own_provider_is_known_from_its_schema() {
    let mut server = Server::new(Db::Sqlite);
    let block = json!({"attributes": {"blob": {"sensitive": true, "optional": true}, "blob_wo": {"write_only": true}}});
    let schema = json!({"provider_schemas": {"acme": {"resource_schemas": {"acme_box": {"block": {"block_types": {"inner": {"block": block}}}}}}}});
    let state = state_with(1, &[("acme_box", json!({"inner": [{"blob": "plain words"}]}))]);
    std::fs::write(server.folder.path().join("acme.json"), schema.to_string()).unwrap();
    std::fs::write(server.folder.path().join("a.tfstate"), &state).unwrap();
    scan(server.folder.path(), "a.tfstate").ok();
    scan(server.folder.path(), "a.tfstate --schema acme.json")
        .exits(2)
        .says("inner[0].blob catalog high write-only");

    server.configure("provider_schemas = [\"acme.json\"]");
    server.up();
    server.admin().write("a", &state).is(200);
    server.admin().cli("secrets list a").ok().says("acme_box.n.inner[0].blob");
}
