//! Cloud Storage, GitLab and HCP Terraform as mocks of their APIs, and statekeep as an http backend.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{run, version};
use crate::backends::lock_record;
use crate::support::*;

fn ok(body: impl ToString) -> Answer {
    (200, vec![], body.to_string())
}

fn parameter<'a>(target: &'a str, name: &str) -> Option<&'a str> {
    target.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

/// A versioned bucket that lists two objects a page. An object's generation is its place plus 1.
fn cloud_storage(
    objects: &mut Vec<Option<(String, String)>>,
    Request { method, target, body, .. }: Request,
) -> Answer {
    let route = target.split('?').next().unwrap();
    let latest = |objects: &[Option<(String, String)>], name: &str| {
        objects.iter().rposition(|object| object.as_ref().is_some_and(|it| it.0 == name))
    };
    let generation =
        parameter(&target, "generation").map(|number| number.parse::<usize>().unwrap() - 1);
    match (method.as_str(), route.strip_prefix("/storage/v1/b/states/o")) {
        ("POST", None) if route == "/upload/storage/v1/b/states/o" => {
            let name = parameter(&target, "name").unwrap();
            if parameter(&target, "ifGenerationMatch") == Some("0")
                && latest(objects, name).is_some()
            {
                return (412, vec![], String::new());
            }
            objects.push(Some((name.into(), body)));
            ok(json!({"generation": objects.len().to_string()}))
        }
        ("GET", Some("")) => {
            let describe = |(index, object): (usize, &Option<(String, String)>)| {
                let (name, content) = object
                    .as_ref()
                    .filter(|it| it.0.starts_with(parameter(&target, "prefix").unwrap()))?;
                let replaced =
                    (latest(objects, name) != Some(index)).then_some("2026-02-01T00:00:00Z");
                let item = json!({"name": name, "generation": (index + 1).to_string(), "size": content.len().to_string(), "timeCreated": format!("2026-01-01T00:00:{index:02}Z")});
                Some(changed(&item, json!({"timeDeleted": replaced})))
            };
            let all: Vec<_> = objects.iter().enumerate().filter_map(describe).collect();
            let page = parameter(&target, "pageToken").map_or(0, |token| token.parse().unwrap());
            let next = (page * 2 + 2 < all.len()).then(|| (page + 1).to_string());
            ok(json!({"items": all.chunks(2).nth(page), "nextPageToken": next}))
        }
        ("GET", Some(name)) => generation
            .or(latest(objects, &name[1..]))
            .map_or((404, vec![], String::new()), |index| ok(&objects[index].as_ref().unwrap().1)),
        ("DELETE", Some(_)) => ok(objects[generation.unwrap()].take().unwrap().0),
        _ => (400, vec![], String::new()),
    }
}

#[test]
fn states_move_through_cloud_storage() {
    let stored = [
        ("app/default.tfstate", state(1)),
        ("app/blue.tfstate", state(5)),
        ("app/default.tfstate", state(2)),
        ("app/held.tfstate", state(1)),
        ("app/held.tflock", lock_record()),
        ("app2/default.tfstate", state(1)),
    ];
    let objects =
        Arc::new(Mutex::new(Vec::from(stored.map(|(name, content)| Some((name.into(), content))))));
    let shared = objects.clone();
    let stub = Stub::start(move |request| cloud_storage(&mut shared.lock().unwrap(), request));
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let google = vec![("STORAGE_EMULATOR_HOST", stub.url.clone())];
    run(&admin, &google, "import gs://states/app prod")
        .exits(2)
        .says("held.tfstate: it is locked by user@runner");
    assert_eq!(each(&admin.json("state list")["states"], "path"), json!(["prod", "prod/blue"]));
    assert_eq!(
        (admin.serials("prod"), objects.lock().unwrap().iter().flatten().count()),
        (json!([1, 2]), 6)
    );

    run(&admin, &google, "export prod/ gs://states/back --history").ok().says("prefix = \"back\"");
    let written: Vec<_> = objects.lock().unwrap().iter().flatten().skip(6).cloned().collect();
    let of = |name: &str| {
        Vec::from_iter(written.iter().filter(|it| it.0 == name).map(|it| it.1.clone()))
    };
    assert_eq!(
        (of("back/default.tfstate"), of("back/blue/default.tfstate"), written.len()),
        (vec![state(1), state(2)], vec![state(5)], 3)
    );
}

#[test]
fn gitlab_gives_each_serial_that_it_has() {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = requests.clone();
    let stub = Stub::start(move |Request { method, target, authorization, .. }| {
        let route = target
            .strip_prefix("/api/v4/projects/7/terraform/state/app")
            .unwrap_or("other")
            .to_owned();
        seen.lock().unwrap().push(format!("{method} {route}"));
        match &*route {
            _ if authorization.is_empty() => (401, vec![], String::new()),
            "" => ok(state(4)),
            "/versions/1" => ok(state(1)),
            "/versions/3" => ok(state(3)),
            "/lock" => ok(""),
            _ => (404, vec![], String::new()),
        }
    });
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    let account = vec![("TF_HTTP_USERNAME", "ci".into()), ("TF_HTTP_PASSWORD", password())];
    let import = format!("import {}/api/v4/projects/7/terraform/state/app app", stub.url);
    run(&admin, &Vec::new(), &import).fails("401");
    run(&admin, &account, &import).ok();
    assert_eq!(admin.serials("app"), json!([1, 3, 4]));
    let requests: Vec<_> =
        requests.lock().unwrap().iter().filter(|it| !it.ends_with("other")).cloned().collect();
    assert_eq!(requests[requests.len() - 4..], ["POST /lock", "GET ", "GET ", "DELETE /lock"]);
}

#[test]
fn any_http_backend_gives_its_current_state_under_its_lock() {
    let [old, new] = [(); 2].map(|()| Server::start(Db::Sqlite));
    let there = old.admin();
    let admin = new.admin();
    let address = format!("{}/state/app", old.url);
    let account = vec![
        ("TF_HTTP_USERNAME", "any".into()),
        ("TF_HTTP_PASSWORD", there.token.clone()),
        ("TF_HTTP_LOCK_ADDRESS", address.clone()),
        ("TF_HTTP_UNLOCK_ADDRESS", address.clone()),
    ];
    let import = || run(&admin, &account, &format!("import {address} app"));
    there.write("app", &state(1)).is(200);
    there.lock("app", "id", APPLY).is(200);
    import().fails("it is locked by");
    there.unlock("app", "id").is(200);
    import().ok().says("Imported 1 version");
    import().ok().says("Imported 0 versions");
    there.write("app", &state(2)).is(200);
    import().ok();
    admin.write("app", &state(3)).is(200);
    import().ok().says("Imported 0 versions");
    assert_eq!((admin.serials("app"), there.lock_id("app")), (json!([1, 2, 3]), None));
    assert!(!old.log().contains(&admin.token) && !old.log().contains("unauthenticated"));
}

/// One item a page.
fn page(target: &str, items: Vec<Value>) -> Answer {
    let number: usize = parameter(target, "page[number]").unwrap().parse().unwrap();
    let next = (number < items.len()).then_some(number + 1);
    ok(
        json!({"data": Vec::from_iter(items.get(number - 1)), "meta": {"pagination": {"next-page": next}}}),
    )
}

#[test]
fn hcp_terraform_gives_every_workspace_with_its_versions_and_tags() {
    let archive = Stub::start(|request| match request.authorization.is_empty() {
        true => ok(state(request.target[1..].parse().unwrap())),
        false => (400, vec![], String::new()),
    });
    let archive_front = TlsFront::before(&archive.url);
    let archive_host = archive_front.host.clone();
    let actions = Arc::new(Mutex::new(Vec::new()));
    let seen = actions.clone();
    let api = Stub::start(move |Request { target, authorization, .. }| {
        let workspace = |name: &str| json!({"id": format!("ws-{name}"), "attributes": {"name": name, "tag-names": ["app"]}});
        let version = |serial: i64| json!({"id": format!("sv-{serial}"), "attributes": {"created-at": format!("2025-0{serial}-01T00:00:00.000Z"), "hosted-state-download-url": format!("/api/state-versions/{serial}")}});
        match target.split('?').next().unwrap().split('/').collect::<Vec<_>>()[2..] {
            _ if authorization != "Bearer hcp-token" => (401, vec![], String::new()),
            ["v2", "organizations", "acme", "workspaces"] => {
                page(&target, ["app", "busy", "unused"].map(workspace).into())
            }
            ["v2", "organizations", "acme", "workspaces", "app"] => {
                ok(json!({"data": workspace("app")}))
            }
            ["v2", "state-versions"] if target.contains("=unused") => page(&target, Vec::new()),
            ["v2", "state-versions"] => page(&target, [3, 2, 1].map(version).into()),
            ["state-versions", serial] => {
                (302, vec![("location", format!("https://{archive_host}/{serial}"))], String::new())
            }
            ["v2", "workspaces", "ws-busy", "actions", "lock"] => (409, vec![], String::new()),
            ["v2", "workspaces", id, "actions", action] => {
                seen.lock().unwrap().push(format!("{action} {id}"));
                ok("{}")
            }
            _ => (404, vec![], String::new()),
        }
    });
    let front = TlsFront::before(&api.url);
    let server = Server::start(Db::Sqlite);
    let trusted =
        [&front, &archive_front].map(|front| std::fs::read_to_string(front.file()).unwrap());
    std::fs::write(server.file("ca.pem"), trusted.concat()).unwrap();
    let admin = server.admin();
    let mut hcp = vec![
        ("TF_CLOUD_HOSTNAME", front.host.clone()),
        ("STATEKEEP_CA_FILE", server.file("ca.pem").display().to_string()),
    ];
    run(&admin, &hcp, "import hcp://acme acme").fails("there is no token");
    hcp.push(("TFE_TOKEN", "hcp-token".into()));

    run(&admin, &hcp, "import hcp://acme acme")
        .exits(2)
        .says("hcp://acme/busy: it is locked")
        .says("hcp://acme/unused: it has no version");
    assert_eq!(
        (admin.serials("acme/app"), version(&admin, "acme/app", 1)),
        (json!([1, 2, 3]), state(1))
    );
    assert_eq!(
        admin.json("state history acme/app")["versions"][0]["authored_at"],
        "2025-01-01T00:00:00Z"
    );
    assert_eq!(*actions.lock().unwrap(), ["lock ws-app", "unlock ws-app"]);
    admin
        .send("GET", "/api/v2/organizations/acme/workspaces?search[tags]=app", "")
        .says("\"total-count\":1");
    run(&admin, &hcp, "import hcp://acme/app one").ok();
    assert_eq!(admin.read("one").body, state(3));
    run(&admin, &hcp, "scan hcp://acme/app").ok();
}
