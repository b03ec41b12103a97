//! What a review shows, and what it never does.

use serde_json::json;

use super::holding;
use crate::support::*;

with_each_client!(no_secret_shows);
with_tools!(what_matters_comes_first);

pub fn assert_all_forms_are_free_of(team: &Team, id: &str, secrets: &[String]) {
    for caller in [&team.approver, &team.planner] {
        for format in ["text", "json", "markdown"] {
            assert_free_of(
                &caller.cli(&format!("review {id} --format {format}")).ok().stdout,
                secrets,
            );
        }
    }
    assert_free_of(&team.admin.cli("audit export").ok().stdout, secrets);
    assert_free_of(&team.server.log(), secrets);
}

fn no_secret_shows(client: Client) {
    let team = Team::start(Db::Sqlite);
    let main = |round: usize, [marked, listed, named, key]: &[String; 4]| {
        format!(
            r#"
            resource "random_password" "made" {{ length = {} }}
            resource "terraform_data" "marked" {{ input = {{ motto = sensitive("{marked}"), tier = "tier-{round}" }} }}
            resource "terraform_data" "copy" {{
              input            = "see ${{nonsensitive(sensitive("{marked}"))}}"
              triggers_replace = {round}
            }}
            resource "terraform_data" "named" {{ input = {{ db_password = "{named}" }} }}
            resource "terraform_data" "url" {{ input = "postgres://app:${{urlencode(nonsensitive(random_password.made.result))}}@db/app" }}
            resource "terraform_data" "map" {{ input = sensitive({{ "{key}" = 1 }}) }}
            resource "terraform_data" "encoded" {{ input = base64encode("{marked}") }}
            resource "local_sensitive_file" "listed" {{
              filename = "listed.txt"
              content  = "{listed}"
            }}
            output "marked" {{
              value     = "{marked}"
              sensitive = true
            }}"#,
            20 + round
        )
    };
    let root = team.root(client, "");
    let mut secrets = Vec::new();
    for (round, arguments) in ["", "", "-- -destroy"].into_iter().enumerate() {
        let planted = [(); 4].map(|()| format!("plain words {}", fastrand::u32(1_000_000..)));
        root.write("main.tf", &main(round, &planted));
        secrets.extend(planted);
        root.tf("init").ok();
        let id = team.approved(&root, arguments);
        assert_all_forms_are_free_of(&team, &id, &secrets);
        let shows = |caller: &Caller, format| {
            caller.cli(&format!("review {id} --format {format}")).ok().stdout.contains("tier-1")
        };
        assert_eq!(shows(&team.approver, "text"), round == 1 && client != Client::Terraform1_5);
        assert!(!shows(&team.approver, "markdown") && !shows(&team.planner, "json"));
        team.apply(&root, &id).ok();
        let state = team.admin.read(Root::PATH).json();
        let made = state["resources"].as_array().unwrap().iter().find(|it| it["name"] == "made");
        secrets.extend(made.map(|it| text(&it["instances"][0]["attributes"]["result"])));
    }
}

fn what_matters_comes_first() {
    let team = Team::start(Db::Sqlite);
    let note =
        "resource \"local_file\" \"note\" {\n filename = \"note.txt\"\n content = \"x\"\n}\n";
    let first = "resource \"terraform_data\" \"old\" {}\nresource \"terraform_data\" \"z\" { triggers_replace = 1 }\n";
    let root = team.root(Client::Terraform1_15, &(holding("one") + note + first));
    root.tf("init").ok();
    team.change(&root);
    root.cli(&format!("plan {}", Root::PATH)).ok().says("The plan is empty");

    std::fs::remove_file(root.file("note.txt")).unwrap();
    let second = r#"
        resource "terraform_data" "z" {
          triggers_replace = 2
          provisioner "local-exec" { command = "true" }
        }
        resource "random_password" "db" { length = 20 }
        resource "terraform_data" "odd" { for_each = toset(["<img src=x> @team \u001b[2J`"]) }"#;
    root.write("main.tf", &(holding("two") + second));
    root.tf("init").ok();
    let id = team.plan(&root, "");
    let review = team.review(&id);
    assert_eq!(
        each(&review["changes"], "action"),
        json!(["delete", "replace", "create", "create", "update"])
    );
    let shown = team.approver.cli(&format!("review {id}")).ok().stdout;
    let mut rest = shown.as_str();
    for line in [
        "destroy terraform_data.old: its block is gone from the code",
        "replace terraform_data.z: triggers_replace cannot change in place",
        "provisioner: terraform_data.z runs local-exec once it is created",
        "provider: registry.terraform.io/hashicorp/random is new here, at 3.9.0",
        "secret: random_password.db result puts a secret into the state",
        "local_file.note vanished",
        "input: \"one\" -> \"two\"",
    ] {
        rest = rest
            .split_once(line)
            .unwrap_or_else(|| panic!("`{line}` is not in its place:\n{shown}"))
            .1;
    }
    assert!(!shown.contains('\u{1b}'));
    let markdown = team.approver.cli(&format!("review {id} --format markdown")).ok().stdout;
    assert_has(&markdown, "**create** `` terraform_data.odd[\"<img src=x> @team ");
    assert!(!markdown.contains("\"two\""));
}
