//! Removing old versions and deleted states.

use serde_json::json;
use statekeep_db::sql;

use crate::support::*;

on_both_databases!(old_versions_go_and_the_head_stays, a_protected_path_waits_out_a_delay);

const DAY: i64 = 86_400_000_000;

fn write_five(admin: &Caller, path: &str) {
    (1..=5).for_each(|serial| drop(admin.write(path, &state(serial)).is(200)));
}

fn old_versions_go_and_the_head_stays(db: Db) {
    let mut server = Server::start(db);
    let admin = server.admin();
    for path in ["by/count", "by/age", "by/both", "by/lock", "unnamed", "zero"] {
        write_five(&admin, path);
    }
    admin.lock("by/lock", "held", APPLY).is(200);
    server.database.execute(
        sql("UPDATE versions SET stored_at = stored_at - $1 WHERE version < 4").bind(100 * DAY),
    );
    server.restart_with_weaker(
        r#"retention "by/count" { keep_versions = 2 }
        retention "by/lock" { keep_versions = 2 }
        retention "by/age" { keep_for = "90d" }
        retention "by/both" { keep_versions = 1 }
        retention "*/both" { keep_versions = 4 }
        retention "zero" { keep_for = "1s" }"#,
    );
    wait_for("the sweep", || admin.serials("zero") == json!([5]));
    assert_eq!(admin.serials("by/count"), json!([4, 5]));
    // Version 3 is old, but was the current one 90 days ago.
    assert_eq!(admin.serials("by/age"), json!([3, 4, 5]));
    assert_eq!(admin.serials("by/both"), json!([2, 3, 4, 5]));
    for path in ["unnamed", "by/lock"] {
        assert_eq!(admin.serials(path), json!([1, 2, 3, 4, 5]));
    }
    admin.unlock("by/lock", "held").is(200);
    wait_for("the unlocked path", || admin.serials("by/lock") == json!([4, 5]));

    admin
        .cli("state restore by/count --version 1 --reason r --yes")
        .fails("retention has removed version 1");
    assert_eq!(server.database.execute(sql("UPDATE chunks SET number = 0")), 17);
    admin.cli("verify").ok().says("17 versions");
    admin.cli("secrets list").ok();
    admin.cli("key rotate --reencrypt").ok().says("17 versions");
    server.database.execute(sql("UPDATE states SET first_version = 3 WHERE path = 'unnamed'"));
    admin.cli("verify").exits(2).says("no audit event says so");
}

fn a_protected_path_waits_out_a_delay(db: Db) {
    let mut server = Server::start(db);
    let admin = server.admin();
    for path in ["dev/a", "prod/gone", "prod/back"] {
        write_five(&admin, path);
        admin.cli(&format!("state delete {path} --yes")).ok();
    }
    server.restart_with_weaker("retention \"**\" { deleted_for = \"1s\" }\nprotect \"prod/**\" {}");
    let waiting = || each(&admin.json("retention list")["removals"], "path");
    wait_for("the schedule", || waiting() == json!(["prod/back", "prod/gone"]));
    admin.cli("alerts list prod/back").ok().says("`statekeep state undelete prod/back` keeps it");
    admin.cli("state undelete dev/a").fails("retention has removed dev/a");
    admin.cli("state undelete prod/back").ok();
    assert_eq!(waiting(), json!(["prod/gone"]));

    server.database.execute(sql("UPDATE removals SET due_at = due_at - $1").bind(7 * DAY));
    wait_for("the removal", || waiting() == json!([]));
    admin.cli("state undelete prod/gone").fails("retention has removed");
    assert_eq!(admin.serials("prod/back"), json!([1, 2, 3, 4, 5]));

    // The guard against starting empty by mistake outlives the state.
    assert_ne!(admin.read("dev/a").status, 404);
    admin.cli("state delete dev/a --reuse --yes").ok();
    admin.write("dev/a", &state(1)).is(200);
    assert_eq!(admin.serials("dev/a"), json!([1]));
    admin.cli("verify").ok().says("6 versions");
    admin.cli("secrets list").ok();
}
