//! A copy of the database, the data folder or the log gives nothing away.

use std::io::Read;

use statekeep_server::store::sql;

use crate::support::*;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const NAME: &str = "quokka_ledger_credential";

on_both_databases!(an_applied_password_is_nowhere_at_rest);

fn holds(bytes: &[u8], needle: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(needle)
}

/// Looks in the bytes, in what their hex runs decode to, and in every zstd frame of either.
fn reveals(bytes: &[u8], needle: &str) -> bool {
    let runs = bytes.split(|byte| !byte.is_ascii_hexdigit()).filter(|run| run.len() >= 32);
    let decoded: Vec<Vec<u8>> = runs.filter_map(|run| hex::decode(run).ok()).collect();
    decoded.iter().map(Vec::as_slice).chain([bytes]).any(|layer| {
        let mut frames = (0..layer.len()).filter(|start| layer[*start..].starts_with(&ZSTD_MAGIC));
        holds(layer, needle)
            || frames.any(|start| {
                let mut inflated = Vec::new();
                // What came out before a break in the frame still counts.
                let _ = zstd::Decoder::new(&layer[start..])
                    .unwrap()
                    .single_frame()
                    .read_to_end(&mut inflated);
                holds(&inflated, needle)
            })
    })
}

fn at_rest(server: &Server) -> Vec<Vec<u8>> {
    let files = std::fs::read_dir(server.data("")).unwrap();
    let mut copies: Vec<Vec<u8>> =
        files.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    if let Database::Postgres { url, .. } = &server.database {
        copies.push(
            finish(isolated(tool("postgresql/bin/pg_dump")).arg(url))
                .ok()
                .says("audit_events")
                .stdout
                .into(),
        );
    }
    copies.push(server.log().into());
    copies
}

fn an_applied_password_is_nowhere_at_rest(db: Db) {
    let mut server = Server::start(db);
    let (admin, writer) = (server.admin(), server.token("ci", "write:**"));
    let root = Root::new(
        Client::Terraform1_15,
        Via::Run,
        &writer,
        &format!("resource \"random_password\" \"{NAME}\" {{\n length = 40\n special = false\n}}"),
    );
    root.tf(Root::APPLY).ok();
    let stored = admin.read(Root::PATH);
    let password = stored.json()["resources"][0]["instances"][0]["attributes"]["result"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(password.len(), 40);

    // Every other way in which content passes through the server.
    writer.write(&format!("{}?ID=ended", Root::PATH), &format!("{} ", stored.body)).is(409);
    writer.write(Root::PATH, &stored.body[..stored.body.len() - 5]).is(400);
    root.tf("destroy -auto-approve").ok();
    for version in [1, 2] {
        let restored = admin
            .cli(&format!("state restore {} --version {version} --reason r --yes", Root::PATH))
            .ok();
        assert!(!restored.stderr.contains(&password));
    }
    admin.cli("verify").ok();

    let mut copies = at_rest(&server);
    copies.push(admin.cli("audit export").ok().stdout.into());
    server.stop();
    copies.extend(at_rest(&server));
    for needle in [&password, NAME, "random_password", &writer.token] {
        assert!(!copies.iter().any(|copy| reveals(copy, needle)), "{needle} is at rest");
    }

    // The same store with its content only compressed: a byte search misses it, and this one does not.
    let unsealed = zstd::bulk::compress(stored.body.as_bytes(), 1).unwrap();
    server.database.execute(sql("UPDATE chunks SET data = $1").bind(unsealed));
    let copies = at_rest(&server);
    for needle in [&password, NAME] {
        assert!(!copies.iter().any(|copy| holds(copy, needle)));
        assert!(copies.iter().any(|copy| reveals(copy, needle)));
    }
}
