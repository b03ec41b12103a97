//! `check`, `providers` and `validate`. Each rule's own tests are its page's examples.

use serde_json::{Value, json};

use crate::support::*;

with_tools!(
    the_threshold_sets_the_exit_code_and_no_secret_is_quoted,
    a_provider_goes_from_unaudited_to_the_servers_allow_list,
    validate_runs_the_real_tools_and_passes_nothing_that_they_did_not_see,
    validate_quotes_no_password_and_owns_up_to_files_that_a_tool_skips
);

fn root(main: &str) -> Root {
    let root = Root::bare(Client::OpenTofu, Via::Run, &Caller::new("", ""), main);
    root.write("backend.tf", Root::BACKEND);
    root
}

fn the_threshold_sets_the_exit_code_and_no_secret_is_quoted() {
    let secret = password();
    let root = root("resource \"terraform_data\" \"a\" {\n  provisioner \"local-exec\" {}\n}\n");
    root.cli("check").exits(2).says("main.tf").says("provisioner").says("1 unknown");
    assert_eq!(
        each(&root.cli("check --severity high --format json").ok().json()["findings"], "line"),
        json!([2])
    );
    root.write("app/main.tf", &format!("terraform {{\n backend \"http\" {{\n address = \"https://u:{secret}@example.com\"\n }}\n}}\n"));
    root.write("app/broken.tf", &format!("locals {{ a = \"{secret}"));
    for format in ["text", "json", "sarif"] {
        let shown = root
            .cli(&format!("check app --format {format}"))
            .exits(2)
            .says("literal-credentials")
            .says("app/broken.tf");
        assert_free_of(&(shown.stdout + &shown.stderr), std::slice::from_ref(&secret));
    }
    root.cli("check absent").fails("absent");
    root.cli("check --base main").fails("needs a Git checkout");
}

fn a_provider_goes_from_unaudited_to_the_servers_allow_list() {
    let root = root(
        "terraform {\n required_providers {\n dns = { source = \"Acme/dns\", version = \"~> 2.0\" }\n }\n}\n",
    );
    let lock = |version: &str, hash: &str| {
        root.write(".terraform.lock.hcl", &format!("provider \"registry.opentofu.org/acme/dns\" {{\n version = \"{version}\"\n hashes = [\"zh:{hash}\"]\n}}"));
    };
    lock("2.1.0", "ab");
    root.cli("check").exits(2).says("it is not in the register");
    root.cli("providers audit acme/other").fails("no lock file here has acme/other");
    root.cli("providers audit acme/dns").ok().says("Started 1 audit");
    root.cli("providers audit acme/dns").ok().says("already");
    root.cli("check").exits(2).says("its audit lacks auditor, fallback");

    let blank = std::fs::read_to_string(root.file(".statekeep-providers.hcl")).unwrap();
    let answer = |until: &str| {
        root.write(
            ".statekeep-providers.hcl",
            &blank.replacen("\"\"", &format!("\"{until}\""), 1).replace("\"\"", "\"seen\""),
        )
    };
    answer("2020-01-31");
    root.cli("providers list").ok().says("ran out on 2020-01-31");
    assert!(!root.cli("providers allow-list").ok().stdout.contains("acme"));
    answer("2999-01-31");
    root.cli("check").ok();
    let component = &root.cli("providers list --format cyclonedx").ok().json()["components"][0];
    assert_eq!(
        json!([component["name"], component["version"], component["hashes"][0]["content"]]),
        json!(["dns", "2.1.0", "ab"])
    );
    Server::with_config(
        Db::Sqlite,
        &Team::config(&root.cli("providers allow-list").ok().says("zh:ab").stdout),
    );

    for (version, hash, cause) in [
        ("2.2.0", "ab", "version 2.2.0 was not audited"),
        ("2.1.0", "cd", "a package that was not audited"),
    ] {
        lock(version, hash);
        root.cli("check").exits(2).says(cause);
    }
}

const CLEAN: &str =
    "terraform {\n  required_version = \">= 1.6\"\n}\n\noutput \"sum\" {\n  value = 1 + 1\n}\n";
const TEST: &str = "run \"adds\" {\n  assert {\n    condition     = output.sum == 2\n    error_message = \"Wrong.\"\n  }\n}\n";

fn with_tools(root: &mut Root, tools: &[&str]) {
    let folders: Vec<String> =
        tools.iter().map(|name| tool(&format!("{name}/bin")).display().to_string()).collect();
    let offline = [
        "TRIVY_SKIP_CHECK_UPDATE",
        "TRIVY_SKIP_VERSION_CHECK",
        "TRIVY_DISABLE_TELEMETRY",
        "TFLINT_DISABLE_VERSION_CHECK",
        "CKV_SKIP_PACKAGE_UPDATE_CHECK",
    ];
    root.variables = offline
        .map(|name| (name, "true".into()))
        .into_iter()
        .chain([("PATH", folders.join(":") + ":/nonexistent")])
        .collect();
}

/// The steps that did not pass, each with its status.
fn outcome(report: Value) -> String {
    let steps = report["steps"].as_array().unwrap().iter().filter(|it| it["status"] != "passed");
    steps
        .map(|it| format!("{} {}", text(&it["step"]), text(&it["status"])))
        .collect::<Vec<_>>()
        .join(", ")
}

fn validate_runs_the_real_tools_and_passes_nothing_that_they_did_not_see() {
    let mut root = root(CLEAN);
    root.write("main.tftest.hcl", TEST);
    let validate = |root: &Root, more: &str, code| {
        outcome(root.cli(&format!("validate --format json {more}")).exits(code).json())
    };
    with_tools(&mut root, &[]);
    assert_eq!(validate(&root, "", 1), "tflint missing, security missing");
    assert_eq!(validate(&root, "--skip tflint,trivy", 0), "tflint skipped, security skipped");
    with_tools(&mut root, &["tflint", "trivy"]);
    assert_eq!(validate(&root, "", 0), "");

    for (main, expected, code) in [
        (CLEAN.replace("value =", "value   ="), "fmt failed", 2),
        (CLEAN.replace("1 + 1", "3"), "test failed", 2),
        (CLEAN.replace("1 + 1", "var.absent"), "validate failed, test failed", 2),
        (
            format!("{CLEAN}\nvariable \"unused\" {{\n  type    = string\n  default = \"a\"\n}}\n"),
            "tflint failed",
            2,
        ),
        (
            format!("{CLEAN}\nmodule \"m\" {{\n  source = \"./absent\"\n}}\n"),
            "validate unknown, test unknown, security unknown",
            1,
        ),
    ] {
        root.write("main.tf", &main);
        assert_eq!(validate(&root, "", code), expected);
    }

    root.write("main.tf", "resource \"aws_ebs_volume\" \"plain\" {\n  encrypted = false\n}\n");
    for scanner in ["trivy", "checkov"] {
        with_tools(&mut root, &[scanner]);
        let report =
            root.cli("validate --skip check,validate,tflint,test --format json").exits(2).json();
        assert_eq!(
            (&report["findings"][0]["step"], &report["findings"][0]["file"]),
            (&json!("security"), &json!("main.tf"))
        );
    }
    assert!(!root.file(".terraform").exists() && !root.file(".terraform.lock.hcl").exists());
}

fn validate_quotes_no_password_and_owns_up_to_files_that_a_tool_skips() {
    let secret = statekeep_seal::random_hex::<16>().unwrap();
    let mut root = root(&format!(
        "module \"a\" {{\n  source = \"git::https://ci:{secret}@git.invalid/a.git\"\n}}\n"
    ));
    root.write("more.tofu", "locals {}\n");
    with_tools(&mut root, &["tflint"]);
    let ran = root.cli("validate --skip check,fmt,validate,security").exits(2);
    let ran = ran.says("https://git.invalid/a.git").says("tflint does not read .tofu files");
    assert_free_of(&ran.stdout, &[secret]);
}
