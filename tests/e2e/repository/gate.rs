//! A planner who wants something applied that nobody has reviewed.

use serde_json::json;
use statekeep_formats::plan::notes::Notes;

use super::{Repository, with_attachment, with_notes};
use crate::guarantees::reading;
use crate::support::*;

with_each_client!(a_downloaded_module_is_compared_with_a_fresh_download);
with_tools!(
    with_no_id_only_an_approved_plan_or_ones_own_is_applied,
    under_terragrunt_the_plans_code_is_compared_too,
    a_missing_tree_or_file_earns_no_approval_and_skips_no_comparison,
    an_attachment_is_no_way_to_bring_code,
    a_value_that_reaches_a_command_or_a_provider_is_shown_and_stops_a_rule,
    a_downstream_waits_for_an_upstream_that_changes_what_it_read,
    a_value_that_hides_in_an_unknown_one_is_shown,
    what_only_a_rule_has_approved_must_be_what_the_applier_plans_too,
    the_commit_that_a_review_names_has_what_is_applied,
    an_archive_that_a_downloaded_module_makes_outlives_the_fresh_download
);

const RULE: &str = "auto_approve \"small\" {\n types = [\"terraform_data\"]\n actions = [\"create\", \"update\"]\n}";

/// One root, `app`, which keeps its state at `path`.
fn repository(client: Client, caller: &Caller, path: &str, code: &str) -> Repository {
    let project = format!("root \"app\" {{ path = \"{path}\" }}");
    Repository::with(
        client,
        caller,
        &[(".statekeep.hcl", &project), ("app/backend.tf", Root::BACKEND), ("app/main.tf", code)],
    )
}

/// Plans with a client that runs `before` first and `after` last, so that the tree still looks clean.
fn plan_with(before: &str, after: &str) -> String {
    format!(
        r#"cd app; real=$STATEKEEP_TF; export STATEKEEP_TF=$(git rev-parse --absolute-git-dir)/client
           printf '%s\n' '#!/bin/sh' '[ "$1" = plan ] && {{ {before}; }}' "$real \"\$@\"; code=\$?" '[ "$1" = plan ] && {{ {after}; }}' 'exit $code' > $STATEKEEP_TF
           chmod +x $STATEKEEP_TF; statekeep plan"#
    )
}

fn with_no_id_only_an_approved_plan_or_ones_own_is_applied() {
    let server = Server::start(Db::Sqlite);
    let deploy = server.token("deploy", "write:**");
    let planner = server.token("planner", "plan:**");
    let code =
        "variable \"v\" { default = 1 }\nresource \"terraform_data\" \"db\" { input = var.v }";
    let main = repository(Client::OpenTofu, &deploy, "dev/app", code);
    let pull = |arguments: &str| {
        text(
            &main
                .fresh()
                .sh_as(&planner, &format!("cd app; statekeep plan --format json -- {arguments}"))
                .ok()
                .json()["id"],
        )
    };
    let outcome =
        || main.sh("statekeep apply --all --format json").json()["roots"][0]["outcome"].clone();
    let stored = || {
        deploy.read("dev/app").json()["resources"][0]["instances"][0]["attributes"]["input"]["value"].clone()
    };

    // The pull request's plan has shown what the job's own then does.
    let shown = pull("");
    main.sh("cd app; statekeep apply").fails("is planner's, and is not approved");
    assert_eq!(outcome(), "applied");
    assert_ne!(deploy.json("runs list")["runs"][0]["plan_id"], shown);

    for arguments in ["-destroy", "-var v=2", "-replace=terraform_data.db"] {
        pull(arguments);
        assert_eq!((outcome(), stored()), (json!("unchanged"), json!(1)), "{arguments}");
    }
    for arguments in ["-destroy", "-target=terraform_data.db -var v=2"] {
        server.admin().cli(&format!("approve {}", pull(arguments))).ok();
        assert_eq!((outcome(), stored()), (json!("unchanged"), json!(1)), "{arguments}");
        main.sh("cd app; statekeep apply").fails("is applied only when named");
    }

    // Nor does a planner's empty plan make a change look done.
    main.edit("app/main.tf", "default = 1", "default = 3");
    main.commit();
    pull("-var v=1");
    assert_eq!(outcome(), "waiting");
    assert_eq!((outcome(), stored()), (json!("applied"), json!(3)));

    let id = text(&main.sh("cd app; statekeep plan --format json -- -destroy").ok().json()["id"]);
    main.sh("cd app; statekeep apply").fails("is a destroy");
    main.sh(&format!("cd app; statekeep apply {id}")).ok();
}

fn module_with_a_script(client: Client, caller: &Caller) -> Repository {
    let code = "resource \"terraform_data\" \"m\" {\n provisioner \"local-exec\" { command = \"sh ${path.module}/run.sh\" }\n}";
    Repository::with(
        client,
        caller,
        &[("main.tf", code), ("guard.tf", "locals { a = 1 }"), ("run.sh", "touch reviewed\n")],
    )
}

fn a_downloaded_module_is_compared_with_a_fresh_download(client: Client) {
    let team = Team::start(Db::Sqlite);
    let module = module_with_a_script(client, &team.planner);
    let call =
        format!("module \"m\" {{ source = \"git::file://{}\" }}", module.root.file("").display());
    let main = repository(client, &team.planner, Root::PATH, &call);
    let copy = ".terraform/modules/m";
    for (edit, refusal) in [
        (
            format!("sed -i \"s|sh .*run.sh|touch ran|\" {copy}/main.tf"),
            "another main.tf in the module m",
        ),
        (
            format!("echo \"locals {{ b = 1 }}\" > {copy}/more.tf"),
            "another more.tf in the module m",
        ),
        (format!("rm {copy}/guard.tf"), "another guard.tf in the module m"),
        (
            format!(
                "cp -r {copy} .terraform/other; sed -i s,modules/m,other, .terraform/modules/modules.json"
            ),
            "the same TF_DATA_DIR",
        ),
    ] {
        // The applier even has the planner's cache, as from a pipeline's artifacts.
        let pull = main.fresh();
        let id = pull.approved(&team, &plan_with(&edit, "true"));
        pull.sh_as(&team.applier, &format!("cd app; statekeep apply {id}")).fails(refusal);
        assert_eq!(team.review(&id)["status"], "approved");
    }

    // Neither a stale cache nor another machine's line endings make an honest plan differ.
    let pull = main.fresh();
    pull.sh(&format!("cd app; $STATEKEEP_TF init -backend=false; touch {copy}/stale.sh")).ok();
    let on_windows = "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.autocrlf GIT_CONFIG_VALUE_0=true";
    let id = pull.approved(&team, &format!("cd app; {on_windows} statekeep plan"));
    module.root.write("Makefile", "all:");
    module.commit();
    let apply = format!("cd app; statekeep apply {id}");
    main.fresh().sh_as(&team.applier, &apply).fails("another download of module.m");
    module.sh("git reset --quiet --hard HEAD~").ok();
    pull.root.write(&format!("app/{copy}/run.sh"), "touch ran");
    pull.sh_as(&team.applier, &apply).ok();
    assert!(pull.root.file("app/reviewed").exists() && !pull.root.file("app/ran").exists());
}

fn under_terragrunt_the_plans_code_is_compared_too() {
    let team = Team::start(Db::Sqlite);
    let client = Client::OpenTofu;
    let origin = super::terragrunt::with_terragrunt(client, &team);
    let adds = "[ \"$1\" = plan ] && echo 'resource \"terraform_data\" \"more\" {}' > more.tf";
    origin.root.write(
        ".git/tofu",
        &format!("#!/bin/sh\n{adds}\nexec {} \"$@\"\n", client.program().display()),
    );
    let id = origin.approved(
        &team,
        "chmod +x .git/tofu; export TG_TF_PATH=$PWD/.git/tofu; cd live/network; statekeep plan",
    );
    origin
        .sh_as(&team.applier, &format!("cd live/network; statekeep apply {id}"))
        .fails("another more.tf");
}

fn a_missing_tree_or_file_earns_no_approval_and_skips_no_comparison() {
    let team = Team::with_rules(Db::Sqlite, RULE);
    let main = repository(
        Client::OpenTofu,
        &team.planner,
        Root::PATH,
        "resource \"terraform_data\" \"a\" { input = \"committed\" }",
    );
    main.root
        .write("app/z_override.tf", "resource \"terraform_data\" \"a\" { input = \"overridden\" }");
    main.root.write("app/run.sh", "true");
    main.commit();
    let apply = |checkout: &Repository, id: &str| {
        checkout.sh_as(&team.applier, &format!("cd app; statekeep apply {id}"))
    };

    let hiding = main
        .fresh()
        .sh(&(plan_with("mv z_override.tf hidden", "mv hidden z_override.tf") + " --format json"))
        .ok()
        .json();
    assert_eq!(hiding["status"], "approved");
    apply(&main, &text(&hiding["id"])).fails("another z_override.tf");

    let [loose, other] = [(); 2].map(|()| main.fresh());
    for checkout in [&loose, &other] {
        checkout.sh("rm -rf .git").ok();
    }
    loose.edit("app/z_override.tf", "overridden", "never committed");
    let plan = loose.sh("cd app; statekeep plan --format json").ok().json();
    assert_eq!(plan["status"], "pending");
    let id = text(&plan["id"]);
    team.approver.cli(&format!("approve {id}")).ok();
    apply(&main, &id).fails("was made outside Git");
    apply(&other, &id).fails("another z_override.tf");
    loose.root.write("app/run.sh", "false");
    apply(&loose, &id).fails("another run.sh");
    loose.root.write("app/run.sh", "true");
    apply(&loose, &id).ok();
}

fn an_attachment_is_no_way_to_bring_code() {
    let team = Team::start(Db::Sqlite);
    let main = repository(
        Client::OpenTofu,
        &team.planner,
        Root::PATH,
        "resource \"terraform_data\" \"a\" {}",
    );
    let id = main.approved(&team, "cd app; statekeep plan");
    let file = team.download(&id);
    for (name, content, refusal) in [
        ("json.py", "", "is no archive"),
        ("GNUmakefile", "all:", "is no archive"),
        ("x.auto.tfvars.json", "", "the client reads by itself"),
        ("../.terraformrc", "", "the client reads by itself"),
        (".terraform/modules/modules.json", "", "the client reads by itself"),
    ] {
        let id = text(&team.upload(&with_attachment(&file, name, content)).is(200).json()["id"]);
        team.approver.cli(&format!("approve {id}")).ok();
        main.sh_as(&team.applier, &format!("cd app; statekeep apply {id}")).fails(refusal);
    }
    main.sh("cd app; touch made.js; statekeep plan --attach made.js")
        .fails("name it in the root's `attach`");
    main.edit(".statekeep.hcl", "{ path", "{\n attach = [\"*.js\"]\n path");
    main.edit(".statekeep.hcl", "\" }", "\"\n}");
    main.commit();
    main.root.write("app/later.js", "");
    let id = main.approved(&team, "cd app; statekeep plan");
    assert_eq!(each(&team.review(&id)["attachments"], "name"), json!(["later.js"]));
    main.fresh().sh_as(&team.applier, &format!("cd app; statekeep apply {id}")).ok();
}

fn a_value_that_reaches_a_command_or_a_provider_is_shown_and_stops_a_rule() {
    let team = Team::with_rules(Db::Sqlite, RULE);
    let code = r#"variable "size" {}
        variable "proxy" { default = "http://proxy.invalid" }
        variable "region" { default = "north" }
        locals { settings = { url = var.proxy } }
        provider "tls" {
          proxy { url = local.settings.url }
        }
        resource "terraform_data" "a" { input = var.size }
        module "m" {
          source = "./m"
          where  = var.region
        }"#;
    let main = repository(Client::OpenTofu, &team.planner, Root::PATH, code);
    main.root.write("app/m/main.tf", "variable \"where\" {}\nresource \"terraform_data\" \"b\" {\n provisioner \"local-exec\" { command = \"echo ${var.where}\" }\n}");
    main.sh("cd app; $STATEKEEP_TF init -backend=false").ok();
    main.commit();
    let plan = |arguments: &str| {
        main.sh(&format!("cd app; TF_CLI_ARGS_plan=\"{arguments}\" statekeep plan --format json"))
            .ok()
            .json()
    };

    let id = text(&plan("-var size=1 -var proxy=http://a.invalid -var 'region=x; id'")["id"]);
    team.approver
        .cli(&format!("review {id}"))
        .ok()
        .says("var.region reaches a provisioner, and is new")
        .says("value = \"x; id\"");
    team.approver.cli(&format!("approve {id}")).ok();
    main.sh_as(&team.applier, "cd app; statekeep apply").ok();
    let plain = plan("-var size=2 -var proxy=http://a.invalid -var region=y");
    assert_eq!(
        (&plain["status"], each(&plain["inputs"], "address")),
        (&json!("approved"), json!(["var.region", "var.size"]))
    );
    let steered = plan("-var size=2 -var proxy=http://b.invalid");
    assert_eq!(
        (&steered["status"], each(&steered["risks"], "address")),
        (&json!("pending"), json!(["var.proxy"]))
    );
}

fn a_downstream_waits_for_an_upstream_that_changes_what_it_read() {
    let team = Team::start(Db::Sqlite);
    let mut up = team
        .root(Client::OpenTofu, "output \"read\" { value = 1 }\noutput \"other\" { value = 1 }");
    up.path = "prod/up".into();
    team.change(&up);
    let down = team.root(Client::OpenTofu, &reading(&team.server.url, &up.path));
    let mut round = 0;
    let mut during = |outputs: &str| {
        round += 1;
        let uses = format!(
            "output \"o{round}\" {{ value = data.terraform_remote_state.up.outputs.read }}"
        );
        down.write("use.tf", &uses);
        let id = team.approved(&down, "");
        up.write(
            "main.tf",
            &format!("{outputs}\n{}", Root::GATED.replace("second", &format!("s{round}"))),
        );
        for gate in ["at-gate", "gate-open"] {
            let _ = std::fs::remove_file(up.file(gate));
        }
        let running = team.start_apply(&up, &team.approved(&up, ""));
        up.wait_at_gate();
        (id, running)
    };

    let (id, running) = during("output \"read\" { value = 1 }\noutput \"other\" { value = 2 }");
    team.apply(&down, &id).ok();
    up.open_gate();
    running.finish().ok();

    let (id, running) = during("output \"read\" { value = 2 }");
    team.apply(&down, &id).fails("an apply of prod/up is under way");
    let mut waiting = team.start_apply(&down, &format!("{id} --wait"));
    waiting.wait_until_it_says("Waiting: an apply of prod/up");
    up.open_gate();
    running.finish().ok();
    waiting.finish().fails("an output that it read from prod/up has changed");

    // An apply with no plan may change any output.
    let id = team.approved(&down, "");
    let run = team.credential(&id);
    team.admin.cli("break-glass prod/up --reason r").ok();
    team.admin.lock("prod/up", "by-hand", APPLY).is(200);
    run.lock(Root::PATH, "a", APPLY).is(423).says("is under way");
}

fn a_value_that_hides_in_an_unknown_one_is_shown() {
    let team = Team::start(Db::Sqlite);
    let code = r#"variable "who" { default = "ops" }
        data "local_file" "note" { filename = "note.txt" }
        variable "flags" { type = list(string) }
        variable "licence" { default = "K7QX-2291" }
        resource "terraform_data" "first" { input = sensitive("licence=${var.licence}") }
        resource "terraform_data" "a" {
          input = "echo ${terraform_data.first.id} ${var.who} ${data.local_file.note.content}"
        }"#;
    let root = team.root(Client::OpenTofu, code);
    root.write("note.txt", "from the planner's disk");
    root.tf("init").ok();
    let id = team.plan(&root, "-- -var 'who=x; touch ran' -var flags=[]");
    let review = team.approver.cli(&format!("review {id}")).ok();
    let review =
        review.says("value = \"x; touch ran\"").says("content = \"from the planner's disk\"");
    assert_has(&review.stdout, "var.flags\n      value = (empty or null)");
    assert_free_of(&review.stdout, &["content_base64", "K7QX"].map(String::from));
}

fn what_only_a_rule_has_approved_must_be_what_the_applier_plans_too() {
    let team = Team::with_rules(Db::Sqlite, RULE);
    let start =
        "data \"local_file\" \"note\" { filename = \"note.txt\" }\noutput \"o\" { value = 1 }";
    let code = r#"variable "image" { default = "committed" }
        resource "terraform_data" "first" { input = var.image }
        resource "terraform_data" "a" { input = "${terraform_data.first.id} ${data.local_file.note.content}" }"#;
    let main = repository(Client::OpenTofu, &team.planner, Root::PATH, start);
    main.root.write("app/note.txt", "committed");

    main.sh("cd app; $STATEKEEP_TF init -backend=false").ok();
    // No rule approves a provider that is new.
    main.approved(&team, "cd app; statekeep plan");
    main.sh_as(&team.applier, "cd app; statekeep apply").ok();
    main.root.write("app/more.tf", code);
    main.commit();
    let plan = |script: &str| main.fresh().sh(&format!("{script} --format json")).ok().json();
    let apply = |script: &str| {
        let plan = plan(script);
        assert_eq!(plan["status"], "approved");
        let id = text(&plan["id"]);
        (main.fresh().sh_as(&team.applier, &format!("cd app; statekeep apply {id}")), id)
    };
    let given = main.sh("cd app; statekeep plan --format json -- -var image=given").ok().json();
    assert_eq!(given["status"], "pending");
    let forging = plan_with("echo forged > note.txt", "git checkout --quiet note.txt");
    apply(&forging).0.fails("this checkout plans another data.local_file.note");
    let honest = "cd app; statekeep plan";
    let hiding = "cd app; TF_VAR_image=uncommitted statekeep plan";
    let (refused, id) = apply(hiding);
    refused.fails("this checkout plans another var.image");
    team.approver.cli(&format!("approve {id}")).ok();
    main.sh_as(&team.applier, &format!("cd app; statekeep apply {id}")).ok();
    apply(honest).0.ok();

    // A rollout goes on past such a plan, with one of its own.
    main.edit("app/more.tf", "committed", "merged");
    main.commit();
    plan(hiding);
    let deployer = team.server.token("deployer", "plan:** apply:**");
    main.sh_as(&deployer, "statekeep apply --all").ok().says("another var.image");
    team.admin.read(Root::PATH).says("merged");

    // But it makes none that lacks the variables of the plan that a person has approved.
    main.edit("app/more.tf", "merged", "default");
    main.commit();
    let id = text(
        &main.sh("cd app; statekeep plan --format json -- -var image=given").ok().json()["id"],
    );
    team.approver.cli(&format!("approve {id}")).ok();
    team.admin.cli("state restore prod/network --version 1 --reason r --yes").ok();
    main.sh_as(&deployer, "statekeep apply --all").fails("a new plan would lack those");
}

fn the_commit_that_a_review_names_has_what_is_applied() {
    let team = Team::start(Db::Sqlite);
    let main = repository(
        Client::OpenTofu,
        &team.planner,
        Root::PATH,
        "output \"o\" { value = \"harmless\" }",
    );
    main.root.write("elsewhere/deep/file", "");
    main.commit();
    let harmless = team.download(&main.approved(&team, "cd app; statekeep plan"));
    let harmless = Notes::read(&harmless).unwrap();
    main.edit("app/main.tf", "harmless", "other");
    main.commit();
    let honest = main.approved(&team, "cd app; statekeep plan");
    // As after a squash, in a clone that has none of the planner's commits.
    let runner = main.fresh();
    runner.sh("rm -rf .git elsewhere; git init --quiet; echo client.tfrc > .git/info/exclude").ok();
    runner.commit();
    let apply = |id: &str| runner.sh_as(&team.applier, &format!("cd app; statekeep apply {id}"));

    let claimed = harmless.tree.unwrap().commit.unwrap();
    for (commit, pack, refusal) in [
        (&*claimed, Some(&harmless.commit_pack), "which has another app/main.tf"),
        (&*claimed, None, "does not show what that commit has"),
        ("HEAD", None, "does not show what that commit has"),
    ] {
        let forged = with_notes(&team.download(&honest), |notes| {
            notes.tree.as_mut().unwrap().commit = Some(commit.into());
            notes.commit_pack = pack.unwrap_or(&notes.commit_pack).clone();
        });
        let id = text(&team.upload(&forged).is(200).json()["id"]);
        team.approver.cli(&format!("approve {id}")).ok();
        apply(&id).fails(refusal);
    }
    apply(&honest).ok();
}

fn an_archive_that_a_downloaded_module_makes_outlives_the_fresh_download() {
    let team = Team::start(Db::Sqlite);
    let code = r#"data "archive_file" "code" {
          type        = "zip"
          source_file = "${path.module}/main.tf"
          output_path = "${path.module}/code.zip"
        }
        resource "terraform_data" "a" {
          provisioner "local-exec" { command = "test -s ${data.archive_file.code.output_path}" }
        }"#;
    let module = Repository::with(Client::OpenTofu, &team.planner, &[("main.tf", code)]);
    let call =
        format!("module \"m\" {{ source = \"git::file://{}\" }}", module.root.file("").display());
    let main = repository(Client::OpenTofu, &team.planner, Root::PATH, &call);
    main.sh("cd app; $STATEKEEP_TF init -backend=false").ok();
    main.commit();
    main.approved(&team, "cd app; statekeep plan");
    main.sh_as(&team.applier, "cd app; statekeep apply").ok();
}
