//! The audit log as it is stored and exported: events chained by hash, and signed checkpoints.

mod verify;

use serde::{Deserialize, Serialize};
use statekeep_seal::{SigningKey, sha256_hex};

pub use self::verify::{Flaw, Report, Verifier};
use crate::Time;

/// The `prev` of the first event.
pub const GENESIS: &str = "0000000000000000000000000000000000000000000000000000000000000000";

const HASH_KEY: &str = ",\"hash\":\"";

/// The hash of an event's stored JSON.
pub fn hash(event_json: &str) -> String {
    sha256_hex(event_json.as_bytes())
}

/// An event's line in an export: its stored JSON with `hash` added as the last key.
pub fn event_line(event_json: &str, hash: &str) -> String {
    format!("{}{HASH_KEY}{hash}\"}}\n", event_json.strip_suffix('}').unwrap_or(event_json))
}

/// The reverse of [`event_line`].
fn split_event_line(line: &str) -> Option<(String, &str)> {
    let (members, hash) = line.strip_suffix("\"}")?.rsplit_once(HASH_KEY)?;
    Some((format!("{members}}}"), hash))
}

/// The server's word that, at `time`, event `seq` had this hash.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub seq: i64,
    pub hash: String,
    pub time: Time,
    /// Made to end an export. Without it, an export cut at an earlier checkpoint would verify.
    pub closing: bool,
    pub signature: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckpointLine {
    checkpoint: Checkpoint,
}

impl Checkpoint {
    pub fn sign(key: &SigningKey, seq: i64, hash: String, closing: bool) -> Self {
        Self::sign_at(key, seq, hash, closing, Time::now())
    }

    pub fn sign_at(key: &SigningKey, seq: i64, hash: String, closing: bool, time: Time) -> Self {
        let mut checkpoint = Self { seq, hash, time, closing, signature: String::new() };
        checkpoint.signature = key.sign(&checkpoint.message());
        checkpoint
    }

    fn message(&self) -> String {
        let Self { seq, hash, time, closing, .. } = self;
        format!("statekeep/1/checkpoint/{seq}/{hash}/{}/{closing}", time.micros())
    }

    pub fn line(self) -> serde_json::Result<String> {
        Ok(serde_json::to_string(&CheckpointLine { checkpoint: self })? + "\n")
    }
}
