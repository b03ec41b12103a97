use super::{applied, assert_clean_here, assert_clean_there, retire, run};
use crate::support::*;

with_tools!(workspaces_move_in_from_the_pg_backend);

fn workspaces_move_in_from_the_pg_backend() {
    let cluster = Cluster::start();
    let server = Server::start(Db::Sqlite);
    let Database::Postgres { url, .. } = cluster.database() else { unreachable!() };
    let admin = server.admin();
    let url = format!("{url}?sslmode=disable");
    let none = Vec::new();
    let root = applied(
        Client::Terraform1_15,
        &none,
        &format!(
            "terraform {{\nbackend \"pg\" {{\nconn_str = \"{url}\"\nschema_name = \"app\"\n}}\n}}\n"
        ),
    );
    let import = |more: &str| {
        run(
            &admin,
            &none,
            &format!("import {url} prod/app --backend-config schema_name=app {more}"),
        )
    };
    run(
        &admin,
        &none,
        &format!("import {} prod/app", url.replace("statekeep@", "statekeep:hunter2@")),
    )
    .fails("schema_name");

    root.write("gated.tf", Root::GATED);
    let apply = Running::start(&mut root.command(Root::APPLY));
    root.wait_at_gate();
    import("").exits(2).says("#app/blue: it is locked");
    root.open_gate();
    apply.finish().ok();
    std::fs::remove_file(root.file("gated.tf")).unwrap();
    root.tf(Root::APPLY).ok();
    import("").ok().says("Imported 1 version,").says("it is the workspace blue");
    root.assert_clean_plan();

    admin.cli(&format!("export prod/app/ {}", server.file("out").display())).ok();
    for (name, workspace) in [("", "default"), ("/blue", "blue")] {
        assert_clean_here(Client::Terraform1_5, &admin, &format!("prod/app{name}"), workspace);
        let local = format!(
            "terraform {{\nbackend \"local\" {{ path = \"{}{name}/terraform.tfstate\" }}\n}}",
            server.file("out").display()
        );
        assert_clean_there(Client::Terraform1_15, &none, &local, workspace);
    }
    retire(&import("--format json").ok().json(), &none);
    root.tf("plan").fails("moved-to-statekeep");
    run(&admin, &vec![("PG_SCHEMA_NAME", "app".into())], &format!("scan {url}")).ok();
}
