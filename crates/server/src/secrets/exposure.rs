//! Who has had which secret: the scans joined to the audit log.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use statekeep_api::{
    Event, ExposureFilter, Paging, Reader, SecretsPage, StatePath, StateSecrets, Time,
};
use statekeep_db::{Single, sql};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope};
use statekeep_seal::OwnerKind;

use super::inventory::Inventory;
use super::report::Reach;
use crate::app::App;
use crate::authorize::perform;
use crate::paging::Rows;
use crate::states::{State, list};

type Readers = HashMap<(OwnerKind, i64), Vec<(Reach, Reader)>>;

/// Who had each version and quarantined write, up to `until`.
async fn readers(
    app: &App,
    path: &StatePath,
    filter: &ExposureFilter,
    until: Option<Time>,
) -> Result<Readers> {
    let events = |select| {
        let events = sql(select).push("FROM audit_events WHERE path = $1").bind(path);
        let who = filter.actor.as_ref().map(|who| who.replace('\0', ""));
        events
            .with("AND ? IN (actor, principal)", who)
            .with("AND time >= ?", filter.since)
            .with("AND time < ?", until)
    };
    let mut db = app.store.read().await?;
    let mut readers = Readers::new();
    for (reach, actions) in [
        (Reach::State, "('state.read', 'plan.download', 'state.write', 'state.recover')"),
        (Reach::SensitiveOutputs, "('outputs.sensitive')"),
        (Reach::Outputs, "('outputs.read')"),
    ] {
        let of_versions = events(
            "SELECT version AS value, actor, principal, min(time) AS first, max(time) AS last,
                    count(*) FILTER (WHERE action NOT IN ('state.write', 'state.recover')) AS reads,
                    count(*) FILTER (WHERE action IN ('state.write', 'state.recover')) AS writes",
        )
        .push("AND outcome = 'ok' AND version IS NOT NULL AND action IN")
        .push(actions)
        .push("GROUP BY version, actor, principal");
        for (reader, Single(version)) in of_versions.all(&mut db).await? {
            readers.entry((OwnerKind::Version, version)).or_default().push((reach, reader));
        }
    }
    let of_quarantine = events("SELECT seq, body").push(
        "AND (action = 'quarantine.read' AND outcome = 'ok' OR action IN ('state.write', 'state.recover') AND outcome = 'refused')",
    );
    for Event { actor, principal, time, action, details, .. } in of_quarantine.all(&mut db).await? {
        let Some(id) = details.get("quarantine_id").and_then(|id| id.as_i64()) else { continue };
        let reads = i64::from(action == "quarantine.read");
        let reader = Reader { actor, principal, reads, writes: 1 - reads, first: time, last: time };
        readers.entry((OwnerKind::Quarantined, id)).or_default().push((Reach::State, reader));
    }
    Ok(readers)
}

fn merged<'r>(readers: impl Iterator<Item = &'r Reader>) -> Vec<Reader> {
    let mut by_principal: BTreeMap<(&str, &str), Reader> = BTreeMap::new();
    for one in readers {
        let all = by_principal.entry((&one.actor, &one.principal)).or_insert_with(|| Reader {
            reads: 0,
            writes: 0,
            ..one.clone()
        });
        (all.reads, all.writes) = (all.reads + one.reads, all.writes + one.writes);
        (all.first, all.last) = (all.first.min(one.first), all.last.max(one.last));
    }
    by_principal.into_values().collect()
}

async fn of_state(app: &App, path: StatePath, filter: &ExposureFilter) -> Result<StateSecrets> {
    let mut inventory = Inventory::take(app, &path).await?;
    let ever = readers(app, &path, filter, None).await?;
    let mut before_purges = BTreeMap::new();
    for gathered in inventory.secrets.values_mut() {
        let mut had = Vec::new();
        for &(kind, number, reach, purged_at) in &gathered.seen {
            let mut all = ever.get(&(kind, number));
            // Reading a version after the secret was cut out of it exposes nothing.
            if let Some(time) = purged_at
                .filter(|time| all.into_iter().flatten().any(|(_, reader)| reader.last >= *time))
            {
                all = match before_purges.entry(time) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(slot) => {
                        slot.insert(readers(app, &path, filter, purged_at).await?)
                    }
                }
                .get(&(kind, number));
            }
            let reached = all.into_iter().flatten().filter(|(read, _)| *read <= reach);
            had.extend(reached.map(|(_, reader)| reader.clone()));
        }
        gathered.secret.readers = Some(merged(had.iter()));
    }
    Ok(StateSecrets {
        path,
        secrets: inventory.describe(|_, _| true),
        unscanned: inventory.unscanned,
    })
}

/// Every secret of a path, whether or not anyone has had it.
pub async fn of_path(app: &App, actor: &Actor, path: &StatePath) -> Result<StateSecrets> {
    let everyone = ExposureFilter::default();
    perform(
        app,
        actor,
        Operation::Exposure,
        Scope::Path(path),
        of_state(app, path.clone(), &everyone),
    )
    .await
}

pub async fn report(
    app: &App,
    actor: &Actor,
    filter: ExposureFilter,
    paging: Paging,
) -> Result<SecretsPage> {
    let Rows(rows, next) =
        list::page_of_states(app, actor, Operation::Exposure, filter.path.as_ref(), paging).await?;
    let mut states = Vec::new();
    for State { path, .. } in rows {
        let mut state = of_state(app, path, &filter).await?;
        state
            .secrets
            .retain(|secret| secret.readers.as_ref().is_some_and(|readers| !readers.is_empty()));
        states.push(state);
    }
    Ok(SecretsPage { states, next })
}
