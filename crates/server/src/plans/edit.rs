//! A state edit: a plan whose file is an instruction, and which the server carries out itself.

use bytes::Bytes;
use statekeep_api::Masked;
use statekeep_api::{
    AttributeChange, Counts, Edit, EditState, Plan, PlannedChange, Product, ReviewContent, Risk,
};
use statekeep_formats::diff::RawChange;
use statekeep_formats::state::surgery::{Effect, Surgery, Unfit};
use statekeep_formats::state::{self, NotAState};
use statekeep_seal::sha256_hex;

use super::record::Facts;
use super::review::Details;
use super::submit::{self, Reading};
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Actor;
use crate::policy::{Operation, Rules, Scope, perform};
use crate::secrets::Masking;
use crate::states::State;
use crate::states::masked::shown;

fn unfit(cause: impl Into<Unfit>) -> Error {
    Error::invalid("bad_edit", cause.into().to_string()).kept_from_logs()
}

/// The edited state, with its serial as it was.
pub fn operate(rules: &Rules, stored: &[u8], edit: &Edit) -> Result<(Vec<u8>, Vec<Effect>)> {
    let mut surgery = Surgery::on(stored).map_err(unfit)?;
    match edit {
        Edit::Rm { addresses } if addresses.is_empty() => {
            Err(Unfit::Address("an empty list".into()))
        }
        Edit::Rm { addresses } => surgery.remove(addresses),
        Edit::Mv { from, to } => surgery.rename(from, to),
        Edit::ReplaceProvider { from, to } => surgery.replace_provider(from, to),
    }
    .map_err(unfit)?;
    for effect in &surgery.effects {
        if let Effect::Reassigned(_, [_, source]) = effect
            && !rules.allows_source(source)
        {
            let message = format!(
                "the provider {source} is not on this path's allow-list; see `providers` in the server's `protect` block"
            );
            return Err(Error::conflict("provider_not_allowed", message));
        }
    }
    Ok((surgery.finish().map_err(unfit)?, surgery.effects))
}

fn review(
    masking: &Masking,
    stored: &[u8],
    effects: Vec<Effect>,
) -> Result<(ReviewContent, Counts), NotAState> {
    let entries = state::entries(str::from_utf8(stored).unwrap_or_default())?;
    let masker = masking.masker(&[&entries]).for_review();
    let by_address: std::collections::HashMap<&str, _> =
        entries.iter().map(|entry| (&*entry.address, entry)).collect();
    let (mut review, mut counts) =
        (ReviewContent { mode: "edit".into(), ..Default::default() }, Counts::default());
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
                let (before, after) = (masker.name(&before), masker.name(&after));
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

pub async fn submit(app: &App, actor: &Actor, request: EditState) -> Result<Plan> {
    let path = request.path.clone();
    perform(app, actor, Operation::SubmitPlan, Scope::Path(&path), async {
        let rules = submit::rules_for(app, actor, &path)?;
        let (base_version, stored) = submit::base(app, &path).await?;
        if stored.is_empty() {
            return Err(State::absent(&path));
        }
        let file = Bytes::from(serde_json::to_vec(&request)?);
        let masking = Masking::of(app, &path).await?;
        let describe = move || {
            let (_, effects) = operate(&rules, &stored, &request.edit)?;
            review(&masking, &stored, effects).map_err(unfit)
        };
        let (review, counts) = tokio::task::spawn_blocking(describe).await??;
        let reading = Reading {
            facts: Facts::new(
                sha256_hex(&file),
                Product::Statekeep,
                env!("CARGO_PKG_VERSION").into(),
                counts,
            ),
            essence: app.keys.fingerprints.fingerprint(&file),
            details: Details { review, unwritten: Default::default(), marked: Vec::new() },
            deeds: Vec::new(),
        };
        submit::store(app, actor, (&path, base_version), file, reading, Default::default()).await
    })
    .await
}
