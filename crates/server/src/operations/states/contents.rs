//! What a state's current version holds, with secrets masked.

use std::collections::{BTreeMap, BTreeSet};

use statekeep_api::{Change, Masked, Match, StatePath};
use statekeep_error::Result;
use statekeep_formats::diff::RawChange;
use statekeep_formats::entry::{Entry, Kind};
use statekeep_formats::state;
use statekeep_formats::state::NotAState;
use statekeep_policy::{Actor, Operation, Scope};
use statekeep_review::shown;
use statekeep_seal::OwnerKind;

use super::masked;
use crate::app::App;
use crate::authorize::perform;
use crate::blobs::BlobOwner;
use crate::event::NewEvent;
use crate::secrets;
use crate::secrets::Masking;
use crate::states::State;

pub struct Contents {
    pub resources: Vec<Match>,
    pub outputs: Vec<Change>,
    /// How many instances each manages.
    pub providers: BTreeMap<Masked, usize>,
    /// Of each block of the configuration.
    pub dependencies: BTreeMap<Masked, BTreeSet<Masked>>,
}

fn describe(
    masking: &Masking,
    path: &StatePath,
    text: &str,
    entries: &[Entry],
) -> Result<Contents, NotAState> {
    let masker = masking.masker(&[entries]);
    let resources =
        masked::resources(entries).map(|it| masked::masked_match(&masker, path, it)).collect();
    let output = |entry| {
        let entry: &Entry = entry;
        Ok(shown(masker.change(RawChange::of(&entry.address, None, Some(entry))?)))
    };
    let outputs = entries.iter().filter(|entry| entry.kind == Kind::Value).map(output);
    let outputs = outputs.collect::<Result<_, NotAState>>()?;
    let mut contents =
        Contents { resources, outputs, providers: BTreeMap::new(), dependencies: BTreeMap::new() };
    for block in state::wiring(text)? {
        *contents.providers.entry(masker.name(&block.provider)).or_default() += block.instances;
        let needs = block.dependencies.iter().map(|address| masker.name(address));
        contents.dependencies.entry(masker.name(&block.address)).or_default().extend(needs);
    }
    Ok(contents)
}

/// The inner error says why the version cannot be read.
pub async fn of(app: &App, actor: &Actor, path: &StatePath) -> Result<Result<Contents, String>> {
    perform(app, actor, Operation::Inspect, Scope::Path(path), async {
        let state = State::require(&mut app.store.read().await?, path).await?;
        let number = state.head.ok_or_else(|| State::absent(path))?;
        let masking = Masking::of(app, path).await?;
        let owned_path = path.clone();
        let look = move |text: &str, entries: &[Entry]| {
            describe(&masking, &owned_path, text, entries).map_err(|cause| cause.to_string())
        };
        let contents =
            secrets::read(app, BlobOwner { state: &state, kind: OwnerKind::Version, number }, look)
                .await?;
        app.store
            .record(NewEvent::new(actor, Operation::Inspect).path(path).version(Some(number)))
            .await?;
        Ok(contents.flatten())
    })
    .await
}
