//! Stock Terraform and OpenTofu against the server.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;

const PATH: &str = Root::PATH;

with_each_client!(
    every_command_unwrapped,
    every_command_through_run,
    concurrent_applies_queue,
    a_restore_undoes_a_mistaken_state_rm,
    forcing_a_state_takes_operate,
    an_errored_state_is_recovered,
    a_protected_path_refuses_an_apply_before_it_starts,
);
with_tools!(
    opentofu_encrypted_states_are_kept_as_they_are,
    a_plan_token_plans_and_is_stopped_before_an_apply
);

fn things(names: &[&str]) -> String {
    names.iter().map(|name| format!("resource \"terraform_data\" \"{name}\" {{}}\n")).collect()
}

fn every_command_unwrapped(client: Client) {
    every_command(client, Via::Unwrapped, Db::Sqlite);
}

fn every_command_through_run(client: Client) {
    every_command(client, Via::Run, Db::Postgres);
}

fn every_command(client: Client, via: Via, db: Db) {
    let server = Server::start(db);
    let admin = server.admin();
    let writer = server.token("ci", "write:prod/**");
    let mut root = Root::bare(client, via, &writer, &things(&["a"]));
    finish(&mut root.local(Root::APPLY)).ok();
    root.write("backend.tf", Root::BACKEND);
    root.tf("init -migrate-state -force-copy").ok();
    root.assert_clean_plan();

    root.write("main.tf", &things(&["a", "b"]));
    root.tf("plan -detailed-exitcode").exits(2);
    root.tf(Root::APPLY).ok().says("1 added");
    root.write("main.tf", &things(&["a", "b", "c"]));
    root.tf("plan -out saved").ok();
    root.tf("apply saved").ok().says("1 added");
    root.write("output.tf", "output \"a\" { value = terraform_data.a.id }");
    root.tf("refresh").ok();
    admin.read(PATH).says("\"outputs\"").says("\"a\"");
    assert_eq!(admin.serials(PATH), json!([1, 2, 3, 4]));

    root.write("main.tf", &things(&["a", "b", "c", "found"]));
    root.tf("import terraform_data.found found-id").ok();
    root.tf("state show terraform_data.found").ok().says("found-id");
    root.tf("state mv terraform_data.b terraform_data.moved").ok();
    root.write("pulled.json", &root.tf("state pull").ok().stdout);
    root.tf("state rm terraform_data.c").ok();
    assert_eq!(
        root.addresses(),
        ["a", "found", "moved"].map(|name| format!("terraform_data.{name}"))
    );
    let mut edited: serde_json::Value =
        serde_json::from_slice(&std::fs::read(root.file("pulled.json")).unwrap()).unwrap();
    edited["serial"] = json!(20);
    root.write("pulled.json", &edited.to_string());
    root.tf("state push pulled.json").ok();
    assert_eq!(root.addresses().len(), 4);

    writer.lock(PATH, "dead-run", APPLY).is(200);
    root.tf("plan").fails("dead-run held by ci (user@runner) for OperationTypeApply");
    root.tf("force-unlock -force dead-run").fails("403");
    root.caller = server.token("on-call", "write:prod/** operate:prod/**");
    root.tf("force-unlock -force dead-run").ok();

    root.tf("destroy -auto-approve").fails("needs a plan");
    root.tf("plan").ok();
    // The server cannot tell whether an unwrapped plan succeeded.
    if let Via::Unwrapped = via {
        root.tf("destroy -auto-approve").fails("lock confirm-plan");
        root.caller
            .cli(&format!("lock confirm-plan {PATH} --reason 'the plan is as expected'"))
            .ok();
    }
    root.tf("destroy -auto-approve").ok().says("4 destroyed");
    let status = admin.json(&format!("state status {PATH}"));
    assert_eq!((&status["head"]["resources"], &status["lock"]), (&json!(0), &json!(null)));
    assert_eq!(admin.quarantine_causes(PATH), json!([]));
    admin.cli("verify").ok();
}

fn concurrent_applies_queue(client: Client) {
    let server = Server::start(Db::Sqlite);
    let first = Root::new(client, Via::Unwrapped, &server.token("first", "write:**"), Root::GATED);
    let more = format!("{}{}", Root::GATED, things(&["third"]));
    let second = Root::new(client, Via::Run, &server.token("second", "write:**"), &more);
    let holding = Running::start(&mut first.command(Root::APPLY));
    first.wait_at_gate();
    let waiting = Running::start(&mut second.command("apply -auto-approve -lock-timeout=80s"));
    wait_for("the second apply to be turned away", || server.log().contains("\"status\":423"));
    first.open_gate();
    holding.finish().ok().says("2 added");
    assert!(!waiting.finish().ok().says("1 added").stderr.contains("refused"));
    assert_eq!(second.addresses().len(), 3);
}

fn a_restore_undoes_a_mistaken_state_rm(client: Client) {
    let server = Server::start(Db::Sqlite);
    let root = Root::new(client, Via::Run, &server.admin(), &things(&["a", "b"]));
    root.tf(Root::APPLY).ok();
    root.tf("plan -replace terraform_data.a -out before").ok();
    root.tf("state rm terraform_data.b").ok();
    root.tf("plan -out after").ok();

    root.cli(&format!("state restore {PATH} --version 1 --reason mistake --yes")).ok();
    root.tf("apply before").fails("Saved plan is stale");
    root.tf("apply after").fails("Saved plan is stale");
    root.assert_clean_plan();
    root.write("main.tf", &things(&["a", "b", "c"]));
    root.tf(Root::APPLY).ok().says("1 added, 0 changed, 0 destroyed");

    // Going back further forgets `c`, and the printed block brings it back.
    let restored = root.cli(&format!("state restore {PATH} --version 1 --reason again --yes")).ok();
    root.write("imports.tf", &restored.stderr[restored.stderr.find("import {").unwrap()..]);
    root.tf(Root::APPLY).ok().says("1 imported, 0 added");
}

fn forcing_a_state_takes_operate(client: Client) {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let writer = server.token("ci", "write:**");
    let empty = |lineage, serial| {
        json!({"version": 4, "terraform_version": "1.5.0", "serial": serial, "lineage": lineage})
            .to_string()
    };
    admin.write(PATH, &empty("stored", 30)).is(200);
    let mut root = Root::new(client, Via::Run, &writer, &things(&["a"]));
    root.write("other.json", &empty("other", 2));
    root.tf("state push -force other.json").fails("is not the stored state's, stored");
    assert_eq!(admin.quarantine_causes(PATH), json!(["other_lineage"]));

    root.caller = server.token("on-call", "write:** operate:**");
    root.tf("state push -force other.json").ok();
    let head = &admin.json(&format!("state status {PATH}"))["head"];
    assert_eq!((&head["lineage"], &head["origin"]), (&json!("other"), &json!("forced")));

    let local = Root::bare(client, Via::Unwrapped, &root.caller, &things(&["b"]));
    finish(&mut local.local(Root::APPLY)).ok();
    local.write("backend.tf", Root::BACKEND);
    local.tf("init -migrate-state -force-copy").ok();
    local.assert_clean_plan();
}

/// Applies [`Root::GATED`] while the server dies, which leaves `errored.tfstate` and the lock.
fn lose_the_last_write(server: &mut Server, root: &Root) {
    let applying = Running::start(root.command(Root::APPLY).env("TF_HTTP_RETRY_MAX", "0"));
    root.wait_at_gate();
    server.down(Signal::SIGKILL);
    root.open_gate();
    applying
        .finish()
        .fails("still unavailable")
        .says(&format!("statekeep recover {PATH} errored.tfstate"));
    server.up();
    server.admin().break_lock(PATH);
}

fn an_errored_state_is_recovered(client: Client) {
    let mut server = Server::start(Db::Sqlite);
    let root = Root::new(client, Via::Run, &server.admin(), Root::GATED);
    root.tf("plan -out from-nothing").ok();
    // The first write of all, and then a later one.
    for main in [Root::GATED.into(), Root::GATED.replace("second", "renewed")] {
        root.write("main.tf", &main);
        lose_the_last_write(&mut server, &root);
        root.cli(&format!("recover {PATH} errored.tfstate --yes")).ok();
        root.assert_clean_plan();
        root.tf("apply from-nothing").fails("Saved plan");
        for file in ["at-gate", "gate-open"] {
            std::fs::remove_file(root.file(file)).unwrap();
        }
    }
    assert_ne!(server.admin().read(PATH).json()["lineage"], "");
}

fn a_protected_path_refuses_an_apply_before_it_starts(client: Client) {
    let server = Server::with_config(Db::Sqlite, "protect \"prod/**\" {}");
    let root = Root::new(client, Via::Unwrapped, &server.admin(), Root::GATED);
    root.tf("plan").ok();
    root.tf(Root::APPLY).fails("prod/network is protected");
    assert!(!root.file("at-gate").exists());
    root.open_gate();
    root.tf("apply -auto-approve -lock=false").fails("409");
    assert_eq!(server.admin().quarantine_causes(PATH)[0], "protected");
}

fn opentofu_encrypted_states_are_kept_as_they_are() {
    let mut server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let encryption = format!(
        r#"terraform {{
          encryption {{
            key_provider "pbkdf2" "key" {{
              passphrase = "{}"
              iterations = 200000
            }}
            method "aes_gcm" "cipher" {{ keys = key_provider.pbkdf2.key }}
            state {{ method = method.aes_gcm.cipher }}
          }}
        }}"#,
        statekeep_seal::random_hex::<16>().unwrap()
    );
    let root = Root::new(Client::OpenTofu, Via::Run, &admin, "");
    root.write("encryption.tf", &encryption);
    // The first write of all, so the file is all there is of the state.
    root.write("main.tf", Root::GATED);
    lose_the_last_write(&mut server, &root);
    root.cli(&format!("recover {PATH} errored.tfstate")).ok();
    root.assert_clean_plan();

    let first = admin.read(PATH).says("encrypted_data").body;
    root.tf("state rm terraform_data.second").ok();
    root.cli(&format!("state restore {PATH} --version 1 --reason mistake --yes"))
        .ok()
        .says("cannot say");
    assert_eq!(admin.read(PATH).body, first);
    root.assert_clean_plan();
    root.write("more.tf", &things(&["third"]));
    root.tf(Root::APPLY).ok().says("1 added");
    let versions = &admin.json(&format!("state history {PATH}"))["versions"];
    assert_eq!(each(versions, "encrypted"), json!([true, true, true, true]));
}

fn a_plan_token_plans_and_is_stopped_before_an_apply() {
    let server = Server::start(Db::Sqlite);
    let root =
        Root::new(Client::Terraform1_15, Via::Run, &server.token("pr", "plan:prod/*"), Root::GATED);
    root.tf("plan").ok();
    root.tf(Root::APPLY).fails("pr may not lock the state to change it: that takes the role write");
    assert!(!root.file("at-gate").exists());
}
