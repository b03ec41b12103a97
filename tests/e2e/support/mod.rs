mod browser;
mod caller;
mod chromium;
mod clock;
mod cluster;
mod command;
mod database;
mod in_process;
mod inbox;
mod issuer;
mod key_services;
mod key_vault;
mod link;
mod minio;
mod moto;
pub mod platforms;
mod root;
mod search;
mod server;
mod signer;
mod stub;
mod team;
mod tls;
mod tools;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use self::browser::Browser;
pub use self::caller::{APPLY, Caller, PLAN, Reply, lock_info};
pub use self::chromium::Chromium;
pub use self::cluster::Cluster;
pub use self::command::{
    Finished, Running, after_shell, finish, finish_with_input, isolated, statekeep, subcommands,
};
pub use self::database::{Database, Db};
pub use self::inbox::Inbox;
pub use self::issuer::{CLIENT_ID, Issuer, JOB_SECRET, changed, grant, now};
pub use self::key_services::{KeyFiles, KeyService, Kms, Transit};
pub use self::key_vault::KeyVault;
pub use self::link::{Link, Weather};
pub use self::minio::minio;
pub use self::moto::Moto;
pub use self::root::{Client, Root, Via};
pub use self::search::{assert_free_of, holds, reveals, unfolded};
pub use self::server::Server;
pub use self::signer::{Signer, encode};
pub use self::stub::{Answer, Request, Stub};
pub use self::team::{Team, text};
pub use self::tls::TlsFront;
pub use self::tools::{need, postgres_url, tool};

/// Makes `NAME::with_tools` of each `fn NAME()`. The name tells `scripts/test --quick` to leave it out.
macro_rules! with_tools {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn with_tools() {
                super::$test()
            }
        }
    )*};
}

/// Makes `NAME::sqlite` and `NAME::postgres` of each `fn NAME(db: Db)`. Start the list with
/// `with_tools:` for tests that use an outside tool on SQLite too.
macro_rules! on_both_databases {
    (with_tools: $($test:ident),* $(,)?) => { on_both_databases!(@sqlite_with_tools $($test)*); };
    ($($test:ident),* $(,)?) => { on_both_databases!(@sqlite $($test)*); };
    (@$sqlite:ident $($test:ident)*) => {$(
        mod $test {
            #[test]
            fn $sqlite() {
                super::$test(crate::support::Db::Sqlite)
            }

            #[test]
            fn postgres() {
                super::$test(crate::support::Db::Postgres)
            }
        }
    )*};
}

/// Makes a test per client of each `fn NAME(client: Client)`.
macro_rules! with_each_client {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn terraform_1_5() {
                super::$test(crate::support::Client::Terraform1_5)
            }

            #[test]
            fn terraform_1_15() {
                super::$test(crate::support::Client::Terraform1_15)
            }

            #[test]
            fn opentofu() {
                super::$test(crate::support::Client::OpenTofu)
            }
        }
    )*};
}

#[track_caller]
pub fn wait_for(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !happened() {
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// An address on a loopback host of its own, for a program that cannot pick a free port itself.
pub fn free_address() -> std::net::SocketAddr {
    let host = statekeep_seal::random_hex::<2>().unwrap();
    let [a, b] = u16::from_str_radix(&host, 16).unwrap().to_be_bytes();
    std::net::TcpListener::bind(format!("127.253.{a}.{}:0", b.clamp(1, 254)))
        .unwrap()
        .local_addr()
        .unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

/// A state with one object per name.
pub fn state_of(lineage: &str, serial: i64, names: &[&str]) -> String {
    let resource = |name: &&str| {
        json!({"mode": "managed", "type": "thing", "name": name,
               "instances": [{"attributes": {"id": format!("id-{name}")}}]})
    };
    let resources: Vec<Value> = names.iter().map(resource).collect();
    let state = json!({"version": 4, "serial": serial, "lineage": lineage, "resources": resources});
    format!("{state:#}\n")
}

pub fn state(serial: i64) -> String {
    state_of("one", serial, &["a"])
}

/// A state that holds `noise` bytes that do not compress.
pub fn noisy_state(serial: i64, noise: usize) -> String {
    let noise: String =
        (0..noise / 1000).map(|_| statekeep_seal::random_hex::<1000>().unwrap()).collect();
    state_of("one", serial, &["a"]).replace("id-a", &noise)
}

/// A state with one resource per type and attributes, each named `n`.
pub fn state_with(serial: i64, resources: &[(&str, Value)]) -> String {
    let resource = |(kind, attributes): &(&str, Value)| json!({"mode": "managed", "type": kind, "name": "n", "instances": [{"attributes": attributes}]});
    let resources: Value = resources.iter().map(resource).collect();
    format!(
        "{:#}\n",
        json!({"version": 4, "serial": serial, "lineage": "one", "resources": resources})
    )
}

/// A fresh secret, with characters that JSON, URLs and XML each escape.
pub fn password() -> String {
    format!("P<{}&w%", statekeep_seal::random_hex::<8>().unwrap())
}

/// One key of each item of a list.
pub fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}
