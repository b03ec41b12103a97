//! What a state's current version holds, with secrets masked.

use std::collections::{BTreeMap, BTreeSet};

use statekeep_api::Masked;
use statekeep_api::{Change, Match, StatePath};
use statekeep_formats::diff::RawChange;
use statekeep_formats::entry::{Entry, Kind};
use statekeep_formats::state::{self, NotAState};
use statekeep_seal::Shelf;

use super::State;
use super::masked;
use crate::app::App;
use crate::audit::{self, NewEvent};
use crate::error::Result;
use crate::identity::Actor;
use crate::keys::content::Place;
use crate::policy::{Operation, Scope, perform};
use crate::secrets;
use crate::secrets::Masking;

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
        Ok(masked::shown(masker.change(RawChange::of(&entry.address, None, Some(entry))?)))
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
        let (masking, owned_path) = (Masking::of(app, path).await?, path.clone());
        let look = move |text: &str, entries: &[Entry]| {
            describe(&masking, &owned_path, text, entries).map_err(|cause| cause.to_string())
        };
        let contents =
            secrets::read(app, Place { state: &state, shelf: Shelf::Version, number }, look)
                .await?;
        audit::record(
            app,
            NewEvent::new(actor, Operation::Inspect).path(path).version(Some(number)),
        )
        .await?;
        Ok(contents.flatten())
    })
    .await
}
