use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;
use crate::source::yaml::Yaml;

pub const RULE: Rule = Rule {
    id: "plan-artifact",
    severity: Severity::High,
    summary: "A pipeline keeps a saved plan as an artifact",
    fix: "Keep it where only the apply can read it, as `statekeep plan` does",
    check,
};

/// The values that name what is kept.
fn kept(document: &Yaml) -> Vec<&Yaml> {
    let uploads = |step: &Yaml| {
        ["upload-artifact", "actions/cache"].iter().any(|name| step.text_at("uses").contains(name))
    };
    let lists = document.all("").into_iter().flat_map(|(key, node)| {
        let inputs = node.get("inputs").filter(|_| node.text_at("task").starts_with("Publish"));
        [
            node.get("with").filter(|_| uploads(node)).and_then(|it| it.get("path")),
            node.get("paths").filter(|_| key == "artifacts" || key == "cache"),
            node.get("publish"),
            inputs.and_then(|it| {
                ["targetPath", "path", "PathtoPublish", "pathToPublish"]
                    .iter()
                    .find_map(|name| it.get(name))
            }),
        ]
    });
    lists.flatten().flat_map(|list| list.all("")).map(|(_, path)| path).collect()
}

fn check(repository: &Repository, found: &mut Found) {
    let last = |path: &str| path.trim().rsplit('/').next().unwrap_or_default().to_owned();
    for pipeline in &repository.pipelines {
        let outs: Vec<&str> = pipeline.commands().filter_map(|it| it.flag("out")).collect();
        let saved: Vec<String> = outs.iter().map(|path| last(path)).collect();
        let holds_plan = |path: &str| {
            let folder = format!("/{}/", last(path.trim_end_matches(['*', '/'])));
            folder != "//" && outs.iter().any(|out| format!("/{out}").contains(&folder))
        };
        let is_plan = |name: String| {
            !name.is_empty() && saved.contains(&name)
                || ["tfplan", ".plan", "plan.json", "plan.out", "plan.cache"]
                    .iter()
                    .any(|end| name.ends_with(end))
        };
        for path in kept(&pipeline.document).into_iter().filter(|it| {
            it.text()
                .lines()
                .any(|path| !path.starts_with('!') && (is_plan(last(path)) || holds_plan(path)))
        }) {
            found.at(pipeline.at(path.line), "a saved plan holds the whole state, and whoever can see the run can download this one");
        }
    }
}
