//! Who may use which route.

use std::collections::BTreeSet;

use serde_json::json;
use statekeep_api::Role;

use crate::support::*;

with_tools!(every_role_meets_every_route);

const PUBLIC: [&str; 5] =
    ["/api/v1/login", "/healthz", "/readyz", "/metrics", "/api/v1/openapi.json"];
const ANY_ROLE: &str =
    "outputs sensitive-outputs plan read write approve apply audit operate admin";

const SEES_CHANGES: &str = "plan write approve apply audit operate";

/// Method, address, body, and the roles that may. Stated apart from the server's own table.
#[rustfmt::skip]
fn expectations() -> Vec<(&'static str, &'static str, String, &'static str)> {
    let none = String::new;
    let retired = r#"{"path":"prod/a","retired":true}"#;
    let redeem = r#"{"id":"PLAN","path":"prod/a","sha256":"","client":"opentofu","client_version":""}"#;
    let on_path = |more: &str| format!(r#"{{"path":"prod/a","reason":"r"{more}}}"#);
    vec![
        ("GET", "/state/prod/a", none(), "plan read write apply"),
        ("POST", "/state/prod/a", state(2), "write"),
        ("PUT", "/state/prod/a", state(3), "write"),
        ("LOCK", "/state/prod/a", lock_info("plan", PLAN), "plan write"),
        ("LOCK", "/state/prod/a", lock_info("apply", APPLY), "write"),
        ("LOCK", "/state/prod/a", lock_info("rm", "state-rm"), "write"),
        ("UNLOCK", "/state/prod/a", lock_info("plan", PLAN), "plan write"),
        ("UNLOCK", "/state/prod/a", none(), "operate"),
        ("GET", "/outputs/prod/a", none(), "outputs sensitive-outputs plan read write apply"),
        ("GET", "/api/v1/states?path=prod/a", none(), "plan read write apply audit operate admin"),
        ("GET", "/api/v1/states/status?path=prod/a", none(), "plan read write apply audit operate admin"),
        ("GET", "/api/v1/states/versions?path=prod/a", none(), "read write audit operate"),
        ("GET", "/api/v1/states/content?path=prod/a", none(), "plan read write apply"),
        ("GET", "/api/v1/states/content?path=prod/a&version=1", none(), "read write"),
        ("GET", "/api/v1/states/restore/preview?path=prod/a&version=1", none(), "operate"),
        ("POST", "/api/v1/states/restore", on_path(r#","version":1"#), "operate"),
        ("POST", "/api/v1/states/recover/preview?path=prod/a", state(9), "write operate"),
        ("POST", "/api/v1/states/recover?path=prod/a&reason=r", state(9), "write operate"),
        ("GET", "/api/v1/imports?path=prod/a", none(), "operate"),
        ("POST", "/api/v1/imports?path=prod/a&source=s&standing=current", state(1), "operate"),
        ("POST", "/api/v1/imports/hold", r#"{"path":"prod/a"}"#.into(), "operate"),
        ("POST", "/api/v1/states/delete", on_path(""), "admin"),
        ("POST", "/api/v1/states/undelete", on_path(""), "admin"),
        ("POST", "/api/v1/states/accept", on_path(""), "operate"),
        ("POST", "/api/v1/plans?path=prod/a&client=opentofu", none(), "plan write"),
        ("GET", "/api/v1/plans?path=prod/a", none(), SEES_CHANGES),
        ("GET", "/api/v1/plans/status?id=PLAN", none(), SEES_CHANGES),
        ("GET", "/api/v1/plans/review?id=PLAN", none(), SEES_CHANGES),
        ("GET", "/api/v1/plans/content?id=PLAN", none(), "apply write"),
        ("POST", "/api/v1/plans/approve", r#"{"id":"PLAN"}"#.into(), "approve"),
        ("POST", "/api/v1/plans/reject", r#"{"id":"PLAN"}"#.into(), "approve"),
        ("POST", "/api/v1/edits", r#"{"path":"prod/a","edit":{"rm":{"addresses":["a"]}}}"#.into(), "plan write"),
        ("POST", "/api/v1/edits/apply", r#"{"id":"PLAN"}"#.into(), "apply write"),
        ("POST", "/api/v1/runs", redeem.into(), "apply write"),
        ("POST", "/api/v1/runs/finish", r#"{"exit_code":0}"#.into(), ANY_ROLE),
        ("GET", "/api/v1/runs?path=prod/a", none(), SEES_CHANGES),
        ("GET", "/api/v1/runs/show?id=RUN", none(), SEES_CHANGES),
        ("POST", "/api/v1/drift", r#"{"path":"prod/a","result":"clean","outside":0,"unapplied":0}"#.into(), "plan write"),
        ("GET", "/api/v1/locks?path=prod/a", none(), "audit operate"),
        ("POST", "/api/v1/locks/break", on_path(r#","id":"plan""#), "operate"),
        ("POST", "/api/v1/locks/confirm-plan", on_path(""), "write operate"),
        ("POST", "/api/v1/locks/report-plan", r#"{"session":"x"}"#.into(), ANY_ROLE),
        ("POST", "/api/v1/break-glass", on_path(""), "operate"),
        ("POST", "/api/v1/break-glass/end", r#"{"path":"prod/a"}"#.into(), "operate"),
        ("GET", "/api/v1/access?path=prod/a", none(), "audit operate admin"),
        ("GET", "/api/v1/quarantine?path=prod/a", none(), "audit operate"),
        ("GET", "/api/v1/quarantine/content?path=prod/a&id=1", none(), "read write"),
        ("GET", "/api/v1/quarantine/accept/preview?path=prod/a&id=1", none(), "operate"),
        ("POST", "/api/v1/quarantine/accept", on_path(r#","id":1"#), "operate"),
        ("POST", "/api/v1/quarantine/discard", on_path(r#","id":1"#), "operate"),
        ("GET", "/api/v1/states/diff?path=prod/a", none(), "read write audit operate"),
        ("GET", "/api/v1/states/search?path=prod/a&text=a", none(), "read write audit operate"),
        ("GET", "/api/v1/secrets?path=prod/a", none(), "audit operate"),
        ("GET", "/api/v1/secrets/exposure?path=prod/a", none(), "audit operate"),
        ("POST", "/api/v1/secrets/find", r#"{"value":"x"}"#.into(), "operate"),
        ("POST", "/api/v1/secrets/eviction", r#"{"path":"prod/a","hold":false}"#.into(), "write"),
        ("POST", "/api/v1/secrets/purge", format!(r#"{{"selection":{retired},"reason":"r"}}"#), "admin"),
        ("POST", "/api/v1/secrets/prove", retired.into(), "audit operate admin"),
        ("GET", "/api/v1/tokens", none(), "admin"),
        ("POST", "/api/v1/tokens", r#"{"name":"new","grants":[{"role":"read","paths":"a"}]}"#.into(), "admin"),
        ("POST", "/api/v1/tokens/revoke", r#"{"name":"new"}"#.into(), "admin"),
        ("POST", "/api/v1/principals/revoke", r#"{"principal":"none"}"#.into(), "admin"),
        ("POST", "/api/v1/credentials", r#"{"purpose":"run"}"#.into(), ANY_ROLE),
        ("POST", "/api/v1/credentials/end", none(), ANY_ROLE),
        ("POST", "/api/v1/heartbeat", r#"{"session":"x"}"#.into(), ANY_ROLE),
        ("GET", "/api/v1/audit/events?path=prod/a", none(), "audit operate"),
        ("GET", "/api/v1/audit/export", none(), "audit operate"),
        ("GET", "/api/v1/audit/misfiled", none(), "audit operate admin"),
        ("GET", "/api/v1/verify", none(), "admin"),
        ("GET", "/api/v1/keys", none(), "audit operate admin"),
        ("GET", "/api/v1/keys/rotation", none(), "audit operate admin"),
        ("POST", "/api/v1/keys/rotation", "{}".into(), "admin"),
        ("GET", "/api/v1/backups", none(), "audit operate admin"),
        ("POST", "/api/v1/backups", none(), "admin"),
        ("GET", "/api/v1/backups/archive", none(), "admin"),
        ("POST", "/api/v1/backups/confirm", r#"{"id":"x","location":"x","size":1}"#.into(), "admin"),
        ("POST", "/api/v1/backups/verify", "{}".into(), "admin"),
        ("POST", "/api/v1/backups/archive/verify", none(), "admin"),
        ("GET", "/api/v1/removals?path=prod/a", none(), "audit operate admin"),
        ("GET", "/api/v1/alerts?path=prod/a", none(), "audit operate admin"),
        ("POST", "/api/v1/alerts/ack", r#"{"id":1}"#.into(), "operate admin"),
        ("POST", "/api/v1/alerts/test", "{}".into(), "admin"),
        ("GET", "/api/v1/audit/public-key", none(), ANY_ROLE),
        ("GET", "/api/v1/whoami", none(), ANY_ROLE),
        ("GET", "/api/v1/refusals?session=x", none(), ANY_ROLE),
    ]
}

#[test]
fn every_route_has_a_denial_test() {
    let route_of =
        |address: &str| address.split('?').next().unwrap().replace("/prod/a", "/{*path}");
    let mut tested: BTreeSet<_> =
        expectations().iter().map(|(method, address, ..)| (*method, route_of(address))).collect();
    tested.extend(PUBLIC.map(|route| ("GET", route.into())));
    assert_eq!(tested, statekeep_server::route_list().into_iter().collect());
}

fn every_role_meets_every_route() {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    admin.write("prod/a", &state(1)).is(200);
    admin.write("prod/a", &state(0)).is(409);
    assert_eq!(admin.json("alerts list")["alerts"][0]["id"], 1);
    let root = Root::bare(Client::OpenTofu, Via::Run, &admin, Root::BACKEND);
    let plan = text(&root.cli("plan prod/planned --format json").ok().json()["id"]);
    let run = text(&root.cli(&format!("apply {plan} --format json")).ok().json()["id"]);
    let with_ids = |text: &str| text.replace("PLAN", &plan).replace("RUN", &run);
    let holders = |role: &Role| {
        let token =
            |name, paths| server.token(&format!("{role}-{name}"), &format!("{role}:{paths}"));
        (role.to_string(), token("all", "**"), token("dev", "dev/**"))
    };
    let holders: Vec<_> = Role::ALL.iter().map(holders).collect();
    let revoked = server.token(
        "revoked",
        &ANY_ROLE.split(' ').map(|role| format!("{role}:** ")).collect::<String>(),
    );
    admin.cli("token revoke revoked").ok();
    let strangers =
        [Caller::new(&server.url, ""), Caller::new(&server.url, "statekeep_0123"), revoked];

    // Side by side, since repeated failures are slowed.
    std::thread::scope(|threads| {
        for (method, address, body, _) in expectations() {
            let strangers = &strangers;
            threads.spawn(move || {
                strangers.each_ref().map(|it| it.send(method, address, &body).is(401))
            });
        }
    });
    let mut denials = 0;
    for (method, address, body, allowed) in expectations() {
        // These take an issuer's principal, a run's credential or a plan, and get none.
        let is_unfit =
            ["/credentials/end", "/principals", "/finish", "&client", "/edits", "/archive/"]
                .iter()
                .any(|it| address.contains(it));
        for (role, everywhere, elsewhere) in &holders {
            let may = allowed.split(' ').any(|name| name == role);
            // These name no path, and answer for the caller's own.
            let pathless = allowed == ANY_ROLE || address.ends_with("/find");
            for (caller, may) in [(everywhere, may), (elsewhere, may && pathless)] {
                let status = caller.send(method, &with_ids(address), &with_ids(&body)).status;
                let expected: &[u16] = match may {
                    true if is_unfit => &[400],
                    true => &[200, 409, 423],
                    false => &[403],
                };
                assert!(expected.contains(&status), "{role} got {status} from {method} {address}");
                denials += usize::from(!may);
            }
        }
    }
    assert_eq!(
        admin.json("audit list --outcome denied")["events"].as_array().unwrap().len(),
        denials
    );
    for route in PUBLIC {
        strangers[0].send("GET", route, "").is(200);
    }
}

#[test]
fn lists_show_only_granted_paths() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    for path in ["dev/a", "prod/a"] {
        admin.write(path, &state(2)).is(200);
        admin.write(path, &state(1)).is(409);
        admin.lock(path, "id", APPLY).is(200);
    }
    let dev = server.token("dev", "audit:dev/**");
    for (command, list) in
        [("state", "states"), ("lock", "locks"), ("quarantine", "writes"), ("audit", "events")]
    {
        let paths = each(&dev.json(&format!("{command} list"))[list], "path");
        assert_eq!(
            paths.as_array().unwrap().iter().map(|path| path.as_str()).collect::<BTreeSet<_>>(),
            [Some("dev/a")].into()
        );
    }
    // A stranger to a path learns nothing from the status, not even whether it exists.
    assert_eq!(
        dev.read("prod/a").is(403).body,
        dev.read("prod/b").is(403).body.replace("prod/b", "prod/a")
    );
}

#[test]
fn a_token_lives_from_creation_to_expiry_or_revocation() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    let created = admin.cli("token create ci --grant write:dev/** --grant plan:prod/*").ok();
    assert_eq!(created.stdout.lines().count(), 1);
    let ci = Caller::new(&server.url, created.stdout.trim());
    let identity = ci.json("whoami");
    let expiry: statekeep_api::Time =
        serde_json::from_value(identity["expires_at"].clone()).unwrap();
    assert_eq!((expiry.micros() - statekeep_api::Time::now().micros()) / 86_400_000_000, 29);
    assert_eq!(
        identity["grants"],
        json!([{"role": "write", "paths": "dev/**"}, {"role": "plan", "paths": "prod/*"}])
    );
    admin.cli("token create ci --grant read:**").fails("a token named ci exists");
    admin.cli("token create x --grant owner:**").fails("The roles are outputs");
    admin.cli("token create statekeep --grant read:**").fails("a token's name");
    assert!(!admin.cli("token list --format json").ok().stdout.contains(&ci.token));

    // A namesake is another principal, and cannot touch the old one's lock.
    ci.lock("dev/a", "id", APPLY).is(200);
    admin.cli("token revoke ci").ok();
    admin.cli("token revoke ci").ok();
    ci.cli("whoami").fails("token ci was revoked");
    server.token("ci", "write:dev/**").unlock("dev/a", "id").is(423);

    // An expired token finishes the run that it has locked, and starts nothing new.
    let brief = server.token("brief", "write:** operate:** --ttl 1h");
    brief.lock("b", "long", APPLY).is(200);
    server
        .database
        .execute(statekeep_db::sql("UPDATE tokens SET expires_at = 1 WHERE name = 'brief'"));
    brief.cli("whoami").fails("token brief expired");
    brief.read("a").is(401);
    brief.force_unlock("b").is(401);
    brief.read("b").is(404);
    brief.write("b?ID=long", &state(1)).is(200);
    brief.unlock("b", "long").is(200);
    brief.lock("b", "next", APPLY).is(401);
    assert_eq!(
        server.token("brief", "read:** --ttl never").json("whoami")["expires_at"],
        json!(null)
    );
}
