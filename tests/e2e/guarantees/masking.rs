//! What a viewer may learn of other paths, and of values by guessing.

use serde_json::json;

use super::{alert_kinds, reading, with_outputs};
use crate::support::*;

on_both_databases!(
    guesses_are_limited_and_raise_an_alert,
    a_state_that_is_too_much_to_scan_is_marked
);
with_tools!(other_paths_are_counted_and_not_named);

fn holding(serial: i64, attributes: serde_json::Value) -> String {
    state_with(serial, &[("aws_db_instance", attributes)])
}

fn guesses_are_limited_and_raise_an_alert(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    let operator = server.token("on-call", "operate:**");
    admin.write("a", &holding(1, json!({"password": "hunter-1999"}))).is(200);
    let find = |caller: &Caller, value: &str| {
        caller.send("POST", "/api/v1/secrets/find", &json!({"value": value}).to_string())
    };
    for _ in 0..25 {
        find(&operator, "hunter-1999").is(200).says("aws_db_instance");
    }
    assert!(!alert_kinds(&admin).contains("guessing"));

    let statuses: Vec<u16> = std::thread::scope(|threads| {
        let operator = &operator;
        let guess = |n| threads.spawn(move || find(operator, &format!("hunter-{n}")).status);
        Vec::from_iter((0..130).map(guess)).into_iter().map(|it| it.join().unwrap()).collect()
    });
    let count = |status| statuses.iter().filter(|it| **it == status).count();
    assert_eq!((count(200), count(429)), (100, 30));
    find(&operator, "hunter-1999").is(429).says("too_many_guesses");
    find(&admin, "hunter-1999").is(200);
    assert_has(&alert_kinds(&admin), "guessing");
}

fn a_state_that_is_too_much_to_scan_is_marked(db: Db) {
    let mut server = Server::new(db);
    server.up_with(&mut after_shell("ulimit -d 1000000", &server.command()));
    let admin = server.admin();
    let many = Vec::from_iter(
        (0..20_000).map(|n| json!({"password": format!("Xk3jfu28dhHs72kd{n}Lq0z")})),
    );
    admin.write("keys", &holding(1, json!({"k".repeat(100_000): many}))).is(200);
    let instances = Vec::from_iter((0..10_000).map(|n| json!({"index_key": n})));
    let named = json!([{"mode": "managed", "type": "t", "name": "n".repeat(100_000), "instances": instances}]);
    admin.write("names", &with_outputs(1, named, &[])).is(200);
    for path in ["keys", "names"] {
        admin.cli(&format!("secrets list {path}")).says("not scanned").says("long");
        admin.cli(&format!("state diff {path}")).fails("cannot be compared");
    }
}

fn other_paths_are_counted_and_not_named() {
    let team = Team::start(Db::Sqlite);
    let mut up = team.root(Client::OpenTofu, "output \"o\" { value = 1 }");
    up.path = "prod/acquisition".into();
    team.change(&up);
    let code = reading(&team.server.url, &up.path)
        + "output \"o\" { value = data.terraform_remote_state.up.outputs.o }";
    let mut down = team.root(Client::OpenTofu, &code);
    down.path = "prod/merger".into();
    team.change(&down);
    down.write("more.tf", "output \"more\" { value = 1 }");
    up.write("main.tf", "output \"o\" { value = 2 }");
    let downs = team.plan(&down, "");
    let ups = team.approved(&up, "");
    let all = team.review(&ups);
    assert_eq!(
        (each(&all["readers"], "path"), &all["other_readers"]),
        (json!([down.path]), &json!(0))
    );
    team.apply(&up, &ups).ok();
    team.admin.cli("break-glass prod/merger --reason r").ok();

    for (own, other, id, counted) in [
        (&up.path, "merger", &ups, "other_readers"),
        (&down.path, "acquisition", &downs, "other_upstreams"),
    ] {
        let viewer = team.server.token(other, &format!("audit:{own}"));
        assert_eq!(viewer.json(&format!("review {id}"))[counted], 1);
        let mut browser = Browser::signed_in(&viewer);
        let mut seen =
            browser.open(&format!("/ui/review?id={id}")).is(200).says("1 other stack").body;
        let run = text(&viewer.json("runs list")["runs"][0]["id"]);
        for line in [
            format!("review {id}"),
            "review --all".into(),
            format!("runs show {run}"),
            format!("state status {own}"),
            "audit list".into(),
        ] {
            seen += &viewer.json(&line).to_string();
        }
        assert!(!seen.contains(&format!("prod/{other}")), "{seen}");
    }
}

#[test]
fn naming_an_upstream_confirms_no_guess_at_what_its_author_may_not_read() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    admin.write("prod/up", &with_outputs(1, json!([]), &[("pin", "4821", true)])).is(200);
    let address = json!({"config": {"value": {"address": format!("{}/outputs/prod/up", server.url)}}, "backend": "http"});
    let resources = json!([
        {"mode": "data", "type": "terraform_remote_state", "name": "up", "instances": [{"attributes": address}]},
        {"mode": "managed", "type": "t", "name": "n", "instances": [{"attributes": {"a": "4820", "b": "4821"}}]},
    ]);
    for (role, is_masked) in [("outputs", false), ("sensitive-outputs", true)] {
        let author = server.token(role, &format!("write:dev/** --grant {role}:prod/up"));
        author.send("GET", "/outputs/prod/up", "").is(200);
        let before = resources.to_string().replace("\"482", "\"0");
        for (serial, resources) in [(1, before.parse().unwrap()), (2, resources.clone())] {
            author.write(&format!("dev/{role}"), &with_outputs(serial, resources, &[])).is(200);
        }
        let diff = author.cli(&format!("state diff dev/{role}")).ok().says("4820");
        assert_eq!(!diff.stdout.contains("\"4821\""), is_masked, "{}", diff.stdout);
    }
}

#[test]
fn whoever_read_a_value_before_it_was_known_as_a_secret_has_had_it() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    let secret = password();
    let write =
        |serial, kind, values| admin.write("a", &state_with(serial, &[(kind, values)])).is(200);
    write(1, "thing", json!({"note": secret}));
    server.token("early", "read:a").read("a").is(200);
    write(2, "thing", json!({}));
    server.token("between", "read:a").read("a").is(200);
    assert_eq!(admin.json("secrets list a")["secrets"], json!([]));
    write(3, "aws_db_instance", json!({"password": secret}));

    for _ in ["as it is found", "after a purge"] {
        let found = &admin.json("secrets exposure a")["secrets"][0];
        assert_eq!(found["versions"], json!([1, 3]));
        assert_eq!(each(&found["readers"], "actor"), json!(["admin", "early"]));
        admin.write("a", &state(4)).is(200);
        admin.cli("secrets purge a --retired --reason r --yes").ok();
    }
}

#[test]
fn an_upstreams_output_is_hidden_by_its_name_and_its_settings_hide_nothing_else() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    let writer = server.token("another", "write:dev/**");
    let db = json!({"username": "postgres", "region": "us-east-1", "tier": "production", "word": "plum orchard gate"});
    let upstream = |serial, is_marked: bool| {
        let mut state: serde_json::Value =
            with_outputs(serial, json!([]), &[("late", "amber kettle", is_marked)])
                .parse()
                .unwrap();
        state["outputs"]["db"] = json!({"value": db, "sensitive": true});
        admin.write("prod/up", &state.to_string()).is(200);
    };
    upstream(1, false);
    let config = json!({"value": {"address": format!("{}/outputs/prod/up", server.url)}});
    let copies = json!({"a": "us-east-1", "b": "postgres production", "c": "say plum orchard gate", "d": "amber kettle"});
    let versions = [(json!({}), json!({})), (json!({"db": db, "late": "amber kettle"}), copies)];
    // Its author has read nothing, as when another job made the plan, or after an import.
    for (serial, (outputs, own)) in (1..).zip(versions) {
        let resources = json!([
            {"mode": "data", "type": "terraform_remote_state", "name": "up", "instances": [{"attributes": {"config": config, "outputs": {"value": outputs}}}]},
            {"mode": "managed", "type": "t", "name": "n", "instances": [{"attributes": own}]},
        ]);
        writer.write("dev/down", &with_outputs(serial, resources, &[])).is(200);
    }
    let shown = || {
        let changes = admin.json("state diff dev/down")["changes"].clone();
        [0, 1].map(|at| {
            each(&changes[at]["attributes"], "after").to_string().replace(['"', '\\'], "")
        })
    };
    assert_eq!(
        shown(),
        ["[(masked),amber kettle]", "[us-east-1,postgres production,(masked),amber kettle]"]
    );
    upstream(2, true);
    assert_eq!(
        shown(),
        ["[(masked),(masked)]", "[us-east-1,postgres production,(masked),(masked)]"]
    );
}

#[test]
fn a_path_of_ones_own_confirms_no_guess_at_a_short_secret() {
    let server = Server::in_process(Db::Sqlite, "");
    let guesser = server.token("guesser", "audit:** --grant write:sandbox");
    let long = password();
    for (secret, is_short) in [("hunter-1999", true), (&*long, false)] {
        let serial = 1 + 2 * i64::from(!is_short);
        let ids = ["prod", "sandbox"].map(|path| {
            server.admin().write(path, &holding(serial, json!({"password": secret}))).is(200);
            let all = guesser.json(&format!("secrets list {path}"))["secrets"].clone();
            text(&all.as_array().unwrap().iter().find(|it| it["status"] == "live").unwrap()["id"])
        });
        let proof =
            guesser.cli(&format!("secrets prove sandbox --secret {} --format json", ids[1]));
        assert_eq!([ids[0] != ids[1], proof.json()["elsewhere"] == json!([])], [is_short; 2]);
    }
}

#[test]
fn a_secret_that_an_upstream_hands_on_is_listed_and_its_purge_unmasks_nothing() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    let secret = password();
    let output = format!("app {secret} licence K7QX-2291");
    let database = json!([{"mode": "managed", "type": "aws_db_instance", "name": "n", "instances": [{"attributes": {"password": secret}}]}]);
    admin.write("up", &with_outputs(1, database, &[("line", &output, true)])).is(200);
    admin.send("GET", "/outputs/up", "").is(200);
    let config = json!({"value": {"address": format!("{}/outputs/up", server.url)}});
    for (serial, line) in [(1, &*output), (2, "")] {
        let attributes = json!({"config": config, "outputs": {"value": {"line": line}}});
        let reader = json!([{"mode": "data", "type": "terraform_remote_state", "name": "up", "instances": [{"attributes": attributes}]}]);
        admin.write("down", &with_outputs(serial, reader, &[])).is(200);
    }
    assert_eq!(admin.json("secrets list down")["secrets"][0]["versions"], json!([1]));
    assert_eq!(admin.json("secrets purge down --retired --reason r --yes")["rewritten"], 1);
    assert_free_of(
        &admin.cli("state diff down").ok().says("(masked)").stdout,
        &["K7QX".to_owned()],
    );
}
