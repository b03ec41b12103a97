//! Honest applies give no violation, and tampering with what they wrote is noticed.

use std::path::Path;

use serde_json::{Value, json};

use super::tampering::{Sample, Tally};
use crate::support::*;

with_each_client!(a_roots_life, a_life_on_aws);
with_tools!(an_output_that_names_the_runners_folder_is_no_violation);

/// Plans, approves and applies, and keeps all that is needed to judge the last write again.
fn observe(team: &Team, root: &Root, arguments: &str, fails: bool) -> (Value, Option<Sample>) {
    let stored = team.admin.read(Root::PATH);
    let id = team.approved(root, &format!("-- {arguments}"));
    let plan = team.download(&id);
    std::fs::write(root.file("oracle"), &plan).unwrap();
    let shown = root.tf("show -json oracle").ok().json();
    let run = team.apply(root, &id).exits(fails.into()).json();
    let verdict = if fails { "incomplete" } else { "complete" };
    assert_eq!((&run["verdict"], &run["violations"]), (&json!(verdict), &json!([])), "{run:#}");
    assert_eq!(team.status()["last_run"]["verdict"], verdict);
    let sample = (!fails && !run["last_version"].is_null()).then(|| Sample {
        stored: (stored.status == 200).then_some(stored.body),
        written: team.admin.read(Root::PATH).json(),
        plan,
        shown,
    });
    (run, sample)
}

fn a_roots_life(client: Client) {
    let team = Team::start(Db::Sqlite);
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/changes");
    let root = team.root(client, "");
    root.copy(&folder.join("base"));
    let mut steps: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    steps.retain(|file| file.extension().is_some_and(|it| it == "tf"));
    steps.sort();
    let mut tally = Tally::default();
    for step in steps {
        let main = std::fs::read_to_string(&step).unwrap();
        let name = step.file_stem().unwrap();
        let directive =
            |word: &str| main.lines().find_map(|line| line.strip_prefix(&format!("# {word}")));
        if directive("modern").is_some() && client == Client::Terraform1_5 {
            continue;
        }
        root.write("main.tf", &main);
        root.tf("init").ok();
        directive("remove: ").inspect(|file| std::fs::remove_file(root.file(file)).unwrap());
        let (run, sample) =
            observe(&team, &root, directive("plan: ").unwrap_or(""), directive("fails").is_some());
        let writes = run["last_version"]
            .as_i64()
            .map_or(0, |last| last - run["base_version"].as_i64().unwrap());
        match name.to_str().unwrap() {
            "03-slow" => assert!(writes >= 2, "no write came in mid-apply"),
            "10-nothing" => assert_eq!(writes, 0),
            "07-target" => {}
            _ => assert_eq!(run["warnings"], json!([]), "{}", name.display()),
        }
        sample.inspect(|sample| tally.tamper_with(sample, &name.display().to_string()));
    }
    assert!(root.addresses().is_empty());
    assert_eq!(team.admin.json("audit list --outcome denied")["events"], json!([]));
    tally.assert_each_row_was_tried();
}

fn an_output_that_names_the_runners_folder_is_no_violation() {
    let team = Team::start(Db::Sqlite);
    let main =
        super::holding("a") + "output \"o\" { value = [terraform_data.a.id, abspath(\"key\")] }";
    let [here, there] = [(); 2].map(|()| team.root(Client::Terraform1_15, &main));
    let run = team.apply(&there, &team.approved(&here, "")).ok().json();
    assert_eq!(each(&run["warnings"], "address"), json!(["output.o"]));
}

const AWS: &str = r#"
    variable "n" {}
    resource "aws_vpc" "main" {
      cidr_block = "10.0.0.0/16"
      tags       = { Generation = var.n }
    }
    resource "aws_subnet" "private" {
      vpc_id     = aws_vpc.main.id
      cidr_block = "10.0.${var.n}.0/24"
    }
    resource "aws_security_group" "web" {
      vpc_id = aws_vpc.main.id
      ingress {
        from_port   = 8000 + var.n
        to_port     = 8000 + var.n
        protocol    = "tcp"
        cidr_blocks = ["0.0.0.0/0"]
      }
    }
    resource "aws_iam_user" "deploy" { name = "deploy-${var.n}" }
    resource "aws_iam_role" "task" {
      name = "task"
      assume_role_policy = jsonencode({
        Version   = "2012-10-17"
        Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "s${var.n}.amazonaws.com" } }]
      })
    }
    resource "aws_ssm_parameter" "token" {
      name  = "/app/token"
      type  = "SecureString"
      value = "planted-parameter-value-${var.n}"
    }
    resource "aws_secretsmanager_secret" "db" {
      name                    = "db"
      recovery_window_in_days = 0
    }
    resource "aws_secretsmanager_secret_version" "db" {
      secret_id     = aws_secretsmanager_secret.db.id
      secret_string = "planted plain words ${var.n}"
    }
    resource "aws_cloudwatch_log_group" "app" {
      name              = "app"
      retention_in_days = var.n == "1" ? 30 : 1
    }
    output "user" { value = { id = aws_iam_user.deploy.id, vpc = aws_vpc.main.id } }
"#;

fn a_life_on_aws(client: Client) {
    let team = Team::start(Db::Sqlite);
    let moto = Moto::start();
    let mut root = team.root(client, AWS);
    root.variables = moto.variables();
    root.tf("init").ok();
    let mut tally = Tally::default();
    for arguments in ["-var n=1", "-var n=2", "-var n=2 -destroy"] {
        let (run, sample) = observe(&team, &root, arguments, false);
        tally.tamper_with(&sample.unwrap(), arguments);
        if arguments == "-var n=2" {
            let review = team.review(&text(&run["plan_id"]));
            let risks = review["risks"].as_array().unwrap().iter();
            let risks: Vec<String> =
                risks.map(|it| format!("{} {}", text(&it["kind"]), text(&it["address"]))).collect();
            for expected in [
                "open-port aws_security_group.web",
                "identity aws_iam_role.task",
                "network aws_subnet.private",
                "logging aws_cloudwatch_log_group.app",
                "key aws_secretsmanager_secret_version.db",
                "secret aws_ssm_parameter.token",
            ] {
                assert!(
                    risks.iter().any(|risk| risk == expected),
                    "{expected} is not in {risks:?}"
                );
            }
            // A replacement's new side has no marks.
            let id = team.plan(&root, "-- -var n=3");
            super::reviews::assert_all_forms_are_free_of(&team, &id, &["planted".into()]);
        }
    }
    tally.assert_soft_values_were_tried();
}
