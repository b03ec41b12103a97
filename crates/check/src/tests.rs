//! Each rule against the before and after of its page, and what the pages do not show.

use std::path::Path;

use statekeep_scan::Catalog;

use crate::report::{self, Report, Severity};
use crate::source::{Options, Repository};
use crate::{git, rules};

fn write(top: &Path, name: &str, text: &str) {
    std::fs::create_dir_all(top.join(name).parent().unwrap()).unwrap();
    std::fs::write(top.join(name), text).unwrap();
}

fn check(top: &Path, options: &Options) -> Report {
    let repository = Repository::read(top, options, Catalog::built_in()).unwrap();
    report::check(&repository, |file| repository.name_of(file).display().to_string())
}

/// Lays a section's files out in a Git checkout, each as `save` gives it.
fn check_section(section: &str, save: fn(&str, &str) -> String) -> Report {
    let top = tempfile::tempdir().unwrap();
    let git = |words| git::run(top.path(), words, [""; 0]).unwrap();
    git("init --quiet");
    let parts: Vec<&str> = section.split("```").collect();
    for file in parts.chunks_exact(2) {
        let name = file[0].split('`').nth(1).unwrap();
        write(top.path(), name, &save(name, file[1].split_once('\n').unwrap().1));
        if file[0].contains("at the Git base") {
            git("add --all");
            git(
                "-c user.name=test -c user.email=test -c commit.gpgsign=false commit --quiet --message base",
            );
        }
    }
    git("add --all");
    check(top.path(), &Options::default())
}

#[test]
fn each_rule_fires_on_its_before_and_not_on_its_after() {
    let pages = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/rules");
    assert_eq!(pages.read_dir().unwrap().count(), rules::ALL.len() + 1);
    for rule in rules::ALL {
        let page = std::fs::read_to_string(pages.join(format!("{}.md", rule.id))).unwrap();
        let (before, after) =
            page.split_once("## Before").unwrap().1.split_once("## After").unwrap();
        for (section, fires) in [(before, true), (after, false)] {
            let found = check_section(section, |_, text| text.into()).findings;
            assert_eq!(found.iter().any(|it| it.rule == rule.id), fires, "{}: {found:#?}", rule.id);
            assert!(
                rule.id == "unreadable" || found.iter().all(|it| it.rule != "unreadable"),
                "{found:#?}"
            );
            let on_windows =
                check_section(section, |_, text| format!("\u{feff}{}", text.replace('\n', "\r\n")));
            assert_eq!(on_windows.findings, found, "{}", rule.id);
        }
    }
}

/// `RULE FILE:LINE` of each finding from medium up, outside Git.
fn found_in(files: &[(&str, &str)], backend_configs: &[&str]) -> (Vec<String>, Report) {
    let top = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| write(top.path(), name, text));
    let backend_configs = backend_configs.iter().map(|it| it.to_string()).collect();
    let report = check(top.path(), &Options { backend_configs, base: None });
    let serious = report.findings.iter().filter(|it| it.severity >= Severity::Medium);
    (serious.map(|it| format!("{} {}:{}", it.rule, it.file, it.line)).collect(), report)
}

const HTTP: &str = "terraform {\n backend \"http\" {}\n}\n";

#[test]
fn every_syntax_is_read_through_local_modules_and_past_a_broken_file() {
    let json =
        "{\"resource\": {\"terraform_data\": {\"a\": {\n\"provisioner\": {\"local-exec\": {}}}}}}";
    let files = [
        ("app/main.tofu", &*format!("{HTTP}module \"m\" {{ source = \"../m\" }}")),
        ("app/broken.tf", "\n\nlocals {"),
        ("app/terraform.tfstate", "{}"),
        ("m/main.tf.json", json),
        ("m/name.tf", "locals { a = terraform.workspace }"),
        ("app/.terraform/modules/x/main.tf", "broken {"),
    ];
    let expected = [
        "unreadable app/broken.tf:3",
        "provisioner m/main.tf.json:2",
        "workspace-unsupported m/name.tf:1",
    ];
    assert_eq!(found_in(&files, &[]).0, expected);
}

#[test]
fn a_partial_backend_is_unknown_until_the_rest_is_given() {
    let files = [
        ("main.tf", "terraform {\n backend \"s3\" { key = \"a\" }\n}"),
        ("prod.tfbackend", "bucket = \"b\"\nkms_key_id = \"k\""),
    ];
    let (found, report) = found_in(&files, &[]);
    assert_eq!((found.len(), report.unknown.len()), (0, 1));
    let (found, report) = found_in(&files, &["prod.tfbackend"]);
    assert_eq!((found, report.unknown.len()), (vec!["no-locking main.tf:2".into()], 0));
    assert!(found_in(&files, &["prod.tfbackend", "use_lockfile=true"]).0.is_empty());
}

#[test]
fn an_ignore_needs_its_rule_its_place_and_a_reason() {
    let call = |comment: &str| format!("{comment}\ndata \"external\" \"a\" {{}}\n");
    let main = [
        call("# statekeep:ignore external-program: it is ours\n# more"),
        call("// statekeep:ignore provisioner: other"),
        call("# statekeep:ignore external-program"),
    ];
    let project = "check {\n ignore \"external-program\" {\n files = [\"old/**\"]\n reason = \"going away\"\n }\n}";
    let (found, report) = found_in(
        &[("m/main.tf", &main.concat()), ("old/m/a.tf", &call("")), (".statekeep.hcl", project)],
        &[],
    );
    assert_eq!(
        found,
        ["external-program m/main.tf:5", "bad-ignore m/main.tf:6", "external-program m/main.tf:7"]
    );
    assert!(
        report
            .ignored
            .iter()
            .map(|it| it.reason.as_deref().unwrap())
            .eq(["it is ours", "going away"])
    );
}

#[test]
fn gitlab_and_azure_pipelines_are_read_too() {
    let gitlab = ".base:\n  when: manual\n  before_script: [!reference [.x, script], tofu init]\nvariables:\n  TF_LOG: TRACE\n\
                  apply:\n  extends: .base\n  script:\n    - |\n      cd app\n      tofu -chdir=x apply \\\n        -var a=b 2>&1 | tee log\n\
                  plan:\n  script: tofu plan -out $PLAN\n  artifacts:\n    paths: [$PLAN]\n";
    let azure = "trigger: [main]\njobs:\n- job: a\n  steps:\n  - task: TerraformTaskV4@4\n    inputs:\n      command: apply\n      commandOptions: saved\n\
                 \x20 - bash: echo terraform apply\n    env:\n      ARM_CLIENT_SECRET: $(secret)\n";
    let expected = [
        "init-writable-lock .gitlab-ci.yml:3",
        "debug-log .gitlab-ci.yml:5",
        "apply-without-plan .gitlab-ci.yml:11",
        "plan-artifact .gitlab-ci.yml:16",
        "apply-without-gate azure-pipelines.yml:7",
        "static-cloud-keys azure-pipelines.yml:11",
    ];
    assert_eq!(
        found_in(&[(".gitlab-ci.yml", gitlab), ("azure-pipelines.yml", azure)], &[]).0,
        expected
    );
}

#[test]
fn what_only_looks_like_a_secret_or_a_root_is_left_alone() {
    let module = r#"
        provider "aws" { secret_key = "mock_secret_key" }
        data "aws_ssm_parameter" "account_id" { name = "/platform/account" }
        resource "google_storage_bucket_object" "readme" { content = "text" }
        resource "google_compute_ssl_certificate" "a" { certificate = var.pem }
        data "aws_ssm_parameter" "a" { name = "/db/password" }
    "#;
    let files = [("versions.tf", "terraform {}"), ("modules/m/main.tf", module)];
    let (found, report) = found_in(&files, &[]);
    assert_eq!(found, ["secret-in-state modules/m/main.tf:6"]);
    assert_eq!(report.findings.len(), 1);
}

/// The rules that fire on a gated GitHub job with this script.
fn fired_by(script: &str) -> Vec<&'static str> {
    let script = script.replace('\n', "\n          ");
    let workflow = format!(
        "on: [push, workflow_call]\njobs:\n  a:\n    environment: prod\n    steps:\n      - run: |\n          {script}\n\
         \x20     - uses: actions/upload-artifact@v4\n        with: {{ path: out/ }}\n"
    );
    found_in(&[(".github/workflows/a.yml", &workflow)], &[])
        .1
        .findings
        .iter()
        .map(|it| it.rule)
        .collect()
}

#[test]
fn commands_are_found_as_people_write_them() {
    for script in [
        "terraform apply -auto-approve $TF_VARS",
        "terraform apply -auto-approve ${{ inputs.extra_args }}",
        "terraform apply -auto-approve -var ts=$(date -u +%s)",
        "timeout 30m terraform.exe apply",
        "terragrunt run --all apply",
        "(cd infra && tofu destroy)",
    ] {
        assert_eq!(fired_by(script), ["apply-without-plan"], "{script}");
    }
    for script in [
        "terraform apply $SAVED",
        "terraform apply -auto-approve ${{ env.PLAN_FILE }}",
        "cat <<'END'\nterraform apply\nEND",
    ] {
        assert_eq!(fired_by(script), [""; 0], "{script}");
    }
    assert_eq!(fired_by("terraform plan -out=out/prod.bin"), ["plan-artifact"]);
}

#[test]
fn an_earlier_gitlab_stage_is_a_gate_only_if_it_blocks() {
    let pipeline = "stages: [ask, apply]\nask:\n  stage: ask\n  when: manual\n  allow_failure: false\n\
                    go:\n  stage: apply\n  script: terraform apply saved\n";
    assert!(found_in(&[(".gitlab-ci.yml", pipeline)], &[]).0.is_empty());
    let skippable = pipeline.replace("false", "true");
    assert_eq!(
        found_in(&[(".gitlab-ci.yml", &skippable)], &[]).0,
        ["apply-without-gate .gitlab-ci.yml:8"]
    );
}

#[test]
fn no_folder_or_nesting_hides_a_finding() {
    let needs = "terraform {\n required_providers {\n dns = { source = \"acme/dns\" }\n }\n}\n";
    let module = "module \"a\" { source = \"git::https://ci:word@git.example.com/a?ref=fix/ABC-123\" }\n\
                  provider \"helm\" {\n kubernetes { token = \"word\" }\n}";
    let backend =
        "terraform {\n backend \"s3\" {\n bucket = \"b\"\n key = \"k\"\n kms_key_id = \"k\"\n }\n}";
    let files =
        [("app/main.tf", needs), ("envs/test/main.tf", backend), ("modules/a/main.tf", module)];
    let expected = [
        "provider-unaudited app/main.tf:3",
        "no-locking envs/test/main.tf:2",
        "literal-credentials modules/a/main.tf:1",
        "module-unpinned modules/a/main.tf:1",
        "literal-credentials modules/a/main.tf:3",
    ];
    assert_eq!(found_in(&files, &[]).0, expected);
}
