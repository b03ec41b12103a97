//! A review to post on a pull request: no values, nobody's text as markup, and short enough.

use statekeep_api::{AttributeChange, PlannedChange, Review, summary};

use super::combined::Combined;
use crate::output::{one_line, size};

/// GitHub allows a comment 65,536 characters.
const MOST_BYTES: usize = 62_000;
const SECTIONS: usize = 7;
/// For what a review has apart from its sections.
const FRAME_BYTES: usize = 2500;
const LONGEST_NAME: usize = 300;
const MOST_ATTRIBUTES: usize = 12;

/// In a code span nothing is markup, a mention or a link.
fn code(text: &str) -> String {
    let text: String = one_line(text).chars().take(LONGEST_NAME).collect();
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest + 1);
    let space = if longest > 0 { " " } else { "" };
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

fn section(title: &str, items: Vec<String>, room: usize) -> String {
    let mut text = if items.is_empty() { String::new() } else { format!("\n#### {title}\n\n") };
    for (shown, item) in items.iter().enumerate() {
        if text.len() + item.len() > room {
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
    let next = summary::next_step(&review.plan).map(|next| {
        format!("\nRead it with `statekeep review {}`. Next: `{next}`\n", review.plan.id)
    });
    render_within(review, MOST_BYTES) + &next.unwrap_or_default()
}

pub fn render_all(combined: &Combined) -> String {
    let line = |[path, id, status, changes]: [String; 4]| {
        format!("{}: **{status}**, plan {}. {}", code(&path), code(&id), prose(&changes))
    };
    let roots = section("Roots", combined.rows().into_iter().map(line).collect(), MOST_BYTES / 4);
    let mut text =
        if roots.is_empty() { format!("{}\n", Combined::NONE) } else { roots.trim_start().into() };
    text += &section(
        "Warnings",
        combined.warnings.iter().map(|it| prose(it)).collect(),
        MOST_BYTES / 16,
    );
    let next = combined.next_step().map(|next| format!("\nNext: `{next}`\n")).unwrap_or_default();
    let count = combined.with_changes().count();
    for (shown, review) in combined.with_changes().enumerate() {
        let room = MOST_BYTES.saturating_sub(text.len() + next.len());
        if room < 2 * FRAME_BYTES {
            return text
                + &format!(
                    "\n**{} more reviews do not fit here.** Read them with `statekeep review`.\n",
                    count - shown
                );
        }
        text +=
            &format!("\n{}", render_within(review, (room / (count - shown)).max(2 * FRAME_BYTES)));
    }
    text + &next
}

fn render_within(review: &Review, room: usize) -> String {
    let Review { plan, content, readers, .. } = review;
    let section = |title, items| section(title, items, (room - FRAME_BYTES) / SECTIONS);
    let tree = plan.checkout.iter().map(|it| {
        format!(" Its tree is {}, of {}.", code(&format!("{:.12}", it.tree)), code(&it.root))
    });
    let commit = plan
        .provenance
        .commit
        .as_ref()
        .or(plan.checkout.as_ref().and_then(|it| it.commit.as_ref()))
        .map(|commit| format!(" at {}", code(commit)))
        .unwrap_or_default();
    let mut text = format!(
        "### Plan {} for {}\n\n**{}.** It is {}; approvals: {}. {} planned it{commit}, with {}.{}\n",
        code(&plan.id),
        code(plan.path.as_str()),
        summary::counts(&plan.counts),
        summary::status(plan),
        summary::approvals(plan),
        code(&plan.planner),
        prose(&summary::client(plan.client, &plan.client_version)),
        tree.collect::<String>(),
    );
    text.extend(review.url.iter().map(|url| format!("\n[Open it in the console](<{url}>)\n")));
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
        section(
            summary::READERS,
            readers
                .iter()
                .map(|it| {
                    format!(
                        "{}: {}",
                        code(it.path.as_str()),
                        code(&summary::outputs(Some(&it.outputs)))
                    )
                })
                .collect(),
        ),
        section(
            "Attached files",
            plan.attachments
                .iter()
                .map(|it| format!("{}, {}", code(&it.name), size(it.size as i64)))
                .collect(),
        ),
        section("Other changes", changes(false)),
    ]);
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
        let text = section("Title", vec!["x".repeat(97); 1000], 11_000);
        assert!(text.len() < 11_100 && text.contains("and 891 more"), "{text}");
    }
}
