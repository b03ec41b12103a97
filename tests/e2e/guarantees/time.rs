//! A clock that jumps, and a job that kills the server.

use serde_json::json;
use statekeep_db::sql;

use super::alert_kinds;
use crate::support::*;

on_both_databases!(
    a_clock_that_jumps_ahead_and_back_removes_nothing_and_stops_nothing,
    a_job_that_keeps_dying_is_set_aside
);

fn a_clock_that_jumps_ahead_and_back_removes_nothing_and_stops_nothing(db: Db) {
    let mut server = Server::new(db);
    server.allow_clock_jump(365 * 24 * 3600);
    std::fs::create_dir(server.file("backups")).unwrap();
    // The second block has retention look every second, and shows when it has.
    server.configure(
        r#"retention "kept" {
             keep_for    = "90d"
             deleted_for = "30d"
           }
           retention "witness" { keep_for = "1s" }
           backup {
             to       = "backups"
             every    = "1s"
             keep_for = "30d"
           }"#,
    );
    server.up();
    let admin = server.admin();
    (1..=5).for_each(|serial| _ = admin.write("kept", &state(serial)).is(200));
    admin.cli("state delete kept --yes").ok();
    let backups = server.file("backups");
    let mut serial = 0;
    let mut wait_for_both_schedules = || {
        let before = backups.read_dir().unwrap().count();
        for _ in 0..2 {
            serial += 1;
            admin.write("witness", &state(serial)).is(200);
        }
        wait_for("retention", || admin.serials("witness") == json!([serial]));
        wait_for("two backups", || backups.read_dir().unwrap().count() >= before + 3);
    };
    wait_for_both_schedules();
    std::fs::write(server.file("ahead"), "").unwrap();
    wait_for_both_schedules();
    server.stop();
    server.up();
    wait_for_both_schedules();
    std::fs::remove_file(server.file("ahead")).unwrap();
    wait_for_both_schedules();

    assert_eq!(admin.serials("kept").as_array().unwrap().len(), 5);
    assert_eq!(admin.json("audit list --action backup.remove")["events"], json!([]));
    let metrics = admin.send("GET", "/metrics", "").body;
    let last =
        metrics.lines().find_map(|it| it.strip_prefix("statekeep_last_backup_timestamp_seconds "));
    assert!(last.unwrap().parse::<f64>().unwrap() <= now() as f64 + 1.0, "{last:?}");
    admin.cli("audit verify").ok();
}

fn a_job_that_keeps_dying_is_set_aside(db: Db) {
    let mut server = Server::start(db);
    let admin = server.admin();
    let holding =
        |serial| state_with(serial, &[("aws_db_instance", json!({"password": password()}))]);
    (1..=2).for_each(|serial| _ = admin.write("a", &holding(serial)).is(200));
    server.stop();
    // What three claims that never ended leave behind.
    server.database.execute(sql("DELETE FROM scans"));
    server.database.execute(sql("DELETE FROM jobs WHERE kind = 'scan'"));
    for kind in ["scan", "expire-plans"] {
        let job = sql(
            "INSERT INTO jobs (kind, subject, run_at, attempts, deaths) VALUES ($1, 'a', 0, 3, 3)",
        );
        server.database.execute(job.bind(kind));
    }
    server.up();
    wait_for("both alerts", || alert_kinds(&admin).matches("job-set-aside").count() == 2);
    admin.cli("alerts list").ok().says("`expire-plans`; it is tried again in 2m");
    admin.cli("secrets list a").says("version 1").says("the server died each time").says("1 live");
    server.stop();
    server.up();
    admin.send("GET", "/metrics", "").says("statekeep_failing_jobs 1");
}

#[test]
fn a_claim_counts_as_a_death_until_its_job_ends() {
    use statekeep_db::jobs;
    let mut server = Server::start(Db::Sqlite);
    server.stop();
    server.database.execute(sql("DELETE FROM jobs"));
    server
        .database
        .execute(sql("INSERT INTO jobs (kind, subject, run_at, attempts) VALUES ('k', '', 0, 0)"));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let store = server.database.open().await;
        let claim = async || jobs::claim(&store, std::time::Duration::ZERO).await.unwrap().unwrap();
        assert_eq!([claim().await.deaths, claim().await.deaths], [1, 2]);
        jobs::settle(&store, claim().await, Ok(Some(std::time::Duration::ZERO))).await.unwrap();
        assert_eq!(claim().await.deaths, 1);
    });
}

#[test]
fn a_write_under_a_clock_that_is_behind_makes_no_earlier_one_old() {
    let mut server = Server::start(Db::Sqlite);
    let admin = server.admin();
    for path in ["kept", "old"] {
        (1..=5).for_each(|serial| _ = admin.write(path, &state(serial)).is(200));
    }
    server
        .database
        .execute(sql("UPDATE versions SET stored_at = 1 WHERE version = 5 OR path = 'old'"));
    server.restart_with_weaker("retention \"**\" { keep_for = \"90d\" }");
    wait_for("retention", || admin.serials("old") == json!([5]));
    assert_eq!(admin.serials("kept").as_array().unwrap().len(), 5);
}
