//! Making the fixtures of a new format. Those of an earlier one are never made again.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use statekeep_seal::provider::{FileKey, RootKeys};
use statekeep_seal::{Envelope, Kind, OwnerKind, Slot, StateKey};

use crate::support::*;

pub const SLOT: Slot = Slot { owner_kind: OwnerKind::Version, path: "a", number: 1 };
/// What they answer does not depend on the time.
const QUESTIONS: [&str; 11] = [
    "states",
    "states/versions?path=dev/a",
    "states/content?path=dev/a&version=1",
    "states/content?path=dev/a&version=2",
    "states/content?path=dev/a",
    "states/content?path=prod/network",
    "quarantine",
    "quarantine/content?path=dev/a&id=1",
    "secrets",
    "runs",
    "audit/public-key",
];

pub fn root_keys(folder: &Path) -> RootKeys {
    super::write_root_key(&folder.join("root.key"));
    RootKeys::new(Arc::new(FileKey(folder.join("root.key"))), Vec::new())
}

/// Versions, a purge, a retired and a live secret, a refused write, a lock, a run and a plan.
pub fn fill(server: Server) -> (Team, Root) {
    let team = Team::of(server);
    let version = |serial| {
        state_with(
            serial,
            &[("aws_db_instance", json!({"password": format!("Example-only-{serial}-7f3a9c")}))],
        )
    };
    (1..=2).for_each(|serial| drop(team.admin.write("dev/a", &version(serial)).is(200)));
    team.admin.cli("secrets purge dev/a --retired --reason example --yes").ok();
    team.admin.write("dev/a", &version(3)).is(200);
    team.admin.write("dev/a", &state(1)).is(409);
    team.admin.lock("dev/a", "held", APPLY).is(200);
    let root = team.root(Client::OpenTofu, "resource \"terraform_data\" \"a\" { input = 1 }");
    team.change(&root);
    root.write("main.tf", "resource \"terraform_data\" \"a\" { input = 2 }");
    team.plan(&root, "");
    (team, root)
}

#[tokio::main(flavor = "current_thread")]
async fn envelope() -> Value {
    let folder = tempfile::tempdir().unwrap();
    let roots = root_keys(folder.path());
    let state_key = StateKey::generate().unwrap();
    let store_key = roots.new_store_key().await.unwrap();
    let (envelope, key) = Envelope::seal(Kind::State, state(1).as_bytes()).unwrap();
    json!({
        "root_key": store_key.root_key, "store_key": hex::encode(&store_key.bytes),
        "state_key": hex::encode(state_key.wrap_under(&roots.open(&store_key).await.unwrap(), SLOT.path).unwrap()),
        "content_key": hex::encode(state_key.wrap_content_key(&key, SLOT).unwrap()),
        "id": envelope.id, "chunk": hex::encode(&envelope.chunks[0]), "content": state(1),
    })
}

#[test]
#[ignore = "it adds the fixtures of a new format"]
fn add_fixtures_with_tools() {
    let folder = (1..)
        .map(|number| super::fixtures().join(format!("format-{number}")))
        .find(|it| !it.exists())
        .unwrap();
    for (db, name) in [(Db::Sqlite, "sqlite"), (Db::Postgres, "postgres")] {
        let mut server = super::server(db);
        let folder = folder.join(name);
        std::fs::create_dir_all(&folder).unwrap();
        let save = |name: &str, content: &[u8]| std::fs::write(folder.join(name), content).unwrap();
        server.up();
        let (Team { mut server, admin, .. }, _) = fill(server);
        let answer = |route: &str| {
            (route.to_owned(), admin.send("GET", &format!("/api/v1/{route}"), "").is(200).json())
        };
        let mut answers = Map::from_iter(QUESTIONS.map(answer));
        answers
            .extend([answer(&format!("runs/show?id={}", text(&answers["runs"]["runs"][0]["id"])))]);
        save("answers.json", format!("{:#}\n", Value::from(answers)).as_bytes());
        save("audit.jsonl", admin.cli("audit export").ok().stdout.as_bytes());
        // Without the command's word of where it was put.
        save(
            "backup",
            &admin.request("GET", "/api/v1/backups/archive").send().unwrap().bytes().unwrap(),
        );
        server.stop();
        let database = match &server.database {
            Database::Sqlite(file) => std::fs::read(file).unwrap(),
            Database::Postgres { url, .. } => {
                finish(isolated(tool("postgresql/bin/pg_dump")).args(["--no-owner", url]))
                    .ok()
                    .stdout
                    .into()
            }
        };
        save("database.zst", &zstd::encode_all(&*database, 19).unwrap());
    }
    std::fs::write(folder.join("envelope.json"), format!("{:#}\n", envelope())).unwrap();
}
