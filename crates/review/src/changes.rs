//! Each planned change, with its cause and its masked attributes.

use statekeep_api::{Counts, PlannedChange};
use statekeep_formats::address::Resource;
use statekeep_formats::diff::RawChange;
use statekeep_formats::entry::Kind;
use statekeep_formats::plan::{Action, Change, NotAPlan, Plan, steps};
use statekeep_policy::ChangeKind;
use statekeep_scan::mask::Masker;

use crate::masking::shown;
use crate::sources::{Step, unreadable};

const ORDER: [&str; 8] =
    ["delete", "replace", "forget", "create", "update", "import", "move", "read"];

fn cause(change: &Change, is_destroy: bool) -> Option<String> {
    let reason = match change.reason {
        1 => "it is tainted",
        2 => "the planner asked for it with -replace",
        4 => "its block is gone from the code",
        5 => "it has changed between count, for_each and neither",
        6 => "its index is beyond the count",
        7 => "its key is gone from for_each",
        8 => "its module is gone",
        9 => "something in its replace_triggered_by changes",
        10 => "its arguments are not known yet",
        11 => "it depends on something that changes",
        12 => "it was moved to an address that is not in the code",
        13 => "it is in a check block",
        _ if !change.replace_paths.is_empty() => {
            // Deeper steps may be the keys of a secret map.
            let mut names: Vec<String> = change
                .replace_paths
                .iter()
                .filter_map(|path| steps(path).into_iter().next())
                .collect();
            names.sort();
            names.dedup();
            return Some(format!("{} cannot change in place", names.join(", ")));
        }
        _ if !change.key.deposed.is_empty() => "it is left from an unfinished replacement",
        _ if change.action == Action::Delete && is_destroy => "the plan was made with -destroy",
        _ if matches!(change.action, Action::Delete | Action::Replace) => "the plan gives no cause",
        _ => return None,
    };
    Some(reason.into())
}

pub fn describe(
    masker: &Masker,
    steps: &[Step],
    is_destroy: bool,
) -> Result<(Vec<PlannedChange>, Counts), NotAPlan> {
    let mut changes = Vec::new();
    let mut counts = Counts::default();
    for Step { change, sides: [before, after] } in steps {
        let Some(entry) = before.as_ref().or(after.as_ref()) else { continue };
        let action = match change.action {
            Action::Nothing if change.is_import => "import".into(),
            Action::Nothing => "move".into(),
            action => action.to_string(),
        };
        counts.import += u64::from(change.is_import);
        counts.moved += u64::from(change.moved_from.is_some());
        match (entry.kind, change.action) {
            (Kind::Value, _) => counts.outputs += 1,
            (_, Action::Read) => counts.read += 1,
            (Kind::Data, _) => continue,
            (_, Action::Delete) => counts.delete += 1,
            (_, Action::Replace) => counts.replace += 1,
            (_, Action::Forget) => counts.forget += 1,
            (_, Action::Create) => counts.create += 1,
            (_, Action::Update) => counts.update += 1,
            _ => {}
        }
        // An import is shown whole, since all of it is new to the state.
        let before = before.as_ref().filter(|_| action != "import");
        let raw = RawChange::of(&entry.address, before, after.as_ref()).map_err(unreadable)?;
        let mut masked = shown(masker.change(raw));
        masked.attributes.retain(|attribute| after.is_some() || attribute.path == "id");
        let planned = PlannedChange {
            address: masked.address,
            cause: cause(change, is_destroy).filter(|_| entry.kind != Kind::Value),
            moved_from: change.moved_from.as_deref().map(|address| masker.name(address)),
            imported: change.is_import,
            loosely_checked: change.is_soft && change.action != Action::Read && after.is_some(),
            attributes: masked.attributes,
            action,
        };
        changes.push((
            entry.kind == Kind::Value,
            ORDER.iter().position(|it| *it == planned.action),
            planned,
        ));
    }
    changes.sort_by_key(|(is_output, rank, _)| (*is_output, *rank));
    Ok((changes.into_iter().map(|(.., change)| change).collect(), counts))
}

/// What the plan does, as `auto_approve` rules see it.
pub fn change_kinds(plan: &Plan) -> Vec<ChangeKind> {
    let of = |kind: &str, change: &Change| {
        let actions = [
            (change.action != Action::Nothing).then(|| change.action.to_string()),
            change.is_import.then(|| "import".into()),
            change.moved_from.as_ref().map(|_| "move".into()),
        ];
        actions
            .into_iter()
            .flatten()
            .map(|action| ChangeKind { resource_type: kind.into(), action })
            .collect::<Vec<_>>()
    };
    let resources = plan.changes().filter(|change| !Resource::of(&change.key.address).data);
    let resources =
        resources.flat_map(|change| of(Resource::of(&change.key.address).resource_type, &change));
    resources.chain(plan.output_changes().flat_map(|change| of("output", &change))).collect()
}
