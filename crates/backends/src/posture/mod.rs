//! How well a backend's storage is guarded, by the cloud's own settings.

mod azure;
mod gcs;
mod policy;
mod s3;

use serde::{Deserialize, Serialize};

use crate::fault::{Fault, Layer};
use crate::{Backend, Result};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Pass,
    Fail,
    Unknown,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    /// It holds nothing that changes by itself, so that a baseline can be held against it.
    pub evidence: String,
}

#[derive(Serialize)]
pub struct Change {
    pub name: String,
    pub before: Option<Check>,
    pub after: Option<Check>,
}

#[derive(Serialize, Deserialize)]
pub struct Posture {
    pub storage: String,
    pub checks: Vec<Check>,
}

/// Whether it is as it should be, and what was seen.
type Verdict = Result<(bool, String)>;

fn verdict(is_good: bool, good: &str, bad: &str) -> Verdict {
    Ok((is_good, if is_good { good } else { bad }.into()))
}

/// Passes if nothing is wrong, and then shows `seen`.
fn faultless(faults: Vec<String>, seen: impl Into<String>) -> Verdict {
    Ok(if faults.is_empty() { (true, seen.into()) } else { (false, faults.join("; ")) })
}

fn known<T>(answer: &Result<T>) -> Result<&T> {
    answer.as_ref().map_err(Fault::clone)
}

impl Posture {
    pub async fn of(backend: &Backend) -> Result<Self> {
        let (storage, verdicts) = match backend {
            Backend::S3(it) => (format!("s3://{}", it.bucket), s3::assess(it).await?),
            Backend::Azure(it) => {
                (format!("azurerm://{}/{}", it.account, it.container), azure::assess(it).await?)
            }
            Backend::Gcs(it) => (format!("gs://{}", it.bucket), gcs::assess(it).await?),
            Backend::Plain(_) => {
                return Err(Layer::Config.fault(
                    "an http backend has no cloud settings to assess",
                    "For statekeep, see `statekeep access` and `statekeep verify`",
                ));
            }
        };
        let check = |(name, verdict): (&str, Verdict)| {
            let (status, evidence) = match verdict {
                Ok((is_good, evidence)) => {
                    (if is_good { Status::Pass } else { Status::Fail }, evidence)
                }
                Err(fault) => (Status::Unknown, fault.evidence),
            };
            Check { name: name.into(), status, evidence }
        };
        Ok(Self { storage, checks: verdicts.into_iter().map(check).collect() })
    }

    pub fn changes_since(&self, baseline: &Self) -> Vec<Change> {
        let names: std::collections::BTreeSet<&String> =
            self.checks.iter().chain(&baseline.checks).map(|it| &it.name).collect();
        let change = |name: &String| {
            let [before, after] = [baseline, self]
                .map(|posture| posture.checks.iter().find(|it| it.name == *name).cloned());
            (before != after).then(|| Change { name: name.clone(), before, after })
        };
        names.into_iter().filter_map(change).collect()
    }
}

/// A fault that no other call would get past ends the assessment. A denial leaves one answer unknown.
fn unless_hopeless<T>(answer: Result<T>) -> Result<Result<T>> {
    match answer {
        Err(fault) if fault.layer < Layer::Permission => Err(fault),
        other => Ok(other),
    }
}
