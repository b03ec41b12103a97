//! A review to post on a pull request: no values, nobody's text as markup, and short enough.

use statekeep_api::{AttributeChange, PlannedChange, Review};

use super::summary;
use crate::output::one_line;

/// Five sections of this size stay under the 65,536 characters that GitHub allows a comment.
const SECTION_BYTES: usize = 11_000;
const LONGEST_NAME: usize = 300;
const MOST_ATTRIBUTES: usize = 12;

/// In a code span nothing is markup, a mention or a link.
fn code(text: &str) -> String {
    let text: String = one_line(text).chars().take(LONGEST_NAME).collect();
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{space}{text}{space}{fence}")
}

/// A sentence that may have someone's names in it.
fn prose(text: &str) -> String {
    let word = |word: &str| {
        let core = word.trim_end_matches([',', '.', ':', ';']);
        let is_plain = core.chars().all(|c| c.is_ascii_alphanumeric() || "'-".contains(c));
        if is_plain { word.into() } else { code(core) + &word[core.len()..] }
    };
    text.split_whitespace().map(word).collect::<Vec<String>>().join(" ")
}

fn attributes(attributes: &[AttributeChange]) -> String {
    let mut names: Vec<String> =
        attributes.iter().take(MOST_ATTRIBUTES).map(|it| code(&it.path)).collect();
    names.extend(
        attributes
            .len()
            .checked_sub(MOST_ATTRIBUTES + 1)
            .map(|more| format!("and {} more", more + 1)),
    );
    if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) }
}

fn change(change: &PlannedChange) -> String {
    let cause =
        change.cause.as_ref().map(|cause| format!(": {}", prose(cause))).unwrap_or_default();
    let origin = change
        .moved_from
        .as_ref()
        .map(|it| format!(", moved from {}", code(it)))
        .unwrap_or_default();
    let changed = if ["update", "replace"].contains(&&*change.action) {
        attributes(&change.attributes)
    } else {
        String::new()
    };
    format!("**{}** {}{origin}{cause}{changed}", summary::verb(change), code(&change.address))
}

fn section(title: &str, items: Vec<String>) -> String {
    let mut text = if items.is_empty() { String::new() } else { format!("\n#### {title}\n\n") };
    for (shown, item) in items.iter().enumerate() {
        if text.len() + item.len() > SECTION_BYTES {
            return text
                + &format!(
                    "- **and {} more**, which `statekeep review` lists\n",
                    items.len() - shown
                );
        }
        text += &format!("- {item}\n");
    }
    text
}

pub fn render(review: &Review) -> String {
    let Review { plan, content, .. } = review;
    let commit = plan
        .provenance
        .commit
        .as_ref()
        .map(|commit| format!(" at {}", code(commit)))
        .unwrap_or_default();
    let mut text = format!(
        "### Plan {} for {}\n\n**{}.** It is {}, with {} approvals. {} planned it{commit}, with {}.\n",
        code(&plan.id),
        code(plan.path.as_str()),
        summary::counts(&plan.counts),
        plan.status,
        summary::approvals(plan),
        code(&plan.planner),
        prose(&summary::client(plan.client, &plan.client_version)),
    );
    text.extend(
        summary::cautions(review).iter().map(|caution| format!("\n> {}\n", prose(caution))),
    );
    let changes = |destructive| {
        content
            .changes
            .iter()
            .filter(move |it| summary::is_destructive(it) == destructive)
            .map(change)
            .collect()
    };
    let risks = content
        .risks
        .iter()
        .map(|it| format!("**{}**: {} {}", prose(&it.kind), code(&it.address), prose(&it.message)));
    let differences = (content.differences.iter()).map(|it| {
        format!(
            "{} {}{}",
            code(&it.address),
            summary::difference(&it.action),
            attributes(&it.attributes)
        )
    });
    text.extend([
        section("Destroys and replacements", changes(true)),
        section("Risks", risks.collect()),
        section(summary::DIFFERENCES, differences.collect()),
        section(
            summary::MAY_EXIST,
            content.may_exist.iter().map(|address| code(address)).collect(),
        ),
        section("Other changes", changes(false)),
    ]);
    text.extend(
        summary::next_step(plan)
            .map(|next| format!("\nRead it with `statekeep review {}`. Next: `{next}`\n", plan.id)),
    );
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nobodys_text_becomes_markup() {
        assert_eq!(code("a[\"`` @team\n# x\"]"), "``` a[\"`` @team\\n# x\"] ```");
        assert_eq!(
            prose("runs <img> for @team, www.example.com."),
            "runs `<img>` for `@team`, `www.example.com`."
        );
    }

    #[test]
    fn a_long_section_says_how_much_it_leaves_out() {
        let text = section("Title", vec!["x".repeat(97); 1000]);
        assert!(text.len() < SECTION_BYTES + 100 && text.contains("and 891 more"), "{text}");
    }
}
