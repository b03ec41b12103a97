//! People, through a mock identity provider.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::platforms::{entra_person, github};
use crate::support::*;

struct Office {
    provider: Issuer,
    ci: Issuer,
    server: Server,
    home: TempDir,
}

impl Office {
    fn open() -> Self {
        let provider = Issuer::start(entra_person());
        let ci = Issuer::start(github());
        let config = [
            provider.block("entra", &format!("client_id = \"{CLIENT_ID}\"")),
            ci.block("github", "audience = \"statekeep\"\nperson = \"actor\""),
            grant("platform", "entra", "groups = [\"platform\", \"sre\"]", "[\"read\", \"operate\"]", ""),
            grant("plans", "github", "repository_id = 4711", "\"plan\"", ""),
            "person \"one\" { identities = { entra = \"dev.one@example.com\", github = \"dev-one\" } }".into(),
        ];
        let server = Server::with_config(Db::Sqlite, &config.concat());
        Self { provider, ci, server, home: tempfile::tempdir().unwrap() }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Caller::new(&self.server.url, "").command(line);
        command.env("HOME", self.home.path()).env("BROWSER", "true");
        command
    }

    fn cli(&self, line: &str) -> Finished {
        finish(&mut self.command(line))
    }

    fn saved(&self) -> std::path::PathBuf {
        self.home.path().join(".config/statekeep/credentials.json")
    }
}

#[test]
fn a_person_logs_in_with_a_browser_and_out_again() {
    let office = Office::open();
    let mut login = Running::start(&mut office.command("login"));
    login.wait_until_it_says("S256");
    let said = login.stderr();
    let page = said.split_whitespace().find(|word| word.starts_with("http")).unwrap();
    let redirect = Caller::new(page, "").request("GET", "").send().unwrap();
    let back = redirect.headers()["location"].to_str().unwrap();
    Caller::new(&format!("{back}0"), "").send("GET", "", "").is(400);
    Caller::new(back, "").send("GET", "", "").is(200).says("close this page");
    login.finish().ok().says("as entra:Dev.One@example.com");

    assert_eq!(office.saved().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    office.provider.inside().down = true;
    let me = office.cli("whoami --format json").ok().json();
    assert_eq!(each(&me["grants"], "role"), json!(["read", "operate"]));
    let person = |who: &Value| json!([who["person"], who["person_linked"]]);
    let job = |changes| Caller::new(&office.server.url, &office.ci.token(changes)).json("whoami");
    assert_eq!(
        [person(&me), person(&job(json!({})))],
        [json!(["one", true]), json!(["one", true])]
    );
    assert_eq!(person(&job(json!({"actor": "one"}))), json!(["one", null]));

    // The login goes to its own server alone, and is dead on the server once it is ended.
    finish(office.command("whoami").env("STATEKEEP_URL", &office.ci.url)).fails("statekeep login");
    let saved: Value = serde_json::from_slice(&std::fs::read(office.saved()).unwrap()).unwrap();
    let copy =
        Caller::new(&office.server.url, saved[&office.server.url]["token"].as_str().unwrap());
    copy.read("prod/a").is(404);
    office.cli("logout").ok().says("Logged out");
    copy.read("prod/a").is(401);
    office.cli("whoami").fails("statekeep login");
    office.cli("logout").ok().says("no login");
    office.cli("login").fails("the identity provider answered 503");
}

#[test]
fn a_person_logs_in_with_a_device_code_and_has_the_grants_now_in_force() {
    let mut office = Office::open();
    office.cli("login --device").ok().says("enter the code WDJB-MJHT").says("Logged in");
    // A new login ends the old one, and with it what a run was given.
    let script = format!(
        "{0} login --device && STATEKEEP_TOKEN=$TF_HTTP_PASSWORD {0} lock list",
        env!("CARGO_BIN_EXE_statekeep")
    );
    finish(office.command(&format!("run prod/a -- sh -c '{script}'")).current_dir(&office.home))
        .fails("the login or run that the credential was made for has ended");

    office.server.stop();
    office
        .server
        .configure(&office.provider.block("entra", &format!("client_id = \"{CLIENT_ID}\"")));
    office.server.up();
    office.cli("lock list").fails("no grant is for this issuer");
}

#[test]
fn a_device_login_says_at_once_that_it_cannot_poll() {
    let office = Office::open();
    office.provider.inside().floods = true;
    office.cli("login --device").fails("reply is over 1000000 bytes; log in again");
}

#[test]
fn a_person_outside_the_groups_is_told_so() {
    let office = Office::open();
    office.provider.inside().claims["groups"] = json!(["sales"]);
    office.cli("login --device").fails("the claim `groups` (sales) does not match");
    assert!(!office.saved().exists());
    office.cli("login --issuer github").fails("this server has entra");
}
