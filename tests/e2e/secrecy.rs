//! A copy of the database, the data folder or the log gives nothing away.

use statekeep_db::sql;

use crate::support::*;

on_both_databases!(with_tools: an_applied_password_is_nowhere_at_rest);

const NAME: &str = "quokka_ledger_credential";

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
    let admin = server.admin();
    let writer = server.token("ci", "write:**");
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
    admin.cli("secrets list").ok().says(NAME);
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
