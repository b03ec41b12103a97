//! `/outputs/PATH`, and states that read other states.

use serde_json::json;

use crate::support::*;

const UPSTREAM: &str = r#"
    variable "secret" {}
    resource "terraform_data" "hidden" { input = "only-in-the-resource" }
    output "subnets" { value = { a = "10.0.1.0/24", count = 2 } }
    output "password" {
      value     = var.secret
      sensitive = true
    }
"#;

fn reader_of(address: &str) -> String {
    format!(
        "data \"terraform_remote_state\" \"up\" {{\nbackend = \"http\"\nconfig = {{ address = \"{address}\" }}\n}}\n\
         output \"seen\" {{\nvalue = data.terraform_remote_state.up.outputs\nsensitive = true\n}}"
    )
}

fn an_outputs_token_feeds_remote_state_and_reads_nothing_else(client: Client) {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let secret = password();
    let upstream = Root::new(client, Via::Run, &admin, UPSTREAM);
    upstream.tf(&format!("{} -var 'secret={secret}'", Root::APPLY)).ok();

    let subnets = json!({"a": "10.0.1.0/24", "count": 2});
    for (role, expected) in [
        ("outputs", json!({"subnets": subnets})),
        ("sensitive-outputs", json!({"subnets": subnets, "password": secret})),
    ] {
        let caller = server.token(role, &format!("{role}:prod/network"));
        let main = reader_of(&format!("{}/outputs/prod/network", server.url));
        let mut root = Root::bare(client, Via::Unwrapped, &caller, &main);
        root.variables =
            vec![("TF_HTTP_USERNAME", "x".into()), ("TF_HTTP_PASSWORD", caller.token.clone())];
        finish(&mut root.local("init")).ok();
        finish(&mut root.local(Root::APPLY)).ok();
        assert_eq!(finish(&mut root.local("output -json seen")).ok().json(), expected);

        assert!(!caller.send("GET", "/outputs/prod/network", "").is(200).body.contains("only-in"));
        caller.read(Root::PATH).is(403);
        caller.send("GET", "/outputs/prod/other", "").is(403);
        caller.send("POST", "/outputs/prod/network", &state(9)).is(405);
    }
    let exposure = admin.json("secrets exposure prod/network");
    assert_eq!(
        each(&exposure["secrets"][0]["readers"], "actor"),
        json!(["admin", "sensitive-outputs"])
    );

    admin.send("GET", "/outputs/prod/none", "").is(404);
    let sealed = r#"{"serial":1,"lineage":"l","encrypted_data":"AA","encryption_version":"v0"}"#;
    admin.write("sealed", sealed).is(200);
    admin.send("GET", "/outputs/sealed", "").is(409).says("OpenTofu encrypted it");
}

fn break_glass_reads_the_upstreams_that_runs_have_read(db: Db) {
    let server = Server::start(db);
    let admin = server.admin();
    for path in ["core/network", "core/dns", "core/vault"] {
        admin.write(path, &state_of("one", 1, &[])).is(200);
    }
    let pipeline = server.token("pipeline", "write:prod/** read:core/network outputs:core/dns");
    let main = reader_of(&format!("{}/state/core/network", server.url));
    let mut root = Root::new(Client::OpenTofu, Via::Run, &pipeline, &main);
    root.write(
        "dns.tf",
        &reader_of(&format!("{}/outputs/core/dns", server.url))
            .replace("up", "dns")
            .replace("seen", "zone"),
    );
    root.tf(Root::APPLY).ok();

    let on_call = server.token("on-call", "operate:prod/**");
    let opened = on_call.json("break-glass prod/network --reason INC-1");
    let expected = json!([{"role": "outputs", "paths": "core/dns"}, {"role": "read", "paths": "core/network"}]);
    assert_eq!(opened["upstreams"], expected);
    root.caller = on_call.clone();
    root.assert_clean_plan();
    on_call.read("core/dns").is(403);
    on_call.lock("core/network", "id", PLAN).is(403);
    on_call.cli("state get core/network --version 1").fails("may not");
    let read = admin.json("audit list --path core/network --actor on-call --outcome ok")["events"]
        [0]
    .clone();
    assert_eq!(read["details"]["break_glass"], opened["id"]);

    // Naming a state in one's own does not open it.
    let stored = on_call.read(Root::PATH).is(200).body.replace("core/network", "core/vault");
    let forged = statekeep_formats::state::with_serial(stored.as_bytes(), 99).unwrap();
    on_call.write(Root::PATH, str::from_utf8(&forged).unwrap()).is(200);
    on_call.cli("break-glass prod/network --reason again").ok().says("core/vault is not included");
    on_call.read("core/vault").is(403);

    // The first apply of a new state has read an upstream, and died before it wrote.
    let as_run = |method, route| {
        let request = Caller::new(&server.url, "").request(method, route);
        Reply::to(
            request
                .basic_auth("statekeep-session-1", Some(&pipeline.token))
                .body(lock_info("id", APPLY)),
        )
        .is(200)
    };
    as_run("LOCK", "/state/prod/new");
    as_run("GET", "/outputs/core/dns");
    pipeline.read("core/network").is(200);
    assert_eq!(on_call.json("break-glass prod/new --reason r")["upstreams"], json!([expected[0]]));
}

with_each_client!(an_outputs_token_feeds_remote_state_and_reads_nothing_else);
on_both_databases!(with_tools: break_glass_reads_the_upstreams_that_runs_have_read);
