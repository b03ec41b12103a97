//! What people do in the console, in Chromium.

use serde_json::json;

use crate::support::*;

with_tools!(
    an_approver_follows_a_link_from_a_chat_on_a_phone_and_the_plan_applies,
    an_operator_breaks_a_lock_restores_a_version_and_takes_a_refused_write,
    without_the_role_nothing_is_offered_and_a_form_sent_anyway_is_refused
);

const CODE: &str = r#"resource "terraform_data" "a" { input = "first" }"#;

fn an_approver_follows_a_link_from_a_chat_on_a_phone_and_the_plan_applies() {
    let issuer =
        Issuer::start(json!({"sub": "u1", "email": "approver@example.com", "groups": ["leads"]}));
    let inbox = Inbox::start();
    let mut server = Server::start(Db::Postgres);
    server.restart_with(
        &[
            format!("public_url = \"{}\"\nprotect \"prod/**\" {{}}\n", server.url),
            format!(
                "alert \"chat\" {{\nurl = \"{}/chat\"\nkinds = [\"plan-waiting\"]\n}}\n",
                inbox.url
            ),
            issuer.block("staff", &format!("client_id = \"{CLIENT_ID}\"")),
            grant("leads", "staff", "groups = \"leads\"", "[\"approve\"]", ""),
        ]
        .concat(),
    );
    let team = Team::of(server);
    let root = team.root(Client::Terraform1_15, CODE);
    let id = team.plan(&root, "");
    wait_for("the notice", || !inbox.alerts("/chat").is_empty());
    let link = text(&inbox.alerts("/chat")[0]["url"]);
    team.planner.cli(&format!("review {id} --format markdown")).ok().says(&format!("(<{link}>)"));

    let chromium = Chromium::start(&team.server.url);
    chromium.become_screen(360, "dark");
    chromium
        .open(&link)
        .follow("Sign in with staff")
        .says("Plan for prod/network")
        .says("\"first\"");
    chromium.fill("Comment", &format!("Looks right{}to me", Chromium::ENTER));
    team.apply(&root, &id).fails("is not approved");
    chromium.press(Chromium::TAB);
    chromium
        .leave_by(|| chromium.press(Chromium::ENTER))
        .says("1 of 1")
        .says(&format!("statekeep apply {id}"));
    assert_eq!(
        team.apply(&root, &id).ok().json()["plan"]["approvals"][0]["comment"],
        "Looks right\nto me"
    );
    let page = chromium.follow("Plans").follow("prod/network").says("This plan was applied");
    page.says("Looks right\nto me");
    assert_eq!(chromium.evaluate("return document.cookie"), "");

    // Two plans from one version: the page of the second is open while the first applies.
    root.write("main.tf", &CODE.replace("first", "second"));
    let [first, second] = [(); 2].map(|()| team.plan(&root, ""));
    chromium.open(&format!("/ui/review?id={first}")).follow("Approve");
    chromium.open(&format!("/ui/review?id={second}"));
    team.apply(&root, &first).ok();
    chromium.follow("Approve").says("is stale");
    chromium.open(&format!("/ui/review?id={second}")).says("This plan is stale");
    assert_eq!(chromium.buttons(), json!([]));

    root.write("main.tf", "");
    let last = team.plan(&root, "");
    chromium
        .open("/")
        .follow("prod/network")
        .says("its block is gone")
        .fill("Comment", "Keep it")
        .follow("Reject…")
        .follow("Reject for good");
    team.apply(&root, &last).fails("said \"Keep it\"");
    team.admin.cli(&format!("token revoke --principal '{}#u1' --yes", issuer.url)).ok();
    chromium.follow("Plans").says("Sign in with staff");
}

/// Two versions, a refused write, and a lock.
fn troubled(admin: &Caller) {
    admin.write("dev/a", &state_of("one", 1, &["a"])).is(200);
    admin.write("dev/a", &state_of("one", 2, &["a", "b"])).is(200);
    admin.write("dev/a", &state_of("one", 2, &["a", "c"])).is(409);
    admin.lock("dev/a", "stuck", APPLY).is(200);
}

fn an_operator_breaks_a_lock_restores_a_version_and_takes_a_refused_write() {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let chromium = Chromium::start(&server.url);
    troubled(&admin);
    chromium
        .open("/")
        .sign_in(&server.token("on-call", "operate:dev/**").token)
        .follow("a")
        .follow("Lock");
    chromium
        .fill("Reason", "The runner is gone")
        .follow("Break the lock")
        .says("Nobody holds the lock")
        .says("needs a plan");
    assert_eq!(admin.lock_id("dev/a"), None);

    chromium
        .follow("History")
        .follow("Restore version 1")
        .says("would stop tracking 1 object")
        .says("thing.b");
    chromium.fill("Reason", "Undo").follow("Restore version 1").says("Version 3");
    assert_eq!(admin.read("dev/a").body, state_of("one", 3, &["a"]));

    // What was previewed against version 3 does not land on version 4.
    chromium.follow("Quarantine 1").follow("See what accepting it does");
    admin.cli("state restore dev/a --version 2 --reason meanwhile --yes").ok();
    chromium.fill("Reason", "Late").follow("Accept write 1").says("went from version 3 to 4");
    chromium
        .open("/ui/state/accept?path=dev/a&id=1")
        .fill("Reason", "Late")
        .follow("Accept write 1");
    admin.read("dev/a").says("id-c");

    chromium.follow("Alerts").unfold("Acknowledge").fill("Comment", "Known").follow("Acknowledge");
    let events = admin.json("audit list --actor on-call --outcome ok")["events"].take();
    let reasons =
        events.as_array().unwrap().iter().filter_map(|event| event["details"]["reason"].as_str());
    assert_eq!(Vec::from_iter(reasons), ["The runner is gone", "Undo", "Late", "Known"]);
    chromium.follow("Sign out").open("/ui/audit").says("A statekeep token");
}

fn without_the_role_nothing_is_offered_and_a_form_sent_anyway_is_refused() {
    let team = Team::start(Db::Sqlite);
    troubled(&team.admin);
    let id = team.plan(&team.root(Client::OpenTofu, CODE), "");
    let chromium = Chromium::start(&team.server.url);
    chromium
        .open(&format!("/ui/review?id={id}"))
        .sign_in(&team.server.token("auditor", "audit:**").token);
    chromium.says("You cannot approve it: that takes the role approve").says("No values are shown");
    assert_eq!(chromium.buttons(), json!([]));
    chromium.open("/ui/state/lock?path=dev/a").says("You cannot: it takes the role operate");
    chromium
        .open("/ui/state/restore?path=dev/a&version=1")
        .says("You may not do that")
        .follow("See your access")
        .says("audit on **");

    let reasoned = |more: &str| format!("path=dev/a&reason=r&{more}");
    let forms = [
        ("review/approve", format!("id={id}")),
        ("review/reject", format!("id={id}")),
        ("state/restore", reasoned("version=1")),
        ("state/lock", reasoned("id=stuck")),
        ("state/accept", reasoned("id=1")),
        ("state/discard", reasoned("id=1")),
        ("state/unfreeze", reasoned("")),
        ("alerts", "id=1".into()),
    ];
    let mut admin = Browser::signed_in(&team.admin);
    for (route, fields) in &forms {
        let send = format!("const form = document.forms[0]; form.action = '/ui/{route}';
            new URLSearchParams('{fields}').forEach((value, name) => form.append(Object.assign(document.createElement('input'), {{name, value}})));
            form.submit()");
        chromium
            .leave_by(|| drop(chromium.evaluate(&send)))
            .says("You may not do that")
            .says("that takes the role");
        // Nor does another site get through with the cookie of someone who may.
        let forged = Caller::new(&team.server.url, "").request("POST", &format!("/ui/{route}"));
        let cookie = format!("statekeep-session={}", admin.cookies["statekeep-session"]);
        Reply::to(forged.header("cookie", cookie).body(format!("{fields}&proof=guessed")))
            .is(403)
            .says("another site");
    }
    assert_eq!(team.review(&id)["approvals"], json!([]));
    assert_eq!(
        (team.admin.serials("dev/a"), team.admin.lock_id("dev/a")),
        (json!([1, 2]), Some("stuck".into()))
    );

    let own = team.admin.json("state edit dev/a rm thing.b");
    admin.open(&format!("/ui/review?id={}", text(&own["id"]))).says("a planner cannot approve");
}
