//! Pipelines with no stored secret, against a mock issuer.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use statekeep_db::sql;

use crate::support::platforms::*;
use crate::support::*;

const ONE: &str = "resource \"terraform_data\" \"one\" {}";
const AUDIENCE: &str = "audience = \"statekeep\"";
const DEPLOY: &str =
    r#"repository_id = "4711", ref = "refs/heads/main", environment = "production""#;

fn server_for(db: Db, issuer: &Issuer, settings: &str, claims: &str) -> Server {
    let deploy = grant("deploy", "ci", claims, "[\"write\"]", "");
    Server::with_config(db, &(issuer.block("ci", settings) + &deploy))
}

fn as_github_job(issuer: &Issuer) -> Vec<(&'static str, String)> {
    vec![
        ("GITHUB_ACTIONS", "true".into()),
        ("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}/github?api-version=2.0", issuer.url)),
        ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", JOB_SECRET.into()),
    ]
}

fn job(
    client: Client,
    server: &Server,
    variables: Vec<(&'static str, String)>,
    main: &str,
) -> Root {
    let mut root = Root::bare(client, Via::Run, &Caller::new(&server.url, ""), main);
    root.variables = variables;
    root.write("backend.tf", Root::BACKEND);
    root.tf("init").ok();
    root
}

/// Applies, and returns the version that it wrote.
fn applied(server: &Server, variables: Vec<(&'static str, String)>) -> Value {
    job(Client::OpenTofu, server, variables, ONE).tf(Root::APPLY).ok();
    server.admin().json("state status prod/network")["head"].clone()
}

#[track_caller]
fn assert_refused(server: &Server, issuer: &Issuer, changes: Value, cause: &str) {
    let caller = Caller::new(&server.url, &issuer.token(changes));
    let reply = caller.lock(Root::PATH, "id", APPLY).is(403).says(cause);
    caller.read(Root::PATH).is(403);
    assert!(!reply.body.contains("deploy\""), "{}", reply.body);
}

fn a_github_job_applies_and_its_run_is_on_record() {
    let issuer = Issuer::start(github());
    let server = server_for(Db::Sqlite, &issuer, AUDIENCE, DEPLOY);
    let admin = server.admin();
    let root = job(Client::Terraform1_15, &server, as_github_job(&issuer), Root::GATED);
    root.write("leak.tf", "resource \"terraform_data\" \"leak\" {\nprovisioner \"local-exec\" { command = \"printenv TF_HTTP_PASSWORD > leaked\" }\n}");
    let apply = Running::start(&mut root.command(Root::APPLY));
    root.wait_at_gate();
    let run_url = "https://github.com/acme/infra/actions/runs/900";
    admin.cli("lock list").ok().says("ci:repo:acme/infra:environment:production").says(run_url);
    let lock = admin.json("lock list")["locks"][0].clone();
    root.open_gate();
    apply.finish().ok();

    let version = admin.json("state status prod/network")["head"].clone();
    let event = admin.json("audit list --action state.write")["events"][0].clone();
    for record in [&lock, &version, &event["details"]] {
        let facts = ["repository", "commit", "run_url", "person"].map(|key| &record[key]);
        assert_eq!(facts, ["acme/infra", COMMIT, run_url, "dev-one"]);
    }
    assert_eq!(
        event["principal"],
        format!("{}#repo:acme/infra:environment:production", issuer.url)
    );
    let leaked = std::fs::read_to_string(root.file("leaked")).unwrap();
    Caller::new(&server.url, leaked.trim()).read(Root::PATH).is(401).says("was ended");
    assert!(!server.log().contains(leaked.trim()) && !server.log().contains("eyJ"));
}

#[test]
fn github_refuses_another_branch_fork_or_environment() {
    let issuer = Issuer::start(github());
    let server = server_for(Db::Sqlite, &issuer, AUDIENCE, DEPLOY);
    let refused = |changes, cause| assert_refused(&server, &issuer, changes, cause);
    refused(json!({"ref": "refs/heads/try"}), "`ref` (refs/heads/try) does not match");
    refused(json!({"environment": "staging"}), "`environment` (staging) does not match");
    refused(json!({"environment": null}), "`environment` is missing");
    refused(json!({"repository_id": "666"}), "`repository_id` (666) does not match");
    Caller::new(&server.url, &issuer.token(json!({}))).read("staging/network").is(403);

    // A stranger learns that it is one, and nothing of what a grant wants or gives.
    let fork = issuer.token(json!({"repository_id": "666", "ref": "refs/heads/try"}));
    let said = Caller::new(&server.url, &fork).cli("whoami").fails("`repository_id` (666)");
    for secret in ["4711", "`ref`", "prod/**", "deploy"] {
        assert!(!(said.stdout.clone() + &said.stderr).contains(secret), "{}", said.stdout);
    }
    let nobody = Caller::new(&server.url, "");
    finish(nobody.command("whoami").env("GITHUB_ACTIONS", "true")).fails("id-token: write");
    let mut elsewhere = nobody.command("whoami");
    elsewhere.envs(as_github_job(&issuer)).env("STATEKEEP_AUDIENCE", "sts");
    finish(&mut elsewhere)
        .fails("the token from GitHub Actions is refused: the token's audience (sts)");
}

fn a_gitlab_job_applies_and_a_forks_merge_request_does_not() {
    let issuer = Issuer::start(gitlab());
    let claims =
        r#"project_id = 20, job_project_id = 20, ref_path = "refs/heads/*", ref_protected = true"#;
    let server = server_for(Db::Postgres, &issuer, AUDIENCE, claims);
    let version = applied(&server, vec![("STATEKEEP_ID_TOKEN", issuer.token(json!({})))]);
    assert_eq!(version["run_url"], format!("{}/acme/infra/-/jobs/302", issuer.url));
    assert_refused(&server, &issuer, json!({"project_id": "99"}), "`project_id` (99)");
    assert_refused(&server, &issuer, json!({"ref_path": "refs/tags/main"}), "`ref_path`");
    let mut undeclared = Caller::new(&server.url, "").command("whoami");
    finish(undeclared.env("GITLAB_CI", "true")).fails("id_tokens: { STATEKEEP_ID_TOKEN");
}

fn an_azure_pipeline_applies_and_its_token_is_exchanged_once() {
    let issuer = Issuer::start(azure_devops());
    let claims = r#"prj_id = "271ef6f7-5998-4b0f-86fb-4b54d9129990", def_id = 1, rpo_ref = "refs/heads/main""#;
    let server =
        server_for(Db::Sqlite, &issuer, "audience = \"api://AzureADTokenExchange\"", claims);
    let address = ("SYSTEM_OIDCREQUESTURI", format!("{}/azure", issuer.url));
    let version =
        applied(&server, vec![address.clone(), ("SYSTEM_ACCESSTOKEN", JOB_SECRET.into())]);
    let run_url = "https://dev.azure.com/acme/Core%20Platform/_build/results?buildId=5";
    assert_eq!([&version["run_url"], &version["commit"]], [run_url, COMMIT]);
    assert_refused(&server, &issuer, json!({"rpo_ref": "refs/pull/3/merge"}), "`rpo_ref`");

    let exchange = |caller: &Caller, purpose| {
        caller.send("POST", "/api/v1/credentials", &json!({"purpose": purpose}).to_string())
    };
    let pipeline = Caller::new(&server.url, &issuer.token(json!({})));
    exchange(&pipeline, "login").is(400).says("not for logins");
    let credential = exchange(&pipeline, "run").is(200).json();
    exchange(&pipeline, "run").is(401).says("exchanged before");
    pipeline.read(Root::PATH).is(401);
    exchange(&Caller::new(&server.url, credential["token"].as_str().unwrap()), "run").is(400);
    finish(Caller::new(&server.url, "").command("whoami").envs([address]))
        .fails("$(System.AccessToken)");
}

fn an_entra_workload_applies_with_its_jwt_as_the_password() {
    let issuer = Issuer::start(entra_workload());
    let server = server_for(Db::Sqlite, &issuer, AUDIENCE, r#"roles = "State.Write""#);
    let caller = Caller::new(&server.url, &issuer.token(json!({})));
    Root::new(Client::Terraform1_15, Via::Unwrapped, &caller, ONE).tf(Root::APPLY).ok();
    assert_eq!(server.admin().json("state status prod/network")["head"]["resources"], 1);
    assert_refused(&server, &issuer, json!({"roles": ["State.Read"]}), "`roles` (State.Read)");
}

fn a_pod_applies_whether_its_cluster_has_a_private_ca_or_only_a_key_file() {
    let issuer = Issuer::with_tls(kubernetes(), true);
    issuer.inside().signer = Signer::ecdsa();
    let files = tempfile::tempdir().unwrap();
    let save = |name: &str, text: &str| {
        std::fs::write(files.path().join(name), text).unwrap();
        files.path().join(name).display().to_string()
    };
    let keys = json!({"keys": [issuer.inside().signer.jwk()]}).to_string();
    let claims =
        r#""kubernetes.io" = { namespace = "ci", serviceaccount = { uid = "14ee3fa4-*" } }"#;
    let token = save("token", &(issuer.token(json!({})) + "\n"));

    let distrustful = server_for(Db::Sqlite, &issuer, AUDIENCE, claims);
    Caller::new(&distrustful.url, &issuer.token(json!({})))
        .read(Root::PATH)
        .is(503)
        .says("cannot be fetched");
    for (setting, file, requests) in
        [("keys_file", save("keys.json", &keys), 0), ("ca_file", save("ca.pem", &issuer.ca_pem), 2)]
    {
        let server =
            server_for(Db::Sqlite, &issuer, &format!("{AUDIENCE}\n{setting} = \"{file}\""), claims);
        let version = applied(&server, vec![("STATEKEEP_TOKEN_FILE", token.clone())]);
        assert_eq!(version["author"], "ci:system:serviceaccount:ci:deploy");
        assert_eq!(issuer.inside().requests.len(), requests);
        let elsewhere = json!({"kubernetes.io": {"namespace": "dev"}});
        assert_refused(&server, &issuer, elsewhere, "`kubernetes.io.namespace` (dev)");
    }
}

#[test]
fn a_bad_token_gets_401_and_sends_the_server_nowhere() {
    let issuer = Issuer::start(github());
    let foreign = Issuer::start(github());
    let server = server_for(Db::Sqlite, &issuer, AUDIENCE, DEPLOY);
    let (header, claims) = {
        let inside = issuer.inside();
        (inside.signer.header(), inside.claims_with(json!({})))
    };
    let forged = |changes| foreign.inside().signer.sign(&changed(&header, changes), &claims);
    let with_its_key = json!({"kid": null, "jku": format!("{}/keys", foreign.url), "x5u": foreign.url, "jwk": foreign.inside().signer.jwk()});
    let unsigned = format!("{}.{}.", encode(r#"{"alg":"none"}"#), encode(claims.to_string()));
    let good = issuer.token(json!({}));
    for (token, cause) in [
        ("a.b.c".into(), "nor a signed JWT"),
        (unsigned, "nor a signed JWT"),
        (good.rsplit_once('.').unwrap().0.to_owned() + ".", "signature is not its issuer's"),
        (issuer.token(json!({"pad": "x".repeat(32_000)})), "over 32000 bytes"),
        (foreign.token(json!({})), "is not one of this server's"),
        (issuer.token(json!({"iss": format!("{}/", issuer.url)})), "is not one of this server's"),
        (forged(json!({})), "signature is not its issuer's"),
        (forged(with_its_key), "signature is not its issuer's"),
        (forged(json!({"kid": "new"})), "does not publish"),
        (forged(json!({"alg": "HS256"})), "algorithm is not accepted"),
        (forged(json!({"alg": "ES256"})), "signature is not its issuer's"),
        (issuer.token(json!({"aud": "statekeep2"})), "audience (statekeep2)"),
        (issuer.token(json!({"aud": null})), "audience ()"),
        (issuer.token(json!({"exp": now() - 11})), "expired at"),
        (issuer.token(json!({"exp": null})), "has no `exp`"),
        (issuer.token(json!({"nbf": now() + 200})), "not valid yet"),
        (issuer.token(json!({"sub": "a\u{0}b"})), "needs a `sub`"),
    ] {
        Caller::new(&server.url, &token).read(Root::PATH).is(401).says(cause);
    }
    assert_eq!(foreign.inside().requests, [""; 0]);
    for within_leeway in [json!({"exp": now() - 1}), json!({"nbf": now() + 9})] {
        Caller::new(&server.url, &issuer.token(within_leeway)).read(Root::PATH).is(404);
    }

    // However many fail, the issuer is left in peace and an honest caller is served.
    let started = std::time::Instant::now();
    let before = issuer.inside().requests.len() as u64;
    std::thread::scope(|threads| {
        for n in 0..60 {
            let caller = Caller::new(&server.url, &forged(json!({"kid": format!("k{n}")})));
            threads.spawn(move || caller.read(Root::PATH).is(401));
        }
    });
    let fetches = (issuer.inside().requests.len() as u64 - before) / 2;
    assert!(fetches <= 3 + started.elapsed().as_secs() / 10, "{fetches}");
    Caller::new(&server.url, &good).read(Root::PATH).is(404);
}

fn keys_follow_a_rotation_and_outlast_an_outage(db: Db) {
    let issuer = Issuer::start(github());
    let mut server = server_for(db, &issuer, AUDIENCE, DEPLOY);
    let caller = || Caller::new(&server.url, &issuer.token(json!({})));
    let old = caller();
    old.lock("prod/a", "id", APPLY).is(200);
    issuer.inside().signer = Signer::rsa();
    let new = caller();
    new.read(Root::PATH).is(404);
    old.read(Root::PATH).is(401);
    old.write("prod/a?ID=id", &state(1)).is(200);

    issuer.inside().down = true;
    new.read(Root::PATH).is(404);
    server.down(Signal::SIGKILL);
    server.up();
    new.read(Root::PATH).is(404);
}

fn an_apply_outlives_its_jwt() {
    let issuer = Issuer::start(github());
    let mut server = server_for(Db::Sqlite, &issuer, AUDIENCE, DEPLOY);
    server.stop();
    server.allow_clock_jump(3600);
    server.up();
    let mut root = Root::new(Client::Terraform1_15, Via::Unwrapped, &server.admin(), Root::GATED);
    root.caller.token = issuer.token(json!({"exp": now() + 3500}));
    let apply = Running::start(&mut root.command(Root::APPLY));
    root.wait_at_gate();
    std::fs::write(server.file("ahead"), "").unwrap();
    root.caller.read("prod/other").is(401);
    root.caller.lock("prod/other", "new", PLAN).is(401).says("expired");
    root.caller.write(Root::PATH, &state(9)).is(401);
    root.open_gate();
    apply.finish().ok();
    let status = server.admin().json("state status prod/network");
    assert_eq!([&status["head"]["resources"], &status["lock"]], [&json!(2), &json!(null)]);
    root.tf("plan").exits(1);
}

fn a_runs_credential_is_renewed_lapses_and_is_revoked(db: Db) {
    let issuer = Issuer::start(github());
    let server = server_for(db, &issuer, AUDIENCE, DEPLOY);
    let admin = server.admin();
    let jwt = Caller::new(&server.url, &issuer.token(json!({})));
    let made = jwt.send("POST", "/api/v1/credentials", r#"{"purpose":"run"}"#).is(200).json();
    let run = Caller::new(&server.url, made["token"].as_str().unwrap());
    let expire_in = |seconds: i64| {
        server.database.execute(
            sql("UPDATE credentials SET expires_at = $1").bind((now() + seconds) * 1_000_000),
        );
    };
    let beat = || run.send("POST", "/api/v1/heartbeat", r#"{"session":"s"}"#);
    expire_in(60);
    beat().is(200);
    assert!(run.json("whoami")["expires_at"].as_str() > made["expires_at"].as_str());

    run.lock("prod/a", "id", APPLY).is(200);
    expire_in(-1);
    beat().is(200);
    run.read("prod/b").is(401).says("the credential expired");
    run.write("prod/a?ID=id", &state(1)).is(200);
    // Another expired token of the same principal has no share in the lock.
    let sibling = Caller::new(&server.url, &issuer.token(json!({"exp": now() - 60})));
    sibling.write("prod/a?ID=id", &state(2)).is(401);

    let principal = jwt.json("whoami")["principal"].as_str().unwrap().to_owned();
    admin.cli("token revoke --principal token:1").fails("as events show it");
    admin.cli(&format!("token revoke --principal '{principal}'")).ok().says("Ended 1 credential");
    run.write("prod/a?ID=id", &state(2)).is(401);
    jwt.write("prod/a?ID=id", &state(2)).is(401).says("revoked");
    Caller::new(&server.url, &issuer.token(json!({"iat": now() + 12}))).read("prod/a").is(200);
}

#[test]
fn networks_hold_on_grants_and_tokens_and_only_a_known_proxy_is_believed() {
    let issuer = Issuer::start(github());
    let deploy = grant("deploy", "ci", DEPLOY, "\"write\"", "networks = [\"10.20.0.0/16\"]");
    let policy = issuer.block("ci", AUDIENCE) + &deploy;
    for (proxies, inside) in [("192.0.2.1", 403), ("127.0.0.0/8", 404)] {
        let server = Server::behind_proxy(
            Db::Sqlite,
            &format!("trusted_proxies = [\"{proxies}\"]\n{policy}"),
        );
        let jwt = Caller::new(&server.url, &issuer.token(json!({})));
        for caller in [jwt, server.token("vpn", "read:** --network 10.20.0.0/16")] {
            let from = |hops| {
                Reply::to(caller.request("GET", "/state/prod/a").header("x-forwarded-for", hops))
            };
            from("10.20.1.1").is(inside);
            from("10.20.1.1, 203.0.113.9").is(403).says("outside the allowed networks");
            caller.cli("whoami").fails("outside the allowed networks");
        }
        let admin = server.admin();
        let reads = admin.json("audit list --action state.read")["events"].clone();
        assert_eq!(reads[0]["source"] == "10.20.1.1", inside == 404);
        if inside == 404 {
            // A writer whose address changes in mid-apply.
            let roaming = Caller::new(&server.url, &issuer.token(json!({})));
            let lock = roaming.request("LOCK", "/state/prod/b").body(lock_info("id", APPLY));
            Reply::to(lock.header("x-forwarded-for", "10.20.1.1")).is(200);
            roaming.write("prod/b", &state(1)).is(403);
            roaming.write("prod/b?ID=id", &state(1)).is(409).says("in quarantine");
        }
        server.token("here", "read:** --network 127.0.0.0/8").read("a").is(404);
        server.token("other", "write:dev/**");
        let access = admin.json("access prod/a")["entries"].clone();
        assert_eq!(each(&access, "name"), json!(["deploy", "admin", "here", "vpn"]));
        admin
            .cli("access prod/a")
            .ok()
            .says("grant deploy read write 10.20.0.0/16 - ci: environment=production");
    }
}

#[test]
fn a_loose_grant_is_warned_of_at_start() {
    let issuer = "issuer \"ci\" {\nurl = \"https://token.actions.githubusercontent.com\"\naudience = \"a\"\n}\n";
    let open = grant("open", "ci", "ref = \"refs/heads/main\"", "\"plan\"", "");
    let sound = grant("sound", "ci", DEPLOY, "\"plan\"", "");
    let log = Server::with_config(Db::Sqlite, &format!("{issuer}{open}{sound}")).log();
    assert_has(&log, r#"grant \"open\" can be met by any customer"#);
    assert!(!log.contains("sound"));
}

on_both_databases!(
    keys_follow_a_rotation_and_outlast_an_outage,
    a_runs_credential_is_renewed_lapses_and_is_revoked
);
with_tools!(
    a_github_job_applies_and_its_run_is_on_record,
    a_gitlab_job_applies_and_a_forks_merge_request_does_not,
    an_azure_pipeline_applies_and_its_token_is_exchanged_once,
    an_entra_workload_applies_with_its_jwt_as_the_password,
    a_pod_applies_whether_its_cluster_has_a_private_ca_or_only_a_key_file,
    an_apply_outlives_its_jwt
);
