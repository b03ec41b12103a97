//! Looking into states without downloading them: differences and searches, with secrets masked.

use bytes::Bytes;
use statekeep_api::{
    Code, Diff, DiffQuery, Match, Paging, SearchPage, SearchQuery, StateMatches, StatePath,
    Unscanned,
};
use statekeep_error::{Error, Result};
use statekeep_formats::entry::{Entry, Kind};
use statekeep_formats::state;
use statekeep_formats::state::NotAState;
use statekeep_formats::tree::Step;
use statekeep_policy::{Actor, Operation, Scope};
use statekeep_review::shown;
use statekeep_scan::mask::Masker;
use statekeep_seal::OwnerKind;

use crate::app::App;
use crate::authorize::perform;
use crate::blobs::BlobOwner;
use crate::event::NewEvent;
use crate::history::versions;
use crate::paging::Rows;
use crate::secrets;
use crate::secrets::Masking;
use crate::states::{State, list};

const EMPTY_STATE: &[u8] = br#"{"version":4}"#;

pub async fn diff(
    app: &App,
    actor: &Actor,
    DiffQuery { path, from, to }: DiffQuery,
) -> Result<Diff> {
    perform(app, actor, Operation::Diff, Scope::Path(&path), async {
        let state = State::require(&mut app.store.read().await?, &path).await?;
        let to = to.or(state.head).ok_or_else(|| State::absent(&path))?;
        let after = versions::open(app, &state, to).await?;
        let from = from.unwrap_or(to - 1);
        let before = if from == 0 {
            Bytes::from(EMPTY_STATE)
        } else {
            versions::open(app, &state, from).await?
        };
        let masking = Masking::of(app, &path).await?;
        let compare = move || {
            let entries = |content| {
                state::entries(std::str::from_utf8(content).map_err(|_| NotAState::NotAnObject)?)
            };
            let before = entries(&before)?;
            let after = entries(&after)?;
            masking.masker(&[&before, &after]).diff(&before, &after)
        };
        let changes = tokio::task::spawn_blocking(compare).await?.map_err(|cause| {
            Error::conflict(
                Code::Unreadable,
                format!("version {from} or {to} cannot be compared: {cause}"),
            )
        })?;
        app.store
            .record(
                NewEvent::new(actor, Operation::Diff)
                    .path(&path)
                    .version(Some(to))
                    .with("from", from),
            )
            .await?;
        Ok(Diff { path: path.clone(), from, to, changes: changes.into_iter().map(shown).collect() })
    })
    .await
}

fn fits(query: &SearchQuery, resource_type: &str, address: &str, id: Option<&str>) -> bool {
    let has = |text: &str, part: &String| text.to_lowercase().contains(&part.to_lowercase());
    let in_id = |part| id.is_some_and(|id| has(id, part));
    query.resource_type.as_ref().is_none_or(|wanted| wanted == resource_type)
        && query.address.as_ref().is_none_or(|part| has(address, part))
        && query.id.as_ref().is_none_or(in_id)
        && query.text.as_ref().is_none_or(|part| has(address, part) || in_id(part))
}

/// Each resource with its id, which is not masked yet.
pub(super) fn resources<'e, 'a>(
    entries: &'e [Entry<'a>],
) -> impl Iterator<Item = (&'e Entry<'a>, Option<String>)> {
    let with_id = |entry: &'e Entry<'a>| {
        let attributes = entry.attributes().ok().filter(|_| !entry.marks.cover(&[Step::Key("id")]));
        (entry, attributes.and_then(|attributes| attributes.text_at("id").map(String::from)))
    };
    entries.iter().filter(|entry| matches!(entry.kind, Kind::Managed | Kind::Data)).map(with_id)
}

pub(super) fn masked_match(
    masker: &Masker,
    path: &StatePath,
    (entry, id): (&Entry, Option<String>),
) -> Match {
    Match {
        path: path.clone(),
        address: masker.name(&entry.address),
        resource_type: entry.resource_type.clone(),
        id: id.and_then(|id| masker.id(&id)),
    }
}

fn search_in(
    masking: &Masking,
    path: &StatePath,
    query: &SearchQuery,
    entries: &[Entry],
) -> Vec<Match> {
    let found: Vec<_> = resources(entries)
        .filter(|(entry, id)| fits(query, &entry.resource_type, &entry.address, id.as_deref()))
        .collect();
    if found.is_empty() {
        return Vec::new();
    }
    let masker = masking.masker(&[entries]);
    let masked = found.into_iter().map(|found| masked_match(&masker, path, found));
    // What matched only inside a secret must not show that it did.
    masked.filter(|it| fits(query, &it.resource_type, &it.address, it.id.as_deref())).collect()
}

/// Searches current versions. The query is kept out of the audit log, since it may be a secret.
pub async fn search(
    app: &App,
    actor: &Actor,
    query: SearchQuery,
    paging: Paging,
) -> Result<SearchPage> {
    let Rows(rows, next) =
        list::page_of_states(app, actor, Operation::Search, query.path.as_ref(), paging).await?;
    let mut states = Vec::new();
    for state in &rows {
        let Some(number) = state.current() else { continue };
        let masking = Masking::of(app, &state.path).await?;
        let path = state.path.clone();
        let query = query.clone();
        let search = move |_: &str, entries: &[Entry]| search_in(&masking, &path, &query, entries);
        states.push(
            match secrets::read(app, BlobOwner { state, kind: OwnerKind::Version, number }, search)
                .await?
            {
                Ok(matches) => StateMatches { matches, unscanned: None },
                Err(cause) => {
                    let unscanned = Unscanned {
                        path: state.path.clone(),
                        version: Some(number),
                        quarantine_id: None,
                        cause,
                    };
                    StateMatches { matches: Vec::new(), unscanned: Some(unscanned) }
                }
            },
        );
    }
    let paths: Vec<&str> = rows.iter().map(|state| state.path.as_str()).collect();
    app.store.record(NewEvent::new(actor, Operation::Search).with("paths", paths)).await?;
    Ok(SearchPage { states, next })
}
