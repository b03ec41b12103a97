//! A state edit: a plan whose file is an instruction, and which the server carries out itself.

use bytes::Bytes;
use statekeep_api::{Code, Edit, EditState, Plan, Product};
use statekeep_error::{Error, Result};
use statekeep_formats::state::surgery::{Effect, Surgery, Unfit};
use statekeep_policy::{Actor, Operation, Rules, Scope};
use statekeep_review::review_edit;
use statekeep_seal::sha256_hex;

use super::submit;
use super::submit::Reading;
use crate::app::App;
use crate::authorize::perform;
use crate::plans::record::Facts;
use crate::plans::review::Details;
use crate::secrets::Masking;
use crate::states::State;

fn unfit(cause: impl Into<Unfit>) -> Error {
    Error::invalid(Code::BadEdit, cause.into().to_string()).kept_from_logs()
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
            return Err(Error::conflict(Code::ProviderNotAllowed, message));
        }
    }
    Ok((surgery.finish().map_err(unfit)?, surgery.effects))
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
        let shared = app.clone();
        let describe = move || {
            let (_, effects) = operate(&rules, &stored, &request.edit)?;
            review_edit(&shared.catalog, &masking, &stored, effects).map_err(unfit)
        };
        let (review, counts) = tokio::task::spawn_blocking(describe).await??;
        let reading = Reading {
            facts: Facts::new(
                sha256_hex(&file),
                Product::Statekeep,
                env!("CARGO_PKG_VERSION").into(),
                counts,
            ),
            change_fingerprint: app.keys.fingerprints.fingerprint(&file),
            details: Details { review, unwritten: Default::default(), marked: Vec::new() },
            change_kinds: Vec::new(),
        };
        submit::store(app, actor, (&path, base_version), file, reading, Default::default()).await
    })
    .await
}
