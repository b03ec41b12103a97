//! A review for the terminal.

use statekeep_api::{AttributeChange, Checkout, Plan, PlannedChange, Provenance, Review, summary};
use statekeep_formats::plan::UNKNOWN;

use crate::output::{columns, one_line, or_dash, size};

pub fn plan_rows(plan: &Plan) -> Vec<(&'static str, String)> {
    let mut rows = vec![(
        "Planned",
        format!(
            "by {} at {}, against version {}",
            plan.planner, plan.created_at, plan.base_version
        ),
    )];
    rows.extend(provenance_rows(&plan.provenance));
    rows.extend(plan.checkout.iter().map(|Checkout { tree, commit, dirty, root, .. }| {
        let standing = if *dirty { "dirty" } else { "clean" };
        (
            "Tree",
            format!("{tree:.12} of {root}, at commit {:.12}, {standing}", or_dash(commit.as_ref())),
        )
    }));
    rows.extend(plan.attachments.iter().map(|it| {
        ("Attached", format!("{}, {}, SHA-256 {:.12}", it.name, size(it.size as i64), it.sha256))
    }));
    rows.extend(
        plan.upstreams
            .iter()
            .map(|it| ("Reads", format!("{}: {}", it.path, summary::outputs(it.outputs.as_ref())))),
    );
    rows.push(("Client", summary::client(plan.client, &plan.client_version)));
    rows.extend(
        plan.providers.iter().map(|it| ("Provider", format!("{} {}", it.source, it.version))),
    );
    rows.push(("SHA-256", plan.sha256.clone()));
    let decision = |rejected| if rejected { "Rejected" } else { "Approved" };
    rows.extend(
        plan.approvals
            .iter()
            .map(|it| (decision(it.rejected), format!("by {}", summary::approval(it)))),
    );
    rows
}

fn attribute(
    AttributeChange { path, before, after }: &AttributeChange,
    is_new: bool,
) -> Option<String> {
    match (before.as_deref(), after.as_deref()) {
        (None, None) => Some(format!("      {path}")),
        (None, Some(UNKNOWN)) if is_new => None,
        (None, Some(after)) if is_new => Some(format!("      {path} = {after}")),
        (before, after) => Some(format!(
            "      {path}: {} -> {}",
            before.unwrap_or("null"),
            after.unwrap_or("null")
        )),
    }
}

fn change(change: &PlannedChange) -> Vec<String> {
    let notes = summary::notes(change).join("; ");
    let colon = if notes.is_empty() { "" } else { ": " };
    let is_new = ["create", "import", "read"].contains(&&*change.action);
    let head = format!("  {} {}{colon}{notes}", summary::verb(change), change.address);
    [head]
        .into_iter()
        .chain(change.attributes.iter().filter_map(|it| attribute(it, is_new)))
        .collect()
}

pub fn render(review: &Review) -> String {
    let Review { plan, content, values_withheld, .. } = review;
    let note = plan.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    let mut rows = vec![
        ("Plan", format!("{} for {}", plan.id, plan.path)),
        ("Status", format!("{}{note}", summary::status(plan))),
        ("Changes", summary::counts(&plan.counts)),
        ("Approvals", summary::approvals(plan)),
    ];
    rows.extend(summary::next_step(plan).map(|_| ("Expires", plan.expires_at.to_string())));
    rows.extend(plan_rows(plan));
    rows.extend(plan.runs.iter().map(|run| ("Run", format!("{}: {}", run.id, run.verdict))));
    rows.extend(review.url.clone().map(|url| ("Page", url)));
    let mut cautions = summary::cautions(review);
    cautions.extend(
        values_withheld
            .iter()
            .filter(|_| !content.empty)
            .map(|cause| format!("No values are shown: {cause}.")),
    );

    let changes = |destructive| {
        content
            .changes
            .iter()
            .filter(move |it| summary::is_destructive(it) == destructive)
            .flat_map(change)
            .collect()
    };
    let differences = content.differences.iter().flat_map(|it| {
        let head = format!("  {} {}", it.address, summary::difference(&it.action));
        [head].into_iter().chain(it.attributes.iter().filter_map(|it| attribute(it, false)))
    });
    let inputs = content.inputs.iter().flat_map(|it| {
        let head = format!("  {}", it.address);
        [head].into_iter().chain(it.attributes.iter().filter_map(|it| attribute(it, true)))
    });
    let sections: [(&str, Vec<String>); 9] = [
        ("", cautions),
        ("Destroys and replacements", changes(true)),
        (
            "Risks",
            content
                .risks
                .iter()
                .map(|it| format!("  {}: {} {}", it.kind, it.address, it.message))
                .collect(),
        ),
        (summary::INPUTS, inputs.collect()),
        (summary::DIFFERENCES, differences.collect()),
        (
            summary::MAY_EXIST,
            content.may_exist.iter().map(|address| format!("  {address}")).collect(),
        ),
        (
            summary::READERS,
            review
                .readers
                .iter()
                .map(|it| format!("  {}: {}", it.path, summary::outputs(Some(&it.outputs))))
                .collect(),
        ),
        ("Other changes", changes(false)),
        (
            "",
            summary::next_step(plan)
                .map(|command| format!("Next: {command}"))
                .into_iter()
                .collect(),
        ),
    ];
    let mut text = columns(rows.into_iter().map(|(name, value)| [name.into(), value])) + "\n";
    for (title, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        text += &if title.is_empty() { "\n".into() } else { format!("\n{title}:\n") };
        text.extend(lines.iter().map(|line| one_line(line) + "\n"));
    }
    text
}

/// What is known of where a caller came from, as rows of a table.
pub fn provenance_rows(provenance: &Provenance) -> impl Iterator<Item = (&'static str, String)> {
    let Provenance {
        repository, git_ref, commit, run_url, person, person_linked, break_glass, ..
    } = provenance.clone();
    let link = if person_linked { "" } else { " (in no `person` block)" };
    let rows = [
        ("Person", person.map(|person| person + link)),
        ("Repository", repository),
        ("Ref", git_ref),
        ("Commit", commit),
        ("CI run", run_url),
        ("Break-glass", break_glass),
    ];
    rows.into_iter().filter_map(|(name, value)| Some((name, value?)))
}
