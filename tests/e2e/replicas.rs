//! Two replicas behind Traefik, while things fail.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::*;

with_tools!(
    applies_go_on_while_a_replica_is_killed_and_postgresql_restarts,
    what_one_replica_revokes_raises_or_schedules_holds_once_for_all
);

/// A second apply under way at the same time would find the folder there.
const MAIN: &str = r#"
variable "mark" {}
variable "shared" {}
output "mark" { value = terraform_data.a.input }
resource "terraform_data" "a" {
  input            = var.mark
  triggers_replace = var.mark
  provisioner "local-exec" { command = "mkdir ${var.shared}/mine && sleep 0.5 && rmdir ${var.shared}/mine" }
}
"#;

fn proxy(replicas: [&Server; 2]) -> (Running, String) {
    let address = free_address();
    let file = replicas[0].file("traefik.yml");
    let balancer = json!({
        "servers": replicas.map(|replica| json!({"url": replica.url})),
        "healthCheck": {"path": "/readyz", "interval": "1s"},
    });
    let routes = json!({"http": {
        "routers": {"all": {"rule": "PathPrefix(`/`)", "service": "statekeep"}},
        "services": {"statekeep": {"loadBalancer": balancer}},
    }});
    std::fs::write(&file, routes.to_string()).unwrap();
    let process = Running::start(isolated(tool("traefik/bin/traefik")).args([
        format!("--entrypoints.web.address={address}"),
        format!("--providers.file.filename={}", file.display()),
        "--global.checknewversion=false".into(),
        "--global.sendanonymoususage=false".into(),
    ]));
    let url = format!("http://{address}");
    wait_for("the proxy", || {
        Caller::new(&url, "")
            .request("GET", "/readyz")
            .send()
            .is_ok_and(|reply| reply.status() == 200)
    });
    (process, url)
}

/// As a client does: again after a 5xx.
fn patiently(send: impl Fn() -> Reply) -> Reply {
    let mut reply = send();
    wait_for("an answer", || {
        reply.status < 500 || std::mem::replace(&mut reply, send()).status < 500
    });
    reply
}

/// Adds one to the serial under a lock. Returns whether it got the lock.
fn count_up(caller: &Caller, id: &str) -> bool {
    if patiently(|| caller.lock("counter", id, APPLY)).status == 423 {
        return false;
    }
    let serial = patiently(|| caller.read("counter")).is(200).json()["serial"].as_i64().unwrap();
    patiently(|| caller.write(&format!("counter?ID={id}"), &state_of("one", serial + 1, &[id])))
        .is(200);
    patiently(|| caller.unlock("counter", id)).is(200);
    true
}

fn assert_locks_never_overlap(events: &Value) {
    let mut held = HashMap::new();
    for event in events.as_array().unwrap() {
        let path = text(&event["path"]);
        let id = &event["details"]["lock_id"];
        match event["action"] == "lock.acquire" {
            true => assert_eq!(held.insert(path, id), None, "{event}"),
            false => assert_eq!(held.remove(&path), Some(id), "{event}"),
        }
    }
    assert!(held.is_empty(), "{held:?}");
}

/// Ends the workers even when the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn applies_go_on_while_a_replica_is_killed_and_postgresql_restarts() {
    let cluster = Cluster::start();
    let shared = tempfile::tempdir().unwrap();
    let mut first = Server::over(cluster.database(), tempfile::tempdir().unwrap());
    first.up();
    let mut second = first.replica("");
    let (_proxy, url) = proxy([&first, &second]);
    let admin = Caller::new(&url, &first.admin().token);
    admin.write("counter", &state(0)).is(200);
    let roots = [Client::Terraform1_15, Client::OpenTofu].map(|client| {
        let mut root = Root::new(client, Via::Run, &admin, MAIN);
        root.path = format!("stack/{}", client as u8);
        root
    });
    let rivals = roots.each_ref().map(|root| {
        let mut rival = Root::new(root.client, Via::Run, &admin, MAIN);
        rival.path = root.path.clone();
        rival
    });
    let is_done = AtomicBool::new(false);
    let applies = AtomicUsize::new(0);
    let counted = AtomicUsize::new(0);

    let marks = std::thread::scope(|threads| {
        let stop = Stop(&is_done);
        let is_done = &is_done;
        let applies = &applies;
        let counted = &counted;
        let admin = &admin;
        let shared = &shared;
        let rounds = || (0..).take_while(|_| !is_done.load(SeqCst));
        let appliers = roots.iter().chain(&rivals).enumerate().map(|(worker, root)| {
            threads.spawn(move || {
                let folder = shared.path().join(&root.path);
                std::fs::create_dir_all(&folder).unwrap();
                let apply = |round| {
                    let mark = format!("mark-{worker}-{round}-");
                    root.tf(&format!(
                        "{} -lock-timeout=4m -var mark={mark} -var shared={}",
                        Root::APPLY,
                        folder.display()
                    ))
                    .ok();
                    applies.fetch_add(1, SeqCst);
                    (root.path.clone(), mark)
                };
                rounds().map(apply).collect::<Vec<_>>()
            })
        });
        let appliers: Vec<_> = appliers.collect();
        for worker in 0..3 {
            threads.spawn(move || {
                for round in rounds() {
                    counted.fetch_add(
                        count_up(admin, &format!("lock-{worker}-{round}")).into(),
                        SeqCst,
                    );
                    std::thread::sleep(std::time::Duration::from_millis(50));
                }
            });
        }
        let carry_on = || {
            let so_far = applies.load(SeqCst);
            let count = counted.load(SeqCst);
            let has_failed = || appliers.iter().any(|worker| worker.is_finished());
            wait_for("more work to be done", || {
                has_failed()
                    || applies.load(SeqCst) > so_far + 2 && counted.load(SeqCst) > count + 2
            });
        };
        carry_on();
        first.down(Signal::SIGKILL);
        carry_on();
        first.up();
        carry_on();
        cluster.crash().ok();
        Caller::new(&second.url, &admin.token).read("counter").is(503);
        cluster.up();
        carry_on();
        // A policy change, replica by replica.
        let key = format!("key \"file\" {{ path = \"{}\" }}\n", first.data("root.key").display());
        for replica in [&mut second, &mut first] {
            replica.restart_with(&format!("{key}protect \"prod/**\" {{}}"));
            carry_on();
        }
        drop(stop);
        appliers.into_iter().flat_map(|worker| worker.join().unwrap()).collect::<Vec<_>>()
    });

    let admin = first.admin();
    assert_eq!(each(&admin.json("alerts list")["alerts"], "kind"), json!(["policy-change"]));
    assert_eq!(admin.read("counter").json()["serial"], counted.load(SeqCst));
    for root in &roots {
        let versions = 1..=admin.serials(&root.path).as_array().unwrap().len();
        let content = |number| {
            admin
                .send(
                    "GET",
                    &format!("/api/v1/states/content?path={}&version={number}", root.path),
                    "",
                )
                .body
        };
        let history: String = versions.map(content).collect();
        marks
            .iter()
            .filter(|(path, _)| *path == root.path)
            .for_each(|(_, mark)| assert!(history.contains(mark), "{mark}"));
    }
    assert_locks_never_overlap(&admin.json("audit list --action lock --outcome ok")["events"]);

    admin.cli("audit verify").ok();
    admin.cli("verify").ok();
}

fn what_one_replica_revokes_raises_or_schedules_holds_once_for_all() {
    let inbox = Inbox::start();
    let folder = tempfile::tempdir().unwrap();
    let config = format!(
        "alert \"all\" {{ url = \"{}/\" }}\nbackup {{\nto = \"{}\"\nevery = \"1h\"\n}}",
        inbox.url,
        folder.path().display()
    );
    let first = Server::with_config(Db::Postgres, &config);
    let replicas = [first.replica(&config), first.replica(&config)];
    let ci = first.token("ci", "read:**");
    let elsewhere = replicas.each_ref().map(|replica| Caller::new(&replica.url, &ci.token));
    for ci in &elsewhere {
        ci.read("a").is(404);
    }
    first.admin().cli("token revoke ci").ok();
    for ci in &elsewhere {
        ci.read("a").is(401);
    }

    for (number, replica) in replicas.iter().cycle().take(10).enumerate() {
        let admin = Caller::new(&replica.url, &first.admin().token);
        admin.cli(&format!("token create t{number} --grant read:a")).ok();
        admin.cli("alerts list").ok();
    }
    wait_for("the alerts", || inbox.alerts("/").len() >= 11);
    assert_eq!(each(&json!(inbox.alerts("/")), "id"), json!(Vec::from_iter(1..=11)));
    wait_for("a backup", || first.admin().json("backup list")["backups"] != json!([]));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}
