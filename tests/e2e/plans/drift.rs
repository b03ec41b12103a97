//! `drift`.

use serde_json::json;

use super::holding;
use crate::support::*;

with_each_client!(outside_changes_are_told_from_unapplied_code);

fn outside_changes_are_told_from_unapplied_code(client: Client) {
    let team = Team::start(Db::Sqlite);
    let note =
        "resource \"local_file\" \"note\" {\n filename = \"note.txt\"\n content = \"x\"\n}\n";
    let root = team.root(client, &(holding("one") + note));
    root.tf("init").ok();
    team.change(&root);
    team.admin.cli("state list").ok().says("never");
    let drift = |code| {
        let found = root.cli(&format!("drift {} --format json", Root::PATH)).exits(code).json();
        json!([found["outside"], found["unapplied"], team.status()["drift"]["result"]])
    };
    assert_eq!(drift(0), json!([[], [], "clean"]));
    std::fs::remove_file(root.file("note.txt")).unwrap();
    assert_eq!(drift(2), json!([["local_file.note"], [], "changes"]));
    root.write("main.tf", &(holding("two") + note));
    assert_eq!(drift(2), json!([["local_file.note"], ["terraform_data.a"], "changes"]));
    root.write("main.tf", "resource \"terraform_data\" \"a\" { input = var.absent }");
    root.cli(&format!("drift {}", Root::PATH)).exits(1);
    assert_eq!(team.status()["drift"]["result"], "error");
    assert_eq!(team.admin.json("review --all")["plans"].as_array().unwrap().len(), 1);
}
