use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{StatePath, Time};

/// What a version is to the state at its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SourceVersion {
    /// More follow, and the path is on hold until they have.
    #[serde(rename = "earlier")]
    Historical,
    Current,
    /// The last of a state that is deleted there, and so will be here.
    Deleted,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportQuery {
    pub path: StatePath,
    /// Names the state where it comes from, with no credential.
    pub source: String,
    /// Names the version there, for an import that resumes.
    pub mark: Option<String>,
    pub authored_at: Option<Time>,
    #[param(inline)]
    pub standing: SourceVersion,
    pub reason: Option<String>,
    /// Of its workspace, separated by commas.
    pub tags: Option<String>,
    /// How many earlier versions, in all, could not be taken.
    pub left_out: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Imported {
    pub version: i64,
    /// False if it has the bytes of the one imported before.
    pub added: bool,
    /// Of the version as it was read back from the database.
    pub sha256: String,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ImportStatus {
    pub source: Option<String>,
    /// Of the last version imported.
    pub mark: Option<String>,
    pub authored_at: Option<Time>,
    /// The current version has yet to come.
    pub unfinished: bool,
    /// It has a current version that no import put there.
    pub has_own_versions: bool,
    pub deleted: bool,
    /// How many earlier versions could not be taken.
    pub left_out: u32,
}
