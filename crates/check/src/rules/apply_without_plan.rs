use super::{Found, Rule, Severity};
use crate::source::Repository;
use crate::source::pipeline::Command;

pub const RULE: Rule = Rule {
    id: "apply-without-plan",
    severity: Severity::High,
    summary: "A pipeline applies with no saved plan",
    fix: "Apply the plan that was reviewed, as `statekeep apply` does",
    check,
};

const TAKE_A_VALUE: [&str; 6] =
    ["var", "var-file", "target", "replace", "parallelism", "lock-timeout"];

fn names_a_plan(Command { arguments, .. }: &Command) -> bool {
    let is_value = |index: usize| {
        index > 0 && TAKE_A_VALUE.contains(&arguments[index - 1].trim_start_matches('-'))
    };
    arguments.iter().enumerate().any(|(index, word)| {
        !word.starts_with('-') && !is_value(index) && word.parse::<u8>().is_err()
    })
}

fn check(repository: &Repository, found: &mut Found) {
    for pipeline in &repository.pipelines {
        for apply in pipeline.commands().filter(|it| it.is_client("apply") && !names_a_plan(it)) {
            found.at(
                pipeline.at(apply.line),
                "`apply` plans anew, and carries out whatever that gives",
            );
        }
    }
}
