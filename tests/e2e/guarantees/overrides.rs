//! Holds, quarantine and purges: what one person, or a slip, cannot do.

use serde_json::json;
use statekeep_db::sql;

use crate::support::*;

on_both_databases!(verification_notices_each_altered_column);
with_each_client!(only_a_whole_plan_that_succeeded_lifts_the_hold);
on_both_databases!(with_tools:
    a_purge_leaves_what_only_quarantine_has_and_waits_for_an_apply,
    nobody_accepts_their_own_write_on_a_protected_path,
);

fn only_a_whole_plan_that_succeeded_lifts_the_hold(client: Client) {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let writer = server.token("ci", "write:**");
    let mut root = Root::new(
        client,
        Via::Run,
        &writer,
        "variable \"x\" {}\nresource \"terraform_data\" \"a\" {}",
    );
    let is_held = || admin.json("state status prod/network")["holds"] != json!([]);
    let break_a_lock = |id: &str| {
        writer.lock(Root::PATH, id, APPLY).is(200);
        admin.break_lock(Root::PATH);
    };
    break_a_lock("first");
    root.tf("plan -input=false").exits(1);
    root.tf("plan -var x=1 -target=terraform_data.a").ok();
    root.tf("plan -var x=1 -lock=false").ok();
    root.cli("plan prod/network").exits(1);
    root.cli("plan prod/network -- -var x=1 -target=terraform_data.a").fails("needs a plan");
    root.cli("drift prod/network -- -var x=1").exits(2);
    assert!(is_held());
    root.tf("plan -var x=1 -detailed-exitcode").exits(2).says("takes applies again");
    assert!(!is_held());

    root.tf("plan -var x=1 -out before").ok();
    break_a_lock("second");
    let upload = writer.request("POST", "/api/v1/plans?path=prod/network&client=terraform");
    Reply::to(upload.body(std::fs::read(root.file("before")).unwrap())).says("needs a plan");
    root.cli("plan prod/network -- -var x=1").ok();
    assert!(!is_held());

    // With a stock client the server cannot know.
    break_a_lock("third");
    root.via = Via::Unwrapped;
    root.tf("plan -var x=1").ok();
    root.tf("apply -auto-approve -var x=1").fails("confirm-plan");
    server
        .token("planner", "plan:**")
        .cli("lock confirm-plan prod/network --reason r")
        .fails("may not");
    writer.cli("lock confirm-plan prod/network --reason 'it creates one'").ok();
    root.tf("apply -auto-approve -var x=1").ok();
    admin.cli("audit list --action hold.lift").ok().says("it creates one");
}

fn nobody_accepts_their_own_write_on_a_protected_path(db: Db) {
    let config =
        Team::config("") + "person \"dev\" { tokens = [\"laptop\", \"job\", \"applier\"] }";
    let team = Team::of(Server::with_config(db, &config));
    let laptop = team.server.token("laptop", "operate:**");
    let job = team.server.token("job", "write:**");
    let accept = |caller: &Caller, path: &str, id: i64| {
        caller.cli(&format!("quarantine accept {path} {id} --reason r --yes"))
    };
    job.write("prod/a", &state(1)).is(409);
    laptop.send("POST", "/api/v1/states/recover?path=prod/a&reason=r", &state(2)).is(409);
    for id in [1, 2] {
        accept(&laptop, "prod/a", id).fails("counts as the author");
    }
    accept(&team.admin, "prod/a", 1).ok();
    laptop.cli("break-glass prod/a --reason r").ok();
    accept(&laptop, "prod/a", 2).ok();

    job.write("dev/a?ID=ended", &state(1)).is(409);
    accept(&laptop, "dev/a", 1).ok();

    // A second import would replace the state that the first has brought.
    let import = |serial| {
        let route = "/api/v1/imports?path=prod/moved&source=s&standing=current";
        laptop.send("POST", route, &state(serial))
    };
    import(1).is(200);
    import(1).is(200);
    import(2).is(403).says("own_write");
    laptop.cli("break-glass prod/moved --reason r").ok();
    import(2).is(200);

    // Nor what their own run wrote against its plan.
    let root = team.root(Client::OpenTofu, "resource \"terraform_data\" \"a\" {}");
    let run = team.credential(&team.approved(&root, ""));
    run.lock(Root::PATH, "a", APPLY).is(200);
    run.write("prod/network?ID=a", &state(1)).is(200);
    run.unlock(Root::PATH, "a").is(200);
    for line in ["accept prod/network", "restore prod/network --version 1"] {
        laptop.cli(&format!("state {line} --reason r --yes")).fails("counts as the author");
    }
    assert_eq!(team.status()["frozen"], true);
    team.admin.cli("state accept prod/network --reason r --yes").ok();
}

fn a_purge_leaves_what_only_quarantine_has_and_waits_for_an_apply(db: Db) {
    let server = Server::start(db);
    let admin = server.admin();
    let [old, refused] = [(); 2].map(|()| statekeep_seal::random_hex::<12>().unwrap());
    let holding = |serial, password: &str| {
        state_with(serial, &[("aws_db_instance", json!({"password": password}))])
    };
    admin.write("a", &holding(1, &old)).is(200);
    admin.write("a", &state(2)).is(200);
    admin.write("a", &holding(2, &refused)).is(409);
    let statuses = each(&admin.json("secrets list a")["secrets"], "status").to_string();
    assert!(statuses.contains("quarantined") && statuses.contains("retired"), "{statuses}");

    let purge = "secrets purge a --retired --reason r --yes";
    admin.lock("a", "silent", APPLY).is(200);
    admin.cli(purge).fails("is locked");
    admin.unlock("a", "silent").is(200);

    let mut root = Root::new(Client::OpenTofu, Via::Run, &admin, Root::GATED);
    root.path = "b".into();
    admin.write("b", &with_no_resources(&holding(1, &old))).is(200);
    admin.write("b", &with_no_resources(&state(2))).is(200);
    let apply = Running::start(&mut root.command(Root::APPLY));
    root.wait_at_gate();
    let mut waiting = Running::start(&mut admin.command(&purge.replace(" a ", " b ")));
    waiting.wait_until_it_says("Waiting for the apply");
    root.open_gate();
    apply.finish().ok();
    waiting.finish().ok().says("Cut 1 secret");

    admin.cli(purge).ok().says("Leaving 1 secret").says("Cut 1 secret");
    admin.cli("secrets prove a --retired").exits(2);
    admin.cli("quarantine accept a 1 --reason r --yes").ok();
    admin.read("a").says(&refused);
    assert!(!admin.cli("state get a --version 1").ok().stdout.contains(&old));
}

/// The same state with its first password as a sensitive output, which a client can load.
fn with_no_resources(state: &str) -> String {
    let state: serde_json::Value = serde_json::from_str(state).unwrap();
    let password = state["resources"][0]["instances"][0]["attributes"]["password"].as_str();
    let outputs = Vec::from_iter(password.map(|it| ("password", it, true)));
    super::with_outputs(state["serial"].as_i64().unwrap(), json!([]), &outputs)
}

fn verification_notices_each_altered_column(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    admin.write("a", &state(1)).is(200);
    let changes = [
        "UPDATE audit_events SET path = 'x' WHERE seq = $1",
        "UPDATE audit_events SET actor = 'x' WHERE seq = $1",
        "UPDATE audit_events SET principal = 'x' WHERE seq = $1",
        "UPDATE audit_events SET action = 'x' WHERE seq = $1",
        "UPDATE audit_events SET outcome = 'denied' WHERE seq = $1",
        "UPDATE audit_events SET session = 'x' WHERE seq = $1",
        "UPDATE audit_events SET version = NULL WHERE seq = $1",
        "UPDATE audit_events SET digest = 'x' WHERE seq = $1",
        "UPDATE audit_events SET time = time - 1 WHERE seq = $1",
    ];
    changes.iter().for_each(|_| _ = admin.read("a").is(200));
    let reads = each(&admin.json("audit list --action state.read")["events"], "seq");
    admin.cli("audit verify").ok();
    for (change, seq) in changes.into_iter().zip(reads.as_array().unwrap()) {
        server.database.execute(sql(change).bind(seq.as_i64().unwrap()));
    }
    let problems = &admin.cli("audit verify --format json").exits(2).json()["problems"];
    assert_eq!((each(problems, "seq"), &problems[0]["kind"]), (reads.clone(), &json!("misfiled")));
    assert_eq!(
        each(&admin.cli("verify --format json").exits(2).json()["misfiled_events"], "seq"),
        reads
    );
    admin.cli(&format!("backup create {}", server.file("b").display())).ok();
    admin.cli(&format!("backup verify {}", server.file("b").display())).exits(2);
}
