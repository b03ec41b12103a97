//! What a scan found in one version or quarantined write, as it is stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use statekeep_api::{StatePath, Time, Unscanned};
use statekeep_db::{Connection, Sql, Transaction, columns, from_row, insert, sql};
use statekeep_error::{Error, Result};
use statekeep_formats::entry::{Entry, Kind};
use statekeep_scan::{Finding, Hit, Scan};
use statekeep_seal::OwnerKind;

use crate::app::App;
use crate::blobs::BlobOwner;

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    /// By fingerprint.
    pub sightings: BTreeMap<String, Sighting>,
    /// Why some or all of it was not looked at.
    pub unread: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sighting {
    pub places: Vec<Finding>,
    pub reach: Reach,
    /// It is kept after a purge, so that earlier readers are still known to have had the secret.
    pub purged_at: Option<Time>,
}

/// The least that a caller has to read to get a secret.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Reach {
    #[default]
    State,
    SensitiveOutputs,
    Outputs,
}

struct Row {
    shelf: String,
    number: i64,
    report: Vec<u8>,
}

from_row!(Row { shelf, number, report });

fn context(path: &StatePath, kind: OwnerKind, number: i64) -> String {
    format!("scan/{}/{number}/{path}", kind.name())
}

pub fn unscanned(owner: BlobOwner, cause: String) -> Unscanned {
    let (version, quarantine_id) = owner.numbers();
    Unscanned { path: owner.state.path.clone(), version, quarantine_id, cause }
}

impl Row {
    fn open(self, app: &App, path: &StatePath) -> Result<(OwnerKind, i64, Report)> {
        let kind = if self.shelf == OwnerKind::Version.name() {
            OwnerKind::Version
        } else {
            OwnerKind::Quarantined
        };
        let json = app.keys.fingerprints.unseal(&self.report, &context(path, kind, self.number));
        let json = json.map_err(|cause| Error::damaged(format!("a scan of {path}"), cause))?;
        Ok((kind, self.number, serde_json::from_slice(&json)?))
    }
}

impl Report {
    /// Versions first, oldest first. Each is opened only when it is reached.
    pub async fn all(
        app: &App,
        path: &StatePath,
    ) -> Result<impl Iterator<Item = Result<(OwnerKind, i64, Self)>>> {
        let query =
            sql("SELECT * FROM scans WHERE path = $1 ORDER BY shelf DESC, number").bind(path);
        let rows: Vec<Row> = query.all(&mut app.store.read().await?).await?;
        Ok(rows.into_iter().map(move |row| row.open(app, path)))
    }

    pub async fn of(
        app: &App,
        db: &mut Connection,
        BlobOwner { state, kind, number }: BlobOwner<'_>,
    ) -> Result<Option<Self>> {
        let query = sql("SELECT * FROM scans WHERE path = $1 AND shelf = $2 AND number = $3");
        let row: Option<Row> =
            query.bind(&state.path).bind(kind.name()).bind(number).optional(db).await?;
        row.map(|row| Ok(row.open(app, &state.path)?.2)).transpose()
    }

    /// Records one of the hits of a scan of `entries`.
    pub fn add(&mut self, fingerprint: String, entries: &[Entry], scan: &Scan, hit: &Hit) {
        let sighting = self.sightings.entry(fingerprint).or_default();
        sighting.places.push(scan.finding(entries, hit));
        sighting.reach = sighting.reach.max(match &entries[hit.entry] {
            entry if entry.kind != Kind::Value => Reach::State,
            output if output.marks.is_empty() => Reach::Outputs,
            _ => Reach::SensitiveOutputs,
        });
    }

    pub async fn replace(
        &self,
        app: &App,
        tx: &mut Transaction,
        owner: BlobOwner<'_>,
    ) -> Result<()> {
        let replace = "ON CONFLICT (path, shelf, number) DO UPDATE SET report = excluded.report";
        self.insert(app, owner)?.push(replace).execute(tx).await.map(drop)
    }

    /// An `INSERT`, for the caller to say what happens on a conflict.
    pub fn insert(&self, app: &App, BlobOwner { state, kind, number }: BlobOwner) -> Result<Sql> {
        let sealed = app
            .keys
            .fingerprints
            .seal(&serde_json::to_vec(self)?, &context(&state.path, kind, number))?;
        let complete = self.unread.is_empty();
        Ok(insert(
            "scans",
            columns! { path: &state.path, shelf: kind.name(), number: number, complete: complete, report: sealed },
        ))
    }
}
