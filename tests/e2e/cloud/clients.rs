use serde_json::json;

use super::{APP, CLOUD, Cloud, REMOTE};
use crate::support::*;

with_each_client!(
    the_commands_through_cloud,
    the_commands_through_remote,
    workspaces_by_tags,
    workspaces_by_prefix,
    a_lock_holds_against_the_other_protocol,
    refusals_are_shown
);
with_tools!(what_opentofu_sends_in_clear_beside_an_encrypted_state_is_not_kept);

const MAIN: &str = r#"
resource "terraform_data" "a" { input = terraform.workspace }
resource "terraform_data" "b" {}
output "plain" { value = { list = [1, 2] } }
output "hidden" {
  value     = "sealed-value"
  sensitive = true
}
"#;

fn the_commands(client: Client, kind: &str, db: Db) {
    let cloud = Cloud::start(db, "");
    let admin = cloud.server.admin();
    let writer = cloud.server.token("writer", "write:acme/*");
    let root = cloud.root(client, &writer, (kind, APP), MAIN);
    root.tf("init").ok();
    root.tf("plan -out saved").ok().says("2 to add");
    root.tf("apply saved").ok();
    root.assert_clean_plan();
    assert_eq!(root.tf("output -json plain").ok().json(), json!({"list": [1, 2]}));
    assert_eq!(root.tf("output -raw hidden").ok().stdout, "sealed-value");

    for line in [
        "state mv terraform_data.b terraform_data.c",
        "state rm terraform_data.c",
        "import terraform_data.b some-id",
        "taint terraform_data.b",
        "untaint terraform_data.b",
    ] {
        root.tf(line).ok();
    }
    assert_eq!(root.addresses(), ["terraform_data.a", "terraform_data.b"]);
    root.tf("state show terraform_data.b").ok().says("some-id");
    let pulled = root.tf("state pull").ok();
    assert_eq!(pulled.json()["serial"], admin.read("acme/app").json()["serial"]);
    root.write("pushed", &changed(&pulled.json(), json!({"serial": 50})).to_string());
    root.tf("state push pushed").ok();
    assert!(admin.read("acme/app").json()["serial"].as_i64().unwrap() >= 50);

    let host = &cloud.front.host;
    let reading = format!(
        "data \"terraform_remote_state\" \"app\" {{\nbackend = \"remote\"\nconfig = {{ hostname = \"{host}\", organization = \"acme\", workspaces = {{ name = \"app\" }} }}\n}}\n\
         output \"read\" {{ value = data.terraform_remote_state.app.outputs.plain.list[1] }}"
    );
    let reader = cloud.root(client, &writer, (kind, "name = \"reader\""), &reading);
    reader.tf("init").ok();
    reader.tf(Root::APPLY).ok().says("read = 2");
    root.tf("destroy -auto-approve").ok();

    let writes = &admin.json("audit list --path acme/app --action state.write")["events"];
    assert!(writes.as_array().unwrap().iter().all(|event| event["outcome"] == "ok"
        && event["actor"] == "writer"
        && event["details"]["lock_id"].is_string()));
    assert_eq!(admin.json("lock list")["locks"], json!([]));
}

fn the_commands_through_cloud(client: Client) {
    the_commands(client, CLOUD, Db::Sqlite);
}

fn the_commands_through_remote(client: Client) {
    the_commands(client, REMOTE, Db::Postgres);
}

/// `prefix` is what the server's names have before the client's.
fn workspaces(client: Client, block: (&str, &str), prefix: &str) -> (Cloud, Root) {
    let cloud = Cloud::start(Db::Postgres, "");
    let admin = cloud.server.admin();
    let writer = cloud.server.token("writer", "write:acme/*");
    admin.write("acme/other", &state(1)).is(200);
    let root = cloud.root(client, &writer, block, MAIN);
    // With none to select, `cloud` asks for a name and `remote` fails.
    finish_with_input(&mut root.command("init"), b"blue\n");
    if !prefix.is_empty() {
        root.tf("workspace new blue").ok();
    }
    root.tf("init").ok();
    root.tf(Root::APPLY).ok();
    root.tf("workspace new green").ok();
    root.tf("workspace new spare").ok();
    root.tf("workspace select green").ok();
    root.tf(Root::APPLY).ok();
    let listed = || {
        root.tf("workspace list")
            .ok()
            .stdout
            .replace('*', "")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(listed(), "blue green spare");
    admin.read(&format!("acme/{prefix}green")).is(200).says("\"green\"");

    root.tf("workspace delete spare").ok();
    root.tf("workspace delete blue").exits(1);
    root.tf("workspace delete -force blue").fails("may not delete the state");
    root.tf("destroy -auto-approve").ok();
    root.tf("workspace select blue").ok();
    root.tf("workspace delete green").ok();
    assert_eq!(listed(), "blue");
    root.tf("workspace new green").ok();
    root.tf(Root::APPLY).ok().says("2 added");

    let by_admin = cloud.root(client, &admin, block, MAIN);
    finish(by_admin.command("init").env("TF_WORKSPACE", "green")).ok();
    finish(by_admin.command("workspace delete -force blue").env("TF_WORKSPACE", "green")).ok();
    assert_eq!(listed(), "green");
    root.tf("workspace new blue").fails("state undelete");
    (cloud, root)
}

fn workspaces_by_tags(client: Client) {
    let (cloud, root) = workspaces(client, (CLOUD, "tags = [\"app\", \"eu\"]"), "");
    cloud.server.admin().write("acme/moved", &state_of("one", 1, &[])).is(200);
    root.tf("workspace new moved").ok();
    root.tf("workspace list").ok().says("green * moved");
    assert_eq!(cloud.server.admin().serials("acme/moved"), json!([1]));
    let selectors = match client {
        Client::Terraform1_5 => &[][..],
        Client::OpenTofu => &["tags = [\"app\"]\nproject = \"Payments EU\""],
        Client::Terraform1_15 => &[
            "tags = [\"app\"]\nproject = \"Payments EU\"",
            "tags = { layer = \"net\" }",
            "tags = { layer = \"db\" }",
        ],
    };
    for (number, selector) in selectors.iter().enumerate() {
        let other = cloud.root(client, &root.caller, (CLOUD, selector), MAIN);
        finish_with_input(&mut other.command("init"), format!("new{number}\n").as_bytes()).ok();
        assert_eq!(other.tf("workspace list").ok().stdout.trim(), format!("* new{number}"));
    }
}

fn workspaces_by_prefix(client: Client) {
    workspaces(client, (REMOTE, "prefix = \"app-\""), "app-");
}

fn a_lock_holds_against_the_other_protocol(client: Client) {
    let cloud = Cloud::start(Db::Sqlite, "");
    let admin = cloud.server.admin();
    for kind in [CLOUD, REMOTE] {
        let root = cloud.root(client, &admin, (kind, APP), Root::GATED);
        let mut plain = Root::bare(client, Via::Unwrapped, &admin, Root::GATED);
        plain.write("backend.tf", Root::BACKEND);
        plain.path = root.path.clone();
        for root in [&root, &plain] {
            root.tf("init").ok();
        }
        for (holder, other, refusal) in
            [(&root, &plain, "held by admin"), (&plain, &root, "already locked")]
        {
            let apply = Running::start(
                &mut holder.command("apply -auto-approve -replace=terraform_data.second"),
            );
            holder.wait_at_gate();
            other.tf("plan").fails(refusal);
            holder.open_gate();
            apply.finish().ok();
            other.assert_clean_plan();
        }
        admin.lock("acme/app", &format!("stuck-{}", kind.len()), PLAN).is(200);
        root.tf("force-unlock -force acme/app").ok();
        root.assert_clean_plan();
    }
}

fn refusals_are_shown(client: Client) {
    let cloud = Cloud::start(Db::Sqlite, "protect \"acme/prod\" {}");
    let admin = cloud.server.admin();
    let planner = cloud.server.token("planner", "plan:acme/*");
    for kind in [CLOUD, REMOTE] {
        let protected = cloud.root(client, &admin, (kind, "name = \"prod\""), MAIN);
        protected.tf("init").ok();
        protected.tf(Root::APPLY).fails("acme/prod is protected").says("statekeep plan acme/prod");
        cloud
            .root(client, &planner, (kind, "name = \"absent\""), MAIN)
            .tf("init")
            .fails("that takes the role write on acme/absent");
    }
    assert_eq!(admin.json("state list")["states"], json!([]));

    let root = cloud.root(client, &admin, (REMOTE, APP), MAIN);
    root.tf("init").ok();
    root.tf(Root::APPLY).ok();
    let viewer = cloud.root(client, &planner, (CLOUD, APP), MAIN);
    viewer.tf("init").ok();
    viewer.tf("plan").fails("that takes the role write on acme/app");
    viewer.tf("plan -lock=false").ok();

    root.write(
        "other",
        &changed(&root.tf("state pull").ok().json(), json!({"lineage": "other"})).to_string(),
    );
    let writer =
        cloud.root(client, &cloud.server.token("writer", "write:acme/*"), (REMOTE, APP), "");
    writer.tf("init").ok();
    writer
        .tf(&format!("state push -force {}", root.file("other").display()))
        .fails("in quarantine");
    if admin.lock_id("acme/app").is_some() {
        admin.break_lock("acme/app");
    }
    root.tf("state push -force other").ok();
    assert_eq!(admin.read("acme/app").json()["lineage"], "other");
}

fn what_opentofu_sends_in_clear_beside_an_encrypted_state_is_not_kept() {
    let secret = statekeep_seal::random_hex::<16>().unwrap();
    let main = format!(
        "terraform {{\nencryption {{\nkey_provider \"pbkdf2\" \"k\" {{ passphrase = \"{}\" }}\nmethod \"aes_gcm\" \"m\" {{ keys = key_provider.pbkdf2.k }}\n\
         state {{ method = method.aes_gcm.m }}\n}}\n}}\noutput \"hidden\" {{\nvalue = \"{secret}\"\nsensitive = true\n}}",
        statekeep_seal::random_hex::<16>().unwrap()
    );
    for kind in [CLOUD, REMOTE] {
        let cloud = Cloud::start(Db::Sqlite, "");
        let admin = cloud.server.admin();
        let root = cloud.root(Client::OpenTofu, &admin, (kind, APP), &main);
        root.tf("init").ok();
        root.tf(Root::APPLY).ok();
        assert_eq!(root.tf("output -raw hidden").ok().stdout, secret);

        // All that is stored sealed is the one state, and the reports of its scan.
        admin.cli("secrets list").ok();
        assert_eq!(
            cloud.server.database.execute(statekeep_db::sql("UPDATE chunks SET number = number")),
            1
        );
        let outputs = admin
            .send(
                "GET",
                &format!(
                    "/api/v2/workspaces/ws-{}/current-state-version-outputs",
                    hex::encode("acme/app")
                ),
                "",
            )
            .is(200);
        let mut kept = vec![
            admin.read("acme/app").says("encrypted_data").body.into_bytes(),
            outputs.body.into(),
            cloud.server.log().into(),
        ];
        kept.extend(
            std::fs::read_dir(cloud.server.data(""))
                .unwrap()
                .map(|file| std::fs::read(file.unwrap().path()).unwrap()),
        );
        assert!(kept.iter().all(|bytes| !reveals(bytes, &secret)));
    }
}
