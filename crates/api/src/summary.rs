//! What every form of a review says, in words that hold no value.

use std::collections::BTreeSet;

use crate::words::count;
use crate::{
    Approval, Counts, EarlierPlan, Plan, PlanStatus, PlannedChange, Product, Review, Verdict,
};

pub fn counts(counts: &Counts) -> String {
    let Counts { delete, replace, forget, create, update, import, moved, read, outputs } = *counts;
    let all = [
        (delete, "to destroy"),
        (replace, "to replace"),
        (forget, "to forget"),
        (create, "to create"),
        (update, "to update"),
        (import, "to import"),
        (moved, "to move"),
        (read, "to read"),
        (outputs, if outputs == 1 { "output to change" } else { "outputs to change" }),
    ];
    let said: Vec<String> =
        all.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
    if said.is_empty() { "No changes".into() } else { said.join(", ") }
}

/// The plan's status, with how its last apply went if that was not well.
pub fn status(plan: &Plan) -> String {
    with_verdict(plan.status, plan.runs.last().map(|run| run.verdict))
}

fn with_verdict(status: PlanStatus, verdict: Option<Verdict>) -> String {
    match (status, verdict) {
        (status, Some(Verdict::Violation)) => format!("{status}, with a violation"),
        (PlanStatus::Applied, Some(Verdict::Incomplete)) => "applied, incomplete".into(),
        (status, Some(Verdict::Incomplete)) if status != PlanStatus::Applying => {
            format!("{status}, after a failed apply")
        }
        (status, _) => status.to_string(),
    }
}

/// Those that count now, or that counted together when the plan was applied or last decided.
fn counted(plan: &Plan) -> impl Iterator<Item = &Approval> {
    let last_run = plan.runs.last().map(|run| &run.id);
    let last_decision = plan.approvals.last().map(|it| it.created_at);
    plan.approvals.iter().filter(move |it| match plan.status {
        PlanStatus::Pending | PlanStatus::Approved => it.valid,
        PlanStatus::Applying | PlanStatus::Applied => {
            it.used_by.is_some() && it.used_by.as_ref() == last_run
        }
        _ if it.rejected || it.revoked => false,
        _ => it.used_by.is_none() && Some(it.expires_at) > last_decision,
    })
}

pub fn approvals(plan: &Plan) -> String {
    if counted(plan).any(|it| it.automatic) {
        return "automatic".into();
    }
    let approvers: BTreeSet<_> = counted(plan).map(|it| &it.principal).collect();
    format!("{} of {}", approvers.len(), plan.required_approvals)
}

pub fn approval(approval: &Approval) -> String {
    let Approval { approver, created_at, expires_at, .. } = approval;
    let standing = match approval {
        Approval { rejected: true, .. } => String::new(),
        Approval { used_by: Some(run), .. } => format!(", used by run {run}"),
        Approval { valid: true, .. } => format!(", until {expires_at}"),
        _ => ", which no longer counts".into(),
    };
    let gate = match approval {
        Approval { automatic: true, .. } => " (automatic)",
        Approval { delegated: true, .. } => " (delegated to the CI's own gate)",
        _ => "",
    };
    let comment = approval.comment.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    format!("{approver}{gate} at {created_at}{standing}{comment}")
}

pub fn client(product: Product, version: &str) -> String {
    match product {
        Product::Terraform => format!("Terraform {version}"),
        Product::OpenTofu => format!("OpenTofu {version}"),
        Product::Statekeep => format!("statekeep {version}"),
    }
}

pub fn is_destructive(change: &PlannedChange) -> bool {
    ["delete", "replace", "forget"].contains(&&*change.action)
        && !change.address.starts_with("output.")
}

pub fn verb(change: &PlannedChange) -> &str {
    if change.action == "delete" { "destroy" } else { &change.action }
}

pub fn notes(change: &PlannedChange) -> Vec<String> {
    let notes = [
        change.cause.clone(),
        change.moved_from.as_ref().map(|address| format!("moved from {address}")),
        (change.imported && change.action != "import").then(|| "imported".into()),
    ];
    notes.into_iter().flatten().collect()
}

/// What an approver should know before the changes themselves.
pub fn cautions(Review { plan, content, same_as, other_readers, .. }: &Review) -> Vec<String> {
    let loose = content.changes.iter().filter(|change| change.loosely_checked).count();
    let earlier = same_as.as_ref().map(|EarlierPlan { id, status, verdict, approved_by }| {
        let status = with_verdict(*status, *verdict);
        match &approved_by[..] {
            [] => format!("It has the same changes as plan {id}, which is {status}."),
            names => format!(
                "It has the same changes as plan {id}, which {} approved and is now {status}.",
                names.join(" and ")
            ),
        }
    });
    let unlinked = match plan.provenance.person_linked {
        true => "an approver is not linked to a person",
        false => "the planner is not linked to a person",
    };
    [
        content.empty.then(|| "The plan is empty: it changes no resource and no output.".into()),
        match &*content.mode {
            "normal" => None,
            "edit" => Some("It edits the state alone. Change the code to match, or the next plan will undo it.".into()),
            mode => Some(format!("It was made with -{mode}.")),
        },
        plan.checkout.as_ref().filter(|it| it.dirty).map(|_| "It was made from a dirty tree, with changes that no commit has.".into()),
        (plan.checkout.is_none() && content.mode != "edit").then(|| "It was made outside Git, so no commit shows its code.".into()),
        (!plan.attachments.is_empty()).then(|| "Its attached files are the planner's own: no commit has them, and the apply uses them unread.".into()),
        (plan.other_upstreams > 0).then(|| format!("It reads {} on which you have no role.", count(plan.other_upstreams, "other stack"))),
        (*other_readers > 0).then(|| format!("An output that changes is read by {} on which you have no role.", count(*other_readers, "other stack"))),
        (plan.untracked_reads > 0).then(|| "It has read a state whose changes this server cannot follow.".into()),
        plan.window_opens_at.filter(|_| next_step(plan).is_some()).map(|time| format!("The maintenance window opens at {time}.")),
        content.partial.then(|| "It is partial: it was made with -target or -exclude.".into()),
        earlier,
        (!plan.separation_verified && !plan.approvals.iter().any(|it| it.automatic)).then(|| format!("Separation is not verified: {unlinked}.")),
        (loose > 0).then(|| format!("For {loose} of the changes, the plan says that the provider may store other values than planned. That gives a warning, and no violation.")),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub const DIFFERENCES: &str = "Differences from the stored state that the plan does not explain";
pub const INPUTS: &str = "Variables and data sources that are new, or not as they were";
pub const READERS: &str = "Other stacks that read an output that changes";
pub const MAY_EXIST: &str = "Objects that may exist, since an unfinished apply was to create them";

/// `None` stands for all.
pub fn outputs(names: Option<&BTreeSet<String>>) -> String {
    names.map_or("every output".into(), |names| {
        names.iter().map(String::as_str).collect::<Vec<_>>().join(", ")
    })
}

pub fn difference(action: &str) -> &'static str {
    match action {
        "removed" => "vanished",
        "added" => "appeared",
        _ => "differs",
    }
}

pub fn next_step(Plan { id, status, window_opens_at, .. }: &Plan) -> Option<String> {
    match status {
        PlanStatus::Pending => Some(format!("statekeep approve {id}")),
        PlanStatus::Approved if window_opens_at.is_some() => {
            Some(format!("statekeep apply {id} --wait"))
        }
        PlanStatus::Approved => Some(format!("statekeep apply {id}")),
        _ => None,
    }
}
