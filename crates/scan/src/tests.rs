//! Kinds of hiding place: each is found, cut out with the rest kept, and then not found.

use std::ops::Range;

use serde_json::{Value, json};
use statekeep_formats::state::entries;

use crate::decode::Encoding::{Base64, Base64Gzip, Hex};
use crate::redact::{Doomed, without};
use crate::{Catalog, Needles, Remedy, Scanner, is_distinctive};

const SECRET: &str = "Zq7vK2mXw9Lr4TbN";

fn state(resources: &[(&str, Value)]) -> String {
    let resource = |(kind, attributes): &(&str, Value)| json!({"mode": "managed", "type": kind, "name": "n", "instances": [{"attributes": attributes}]});
    json!({"version": 4, "resources": resources.iter().map(resource).collect::<Value>()})
        .to_string()
}

fn with_text(text: &str) -> String {
    state(&[("thing", json!({"note": text, "other": "kept"}))])
}

fn secrets(state: &str) -> Vec<String> {
    let catalog = Catalog::built_in();
    let scan = Scanner::new(&catalog).scan(&entries(state).unwrap());
    assert!(scan.unread.is_empty());
    scan.hits.into_iter().map(|hit| hit.secret).collect()
}

struct One(String);

impl Needles for One {
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        text.match_indices(&self.0)
            .filter(|_| is_distinctive(&self.0))
            .map(|(at, it)| at..at + it.len())
            .collect()
    }
}

impl Doomed for One {
    fn label(&self, secret: &str) -> Option<String> {
        (secret == self.0).then(|| "1".into())
    }
}

fn purged(state: &str, secret: &str) -> String {
    without(&Scanner::new(&Catalog::built_in()), state, &One(secret.into())).unwrap().unwrap()
}

#[test]
fn a_named_secret_is_found_and_cut_out_under_every_encoding() {
    for place in [
        r#"{"db": {"password": "@"}}"#,
        r#"[{"name": "API_TOKEN", "value": "@"}]"#,
        r#"["tool", "--api-key", "@"]"#,
        "ldap:\n  user: app\n  bindPassword: @\n",
        "kind: Secret\nstringData:\n  login: @\n",
        "a: 1\n# password: @\nb: 2",
        "<server><id>a</id><password>@</password></server>",
        r#"<add key="SmtpPassword" value="@"/>"#,
        "postgres://app:@\u{40}db.example.com/app",
        "https://example.com/feed?format=json&api_key=@&page=2",
        "https://chat.example.com/hooks/@",
        "Server=db;User Id=app;Password=@;Encrypt=true",
        "A=1\nexport CLIENT_SECRET='@'\n",
        "[db]\npassword = @\n",
        "port 6379\nrequirepass @\n",
        "mysql -u root -p@ app",
        "curl -H 'Authorization: Bearer @' https://example.com",
        "echo 'deploy:@' | chpasswd",
        "npm config set //registry/:_authToken @",
        "CREATE USER app WITH PASSWORD '@';",
        r#"sh -c "echo {\"token\":\"@\"} > f""#,
    ] {
        let plain = place.replacen('@', SECRET, 1);
        let wrapped = Base64
            .encode(&format!("{plain}{}", "\n".repeat(90)))
            .unwrap()
            .as_bytes()
            .chunks(76)
            .map(|line| String::from_utf8_lossy(line) + "\n")
            .collect::<String>();
        let encodings = [Base64, Base64Gzip, Hex].map(|encoding| encoding.encode(&plain).unwrap());
        let nested = json!({"files": [{"content": encodings[1]}]}).to_string();
        for text in encodings.into_iter().chain([plain, nested, format!("MIME\n\n{wrapped}--end")])
        {
            let state = with_text(&text);
            assert_eq!(secrets(&state), [SECRET], "{place} as {text}");
            let after = purged(&state, SECRET);
            assert!(secrets(&after).is_empty() && after.contains("kept"), "{place} left {after}");
        }
    }
}

#[test]
fn look_alikes_stay_quiet() {
    for text in [
        "Password: rotated by the platform team",
        "arn:aws:secretsmanager:eu-west-3:123456789012:secret:app/db-Ab12Cd",
        "postgres://app@db.example.com:5432/app",
        "postgres://app:${DB_PASSWORD}@db/app",
        "TOKEN=\nPASSWORD=<your password here>\nSECRET=$FROM_ENV\nAPI_KEY=changeme",
        "auth:\n  existingSecret: app-db-2\n  passwordKey: password\n  secretKey: db-password\n",
        r#"{"password_length": "24", "token_url": "https://example.com/token", "key": "a/b3c9f1d2e8.zip"}"#,
        r#"{"client_token": "9b2f6c1e-8d47-4a53-b1c0-5e7f3a9d2c64", "sha256": "9f86d081884c7d659a2feaa0c55ad015"}"#,
        "echo $TOKEN | docker login -u ci --password-stdin registry.example.com",
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBcDeFgHiJkLmNoPqRsTuVwXyZ0123456789aBcDeFgH key",
    ] {
        assert!(secrets(&with_text(text)).is_empty(), "{text}");
    }
}

#[test]
fn our_own_tokens_and_private_keys_show_by_their_form() {
    let token = format!("statekeep_{}", "0a".repeat(32));
    assert_eq!(secrets(&with_text(&format!("use {token} here"))), [token]);
    let key = ["BEGIN", "END"]
        .map(|edge| format!("-----{edge} EC PRIVATE KEY-----"))
        .join(&format!("\n{}\n", SECRET.repeat(4)));
    let indented = with_text(&format!("name: a\npem: |\n  {}\n", key.replace('\n', "\n  ")));
    assert_eq!(secrets(&indented), [key.as_str()]);
    assert!(!purged(&indented, &key).contains(SECRET));
}

#[test]
fn copies_are_followed_and_cut_out_in_place() {
    let secret = "a<b&c/9Xk2%41\\";
    let copies = |secret: &str, escaped: &str, in_url: &str| {
        let inner = Base64.encode(&format!("run {secret} now")).unwrap();
        json!({"go": format!(r#"{{"x":"{escaped}","y":1}}"#), "url": format!("db://u:{in_url}@host/app"), "script": format!("echo {inner} |")})
    };
    let before = copies(secret, r"a\u003cb\u0026c/9Xk2%41\\", "a%3Cb%26c%2F9Xk2%2541%5C");
    let before = state(&[("random_password", json!({"result": secret})), ("thing", before)]);
    assert_eq!(secrets(&before), [secret; 4]);
    let gone = "statekeep-purged-1";
    assert_eq!(
        purged(&before, secret),
        state(&[("random_password", json!({"result": gone})), ("thing", copies(gone, gone, gone))])
    );
}

#[test]
fn a_plain_word_is_cut_out_only_where_it_is_the_secret() {
    let with = |password| {
        state(&[
            ("aws_db_instance", json!({"password": password})),
            ("thing", json!({"engine": "postgres"})),
        ])
    };
    assert_eq!(secrets(&with("postgres")), ["postgres"]);
    assert_eq!(purged(&with("postgres"), "postgres"), with("statekeep-purged-1"));
}

#[test]
fn the_remedy_fits_the_attribute() {
    let catalog = Catalog::built_in();
    for (kind, attribute, remedy) in [
        ("aws_db_instance", "password", Remedy::WriteOnly),
        ("random_password", "result", Remedy::Ephemeral),
        ("local_sensitive_file", "content", Remedy::Forget),
        ("aws_iam_access_key", "secret", Remedy::Rotate),
        ("aws_acm_certificate", "private_key", Remedy::None),
    ] {
        let state = state(&[(kind, json!({attribute: SECRET}))]);
        assert_eq!(
            Scanner::new(&catalog).scan(&entries(&state).unwrap()).hits[0].remedy,
            remedy,
            "{kind}"
        );
    }
}

#[test]
fn reaching_a_limit_is_reported() {
    let deep = (0..13).fold(format!("password={SECRET}"), |text, _| Base64.encode(&text).unwrap());
    let bomb = Base64Gzip.encode(&" ".repeat(5_000_000)).unwrap();
    let nested = with_text("here").replace("\"here\"", &("[".repeat(200) + &"]".repeat(200)));
    let catalog = Catalog::built_in();
    for state in [with_text(&deep), with_text(&bomb), nested] {
        assert_eq!(
            Scanner::new(&catalog).scan(&entries(&state).unwrap()).unread[0].address,
            "thing.n"
        );
    }
}

#[test]
fn no_mangled_text_panics() {
    let pieces = [
        "password",
        "=",
        ":",
        "\"",
        "'",
        "é",
        "\\",
        "\\u12",
        "%",
        "<",
        ">",
        "{",
        "}",
        "\n",
        " ",
        "://",
        "@",
        "--token ",
        "cGFzc3dvcmQ9",
        SECRET,
    ];
    let catalog = Catalog::built_in();
    let mut seed = 1_u64;
    let mut next = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        pieces[(seed >> 33) as usize % pieces.len()]
    };
    for _ in 0..3000 {
        let text: String = (0..9).map(|_| next()).collect();
        let state = state(&[("thing", json!({"note": text, "password": text}))]);
        let after =
            without(&Scanner::new(&catalog), &state, &One(SECRET.into())).unwrap().unwrap_or(state);
        assert!(!after.contains(SECRET) && entries(&after).is_ok(), "{text}");
    }
}

#[test]
fn a_secret_file_is_clean_once_its_encoded_secret_is_purged() {
    let encoded = Base64.encode(&format!("password = {SECRET}\n")).unwrap();
    for content in
        [format!("kind: Secret\ndata:\n  conf: {encoded}\n"), format!("echo {encoded} | base64 -d")]
    {
        let before = state(&[("local_sensitive_file", json!({"content": content}))]);
        assert_eq!(secrets(&before), [SECRET]);
        assert_eq!(secrets(&purged(&before, SECRET)), [""; 0]);
    }
}
