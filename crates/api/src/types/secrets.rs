use serde::{Deserialize, Serialize};
use statekeep_seal::{PublicKey, SigningKey, sha256_hex};
use utoipa::{IntoParams, ToSchema};

use crate::{Glob, Masked, StatePath, Time};

/// One value on one path, wherever and however it is encoded.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Secret {
    /// The start of its keyed fingerprint; the same on every path.
    pub id: String,
    pub path: StatePath,
    /// `live`, `quarantined`, `retired`, `purged`, or `unknown` when the current version cannot be read.
    pub status: String,
    pub places: Vec<SecretPlace>,
    /// The versions that hold it, or did until a purge.
    pub versions: Vec<i64>,
    pub quarantined: Vec<i64>,
    /// Only in an exposure report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub readers: Option<Vec<Reader>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SecretPlace {
    #[schema(value_type = String)]
    pub address: Masked,
    #[schema(value_type = String)]
    pub attribute: Masked,
    pub rule: String,
    pub confidence: String,
    pub remedy: String,
    pub versions: Vec<i64>,
    pub quarantined: Vec<i64>,
}

/// Someone who has had a secret, by downloading or by writing what held it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reader {
    pub actor: String,
    pub principal: String,
    pub reads: i64,
    pub writes: i64,
    pub first: Time,
    pub last: Time,
}

/// Content that could not be looked at in full, and so may hold any secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Unscanned {
    pub path: StatePath,
    pub version: Option<i64>,
    pub quarantine_id: Option<i64>,
    pub cause: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StateSecrets {
    pub path: StatePath,
    pub secrets: Vec<Secret>,
    pub unscanned: Vec<Unscanned>,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ExposureFilter {
    pub path: Option<Glob>,
    /// Only what this name or principal has had.
    pub actor: Option<String>,
    pub since: Option<Time>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FindSecret {
    pub value: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct FoundSecrets {
    pub secrets: Vec<Secret>,
    /// How many versions and writes could not be scanned in full.
    pub unscanned: i64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Eviction {
    pub path: StatePath,
    /// Whether to hold off every change but `state rm`.
    pub hold: bool,
}

/// Either `retired`, or some `secrets`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    pub path: StatePath,
    /// Every secret that is not in the current version.
    #[serde(default)]
    pub retired: bool,
    #[serde(default)]
    pub secrets: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Purge {
    pub selection: Selection,
    pub reason: String,
    /// Only say which secrets it would cut out.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Purged {
    pub path: StatePath,
    /// As they were before the purge.
    pub secrets: Vec<Secret>,
    /// Those that a purge of the retired ones leaves, since a pending quarantined write holds them.
    pub kept: Vec<Secret>,
    /// How many versions and quarantined writes it changed.
    pub rewritten: i64,
    pub unscanned: Vec<Unscanned>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Proof {
    pub path: StatePath,
    pub passed: bool,
    pub time: Time,
    pub requested_by: String,
    /// The ids of the secrets that were searched for.
    pub searched_for: Vec<String>,
    /// Versions 1 to this one were decrypted and searched.
    pub versions: i64,
    pub quarantined: i64,
    /// How many stored plans were searched.
    pub plans: i64,
    pub found: Vec<Survivor>,
    pub unscanned: Vec<Unscanned>,
    /// A purge has begun and has not yet destroyed the old keys.
    pub purge_unfinished: bool,
    /// The secrets that were not searched for, and that the path still holds.
    pub remaining: Vec<Secret>,
    /// Other paths on which the caller may audit, and whose scans found one of the same values.
    pub elsewhere: Vec<StatePath>,
    pub out_of_reach: Vec<String>,
    pub public_key: String,
    pub signature: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Survivor {
    pub secret: String,
    pub version: Option<i64>,
    pub quarantine_id: Option<i64>,
    pub plan_id: Option<String>,
}

impl Proof {
    /// Over the JSON with sorted keys, no spaces and no signature, so that keys added later count.
    fn message(mut proof: serde_json::Value) -> String {
        proof.as_object_mut().map(|members| members.remove("signature"));
        proof.sort_all_objects();
        format!("statekeep/1/proof/{}", sha256_hex(proof.to_string().as_bytes()))
    }

    pub fn sign(&mut self, key: &SigningKey) -> serde_json::Result<()> {
        self.public_key = key.public_key().to_string();
        self.signature = key.sign(&Self::message(serde_json::to_value(&self)?));
        Ok(())
    }

    pub fn is_signed(proof: &serde_json::Value, key: &PublicKey) -> bool {
        key.signed(&Self::message(proof.clone()), proof["signature"].as_str().unwrap_or_default())
    }
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DiffQuery {
    pub path: StatePath,
    /// By default the version before `to`; 0 is the empty state.
    pub from: Option<i64>,
    /// By default the latest version.
    pub to: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub path: StatePath,
    pub from: i64,
    pub to: i64,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Change {
    #[schema(value_type = String)]
    pub address: Masked,
    /// `added`, `removed` or `changed`.
    pub action: String,
    pub attributes: Vec<AttributeChange>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AttributeChange {
    #[schema(value_type = String)]
    pub path: Masked,
    /// As JSON, or `(masked)`, or a size in brackets; null where the attribute is not set.
    #[schema(value_type = Option<String>)]
    pub before: Option<Masked>,
    #[schema(value_type = Option<String>)]
    pub after: Option<Masked>,
}

/// Each condition that is given must hold. All but `type` match any part, whatever its case.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SearchQuery {
    pub path: Option<Glob>,
    /// In the address or the id.
    pub text: Option<String>,
    #[serde(rename = "type")]
    pub resource_type: Option<String>,
    pub address: Option<String>,
    pub id: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StateMatches {
    pub matches: Vec<Match>,
    pub unscanned: Option<Unscanned>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Match {
    pub path: StatePath,
    #[schema(value_type = String)]
    pub address: Masked,
    #[serde(rename = "type")]
    pub resource_type: String,
    /// Null when there is none, or it may be a secret.
    #[schema(value_type = Option<String>)]
    pub id: Option<Masked>,
}
