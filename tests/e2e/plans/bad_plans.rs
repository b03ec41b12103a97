//! Files that are not a plan of this state.

use std::io::{Cursor, Read, Write};

use serde_json::{Value, json};

use super::holding;
use crate::support::*;

with_tools!(a_plan_that_its_client_would_not_apply_is_refused, each_is_refused_with_its_cause);

const PATH: &str = Root::PATH;

/// The archive with one member changed, or added.
fn repacked(file: &[u8], member: &str, edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut old = zip::ZipArchive::new(Cursor::new(file)).unwrap();
    let mut new = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut content = Vec::new();
    for index in 0..old.len() {
        let mut found = old.by_index(index).unwrap();
        match found.name().unwrap() == member {
            true => _ = found.read_to_end(&mut content).unwrap(),
            false => new.raw_copy_file(found).unwrap(),
        }
    }
    edit(&mut content);
    new.start_file(member, zip::write::SimpleFileOptions::default()).unwrap();
    new.write_all(&content).unwrap();
    new.finish().unwrap().into_inner()
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    while let Some(at) = bytes.windows(old.len()).position(|window| window == old) {
        bytes[at..at + old.len()].copy_from_slice(new);
    }
    bytes
}

/// What the stock client saves, whether or not planning fails.
fn saved(root: &Root) -> Vec<u8> {
    let _ = std::fs::remove_file(root.file("saved"));
    root.tf("plan -out saved");
    std::fs::read(root.file("saved")).unwrap()
}

fn a_plan_that_its_client_would_not_apply_is_refused() {
    let team = Team::start(Db::Sqlite);
    let root = team.root(Client::Terraform1_15, "output \"t\" { value = timestamp() }");
    team.change(&root);
    root.cli(&format!("plan {PATH} -- -refresh-only")).fails("will not apply");
}

fn each_is_refused_with_its_cause() {
    let team = Team::of(Server::with_config(
        Db::Sqlite,
        &format!("max_state_size = \"1MB\"\n{}", Team::config("")),
    ));
    let two = holding("one") + "resource \"terraform_data\" \"b\" {}\n";
    let mut root = team.root(Client::OpenTofu, &two);
    root.tf("init").ok();
    let first = saved(&root);
    team.change(&root);
    let good = saved(&root);
    let twin = repacked(&good, "tfconfig/m-/main.tX", |_| {});
    // A resource change whose action is 10.
    let odd = [&b"\x1a\x18\x4a\x02\x08\x0a\x6a\x12"[..], b"terraform_data.odd"].concat();
    for (file, status, cause) in [
        (Vec::new(), 400, "not a whole zip archive"),
        (good[..good.len() - 40].to_vec(), 400, "not a whole zip archive"),
        (
            repacked(&good, "tfplan", |plan| plan.truncate(plan.len() - 3)),
            400,
            "`tfplan` is damaged",
        ),
        (repacked(&good, "tfstate", |state| state.truncate(50)), 400, "`tfstate` is not a state"),
        (replaced(&twin, b"main.tX", b"main.tf"), 400, "two members of one name"),
        (
            repacked(&good, "tfplan", |plan| plan.extend(odd)),
            400,
            "unknown action for terraform_data.odd",
        ),
        (
            repacked(&good, "tfconfig/m-/big.tf", |text| text.resize(6_000_000, b' ')),
            400,
            "inflates to more than the limit",
        ),
        (vec![0; 1_100_000], 413, "too_large"),
        (first, 409, "it is stale"),
    ] {
        team.upload(&file).is(status).says(cause);
    }

    root.write("main.tf", &format!("{two}resource \"terraform_data\" \"c\" {{ input = file(\"absent${{terraform_data.a.id}}\") }}"));
    team.upload(&saved(&root)).is(400).says("ended in an error");
    root.cli(&format!("plan {PATH}")).fails("`plan` failed");
    root.write("main.tf", &two);

    // A copy of the state that lacks an entry, and one of another lineage.
    let stored = team.admin.read(PATH).json();
    let mut doctored = stored.clone();
    doctored["resources"].as_array_mut().unwrap().pop();
    for (path, copy, cause) in [
        ("dev/doctored", doctored, "terraform_data.b is missing from the plan's copy"),
        ("dev/other", changed(&stored, json!({"lineage": "other"})), "made for another state"),
    ] {
        team.admin.write(path, &Value::to_string(&copy)).is(200);
        root.path = path.into();
        team.upload(&saved(&root)).is(400).says(cause);
    }
    root.path = PATH.into();

    let encryption = |target: &str| {
        format!(
            "terraform {{\n encryption {{\n key_provider \"pbkdf2\" \"k\" {{ passphrase = \"sixteen characters or more\" }}\n\
             method \"aes_gcm\" \"m\" {{ keys = key_provider.pbkdf2.k }}\n method \"unencrypted\" \"old\" {{}}\n\
             {target} {{\n method = method.aes_gcm.m\n fallback {{ method = method.unencrypted.old }}\n}}\n}}\n}}"
        )
    };
    for (target, cause) in
        [("state", "Remove the `encryption` block"), ("plan", "turn plan encryption off")]
    {
        root.write("encryption.tf", &encryption(target));
        root.cli(&format!("plan {PATH}")).fails(cause);
    }
    team.upload(&saved(&root)).is(400).says("OpenTofu encrypted it");
    root.write("encryption.tf", "");

    let baked =
        format!("plan {PATH} --init-arg=-reconfigure --init-arg=-backend-config=username=someone");
    root.cli(&baked).fails("the backend's `username` baked in");
    let local = Root::bare(Client::OpenTofu, Via::Unwrapped, &team.planner, &two);
    team.upload(&saved(&local)).is(400).says("its backend is not `http`");
    assert_eq!(each(&team.admin.json("review --all")["plans"], "status"), json!(["applied"]));
    team.upload(&good).is(200);
}
