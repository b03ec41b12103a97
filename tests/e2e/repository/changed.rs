//! `--changed-since` and `drift` miss no change in silence.

use serde_json::json;

use super::Repository;
use crate::support::*;

with_tools!(
    each_way_in_which_a_root_depends_on_a_file_is_followed,
    a_root_that_is_gone_and_a_source_that_is_computed_are_named,
    a_root_with_a_computed_path_is_taken_until_watch_says_where_that_leads,
    drift_goes_by_the_plan_behind_a_wrapper_that_hides_the_exit_code
);

fn root_with(code: &str) -> String {
    format!("{}{code}\n", Root::BACKEND)
}

fn each_way_in_which_a_root_depends_on_a_file_is_followed() {
    let server = Server::start(Db::Sqlite);
    let roots = ["linked", "relinked", "named", "watching", "deleted", "varied", "apart"];
    let block = |name: &&str| {
        let watch = if *name == "watching" { "watch = [\"../scripts/*.sh\"]" } else { "" };
        format!("root \"{name}\" {{\n path = \"dev/{name}\"\n {watch}\n}}\n")
    };
    let module = |source: &str| root_with(&format!("module \"m\" {{ source = \"{source}\" }}"));
    let repository = Repository::with(
        Client::OpenTofu,
        &server.admin(),
        &[
            (".statekeep.hcl", &roots.iter().map(block).collect::<String>()),
            ("linked/main.tf", Root::BACKEND),
            ("shared/real.tf", "locals { a = 1 }\n"),
            ("relinked/main.tf", &module("../current")),
            ("v1/main.tf", ""),
            ("v2/main.tf", ""),
            (
                "named/main.tf",
                &root_with("output \"o\" { value = file(\"${path.module}/../texts/a.txt\") }"),
            ),
            ("texts/a.txt", "a"),
            ("watching/main.tf", Root::BACKEND),
            ("scripts/a.sh", ""),
            ("scripts/b.sh", ""),
            ("deleted/main.tf", &module("../module")),
            ("module/main.tf", ""),
            ("varied/main.tf", Root::BACKEND),
            ("apart/main.tf", Root::BACKEND),
            ("vars/a.tfvars", ""),
            ("README.md", ""),
        ],
    );
    repository.sh("ln -s real.tf shared/hop.tf && ln -s ../shared/hop.tf linked/vars.tf && ln -s v1 current").ok();
    repository.commit();
    let chosen = |change: &str, arguments: &str| {
        repository.sh(&format!("git checkout --quiet -B change main && {change}")).ok();
        repository.commit();
        let all = repository
            .sh(&format!("statekeep plan --changed-since main --format json {arguments}"))
            .json();

        [each(&all["plans"], "path"), each(&all["unplanned"], "path")]
    };
    for (change, planned) in [
        ("echo x > README.md", json!([])),
        ("echo 'locals { b = 2 }' >> shared/real.tf", json!(["dev/linked"])),
        ("ln -sfn ../v2/main.tf shared/hop.tf", json!(["dev/linked"])),
        ("ln -sfn v2 current", json!(["dev/relinked"])),
        ("echo b > texts/a.txt", json!(["dev/named"])),
        ("git rm --quiet scripts/b.sh", json!(["dev/watching"])),
    ] {
        assert_eq!(chosen(change, ""), [planned, json!([])], "{change}");
    }
    assert_eq!(chosen("git rm --quiet -r module", ""), [json!([]), json!(["dev/deleted"])]);
    let [all, _] = chosen("echo '# x' > vars/a.tfvars", "-- -var-file=../vars/a.tfvars");
    assert_eq!(all.as_array().unwrap().len(), roots.len());
}

fn a_root_that_is_gone_and_a_source_that_is_computed_are_named() {
    let server = Server::start(Db::Sqlite);
    let project = "root \"app\" { path = \"dev/app\" }\nroot \"old\" { path = \"dev/old\" }\n";
    let code = root_with(
        "locals { source = join(\"/\", [\"..\", \"m\"]) }\nmodule \"m\" { source = local.source }",
    );
    let files = [
        (".statekeep.hcl", project),
        ("app/main.tf", &code),
        ("m/main.tf", ""),
        ("old/main.tf", Root::BACKEND),
    ];
    let repository = Repository::with(Client::OpenTofu, &server.admin(), &files);
    repository
        .sh("cd old && statekeep plan && git checkout --quiet -b change && echo x > ../m/run.sh")
        .ok();
    repository.commit();
    let planned = repository
        .sh("statekeep plan --changed-since main --format json")
        .ok()
        .says("cannot be followed")
        .json();
    assert_eq!(planned["plans"][0]["checkout"]["places"], json!(["app", "m"]));

    repository.sh("git rm --quiet -r old").ok();
    for command in ["plan", "apply --wait --timeout 1s", "drift"] {
        let code = repository.sh(&format!("statekeep {command} --changed-since main")).exits(1);
        code.says("the root old is gone");
    }
    repository.edit(".statekeep.hcl", "root \"old\" { path = \"dev/old\" }", "");
    let comment =
        repository.sh("statekeep plan --changed-since main --format markdown").ok().stdout;
    assert_has(&comment, "no longer lists the root old for `dev/old`");
}

fn a_root_with_a_computed_path_is_taken_until_watch_says_where_that_leads() {
    let server = Server::start(Db::Sqlite);
    let code = root_with(
        "locals { env = \"dev\" }\noutput \"o\" { value = file(\"${path.module}/../${local.env}.json\") }",
    );
    let project = "root \"app\" {\n path = \"dev/app\"\n}";
    let files = [(".statekeep.hcl", project), ("app/main.tf", &code), ("dev.json", "1")];
    let repository = Repository::with(Client::OpenTofu, &server.admin(), &files);
    let planned = |change: &str| {
        repository.sh(change).ok();
        repository.commit();
        let all = repository.sh("statekeep plan --changed-since HEAD~ --format json").ok().json();
        [&all["plans"], &all["warnings"]].map(|it| it.as_array().unwrap().len())
    };
    assert_eq!(planned("echo 2 > dev.json"), [1, 1]);
    repository.edit(".statekeep.hcl", "\n}", "\n watch = [\"../*.json\"]\n}");
    repository.commit();
    assert_eq!([planned("echo 3 > dev.json"), planned("touch README.md")], [[1, 0], [0, 0]]);
}

fn drift_goes_by_the_plan_behind_a_wrapper_that_hides_the_exit_code() {
    let server = Server::start(Db::Sqlite);
    let mut root = Root::new(
        Client::OpenTofu,
        Via::Run,
        &server.admin(),
        "resource \"terraform_data\" \"a\" {}",
    );
    root.tf(Root::APPLY).ok();
    root.write(
        "wrapper",
        &format!("#!/bin/sh\n{} \"$@\"\nexit 0\n", root.client.program().display()),
    );
    finish(isolated("chmod").arg("+x").arg(root.file("wrapper"))).ok();
    root.variables.push(("STATEKEEP_TF", root.file("wrapper").display().to_string()));
    let encrypted = format!(
        "key_provider \"pbkdf2\" \"k\" {{ passphrase = \"{}\" }}\nmethod \"aes_gcm\" \"m\" {{ keys = key_provider.pbkdf2.k }}\nplan {{ method = method.aes_gcm.m }}",
        statekeep_seal::random_hex::<16>().unwrap()
    );
    for encryption in [None, Some(("TF_ENCRYPTION", encrypted))] {
        root.variables.extend(encryption);
        let failing = "resource \"terraform_data\" \"b\" {\n lifecycle {\n precondition {\n condition = terraform_data.a.id == \"\"\n error_message = \"no\"\n}\n}\n}";
        for (code, exit, result) in
            [("", 0, "clean"), ("output \"o\" { value = 1 }", 2, "changes"), (failing, 1, "error")]
        {
            root.write("more.tf", code);
            root.cli("drift prod/network").exits(exit);
            assert_eq!(server.admin().json("state status prod/network")["drift"]["result"], result);
        }
    }
}
