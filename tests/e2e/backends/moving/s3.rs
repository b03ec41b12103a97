use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{TRAPPED, applied, assert_clean_here, assert_clean_there, retire, run, version};
use crate::backends::s3::{BUCKET, boto, put};
use crate::backends::{Variables, leaky, lock_record};
use crate::support::*;

with_tools!(
    a_hundred_and_fifty_states_move_in_and_back_out,
    each_trouble_is_named_and_the_other_states_go_on,
    an_import_that_is_killed_leaves_no_old_head_and_resumes,
    the_closing_commands_take_the_secrets_away_and_stop_a_forgotten_pipeline,
    an_export_overwrites_nothing_that_it_should_not_and_keeps_a_lock_table_right,
    a_later_run_knows_what_an_earlier_one_left,
    an_export_that_is_killed_in_an_old_lineage_is_finished_by_the_next
);

const LOCAL: &str = "use_path_style = true\nskip_credentials_validation = true\nskip_requesting_account_id = true\n";

fn backend(key: &str) -> String {
    format!(
        "terraform {{\nbackend \"s3\" {{\nbucket = \"states\"\nkey = \"{key}\"\nuse_lockfile = true\n{LOCAL}}}\n}}\n"
    )
}

/// Every version and delete marker.
fn listing(aws: &Variables) -> String {
    let all = "pages = s3.get_paginator('list_object_versions').paginate(Bucket='states')\n\
               print([(it['Key'], it['VersionId']) for page in pages for it in page.get('Versions', []) + page.get('DeleteMarkers', [])])";
    boto(aws, all).stdout
}

fn a_hundred_and_fifty_states_move_in_and_back_out() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(Db::Sqlite);
    let (_minio, aws) = minio(folder.path());
    let admin = server.admin();
    boto(&aws, BUCKET);
    applied(Client::OpenTofu, &aws, &backend("estate/app/terraform.tfstate"));
    // 148 more with the same real history, 24 of them in a workspace, under lineages of their own.
    let copies = "def history(key):
    versions = s3.list_object_versions(Bucket='states', Prefix=key)['Versions']
    return [s3.get_object(Bucket='states', Key=key, VersionId=it['VersionId'])['Body'].read() for it in reversed(versions) if it['Key'] == key]
for prefix, count in (('', 124), ('env:/blue/', 24)):
    states = [json.loads(it) for it in history(prefix + 'estate/app/terraform.tfstate')]
    for n in range(count):
        for state in states + [{**states[-1], 'serial': 10 + extra} for extra in range(4)]:
            s3.put_object(Bucket='states', Key=f'{prefix}estate/s{n}.tfstate', Body=json.dumps({**state, 'lineage': f'{prefix}{n}'}))";
    boto(&aws, copies);
    let before = listing(&aws);

    let dry = run(&admin, &aws, "import s3://states/estate/ prod --dry-run")
        .ok()
        .says("Nothing was changed");
    dry.says("env:/blue/estate/s23.tfstate: it is the workspace blue");
    assert_eq!(admin.json("state list")["states"], json!([]));
    let said = run(&admin, &aws, "import s3://states/estate/ prod")
        .ok()
        .says("backend \"http\" {}")
        .says("read each back");
    assert_eq!(said.stderr.matches("`terraform.workspace` is always").count(), 25);
    assert_eq!(admin.json("state list")["states"].as_array().unwrap().len(), 150);
    assert_eq!(listing(&aws), before);
    let history = admin.json("state history prod/s7")["versions"].as_array().unwrap().clone();
    assert_eq!(each(&json!(history), "serial"), json!([1, 2, 3, 10, 11, 12, 13]));
    let dates = "print(json.dumps([it['LastModified'].timestamp() for it in reversed(s3.list_object_versions(Bucket='states', Prefix='estate/s7.tfstate')['Versions'])]))";
    for (version, date) in history.iter().zip(boto(&aws, dates).json().as_array().unwrap()) {
        let authored: statekeep_api::Time = text(&version["authored_at"]).parse().unwrap();
        assert_eq!(
            (authored.micros(), &version["lineage"]),
            ((date.as_f64().unwrap() * 1e6).round() as i64, &json!("7"))
        );
    }
    let events = || admin.json("audit list --action import")["events"].clone();
    let so_far = events();
    run(&admin, &aws, "import s3://states/estate/ prod --no-secrets")
        .ok()
        .says("Imported 0 versions");
    assert_eq!(events(), so_far);

    let mut trapped = Root::new(Client::OpenTofu, Via::Run, &admin, TRAPPED);
    trapped.path = "prod/app/blue".into();
    trapped.tf("plan").ok().says("must be replaced");
    let samples =
        [("app", "default"), ("app/blue", "blue"), ("s123", "default"), ("s23/blue", "blue")];
    for ((name, workspace), client) in
        samples.into_iter().zip([Client::OpenTofu, Client::Terraform1_15].into_iter().cycle())
    {
        assert_clean_here(client, &admin, &format!("prod/{name}"), workspace);
    }

    let exported =
        run(&admin, &aws, "export prod/ s3://states/back/ --history --format json").ok().json();
    let mut keys = aws.clone();
    keys.retain(|(name, _)| !name.contains("ENDPOINT"));
    assert_clean_there(Client::OpenTofu, &keys, &text(&exported["backend"]), "default");
    for (name, workspace) in samples {
        assert_clean_there(
            Client::Terraform1_15,
            &aws,
            &backend(&format!("back/{name}.tfstate")),
            workspace,
        );
    }
    run(&admin, &aws, "export prod/ s3://states/back/ --history").ok().says("Exported 0 versions");
    // What came out is what went in, byte for byte.
    run(&admin, &aws, "import s3://states/back again --no-secrets").ok();
    for path in each(&admin.json("state list")["states"], "path")
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|path| path.as_str()?.strip_prefix("prod/"))
    {
        assert!([1, 3].iter().all(|number| version(&admin, &format!("prod/{path}"), *number)
            == version(&admin, &format!("again/{path}"), *number)));
        assert_eq!(
            admin.read(&format!("prod/{path}")).body,
            admin.read(&format!("again/{path}")).body
        );
    }
}

fn outcome<'a>(report: &'a Value, key: &str) -> &'a Value {
    report["states"]
        .as_array()
        .unwrap()
        .iter()
        .find(|state| state["name"] == format!("s3://states/{key}"))
        .unwrap()
}

fn each_trouble_is_named_and_the_other_states_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(Db::Postgres);
    let (_minio, aws) = minio(folder.path());
    let admin = server.admin();
    let history = |key: &str, versions: &[&str]| -> String {
        let step = |content: &&str| {
            if *content == "-" {
                format!("s3.delete_object(Bucket='states', Key='{key}')\n")
            } else {
                put(key, content)
            }
        };
        versions.iter().map(step).collect()
    };
    let one = &*state(1);
    let two = &*state(2);
    let other = &*state_of("other", 1, &["b"]);
    let objects = [
        history("sound.tfstate", &[one, two]),
        history("locked.tfstate", &[one, two]) + &put("locked.tfstate.tflock", &lock_record()),
        history("deleted.tfstate", &[one, "-"]),
        history("revived.tfstate", &[one, "-", two]),
        history("gap.tfstate", &[one, "", "{cut", two]),
        history("broken.tfstate", &[one, "{cut"]),
        history("relined.tfstate", &[two, other]),
        history("a b.tfstate", &[one]),
        history("twin.tfstate", &[one]) + &history("twin/terraform.tfstate", &[two]),
        history("taken.tfstate", &[one]),
        history("bare", &[one]) + &put("notes.txt", "hello"),
    ];
    boto(&aws, &(BUCKET.to_owned() + &objects.concat()));
    admin.write("in/taken", other).is(200);

    let import = || run(&admin, &aws, "import s3://states in --format json").exits(2);
    let report = import().says("not a state, and left where it is: s3://states/notes.txt").json();
    for (key, list, cause) in [
        ("locked.tfstate", "problems", "locked by user@runner"),
        ("deleted.tfstate", "warnings", "a delete marker is its latest version"),
        ("revived.tfstate", "warnings", "a delete marker; the state was written again"),
        ("gap.tfstate", "problems", "it is empty"),
        ("gap.tfstate", "problems", "its JSON is malformed"),
        ("broken.tfstate", "problems", "its current version is not a state"),
        ("relined.tfstate", "warnings", "the lineage changes here, from one to other"),
        ("a b.tfstate", "problems", "not a state path"),
        ("twin.tfstate", "problems", "another state would go to in/twin"),
        ("taken.tfstate", "problems", "has a state already"),
    ] {
        assert_has(&outcome(&report, key)[list].to_string(), cause);
    }
    for (path, content) in [
        ("sound", two),
        ("revived", two),
        ("gap", two),
        ("relined", other),
        ("taken", other),
        ("bare", one),
    ] {
        assert_eq!(admin.read(&format!("in/{path}")).body, content, "{path}");
    }
    admin.read("in/deleted").is(410);
    for path in ["in/locked", "in/broken"] {
        admin.read(path).is(423).says("is being imported");
        admin.send("GET", &format!("/outputs/{path}"), "").is(423);
        admin.lock(path, "id", PLAN).is(423);
        run(&admin, &aws, &format!("export {path} s3://states/out/")).fails("is being imported");
    }
    assert!(
        !report["retire"].to_string().contains("retire locked")
            && !report["retire"].to_string().contains("retire gap")
    );

    boto(
        &aws,
        &(history("locked.tfstate.tflock", &["-"])
            + &put("sound.tfstate", &state(3))
            + &put("gap.tfstate", &state(3))),
    );
    admin.write("in/gap", &state(9)).is(200);
    admin.cli("state restore in/broken --version 1 --reason 'the last sound one' --yes").ok();
    let report = import().json();
    assert_eq!(outcome(&report, "deleted.tfstate")["versions"], 0);
    assert_has(&outcome(&report, "gap.tfstate")["problems"].to_string(), "the source's differs");
    assert_eq!(
        ["sound", "locked", "gap"].map(|path| admin.serials(&format!("in/{path}"))),
        [json!([1, 2, 3]), json!([1, 2]), json!([1, 2, 9])]
    );
    admin.read("in/broken").is(200);
    admin.read("in/deleted").is(410);
    run(&admin, &aws, "import s3://states/typo/ in").fails("there is no state at the source");
    run(&server.token("writer", "write:**"), &aws, "import s3://states/sound.tfstate mine")
        .fails("takes the role operate");
}

fn an_import_that_is_killed_leaves_no_old_head_and_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(Db::Sqlite);
    let (_minio, aws) = minio(folder.path());
    let admin = server.admin();
    let many = format!(
        "for n in range(1, 401): s3.put_object(Bucket='states', Key='app', Body={}.replace('777', str(n)))",
        json!(state(777))
    );
    boto(&aws, &(BUCKET.to_owned() + &many));
    let stored = || {
        admin.send("GET", "/api/v1/states/status?path=app", "").json()["version"]
            .as_i64()
            .unwrap_or(0)
    };
    for signal in [Signal::SIGKILL, Signal::SIGINT] {
        let before = stored();
        let import = Running::start(admin.command("import s3://states/app app").envs(aws.clone()));
        wait_for("some versions", || stored() > before + 3);
        import.signal(signal);
        assert_ne!(import.finish().code, 0);
        admin.read("app").is(423);
    }
    run(&admin, &aws, "import s3://states/app app --no-secrets").ok();
    assert_eq!(
        (admin.serials("app"), admin.read("app").body),
        (json!(Vec::from_iter(1..=400)), state(400))
    );
}

fn the_closing_commands_take_the_secrets_away_and_stop_a_forgotten_pipeline() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(Db::Sqlite);
    let secret = password();
    let (_minio, aws) = minio(folder.path());
    let admin = server.admin();
    boto(
        &aws,
        &[
            BUCKET,
            &put("app.tfstate", &leaky(1, &secret)),
            &put("app.tfstate", &leaky(2, &secret)),
            &put("app.tfstate2", &state(1)),
        ]
        .concat(),
    );
    let said = run(&admin, &aws, "import s3://states/app.tfstate app")
        .ok()
        .says("The source still holds 1 secret")
        .says("random_password.n.result");
    assert_free_of(&(said.stdout + &said.stderr), &[secret]);
    run(&admin, &aws, "scan s3://states/app.tfstate").exits(2);

    retire(
        &run(&admin, &aws, "import s3://states/app.tfstate app --format json").ok().json(),
        &aws,
    );
    run(&admin, &aws, "scan s3://states/app.tfstate").ok();
    assert_has(&listing(&aws), "app.tfstate2");
    for client in [Client::OpenTofu, Client::Terraform1_15] {
        let mut forgotten = Root::bare(client, Via::Own, &admin, &backend("app.tfstate"));
        forgotten.variables = aws.clone();
        forgotten.tf("init").fails("moved-to-statekeep");
    }
    run(&admin, &aws, "doctor s3://states/app.tfstate").exits(2).says("it was closed");
    run(&admin, &aws, "import s3://states/app.tfstate app").ok().says("it was closed");
    assert_eq!(admin.serials("app"), json!([1, 2]));
    run(&admin, &aws, "export app s3://states/app.tfstate").ok().says("Exported 1 version");
}

fn an_export_overwrites_nothing_that_it_should_not_and_keeps_a_lock_table_right() {
    let moto = Moto::start();
    let server = Server::start(Db::Sqlite);
    let aws = moto.variables();
    let admin = server.admin();
    let table = "s3.create_bucket(Bucket='flat', CreateBucketConfiguration={'LocationConstraint': 'eu-west-3'})
dynamodb.create_table(TableName='locks', BillingMode='PAY_PER_REQUEST', KeySchema=[{'AttributeName': 'LockID', 'KeyType': 'HASH'}], AttributeDefinitions=[{'AttributeName': 'LockID', 'AttributeType': 'S'}])\n";
    let held = format!(
        "dynamodb.put_item(TableName='locks', Item={})\n",
        json!({"LockID": {"S": "states/held"}, "Info": {"S": lock_record()}})
    );
    let stale = format!(
        "dynamodb.put_item(TableName='locks', Item={})\n",
        json!({"LockID": {"S": "states/older-md5"}, "Digest": {"S": "00"}})
    );
    let there = [
        ("older", state(1)),
        ("later", state(9)),
        ("same", state_of("one", 3, &["b"])),
        ("foreign", state_of("other", 1, &[])),
        ("notes", "hello".into()),
        ("held", state(1)),
    ];
    boto(
        &aws,
        &[
            BUCKET,
            table,
            &held,
            &stale,
            &there.each_ref().map(|(key, content)| put(key, content)).concat(),
        ]
        .concat(),
    );
    for serial in 1..=3 {
        admin.write("app", &state(serial)).is(200);
    }
    let export = |key: &str| {
        run(
            &admin,
            &aws,
            &format!("export app s3://{key} --history --backend-config dynamodb_table=locks"),
        )
    };
    let before = listing(&aws);
    for (key, cause) in [
        ("later", "it has serial 9"),
        ("same", "with other content"),
        ("foreign", "another lineage"),
        ("notes", "not a state"),
        ("held", "locked by user@runner"),
    ] {
        export(&format!("states/{key}")).fails(cause);
    }
    run(&admin, &aws, "import s3://states/held held --backend-config dynamodb_table=locks")
        .fails("locked by user@runner");
    assert_eq!(listing(&aws), before);
    export("states/older").ok().says("Exported 2 versions");
    run(&admin, &aws, "doctor s3://states/older --backend-config dynamodb_table=locks")
        .ok()
        .says("serial 3");
    export("flat/app").exits(2).says("turn versioning on");
    admin.lock("app", "id", APPLY).is(200);
    export("states/new").fails("app is locked by admin");
}

fn a_later_run_knows_what_an_earlier_one_left() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(Db::Sqlite);
    let (_minio, aws) = minio(folder.path());
    let admin = server.admin();
    let delete = |key: &str| format!("s3.delete_object(Bucket='states', Key='{key}')\n");
    let lock = |key: &str| put(&format!("{key}.tflock"), &lock_record());
    let import = |key: &str| {
        run(
            &admin,
            &aws,
            &format!(
                "import s3://states/{key} {} --no-secrets --format json",
                key.replace("env:/", "")
            ),
        )
    };
    let one = |key| put(key, &state(1));
    boto(
        &aws,
        &[
            BUCKET.into(),
            one("gap"),
            put("gap", "{cut"),
            put("gap", &state(3)),
            one("new"),
            lock("new"),
            one("old"),
            one("back"),
            delete("back"),
            one("env:/blue/e"),
        ]
        .concat(),
    );
    import("env:/blue/e").ok().says("it is the workspace blue");
    import("gap").exits(2);
    assert_eq!(import("gap").says("had to leave out 1 version").json()["retire"], json!([]));

    import("new").fails("locked by");
    admin.read("new").is(423);
    admin.cli("state delete new --reuse --yes").ok();
    admin.read("new").is(404);
    import("old").ok();
    boto(&aws, &(put("old", "{cut")));
    import("old").fails("stays on hold");
    admin.read("old").is(423);

    import("back").ok();
    admin.cli("state undelete back").ok();
    import("back").ok();
    admin.read("back").is(200);
    boto(&aws, &(put("back", &state(2)) + &delete("back")));
    import("back").ok();
    admin.read("back").is(410);
    boto(&aws, &put("back", &state(2)));
    import("back").ok();
    assert_eq!(admin.read("back").is(200).body, state(2));
}

fn an_export_that_is_killed_in_an_old_lineage_is_finished_by_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(Db::Sqlite);
    let (_minio, aws) = minio(folder.path());
    let admin = server.admin();
    boto(&aws, BUCKET);
    (1..=300).for_each(|serial| drop(admin.write("app", &state(serial)).is(200)));
    admin.cli("state delete app --reuse --yes").ok();
    admin.write("app", &state_of("new", 1, &[])).is(200);
    let line = "export app s3://states/app --history";
    let export = Running::start(admin.command(line).envs(aws.clone()));
    wait_for("some versions", || {
        admin.send("GET", "/api/v1/audit/events?action=state.read", "").json()["events"][4]
            .is_object()
    });
    export.signal(Signal::SIGKILL);
    assert_has(&listing(&aws), "app.tflock");
    run(&admin, &aws, line).ok();
    run(&admin, &aws, "import s3://states/app again --no-secrets").ok();
    assert_eq!(admin.serials("again"), admin.serials("app"));
}
