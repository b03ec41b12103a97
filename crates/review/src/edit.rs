//! The review of a state edit.

use statekeep_api::{AttributeChange, Counts, Masked, PlannedChange, ReviewContent, Risk};
use statekeep_formats::diff::RawChange;
use statekeep_formats::state;
use statekeep_formats::state::NotAState;
use statekeep_formats::state::surgery::Effect;
use statekeep_scan::Catalog;
use statekeep_scan::mask::{Masker, Memory};

use crate::masking::shown;

pub fn review_edit(
    catalog: &Catalog,
    memory: &dyn Memory,
    stored: &[u8],
    effects: Vec<Effect>,
) -> Result<(ReviewContent, Counts), NotAState> {
    let entries = state::entries(str::from_utf8(stored).unwrap_or_default())?;
    let masker = Masker::new(catalog, memory, &[&entries]).for_review();
    let by_address: std::collections::HashMap<&str, _> =
        entries.iter().map(|entry| (&*entry.address, entry)).collect();
    let mut review = ReviewContent { mode: "edit".into(), ..Default::default() };
    let mut counts = Counts::default();
    for effect in effects {
        let change = |action: &str, key: &dyn ToString| PlannedChange {
            address: masker.name(&key.to_string()),
            action: action.into(),
            ..Default::default()
        };
        review.changes.push(match effect {
            Effect::Forgotten(key) => {
                counts.forget += 1;
                let address = key.to_string();
                let mut attributes = shown(masker.change(RawChange::of(
                    &address,
                    by_address.get(&*address).copied(),
                    None,
                )?))
                .attributes;
                attributes.retain(|attribute| attribute.path == "id");
                let cause = Some("it leaves the state, and goes on existing".into());
                PlannedChange { attributes, cause, ..change("forget", &key) }
            }
            Effect::Moved { from, to } => {
                counts.moved += 1;
                PlannedChange {
                    moved_from: Some(masker.name(&from.to_string())),
                    ..change("move", &to)
                }
            }
            Effect::Reassigned(key, [before, after]) => {
                counts.update += 1;
                let message = masker.name(&format!("takes the place of {before}"));
                let before = masker.name(&before);
                let after = masker.name(&after);
                if !review.risks.iter().any(|risk| risk.address == after) {
                    review.risks.push(Risk {
                        kind: "provider".into(),
                        address: after.clone(),
                        message,
                    });
                }
                let attributes = vec![AttributeChange {
                    path: Masked::fixed("(provider)"),
                    before: Some(before),
                    after: Some(after),
                }];
                PlannedChange { attributes, ..change("update", &key) }
            }
        });
    }
    Ok((review, counts))
}
