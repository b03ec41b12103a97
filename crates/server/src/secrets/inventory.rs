//! One path's secrets, gathered from all its scans.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use statekeep_api::{
    Code, GlobQuery, Paging, Secret, SecretPlace, SecretsPage, Selection, StatePath, StateSecrets,
    Time, Unscanned,
};
use statekeep_error::{Error, Result};
use statekeep_formats::entry::Entry;
use statekeep_policy::{Actor, Operation};
use statekeep_scan::mask::Masker;
use statekeep_scan::{Finding, search_json};
use statekeep_seal::OwnerKind;

use super::known::KnownSecrets;
use super::report::{Reach, Report, Sighting, unscanned};
use super::{Masking, read};
use crate::app::App;
use crate::blobs::BlobOwner;
use crate::paging::Rows;
use crate::states::{State, list};

pub const LIVE: &str = "live";
pub const PURGED: &str = "purged";
/// Not live, but in a refused write that may yet become the current version.
pub const QUARANTINED: &str = "quarantined";
pub const RETIRED: &str = "retired";
const UNKNOWN: &str = "unknown";

pub struct Inventory {
    pub state: State,
    /// By fingerprint.
    pub secrets: BTreeMap<String, Gathered>,
    pub unscanned: Vec<Unscanned>,
}

/// A finding, and the versions and writes in which it was made.
type Sighted = (Finding, Vec<(OwnerKind, i64)>);

pub struct Gathered {
    pub secret: Secret,
    /// Where it was seen, and until when it was there.
    pub seen: Vec<(OwnerKind, i64, Reach, Option<Time>)>,
    /// By address and attribute, as each scan masked them.
    places: BTreeMap<(String, String), Sighted>,
}

impl Inventory {
    /// Scans what is pending first.
    pub async fn take(app: &App, path: &StatePath) -> Result<Self> {
        // Read before the scan, so that its head has been scanned.
        let state = State::require(&mut app.store.read().await?, path).await?;
        let masking = Masking::of(app, path).await?;
        super::look_back(app, path).await?;
        let places = BlobOwner::all(&mut app.store.read().await?, &state).await?;
        let stored: HashSet<(OwnerKind, i64)> =
            places.iter().map(|owner| (owner.kind, owner.number)).collect();
        let mut secrets = BTreeMap::new();
        let mut gaps = Vec::new();
        let mut head_is_read = true;
        let reports = Report::all(app, path).await?;
        // After the reports, so that it has each of their secrets.
        let known = KnownSecrets::on(app, path).await?;
        let masker = masking.masker(&[]);
        for report in reports {
            let (kind, number, report) = report?;
            let is_head = (kind, Some(number)) == (OwnerKind::Version, state.head);
            head_is_read &= !is_head || report.unread.is_empty() || !report.sightings.is_empty();
            let is_stored = stored.contains(&(kind, number));
            let owner = BlobOwner { state: &state, kind, number };
            gaps.extend(
                report
                    .unread
                    .into_iter()
                    .filter(|_| is_stored)
                    .map(|cause| unscanned(owner, masker.name(&cause).to_string())),
            );
            for (fingerprint, sighting) in report.sightings {
                let new = |fingerprint: &String| Gathered::new(known.id(fingerprint), path);
                let gathered: &mut Gathered = secrets.entry(fingerprint).or_insert_with_key(new);
                if is_stored && sighting.purged_at.is_none() && gathered.secret.status != LIVE {
                    gathered.secret.status = match kind {
                        _ if is_head => LIVE,
                        OwnerKind::Quarantined => QUARANTINED,
                        _ => RETIRED,
                    }
                    .into();
                }
                gathered.add(kind, number, sighting);
            }
        }
        secrets.values_mut().for_each(|gathered| gathered.show_places(&masker));
        for Gathered { secret, .. } in
            secrets.values_mut().filter(|it| !head_is_read && it.secret.status == RETIRED)
        {
            secret.status = UNKNOWN.into();
        }
        Ok(Self { state, secrets, unscanned: gaps })
    }

    /// The path's secrets that a fresh search finds there, since some may have become known after
    /// its scan. The inner error says why it cannot be read.
    async fn search(
        &self,
        app: &App,
        owner: BlobOwner<'_>,
    ) -> Result<Result<BTreeSet<String>, String>> {
        let known = KnownSecrets::on(app, &self.state.path).await?;
        let search = move |text: &str, _: &[Entry]| {
            let mut found = BTreeSet::new();
            search_json(text, &known, &mut |secret| found.extend(known.recognise(secret)));
            found
        };
        read(app, owner, search).await
    }

    fn with_status(&self, status: &str) -> impl Iterator<Item = String> {
        let found = self.secrets.iter().filter(move |(_, it)| it.secret.status == status);
        found.map(|(fingerprint, _)| fingerprint.clone())
    }

    /// The fingerprints in pending quarantined writes. A purge alters none that it cannot read.
    pub async fn quarantined(&self, app: &App) -> Result<BTreeSet<String>> {
        let mut found: BTreeSet<String> = self.with_status(QUARANTINED).collect();
        let writes = BlobOwner::quarantined(&mut app.store.read().await?, &self.state).await?;
        for owner in writes {
            found.extend(self.search(app, owner).await?.unwrap_or_default());
        }
        Ok(found)
    }

    /// The fingerprints in the current version.
    pub async fn live(&self, app: &App) -> Result<BTreeSet<String>> {
        let Some(number) = self.state.versions().next_back() else { return Ok(BTreeSet::new()) };
        let owner = BlobOwner { state: &self.state, kind: OwnerKind::Version, number };
        let mut live = self.search(app, owner).await?.map_err(|cause| {
            let message = format!("the current version of {} cannot be read, so no secret is known to have left it: {cause}", self.state.path);
            Error::conflict(Code::Unreadable, message)
        })?;
        live.extend(self.with_status(LIVE));
        Ok(live)
    }

    /// The fingerprints that a request names. With ids, `retired` narrows those.
    pub fn select(
        &self,
        selection: &Selection,
        live: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>> {
        if !selection.retired && selection.secrets.is_empty() {
            return Err(Error::invalid(
                Code::BadSelection,
                "choose the retired secrets, or some by id",
            ));
        }
        if selection.secrets.is_empty() {
            return Ok(self
                .secrets
                .keys()
                .filter(|fingerprint| !live.contains(*fingerprint))
                .cloned()
                .collect());
        }
        let by_id = |(position, id): (usize, &String)| {
            // Not quoted, in case the secret itself was typed in its place.
            let absent = || {
                Error::not_found(format!(
                    "id {} of those given is not in `statekeep secrets list {}`",
                    position + 1,
                    selection.path
                ))
            };
            self.secrets
                .iter()
                .find(|(_, it)| it.secret.id == *id)
                .map(|(fingerprint, _)| fingerprint.clone())
                .ok_or_else(absent)
        };
        selection.secrets.iter().enumerate().map(by_id).collect()
    }

    pub fn ids<'f>(&self, fingerprints: impl IntoIterator<Item = &'f String>) -> Vec<String> {
        let found = fingerprints.into_iter().filter_map(|it| self.secrets.get(it));
        found.map(|it| it.secret.id.clone()).collect()
    }

    /// In the order of their first places.
    pub fn describe(&self, keep: impl Fn(&String, &Secret) -> bool) -> Vec<Secret> {
        let kept = self.secrets.iter().filter(|(fingerprint, it)| keep(fingerprint, &it.secret));
        let mut secrets: Vec<Secret> = kept.map(|(_, it)| it.secret.clone()).collect();
        secrets.sort_by_cached_key(|secret| {
            secret.places.first().map(|owner| (owner.address.clone(), owner.attribute.clone()))
        });
        secrets
    }
}

impl Gathered {
    fn new(id: String, path: &StatePath) -> Self {
        let (places, versions, quarantined) = Default::default();
        let secret = Secret {
            id,
            path: path.clone(),
            status: PURGED.into(),
            places,
            versions,
            quarantined,
            readers: None,
        };
        Self { secret, seen: Vec::new(), places: BTreeMap::new() }
    }

    fn add(&mut self, kind: OwnerKind, number: i64, sighting: Sighting) {
        let Secret { versions, quarantined, .. } = &mut self.secret;
        if kind == OwnerKind::Version { versions } else { quarantined }.push(number);
        self.seen.push((kind, number, sighting.reach, sighting.purged_at));
        for found in sighting.places {
            let key = (found.address.clone(), found.attribute.clone());
            self.places.entry(key).or_insert((found, Vec::new())).1.push((kind, number));
        }
    }

    /// A key in an address may have turned out to be a secret since its scan.
    fn show_places(&mut self, masker: &Masker) {
        let show = |(found, seen): Sighted| {
            let on = |kind| seen.iter().filter(|it| it.0 == kind).map(|it| it.1).collect();
            SecretPlace {
                address: masker.name(&found.address),
                attribute: masker.path(&found.attribute),
                rule: found.rule.to_string(),
                confidence: found.confidence.to_string(),
                remedy: found.remedy.to_string(),
                versions: on(OwnerKind::Version),
                quarantined: on(OwnerKind::Quarantined),
            }
        };
        self.secret.places = std::mem::take(&mut self.places).into_values().map(show).collect();
    }
}

pub async fn list(
    app: &App,
    actor: &Actor,
    filter: GlobQuery,
    paging: Paging,
) -> Result<SecretsPage> {
    let Rows(rows, next) =
        list::page_of_states(app, actor, Operation::ListSecrets, filter.path.as_ref(), paging)
            .await?;
    let mut states = Vec::new();
    for State { path, .. } in rows {
        let inventory = Inventory::take(app, &path).await?;
        states.push(StateSecrets {
            path,
            secrets: inventory.describe(|_, _| true),
            unscanned: inventory.unscanned,
        });
    }
    Ok(SecretsPage { states, next })
}
