use super::Rule;
use super::found::{Found, Severity};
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
    // A saved plan needs no -auto-approve, so beside it a variable is more likely to hold flags.
    let is_unasked = arguments.iter().any(|word| word.ends_with("-auto-approve"));
    let holds_flags = |word: &str| {
        is_unasked
            && word.starts_with('$')
            && !word.contains('/')
            && !word.to_lowercase().contains("plan")
    };
    arguments.iter().enumerate().any(|(index, word)| {
        !word.starts_with('-')
            && !is_value(index)
            && !holds_flags(word)
            && word.parse::<u8>().is_err()
    })
}

fn check(repository: &Repository, found: &mut Found) {
    for pipeline in &repository.pipelines {
        for apply in pipeline.commands().filter(|it| it.applies() && !names_a_plan(it)) {
            found.at(
                pipeline.at(apply.line),
                format!("`{}` plans anew, and carries out whatever that gives", apply.subcommand),
            );
        }
    }
}
