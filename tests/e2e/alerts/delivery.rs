use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::*;

on_both_databases!(one_raised_just_before_a_kill_is_still_delivered);
with_tools!(an_alert_is_seen_and_acknowledged_by_those_with_rights_on_its_path);

fn receiver(name: &str, inbox: &Inbox, more: &str) -> String {
    format!("alert \"{name}\" {{\nurl = \"{}/{name}\"\n{more}\n}}\n", inbox.url)
}

fn one_raised_just_before_a_kill_is_still_delivered(db: Db) {
    let inbox = Inbox::start();
    let mut server = Server::with_config(db, &receiver("all", &inbox, ""));
    let admin = server.admin();
    admin.write("a", &state(2)).is(200);
    inbox.answer(503);
    admin.write("a", &state(1)).is(409);
    server.down(Signal::SIGKILL);
    server.up();
    wait_for("a retry", || inbox.requests().len() >= 2);
    server.down(Signal::SIGKILL);
    inbox.answer(200);
    server.up();
    wait_for("the alert", || !inbox.alerts("/all").is_empty());
    let alert = &inbox.alerts("/all")[0];
    assert_eq!((&alert["kind"], &alert["path"]), (&json!("quarantine"), &json!("a")));
    let requests = inbox.requests();
    assert!(
        requests.iter().all(
            |(_, request)| request.headers["webhook-id"] == requests[0].1.headers["webhook-id"]
        )
    );
}

#[test]
fn alerts_are_routed_grouped_and_kept_as_text_past_a_silent_receiver() {
    let inbox = Inbox::start();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = [
        format!(
            "alert \"silent\" {{ url = \"http://{}/hook-secret\" }}\n",
            silent.local_addr().unwrap()
        ),
        receiver("all", &inbox, ""),
        receiver("prod", &inbox, "paths = [\"prod/**\"]"),
        receiver("slack", &inbox, "format = \"slack\"\nkinds = [\"deletion\"]"),
        receiver("teams", &inbox, "format = \"teams\"\nkinds = [\"deletion\"]"),
    ];
    let server = Server::with_config(Db::Sqlite, &config.concat());
    let admin = server.admin();
    server.token("ci", "read:**");
    for number in 0..30 {
        admin.write(&format!("dev/{number}"), &state(2)).is(200);
        admin.write(&format!("dev/{number}"), &state(1)).is(409);
    }
    admin.write("prod/a", &state(1)).is(200);
    admin.cli("state delete prod/a --yes --reason '<!channel> [x](https://x.example)'").ok();
    wait_for("every receiver", || {
        inbox.alerts("/all").len() == 32
            && ["/prod", "/slack", "/teams"].iter().all(|route| !inbox.bodies(route).is_empty())
    });

    assert!(inbox.bodies("/all").len() < 32);
    assert_eq!(each(&json!(inbox.alerts("/prod")), "kind"), json!(["deletion"]));
    let body = |route| serde_json::from_str::<Value>(&inbox.bodies(route)[0]).unwrap();
    let line = "32 deletion on prod/a: admin deleted it: <!channel> [x](https://x.example)";
    let escaped = line.replace('<', "&lt;").replace('>', "&gt;");
    assert_eq!(
        body("/slack")["blocks"][1]["text"],
        json!({"type": "plain_text", "text": escaped, "emoji": false})
    );
    assert_eq!(
        body("/teams")["attachments"][0]["content"]["body"][1]["inlines"],
        json!([{"type": "TextRun", "text": line}])
    );

    admin.cli("alerts test prod").ok().says("prod delivered");
    drop(silent);
    let tested = admin.cli("alerts test").exits(2).says("silent 127.0.0.1 cannot be reached");
    assert!(!(tested.stdout + &server.log()).contains("hook-secret"));
    admin.cli("alerts test absent").fails("no such receiver");
    admin.send("GET", "/metrics", "").says("statekeep_undelivered_alerts 32");
}

#[test]
fn a_webhook_is_signed_with_the_secret_and_with_the_audit_key() {
    let inbox = Inbox::start();
    let mut server = Server::new(Db::Sqlite);
    let secret = password() + &password();
    std::fs::write(server.file("secret"), format!("whsec_{}\r\n", BASE64_STANDARD.encode(&secret)))
        .unwrap();
    server.configure(&receiver("all", &inbox, "secret_file = \"secret\""));
    server.up();
    server.admin().cli("alerts test").ok();

    let request = inbox.requests().remove(0).1;
    let header = |name| request.headers[name].to_str().unwrap();
    let signed =
        format!("{}.{}.{}", header("webhook-id"), header("webhook-timestamp"), request.body);
    let signature = |scheme| {
        let found = header("webhook-signature").split(' ').find_map(|one| one.strip_prefix(scheme));
        hex::encode(BASE64_STANDARD.decode(found.unwrap()).unwrap())
    };
    let script = "import hmac, sys; print(hmac.digest(sys.argv[1].encode(), sys.argv[2].encode(), 'sha256').hex())";
    finish(isolated("python3").args(["-c", script, &secret, &signed])).ok().says(&signature("v1,"));
    let key: statekeep_seal::PublicKey =
        server.admin().cli("audit public-key").ok().stdout.parse().unwrap();
    assert!(key.signed(&signed, &signature("v1a,")));
}

fn an_alert_is_seen_and_acknowledged_by_those_with_rights_on_its_path() {
    let server = Server::start(Db::Postgres);
    let admin = server.admin();
    let dev = server.token("dev", "operate:dev/**");
    for path in ["dev/a", "prod/a"] {
        admin.write(path, &state(2)).is(200);
        admin.write(path, &state(1)).is(409);
    }
    assert_eq!(each(&dev.json("alerts list")["alerts"], "id"), json!([2]));
    dev.cli("alerts ack 3").fails("may not acknowledge");
    dev.cli("alerts ack 9").fails("there is no alert 9");
    dev.cli("alerts ack 2 --comment 'a stale runner'").ok();
    admin.cli("alerts ack 2").ok();
    dev.cli("alerts list").ok().says("No alert is open");
    let alert = &admin.json("alerts list dev/a --all --kind quarantine")["alerts"][0];
    assert_eq!((&alert["acked_by"], &alert["comment"]), (&json!("dev"), &json!("a stale runner")));
    assert_eq!(
        each(&admin.json("audit list --action alert.ack --outcome ok")["events"], "actor"),
        json!(["dev"])
    );
}
