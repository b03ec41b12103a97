//! Long lists, narrow rights, and addresses that lead nowhere.

use std::collections::BTreeSet;

use serde_json::json;
use statekeep_db::sql;

use super::{crawl, links};
use crate::support::*;

on_both_databases!(
    the_tree_reaches_every_state_that_the_viewer_may_see_and_no_other,
    the_log_is_filtered_and_its_chain_checked,
    a_folders_events_and_alerts_are_those_of_the_whole_list,
    the_chart_counts_secrets_that_are_found_at_once
);
with_tools!(
    no_role_is_offered_a_link_that_refuses_it_or_told_of_another_folder,
    a_review_of_2000_changes_is_paged_and_filtered_and_hides_no_kind_of_risk,
    what_cannot_be_read_lowers_no_count_and_is_marked_while_it_is_stored
);

fn states_in_tree(caller: &Caller, start: &str) -> BTreeSet<String> {
    let mut browser = Browser::signed_in(caller);
    let mut seen = BTreeSet::new();
    let mut ahead = vec![start.to_owned()];
    while let Some(address) = ahead.pop() {
        if seen.insert(address.clone()) && !address.starts_with("/ui/state") {
            let page = browser.open(&address).is(200).body;
            ahead.extend(
                links(&page)
                    .filter(|link| link.starts_with("/ui/?") || link.starts_with("/ui/state?")),
            );
        }
    }
    seen.iter()
        .filter_map(|address| Some(address.strip_prefix("/ui/state?path=")?.into()))
        .collect()
}

fn the_tree_reaches_every_state_that_the_viewer_may_see_and_no_other(db: Db) {
    let server = Server::in_process(db, "");
    let mut paths =
        BTreeSet::from(["big", "big-x", "big.x/a", "big/0/deep", "z_z"].map(String::from));
    paths
        .extend((0..60).map(|n| format!("big/{n}")).chain((0..30).map(|n| format!("team{n}/a/b"))));
    for path in &paths {
        server.admin().write(path, &state(1)).is(200);
    }
    assert_eq!(states_in_tree(&server.admin(), "/ui/"), paths);
    for (name, glob) in [("one", "big/**"), ("two", "team7/**"), ("three", "*/a/*")] {
        let parsed: statekeep_api::Glob = glob.parse().unwrap();
        let expected: BTreeSet<_> =
            paths.iter().filter(|path| parsed.matches(&path.parse().unwrap())).cloned().collect();
        let viewer = server.token(name, &format!("audit:{glob}"));
        for start in ["/ui/", "/ui/?find="] {
            assert_eq!(states_in_tree(&viewer, start), expected, "{glob} from {start}");
        }
    }
    let found = |query: &str| states_in_tree(&server.admin(), &format!("/ui/?{query}")).len();
    assert_eq!(found("find=g/"), 61);
    let mut browser = Browser::signed_in(&server.admin());
    for (wanted, rows) in [("TEAM2", 11), ("_", 1), ("%25", 0), ("a&folder=team2", 1)] {
        let page = browser.open(&format!("/ui/?find={wanted}")).is(200).body;
        assert_eq!(page.matches("class=\"leaf\"").count(), rows, "{wanted}");
    }

    // More than a page of paths that have no state, and then a new one.
    (0..30).for_each(|n| drop(server.admin().lock(&format!("new/{n}"), "id", APPLY).is(200)));
    server.admin().write("new/state", &state(1)).is(200);
    assert_eq!(found("find=new"), 1);
}

fn a_folders_events_and_alerts_are_those_of_the_whole_list(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    let stranger = server.token("stranger", "read:other/**");
    for n in 0..260 {
        admin.lock(&format!("wide/{n}"), "id", APPLY).is(200);
        let path = ["a/b/x", "a/b", "a/b-c", "a/b/y/z", "a/c"][n % 7 % 5];
        admin.write(path, &state(n as i64 + 1)).is(200);
    }
    stranger.read("a/b/absent").is(403);
    server.database.execute(sql("INSERT INTO alerts (id, kind, path, topic, message, raised_at)
        SELECT 1000 + 4 * seq + n, 'drift', path, '', '', 0 FROM audit_events,
            (SELECT 0 AS n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3) AS copies"));
    for (route, list) in [
        ("audit/events?", "events"),
        ("audit/events?since=2020-01-01T00:00:00Z&", "events"),
        ("alerts?", "alerts"),
        ("alerts?all=true&", "alerts"),
    ] {
        let all = |filter: &str| {
            let mut items = Vec::new();
            let mut after = String::new();
            loop {
                let address = format!("/api/v1/{route}limit=40{filter}{after}");
                let page = admin.send("GET", &address, "").is(200).json();
                items.extend(page[list].as_array().unwrap().clone());
                let Some(next) = page["next"].as_str() else { return items };
                after = format!("&after={next}");
            }
        };
        let whole = all("");
        for glob in ["a/b/**", "a/*", "wide/**", "none/**"] {
            let parsed: statekeep_api::Glob = glob.parse().unwrap();
            let is_in = |path: &str| parsed.matches(&path.parse().unwrap());
            let mut expected = whole.clone();
            expected.retain(|item| item["path"].as_str().is_some_and(is_in));
            assert_eq!(expected.is_empty(), glob == "none/**");
            assert_eq!(all(&format!("&path={glob}")), expected, "{route}{glob}");
        }
    }
}

fn the_chart_counts_secrets_that_are_found_at_once(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    let in_each_path = |serial, count| {
        std::thread::scope(|threads| {
            for n in 0..12 {
                let admin = &admin;
                let path = format!("dev/{n}");
                let secret = |_| ("aws_db_instance", json!({"password": password()}));
                let content = state_with(serial, &Vec::from_iter((0..count).map(secret)));
                threads.spawn(move || {
                    admin.write(&path, &content).is(200);
                    admin.cli(&format!("secrets list {path}")).ok();
                });
            }
        });
    };
    for (serial, count, total) in [(1, 2, "and 24 now"), (2, 1, "and 12 now")] {
        in_each_path(serial, count);
        for address in ["/ui/secrets", "/ui/secrets?path=dev/*"] {
            Browser::signed_in(&admin).open(address).says(total);
        }
    }
}

fn no_role_is_offered_a_link_that_refuses_it_or_told_of_another_folder() {
    let team = Team::start(Db::Sqlite);
    team.change(&team.root(Client::OpenTofu, "resource \"terraform_data\" \"a\" {}"));
    for (path, upstream) in [("hidden/a", "prod/b"), ("prod/b", "hidden/a")] {
        let reads =
            json!({"config": {"value": {"address": format!("http://host/outputs/{upstream}")}}});
        let content = state_with(
            1,
            &[
                ("terraform_remote_state", reads),
                ("aws_db_instance", json!({"password": password()})),
            ],
        );
        team.admin
            .send(
                "POST",
                &format!("/api/v1/imports?path={path}&source=s&standing=current"),
                &content,
            )
            .is(200);
        team.admin.write(path, &state(0)).is(409);
    }
    team.admin.cli("secrets list").ok();
    Browser::signed_in(&team.admin)
        .open("/ui/")
        .says("<code>prod/b</code> reads <code>hidden/a</code>");
    Browser::signed_in(&team.server.token("chart", "audit:prod/**"))
        .open("/ui/secrets")
        .says("1 at most, and 1 now");
    for role in statekeep_api::Role::ALL {
        let pages = crawl(&mut Browser::signed_in(
            &team
                .server
                .token(&role.to_string().replace("admin", "root"), &format!("{role}:prod/**")),
        ));
        // Its own state does name the other.
        let mut others = pages.iter().filter(|(address, _)| !address.contains("/diff"));
        assert_eq!(others.find(|(_, page)| page.contains("hidden/")), None, "{role}");
    }
}

fn the_log_is_filtered_and_its_chain_checked(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    let reader = server.token("reader", "read:busy/**");
    admin.write("busy/a", &state(1)).is(200);
    admin.write("busy-not", &state(1)).is(200);
    reader.read("quiet/a").is(403);
    (0..1050).for_each(|_| drop(reader.read("busy/a").is(200)));
    let count = |filter: &str| {
        admin.json(&format!("audit list {filter}"))["events"].as_array().unwrap().len()
    };
    let filters = [
        "--path 'busy/**'",
        "--path 'quiet/**'",
        "--since 1h --action read",
        "--outcome denied",
        "--action token",
        "--until 1h",
    ];
    assert_eq!(filters.map(count), [1051, 1, 1051, 1, 2, 0]);

    let mut browser = Browser::signed_in(&admin);
    browser
        .open("/ui/audit?outcome=denied&actor=&since=1h")
        .says("quiet/a")
        .says("not verified here yet");
    browser.open("/ui/audit?since=soon").is(400).says("Write a time as").says("value=\"soon\"");
    let verify = |browser: &mut Browser| {
        browser.open("/ui/audit");
        browser.page = browser.page.split_once("<main").unwrap().1.into();
        browser.submit(&[]).is(200).body
    };
    assert_eq!(verify(&mut browser).matches(">verified<").count(), 2);
    let edit = |seq| {
        server.database.execute(
            sql("UPDATE audit_events SET body = replace(body, 'reader', 'nobody') WHERE seq = $1")
                .bind(seq),
        )
    };
    edit(20);
    assert_has(&verify(&mut browser), "event 20 was edited");
    edit(1000);
    browser.open("/ui/audit").says("event 1000 was edited");
}

fn a_review_of_2000_changes_is_paged_and_filtered_and_hides_no_kind_of_risk() {
    let team = Team::start(Db::Sqlite);
    let code = |count| {
        format!(
            "resource \"terraform_data\" \"many\" {{\ncount = {count}\nprovisioner \"local-exec\" {{ command = \"true\" }}\n}}"
        )
    };
    let id = team.plan(&team.root(Client::OpenTofu, &code(2000)), "");
    let mut browser = Browser::signed_in(&team.approver);
    let address = format!("/ui/review?id={id}");
    let mut changes = BTreeSet::new();
    for page in 1..=20 {
        let page = browser
            .open(&format!("{address}&page={page}"))
            .says("of 2000")
            .says("1995 more of the kind provisioner")
            .body;
        changes.extend(
            page.split("class=\"change\"")
                .skip(1)
                .map(|change| change.split("</summary>").next().unwrap().to_owned()),
        );
    }
    assert_eq!(changes.len(), 2000);
    browser.open(&format!("{address}&find=[199&action=create")).says("leaves 11 of 2000 changes");
    let chromium = Chromium::start(&team.server.url);
    chromium.become_screen(360, "light");
    assert_eq!(chromium.open(&address).sign_in(&team.approver.token).flaws(), [""; 0]);
    chromium.follow("Next").says("101 to 200 of 2000").follow("Approve").says("1 of 1");
}

#[test]
fn a_new_server_gives_the_next_command_and_a_wrong_address_is_never_no_state() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    let mut browser = Browser::signed_in(&server.admin());
    for (address, next) in [
        ("/", "statekeep run"),
        ("/ui/plans", "statekeep plan"),
        ("/ui/health", "statekeep backup create"),
    ] {
        browser.open(address).is(200).says(next);
    }
    browser.open("/ui/nowhere").is(404).says("Go to the overview");
    browser.open("/ui/review?id=0").is(404).says("There is no plan 0");
    admin.send("GET", "/", "").is(400);
    admin.send("GET", "/ui/nowhere", "").is(303);
    Browser::new(&server.url, None).open(&format!("/ui/example?token={}", admin.token)).is(401);
    assert!(!browser.page.contains("Example data"));
}

fn what_cannot_be_read_lowers_no_count_and_is_marked_while_it_is_stored() {
    let server = Server::start(Db::Postgres);
    let admin = server.admin();
    let mut browser = Browser::signed_in(&server.admin());
    let content = |serial| {
        state_with(
            serial,
            &[("aws_db_instance", json!({"password": "Example-7f3a9c1e", "x": "?"}))],
        )
    };
    let deep = |serial| content(serial).replace("\"?\"", &("[".repeat(200) + &"]".repeat(200)));
    let mut is_marked = || {
        admin.cli("secrets list a");
        browser.open("/ui/secrets").says("and 1 now").body.contains("could not be read")
    };
    admin.write("a", &content(2)).is(200);
    admin.write("a", &deep(1)).is(409);
    assert!(is_marked());
    admin.cli("quarantine discard a 1 --reason r --yes").ok();
    assert!(!is_marked());
    admin.write("a", &deep(3)).is(200);
    assert!(is_marked());
}
