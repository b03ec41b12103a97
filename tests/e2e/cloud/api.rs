//! The cloud API itself: who may use which route, and what it refuses.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use serde_json::{Value, json};
use statekeep_api::Role;

use crate::support::*;

with_tools!(a_bad_request_is_named_and_is_never_a_404, a_listing_has_every_workspace_once);

const KNOWN: &str = "outputs sensitive-outputs plan read write approve apply audit operate admin";
const WORKS_THERE: &str = "outputs sensitive-outputs plan read write apply audit operate admin";
const READS: &str = "plan read write apply";
const SEES_OUTPUTS: &str = "outputs sensitive-outputs plan read write apply";

/// Stated apart from the server's own table.
#[rustfmt::skip]
const ROUTES: [(&str, &str, &str); 19] = [
    ("GET", "/organizations/{organization}/entitlement-set", KNOWN),
    ("GET", "/organizations/{organization}/projects", KNOWN),
    ("GET", "/organizations/{organization}/workspaces", WORKS_THERE),
    ("POST", "/organizations/{organization}/workspaces", "write"),
    ("GET", "/organizations/{organization}/workspaces/{name}", WORKS_THERE),
    ("PATCH", "/workspaces/{id}", "write"),
    ("POST", "/workspaces/{id}/relationships/tags", "write"),
    ("GET", "/workspaces/{id}/tag-bindings", WORKS_THERE),
    ("PATCH", "/workspaces/{id}/tag-bindings", "write"),
    ("GET", "/workspaces/{id}/current-state-version", READS),
    ("GET", "/workspaces/{id}/state", READS),
    ("POST", "/workspaces/{id}/state-versions", "write"),
    ("GET", "/workspaces/{id}/current-state-version-outputs", SEES_OUTPUTS),
    ("GET", "/state-version-outputs/{id}", SEES_OUTPUTS),
    ("POST", "/workspaces/{id}/actions/lock", "write"),
    ("POST", "/workspaces/{id}/actions/unlock", "plan write"),
    ("POST", "/workspaces/{id}/actions/force-unlock", "operate"),
    ("POST", "/organizations/{organization}/workspaces/{name}/actions/safe-delete", "write admin"),
    ("DELETE", "/organizations/{organization}/workspaces/{name}", "admin"),
];

fn address(route: &str) -> String {
    let id = match route.starts_with("/state-version-outputs") {
        true => format!("wsout-{}", hex::encode("acme/app key")),
        false => format!("ws-{}", hex::encode("acme/app")),
    };
    format!("/api/v2{route}")
        .replace("{organization}", "acme")
        .replace("{name}", "app")
        .replace("{id}", &id)
}

fn with_outputs(serial: i64) -> String {
    let outputs = json!({"key": {"value": "sealed-value", "type": "string", "sensitive": true}, "n": {"value": 1, "type": "number"}});
    changed(&serde_json::from_str(&state(serial)).unwrap(), json!({"outputs": outputs})).to_string()
}

fn version(state: &str, changes: Value) -> String {
    let attributes = json!({"name": "app", "state": BASE64_STANDARD.encode(state), "md5": hex::encode(Md5::digest(state))});
    json!({"data": {"attributes": changed(&attributes, changes)}}).to_string()
}

#[test]
fn every_role_meets_every_cloud_route() {
    let tested: BTreeSet<_> = ROUTES
        .iter()
        .map(|(method, route, _)| (*method, *route))
        .chain([("GET", "/ping")])
        .collect();
    assert_eq!(tested, statekeep_server::cloud_route_list().into_iter().collect());
    let server = Server::in_process(Db::Sqlite, "");
    server.admin().write("acme/app", &with_outputs(1)).is(200);
    let token = |role: &Role, name, paths| {
        server.token(&format!("{role}-{name}"), &format!("{role}:{paths}"))
    };
    let holders: Vec<_> = Role::ALL
        .iter()
        .map(|role| {
            (role.to_string(), token(role, "here", "acme/*"), token(role, "away", "other/*"))
        })
        .collect();
    let body = version(&with_outputs(2), json!({}));
    for (method, route, allowed) in ROUTES {
        Caller::new(&server.url, "").send(method, &address(route), &body).is(401);
        for (role, here, away) in &holders {
            let may = allowed.split(' ').any(|name| name == role);
            let is_pathless = allowed == KNOWN
                || (method, route) == ("GET", "/organizations/{organization}/workspaces");
            for (caller, may) in [(here, may), (away, may && is_pathless)] {
                let reply = caller.send(method, &address(route), &body);
                let expected: &[u16] = if may { &[200, 201, 204, 409, 423] } else { &[403] };
                assert!(
                    expected.contains(&reply.status),
                    "{role} got {} from {method} {route}",
                    reply.status
                );
                assert!(
                    caller.token == here.token || !reply.body.contains("ws-"),
                    "{}",
                    reply.body
                );
            }
        }
    }
}

#[test]
fn a_sensitive_output_goes_only_to_those_who_may_have_it() {
    let server = Server::in_process(Db::Sqlite, "");
    server.admin().write("acme/app", &with_outputs(1)).is(200);
    let [list, one] =
        ["/workspaces/{id}/current-state-version-outputs", "/state-version-outputs/{id}"]
            .map(address);
    let names = |caller: &Caller| {
        each(&each(&caller.send("GET", &list, "").is(200).json()["data"], "attributes"), "name")
    };
    let plain = server.token("plain", "outputs:**");
    let trusted = server.token("trusted", "sensitive-outputs:**");
    assert_eq!((names(&plain), names(&trusted)), (json!(["n"]), json!(["key", "n"])));
    assert!(!trusted.send("GET", &list, "").body.contains("sealed-value"));
    trusted.send("GET", &one, "").is(200).says("sealed-value");
    assert!(!plain.send("GET", &one, "").is(409).body.contains("sealed-value"));
}

fn a_bad_request_is_named_and_is_never_a_404() {
    let server = Server::with_config(Db::Postgres, "max_state_size = \"10KB\"");
    let admin = server.admin();
    let create = address("/workspaces/{id}/state-versions");
    for (body, status, cause) in [
        (version(&state(1), json!({"md5": "00"})), 422, "does not match its `md5`"),
        (version(&state(1), json!({"state": "sealed value"})), 422, "in base64"),
        (version(&state(1), json!({"force": "sealed value"})), 422, "in base64"),
        (version("{}", json!({})), 422, "not a state"),
        (version(&noisy_state(1, 6000), json!({})), 413, "over the limit of 10.0 kB"),
    ] {
        assert!(
            !admin
                .send("POST", &create, &body)
                .is(status)
                .says(cause)
                .body
                .contains("sealed value")
        );
    }
    for route in [
        "/organizations/a%20b/workspaces/c",
        "/organizations/a/workspaces/b%2Fc",
        "/organizations/%FF/workspaces",
        "/workspaces/ws-zz/current-state-version",
    ] {
        assert!(
            admin.send("GET", &format!("/api/v2{route}"), "").is(422).json()["errors"][0]["detail"]
                .is_string()
        );
    }
    admin.send("GET", &address("/workspaces/{id}/state"), "").is(409);
    admin.send("GET", &address("/workspaces/{id}/current-state-version"), "").is(404);
}

fn a_listing_has_every_workspace_once() {
    let server = Server::start(Db::Postgres);
    let admin = server.admin();
    for path in (0..130)
        .map(|number| format!("acme/w{number:03}"))
        .chain(["acme/w1/below".into(), "acme-2/w".into()])
    {
        admin.write(&path, &state_of("one", 1, &[])).is(200);
    }
    let cloud = super::Cloud { front: TlsFront::before(&server.url), server };
    let root = cloud.root(Client::OpenTofu, &admin, (super::REMOTE, "prefix = \"w\""), "");
    finish(root.command("init").env("TF_WORKSPACE", "129")).ok();
    let listed = root.tf("workspace list").ok().stdout;
    assert_eq!(
        Vec::from_iter(listed.split_whitespace()),
        Vec::from_iter((0..130).map(|number| format!("{number:03}")))
    );
}
