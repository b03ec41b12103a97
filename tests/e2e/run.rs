//! What `run` checks, sets and says.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;

const PATH: &str = Root::PATH;
const THING: &str = "resource \"terraform_data\" \"a\" {}\n";

with_each_client!(an_apply_rides_out_a_restart);
with_tools!(
    the_commands_exit_code_is_returned,
    a_state_that_would_go_elsewhere_is_refused,
    a_migration_is_announced_and_its_leftovers_named,
    the_project_file_gives_path_and_variables,
    a_refusal_that_the_client_hides_is_explained
);

fn bare_root(server: &Server, main: &str) -> Root {
    Root::bare(Client::Terraform1_15, Via::Run, &server.admin(), main)
}

fn the_commands_exit_code_is_returned() {
    let server = Server::start(Db::Sqlite);
    let root = bare_root(&server, Root::BACKEND);
    root.cli("run a -- sh -c 'echo $TF_HTTP_LOCK_ADDRESS; exit 7'")
        .exits(7)
        .says(&format!("{}/state/a", server.url));
    root.cli("run a -- sh -c 'kill -9 $$'").exits(137);
    root.cli("run a -- no-such-program").says("no-such-program");
    assert!(root.cli("run a -- true").ok().stdout.is_empty());
}

fn a_state_that_would_go_elsewhere_is_refused() {
    let server = Server::start(Db::Sqlite);
    let root = bare_root(&server, THING);
    root.tf(Root::APPLY).fails("terraform { backend \"http\" {} }");
    assert!(!root.file("terraform.tfstate").exists());
    for (backend, cause) in [
        ("backend \"local\" {}", "keeps this root's state in `local`"),
        (
            "backend \"http\" {\n lock_address = \"http://u:hunter2@127.0.0.1:1\"\n}",
            "sets `lock_address`",
        ),
        ("cloud {\n hostname = \"localhost:1\"\n}", "run the client by itself"),
        ("backend \"http\" {", "backend.tf: line"),
    ] {
        root.write("backend.tf", &format!("terraform {{\n{backend}\n}}"));
        assert!(!root.tf("init").fails(cause).stderr.contains("hunter2"));
    }

    root.write("backend.tf", Root::BACKEND);
    root.write("inner/main.tf", THING);
    root.tf("-chdir=inner init").fails("no backend \"http\"");
    let other = format!("{}/state/other", server.url);
    root.write("other.hcl", &format!("address = \"{other}\""));
    root.tf(&format!("init -backend-config=address={other}")).fails("sets `address`");
    root.tf("init -backend-config=other.hcl").fails("other.hcl sets `address`");
    root.cli(&format!(
        "run other -- {} init -backend-config=other.hcl",
        root.client.program().display()
    ))
    .ok();
    for line in [Root::APPLY, "init", "init -migrate-state"] {
        root.tf(line).fails("init -reconfigure");
    }
    root.tf("init -reconfigure").ok();
    root.tf(Root::APPLY).ok();
    assert_eq!(each(&server.admin().json("state list")["states"], "path"), json!([PATH]));
}

fn a_migration_is_announced_and_its_leftovers_named() {
    let server = Server::start(Db::Sqlite);
    server.admin().write("prod/networks", &state(1)).is(200);
    let root = bare_root(&server, THING);
    finish(&mut root.local(Root::APPLY)).ok();
    root.write("backend.tf", Root::BACKEND);
    let moved = root.tf("init -migrate-state -force-copy").ok();
    moved
        .says("prod/network has no state yet")
        .says("Did you mean prod/networks?")
        .says("terraform.tfstate.backup");
    assert!(!root.tf("plan").ok().stderr.contains("statekeep"));

    // The way out stays open.
    root.write("backend.tf", "");
    root.tf("init -migrate-state -force-copy").ok();
    finish(&mut root.local("plan -detailed-exitcode")).ok();
}

fn the_project_file_gives_path_and_variables() {
    let server = Server::start(Db::Sqlite);
    let root = Root::bare(Client::Terraform1_15, Via::Run, &server.admin(), "");
    root.write(
        ".statekeep.hcl",
        r#"root "dns" { path = "shared/dns" }
           root "net" {
             environment "prod" {
               path      = "prod/net"
               var_files = ["prod values.tfvars"]
             }
             environment "dev" { path = "dev/net" }
           }"#,
    );
    root.write(
        "net/main.tf",
        &format!("{}variable \"size\" {{}}\noutput \"size\" {{ value = var.size }}", Root::BACKEND),
    );
    root.write("net/prod values.tfvars", "size = \"large\"");
    let in_net = |which: &str, line: &str| {
        let mut command = root.inside(root.caller.command(&format!(
            "run {which} -- {} {line}",
            Client::Terraform1_15.program().display()
        )));
        finish(command.current_dir(root.file("net")))
    };
    in_net("", "init").fails("has several environments");
    in_net("shared/dns", "init")
        .fails("the root net uses prod/net (--env prod), dev/net (--env dev), not shared/dns");
    in_net("--env prod", "init").ok();
    in_net("--env prod", "plan -out saved").ok();
    in_net("--env prod", "apply saved").ok().says("size = \"large\"");
    in_net("prod/net", Root::APPLY).ok().says("No changes");
    root.cli(&format!(
        "run prod/net -- {} -chdir=net plan",
        Client::Terraform1_15.program().display()
    ))
    .ok();
    root.cli("run prod/net -- true").fails("prod/net belongs to the root net");
    finish(root.caller.command("state history --env prod").current_dir(root.file("net"))).ok();
    in_net("prod/net", "destroy -auto-approve").ok();
    std::fs::remove_file(root.file("net/prod values.tfvars")).unwrap();
    in_net("prod/net", "plan").fails("the var-file prod values.tfvars does not exist");
}

fn an_apply_rides_out_a_restart(client: Client) {
    let mut server = Server::start(Db::Sqlite);
    let root = Root::new(client, Via::Run, &server.admin(), Root::GATED);
    let mut applying = Running::start(&mut root.command(Root::APPLY));
    root.wait_at_gate();
    server.down(Signal::SIGKILL);
    root.open_gate();
    applying.wait_until_it_says("The server is unavailable (cannot reach the server");
    // Longer than the clients' own retries last.
    std::thread::sleep(std::time::Duration::from_secs(4));
    server.up();
    applying.finish().ok().says("The server is back");
    root.assert_clean_plan();
}

fn a_refusal_that_the_client_hides_is_explained() {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let ci = server.token("ci", "write:prod/**");
    let root = Root::new(Client::Terraform1_15, Via::Run, &ci, Root::GATED);
    root.cli("run dev/a -- touch ran").fails("ci may not use the state");
    assert!(!root.file("ran").exists());

    let applying = Running::start(&mut root.command(Root::APPLY));
    root.wait_at_gate();
    admin.break_lock(PATH);
    root.open_gate();
    applying
        .finish()
        .fails("the writer's lock was released or broken")
        .says("quarantine accept prod/network");
    root.tf("plan").ok().says("in quarantine, so it may lack resources");
    let writes = admin.json(&format!("quarantine list {PATH}"))["writes"].as_array().unwrap().len();
    admin.cli(&format!("quarantine accept {PATH} {writes} --reason late")).fails("--yes");
    admin.cli(&format!("quarantine accept {PATH} {writes} --reason late --yes")).ok();
    root.assert_clean_plan();

    let revoke = format!(
        "env STATEKEEP_TOKEN={} {} token revoke ci",
        admin.token,
        env!("CARGO_BIN_EXE_statekeep")
    );
    root.cli(&format!("run {PATH} -- {revoke}"))
        .ok()
        .says("no longer accepts this run's token: token ci was revoked");
}
