//! The files in `deploy/`, before the tools that read them.

use serde_json::json;

use crate::support::*;

with_tools!(
    systemd_takes_the_unit_and_its_command_starts_a_server,
    the_prometheus_rules_name_real_metrics_and_follow_a_real_server
);

const RULES: &str = include_str!("../../deploy/prometheus-rules.yml");

fn systemd_takes_the_unit_and_its_command_starts_a_server() {
    let mut server = Server::new(Db::Sqlite);
    let unit = include_str!("../../deploy/statekeep.service")
        .replace("/usr/local/bin/statekeep", env!("CARGO_BIN_EXE_statekeep"))
        .replace("/var/lib/statekeep", "data")
        .replace("/etc/statekeep", server.folder.path().to_str().unwrap());
    std::fs::write(server.file("statekeep.service"), &unit).unwrap();
    need("systemd-analyze");
    let checked =
        finish(isolated("systemd-analyze").arg("verify").arg(server.file("statekeep.service")))
            .ok();
    assert!(!checked.stderr.contains("statekeep.service"), "{}", checked.stderr);

    let command = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    std::fs::create_dir(server.file("data-keys")).unwrap();
    server.configure(&format!("listen = \"{}\"", server.address));
    server.up_with(&mut server.beside(command.split_once(' ').unwrap().1));
    server.admin().cli("whoami").ok();
    assert!(server.file("data-keys/root.key").exists() && !server.data("root.key").exists());
}

fn the_prometheus_rules_name_real_metrics_and_follow_a_real_server() {
    let mut server = Server::with_config(Db::Sqlite, "key_cache = \"2s\"");
    server.admin().read("a").is(404);
    let metrics = server.admin().send("GET", "/metrics", "").body;
    let words = RULES.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    words
        .filter(|word| word.starts_with("statekeep_"))
        .for_each(|name| assert_has(&metrics, &format!("\n{name}")));

    let address = free_address();
    let file = server.file("prometheus.yml");
    let settings = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/prometheus-rules.yml")],
        "scrape_configs": [{"job_name": "statekeep", "static_configs": [{"targets": [server.address]}]}],
    });
    std::fs::write(file, settings.to_string()).unwrap();
    let mut command = isolated(tool("prometheus/bin/prometheus"));
    let mut process = Running::start(
        command
            .arg(format!("--web.listen-address={address}"))
            .args(["--storage.tsdb.path=tsdb"])
            .current_dir(&server.folder),
    );
    process.wait_until_it_says("Server is ready");
    let prometheus = Caller::new(&format!("http://{address}"), "");
    let await_alerts = |names: &[&str]| {
        wait_for(&format!("the alerts {names:?}"), || {
            let rules =
                &prometheus.send("GET", "/api/v1/rules", "").json()["data"]["groups"][0]["rules"];
            let rules = rules.as_array().unwrap();
            let active = rules
                .iter()
                .filter(|rule| rule["state"] != "inactive")
                .map(|rule| text(&rule["name"]));
            rules.iter().all(|rule| rule["health"] == "ok")
                && active.eq(names.iter().map(|name| format!("Statekeep{name}")))
        });
    };
    await_alerts(&["BackupOld", "RehearsalOld"]);
    server.admin().cli(&format!("backup create {}", server.file("b").display())).ok();
    std::fs::remove_file(server.data("root.key")).unwrap();
    await_alerts(&["KeyUnavailable", "RehearsalOld"]);
    server.stop();
    await_alerts(&["Down"]);
}
