//! Browser sessions, and `terraform login` through them.

use std::io::{Read, Write};

use portable_pty::{CommandBuilder, native_pty_system};
use serde_json::{Value, json};
use statekeep_db::sql;

use crate::support::*;

with_each_client!(login_completes_with_a_local_certificate);
with_tools!(
    a_session_ends_with_its_token_its_principal_its_time_or_a_sign_out,
    a_login_code_works_once_and_only_for_the_program_that_asked
);

fn people() -> (Issuer, String) {
    let issuer =
        Issuer::start(json!({"sub": "u1", "email": "<b>@example.com", "groups": ["platform"]}));
    let config = issuer.block("staff", &format!("client_id = \"{CLIENT_ID}\""))
        + &grant("platform", "staff", "groups = \"platform\"", "[\"write\"]", "");
    (issuer, config)
}

fn through_the_provider(browser: &mut Browser) -> Reply {
    browser.open(&browser.attribute("class=\"button\" href=\"").unwrap())
}

fn login_completes_with_a_local_certificate(client: Client) {
    let (_issuer, config) = people();
    let mut server = Server::new(Db::Sqlite);
    server.configure(&config);
    (server.flags, server.address) =
        (format!("{} --local-tls", server.flags), "127.0.0.1:0".into());
    server.up();
    let host = server.address.replace("127.0.0.1", "localhost");
    let certificate = server.data("localhost.crt");
    assert_has(
        &server.process().stdout(),
        &format!("export SSL_CERT_FILE={}", certificate.display()),
    );
    assert_has(&server.process().stdout(), &format!("terraform login {host}"));
    let made = std::fs::read(&certificate).unwrap();
    server.stop();
    server.up();
    assert_eq!(std::fs::read(&certificate).unwrap(), made);

    let main = format!(
        "terraform {{\ncloud {{\nhostname = \"{host}\"\norganization = \"prod\"\nworkspaces {{ name = \"app\" }}\n}}\n}}\nresource \"terraform_data\" \"a\" {{}}"
    );
    let mut root = Root::bare(client, Via::Own, &server.admin(), &main);
    root.variables =
        vec![("SSL_CERT_FILE", certificate.display().to_string()), ("BROWSER", "true".into())];
    std::fs::create_dir(root.file(".terraform.d")).unwrap();
    // With a configuration file of its own, a client reads no saved login.
    let command = |line: &str| {
        let mut command = root.command(line);
        command.env_remove("TF_CLI_CONFIG_FILE");
        command
    };

    // `login` asks on a terminal only.
    let terminal = native_pty_system().openpty(Default::default()).unwrap();
    let mut login = CommandBuilder::new(client.program());
    login.args(["login", &host]);
    login.env_clear();
    login.cwd(root.file(""));
    command("")
        .get_envs()
        .for_each(|(name, value)| value.into_iter().for_each(|value| login.env(name, value)));
    let mut process = terminal.slave.spawn_command(login).unwrap();
    drop(terminal.slave);
    let mut screen = terminal.master.try_clone_reader().unwrap();
    let mut keys = terminal.master.take_writer().unwrap();
    let mut shown = String::new();
    let mut read_until = |text: &str| {
        while !shown.contains(text) {
            let mut piece = [0; 4096];
            let length = screen
                .read(&mut piece)
                .ok()
                .filter(|length| *length > 0)
                .unwrap_or_else(|| panic!("no `{text}` in {shown}"));
            shown += &String::from_utf8_lossy(&piece[..length]);
        }
        shown.clone()
    };
    read_until("Enter a value");
    keys.write_all(b"yes\n").unwrap();
    let shown = read_until("will now wait");
    let address = shown.split_whitespace().find(|word| word.contains("/ui/authorize")).unwrap();

    let mut browser = Browser::new(address, Some(&certificate));
    browser.open(address).says("Sign in with staff");
    through_the_provider(&mut browser)
        .is(200)
        .says("asks to act as <strong>staff:&lt;b&gt;@example.com");
    assert!(browser.cookie_lines.iter().all(
        |line| line.starts_with("__Host-") && line.ends_with("HttpOnly; SameSite=Lax; Secure")
    ));
    browser.submit(&[]).is(303);
    read_until("Success");
    assert!(process.wait().unwrap().success());

    finish(&mut command("init")).ok();
    finish(&mut command(Root::APPLY)).ok().says("1 added");
    let history = finish(
        server
            .admin()
            .command("state history prod/app --format json")
            .env("STATEKEEP_CA_FILE", &certificate),
    );
    assert_eq!(history.ok().json()["versions"][0]["author"], "staff:<b>@example.com");
}

fn signed_in(server: &Server, caller: &Caller) -> Browser {
    let mut browser = Browser::new(&server.url, None);
    browser.open("/ui/").says("A statekeep token");
    browser.submit(&[("token", &caller.token)]).is(200).says("Signed in");
    browser
}

fn a_session_ends_with_its_token_its_principal_its_time_or_a_sign_out() {
    let (issuer, config) = people();
    let server = Server::with_config(Db::Postgres, &config);
    let admin = server.admin();
    let ci = server.token("ci", "read:**");
    let is_in = |browser: &mut Browser| browser.open("/ui/").is(200).body.contains("Signed in");

    let mut browser = signed_in(&server, &ci);
    assert!(!browser.cookies.values().any(|cookie| *cookie == ci.token));
    let kept = browser.cookies.clone();
    browser.submit(&[]).says("A statekeep token");
    browser.cookies = kept;
    assert!(!is_in(&mut browser));

    let mut browser = signed_in(&server, &ci);
    admin.cli("token revoke ci").ok();
    assert!(!is_in(&mut browser));
    browser.submit(&[("token", &ci.token)]).is(401).says("was revoked");

    browser.open("/ui/");
    through_the_provider(&mut browser).says("Signed in");
    // Only pages read the cookie, and it buys no longer login.
    let cookie = format!("statekeep-session={}", browser.cookies["statekeep-session"]);
    Reply::to(
        Caller::new(&server.url, "").request("GET", "/api/v1/whoami").header("cookie", cookie),
    )
    .is(401);
    Caller::new(&server.url, &browser.cookies["statekeep-session"])
        .send("POST", "/api/v1/credentials", r#"{"purpose":"login"}"#)
        .is(400);
    admin
        .send(
            "POST",
            "/api/v1/principals/revoke",
            &json!({"principal": format!("{}#u1", issuer.url)}).to_string(),
        )
        .is(200);
    assert!(!is_in(&mut browser));

    let mut browser = signed_in(&server, &admin);
    server.database.execute(sql("UPDATE credentials SET expires_at = 1"));
    assert!(!is_in(&mut browser));
}

#[test]
fn another_site_can_neither_post_nor_be_sent_to() {
    let (_issuer, config) = people();
    let server = Server::in_process(Db::Sqlite, &config);
    let admin = server.admin();
    let mut browser = Browser::new(&server.url, None);
    for next in ["https://other.example/", "//other.example/ui/", "/\\other.example"] {
        browser.open(&format!("/ui/sign-in?next={next}"));
        browser.submit(&[("token", &admin.token)]).says("Signed in");
    }
    browser.submit(&[("proof", "guessed")]).is(403);
    browser.open("/ui/");
    browser.submit_from("https://other.example", &[]).is(403);
    browser.open("/ui/sign-in");
    browser.submit_from("https://other.example", &[("token", &admin.token)]).is(403);
    browser.open("/ui/callback?code=c&state=s").is(401).says("did not begin that sign-in");
    let policy =
        admin.request("GET", "/ui/sign-in").send().unwrap().headers()["content-security-policy"]
            .clone();
    assert_has(policy.to_str().unwrap(), "default-src 'none'");
}

fn a_login_code_works_once_and_only_for_the_program_that_asked() {
    let server = Server::start(Db::Postgres);
    let ci = server.token("ci", "read:**");
    let verifier = statekeep_seal::random_hex::<32>().unwrap();
    let browser = signed_in(&server, &ci);
    let challenge = encode(hex::decode(statekeep_seal::sha256_hex(verifier.as_bytes())).unwrap());
    let anyone = Caller::new(&server.url, "");
    let redirect = "http://localhost:10000/login";
    let allow = |redirect: &str| {
        let query = [
            ("client_id", "terraform-cli"),
            ("response_type", "code"),
            ("state", "s"),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            ("redirect_uri", redirect),
        ];
        let request = anyone.request("POST", "/ui/authorize").query(&query).header(
            "cookie",
            format!("statekeep-session={}", browser.cookies["statekeep-session"]),
        );
        let response = request
            .form(&[("proof", browser.attribute("name=\"proof\" value=\"").unwrap())])
            .send()
            .unwrap();
        let next = response.headers().get("location")?.to_str().unwrap();
        Some(next.split_once("code=").unwrap().1.split('&').next().unwrap().to_owned())
    };
    let redeem = |code: &str, verifier: &str| {
        Reply::to(anyone.request("POST", "/oauth/token").form(&[
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", redirect),
        ]))
    };
    for elsewhere in [
        "https://other.example/login",
        "http://localhost:10000.other.example/login",
        "http://localhost:80/login",
    ] {
        assert_eq!(allow(elsewhere), None);
    }
    let code = allow(redirect).unwrap();
    redeem(&code, "guessed").is(400).says("invalid_grant");
    let login =
        Caller::new(&server.url, &text(&redeem(&code, &verifier).is(200).json()["access_token"]));
    redeem(&code, &verifier).is(400);
    let identity: Value = login.json("whoami");
    assert_eq!(
        (&identity["name"], &identity["grants"]),
        (&json!("ci"), &ci.json("whoami")["grants"])
    );

    let late = allow(redirect).unwrap();
    server
        .database
        .execute(sql("UPDATE credentials SET expires_at = 1 WHERE expires_at < renewable_until"));
    redeem(&late, &verifier).is(400);
    server.admin().cli("token revoke ci").ok();
    login.cli("whoami").fails("revoked");
}
