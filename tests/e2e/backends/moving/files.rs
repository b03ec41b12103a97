use std::os::unix::fs::PermissionsExt;

use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::json;

use super::{applied, assert_clean_here, retire, version};
use crate::support::*;

with_tools!(
    local_states_move_in_with_their_workspaces_and_out_with_their_history,
    every_backup_and_workspace_beside_a_file_comes_in_order_and_none_is_overwritten,
    a_root_switches_in_place_and_its_local_files_never_replace_what_was_imported
);

fn local_states_move_in_with_their_workspaces_and_out_with_their_history() {
    let server = Server::with_config(Db::Sqlite, "protect \"prod/**\" {}");
    let admin = server.admin();
    let root = applied(Client::OpenTofu, &Vec::new(), "");
    root.write("gated.tf", Root::GATED);
    let apply = Running::start(&mut root.command(Root::APPLY));
    root.wait_at_gate();
    root.cli_as(&admin, "import . prod/app")
        .exits(2)
        .says("blue/terraform.tfstate: it is locked by");
    root.open_gate();
    apply.finish().ok();
    std::fs::remove_file(root.file("gated.tf")).unwrap();
    root.tf(Root::APPLY).ok();
    root.cli_as(&admin, "import . prod/app").ok();
    assert_eq!(admin.serials("prod/app"), json!([2, 3]));
    assert_eq!(
        admin.read("prod/app").body,
        std::fs::read_to_string(root.file("terraform.tfstate")).unwrap()
    );
    assert_clean_here(Client::OpenTofu, &admin, "prod/app/blue", "blue");
    assert_eq!(each(&admin.json("alerts list")["alerts"], "kind"), json!(["override", "override"]));

    root.cli_as(&admin, "export '**' out --history").ok();
    assert_eq!(
        root.file("out/prod/app/terraform.tfstate").metadata().unwrap().permissions().mode()
            & 0o777,
        0o600
    );
    let report = root.cli_as(&admin, "import out/prod/app again --format json").ok().json();
    for key in ["serial", "authored_at", "lineage"] {
        let [here, there] = ["prod/app/blue", "again/blue"]
            .map(|path| each(&admin.json(&format!("state history {path}"))["versions"], key));
        assert_eq!(here, there);
    }
    assert_eq!(version(&admin, "again", 1), version(&admin, "prod/app", 1));
    retire(&report, &Vec::new());
    assert_eq!(std::fs::read_dir(root.file("out/prod/app/blue")).unwrap().count(), 1);
}

#[test]
fn a_file_as_a_shell_or_an_editor_saves_it_moves_as_a_clean_one() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    let content = state(1);
    let utf16: Vec<u8> =
        format!("\u{feff}{content}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [("marked", format!("\u{feff}{content}").into_bytes()), ("wide", utf16)] {
        std::fs::write(server.file(name), bytes).unwrap();
        admin.cli(&format!("import {} {name}", server.file(name).display())).ok();
        assert_eq!(admin.read(name).body, content);
    }
    std::fs::write(server.file("empty"), "").unwrap();
    admin.cli(&format!("import {} empty", server.file("empty").display())).fails("it is empty");
    admin.cli("import absent.tfstate a").fails("absent.tfstate: No such file");
    admin.cli("import ftp://host/a a").fails("no kind of source");
    admin.cli("export absent out").fails("no state matches");
}

fn every_backup_and_workspace_beside_a_file_comes_in_order_and_none_is_overwritten() {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let root = Root::bare(Client::OpenTofu, Via::Own, &server.admin(), "");
    for (serial, name) in (1..).zip([
        ".before-upgrade.backup",
        ".backup",
        ".1700000000.backup",
        ".d/blue/terraform.tfstate",
        "",
    ]) {
        let name = format!("terraform.tfstate{name}");
        root.write(&name, &state(serial));
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(serial as u64);
        std::fs::File::open(root.file(&name)).unwrap().set_modified(time).unwrap();
    }
    root.cli("import terraform.tfstate a").ok().says("it is the workspace blue");
    assert_eq!((admin.serials("a"), admin.serials("a/blue")), (json!([1, 2, 3, 5]), json!([4])));
    root.cli("import terraform.tfstate.d/blue/terraform.tfstate alone")
        .ok()
        .says("it is the workspace blue");
    assert_eq!(admin.serials("alone"), json!([4]));

    root.cli("export a out --dry-run").ok();
    root.cli("export a out").ok();
    root.cli("export a out --history").exits(2).says("not all the history");
    root.write("other/terraform.tfstate", &state_of("other", 1, &[]));
    root.cli("export a other --dry-run").fails("another lineage");
    root.write("kept/terraform.tfstate.1.backup", "mine");
    root.cli("export a kept --history").exits(2).says("is there, with other content");
    assert_eq!(
        std::fs::read_to_string(root.file("kept/terraform.tfstate.1.backup")).unwrap(),
        "mine"
    );
}

fn a_root_switches_in_place_and_its_local_files_never_replace_what_was_imported() {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let mut root = applied(Client::OpenTofu, &Vec::new(), "");
    root.tf("workspace select default").ok();
    (root.caller, root.via, root.path) = (admin.clone(), Via::Run, "app".into());
    root.cli("import terraform.tfstate app").ok().says("Move the state files out");
    root.write("backend.tf", Root::BACKEND);
    for line in ["init", "init -reconfigure"] {
        root.tf(line).fails("would offer to copy terraform.tfstate over it");
    }
    std::fs::rename(root.file("terraform.tfstate"), root.file("kept")).unwrap();
    root.tf("init").fails("blue/terraform.tfstate over it");
    std::fs::rename(root.file("kept"), root.file("terraform.tfstate")).unwrap();
    std::fs::remove_dir_all(root.file("terraform.tfstate.d")).unwrap();

    // Left to itself, the client finds the same state there, and empties the file.
    root.via = Via::Unwrapped;
    root.tf("init -reconfigure").ok();
    assert_eq!(root.file("terraform.tfstate").metadata().unwrap().len(), 0);
    let serials = admin.serials("app");
    root.cli("import terraform.tfstate app").ok().says("up to date").says("retire ");
    assert_eq!(admin.serials("app"), serials);
    root.via = Via::Run;
    root.tf("init -reconfigure").ok();
    root.assert_clean_plan();

    // A path that has been written here is not put on hold.
    root.tf(&format!("{} -var round=4", Root::APPLY)).ok();
    root.write("terraform.tfstate", "{cut");
    assert!(!root.cli("import terraform.tfstate app").fails("not a state").stderr.contains("hold"));
}

#[test]
fn the_backup_of_an_emptied_state_is_taken_under_its_lock() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    let file = server.file("terraform.tfstate");
    let import = || admin.cli(&format!("import {} app", file.display()));
    std::fs::write(&file, state(1)).unwrap();
    import().ok();
    std::fs::write(server.file("terraform.tfstate.backup"), state(2)).unwrap();
    let emptied = std::fs::File::create(&file).unwrap();
    fcntl_lock(&emptied, FlockOperation::NonBlockingLockExclusive).unwrap();
    import().exits(1).says("it is locked");
    assert_eq!(admin.read("app").body, state(1));
    drop(emptied);
    import().ok().says("its last state stands");
    assert_eq!(admin.read("app").body, state(2));
}
