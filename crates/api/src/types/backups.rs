use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Reopened, StatePath, Time};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Backup {
    pub id: String,
    pub created_at: Time,
    pub made_by: String,
    /// It opens only with all of these.
    pub root_keys: Vec<String>,
    /// The last audit event in it.
    pub audit_seq: i64,
    /// Where it was put.
    pub location: Option<String>,
    pub size: Option<i64>,
    /// The server put it there, and removes it in time.
    pub managed: bool,
    /// The latest rehearsal.
    pub verified_by: Option<String>,
    pub verified_at: Option<Time>,
    pub failed_rehearsal: bool,
}

/// A client's word that it has stored a download whole.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BackupKept {
    pub id: String,
    pub location: String,
    pub size: i64,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WhichBackup {
    /// One that the server has stored; the latest by default.
    pub id: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ArchiveQuery {
    /// Where the archive is kept, for the record.
    pub location: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Rehearsal {
    pub ok: bool,
    pub backup: Backup,
    pub states: i64,
    pub events: i64,
    /// Sealed reviews, verdicts and scan results.
    pub records: i64,
    pub reopened: Reopened,
}

/// Versions of a protected path that retention is about to remove.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Removal {
    pub path: StatePath,
    pub first: i64,
    pub through: i64,
    pub due_at: Time,
}
