use super::Rule;
use super::found::{Found, Severity};
use crate::source::ignore::ignore_comment;
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "bad-ignore",
    severity: Severity::Medium,
    summary: "An ignore comment has no reason, or names no rule",
    fix: "Write `# statekeep:ignore RULE: REASON`",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for (file, text) in &repository.annotated {
        for (line, comment) in (1..).zip(text.lines().map(ignore_comment)) {
            match comment {
                Some((rule, _)) if super::named(rule).is_none() => found.at(
                    at(file, line),
                    "this comment names no rule; `statekeep check --rules` lists them",
                ),
                Some((_, "")) => {
                    found.at(at(file, line), "this comment gives no reason, so it ignores nothing")
                }
                _ => {}
            }
        }
    }
}
