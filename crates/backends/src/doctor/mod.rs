//! Going the way that a client goes to its state, up to the first layer that fails.

mod azure;
mod gcs;
mod network;
pub(crate) mod plain;
mod s3;

use serde::Serialize;
use serde_json::Value;
use statekeep_api::Time;
use statekeep_formats::state::Header;

use crate::fault::{Fault, Layer};
use crate::settings::Settings;
use crate::tombstone::is_closed;
use crate::web::{NetworkOptions, text};
use crate::{Backend, Result};

const CAN_READ: &str = "it may list and read; writing cannot be tried without a change";

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Passed,
    Skipped,
    Unknown,
    Failed,
}

#[derive(Serialize)]
pub struct Step {
    pub layer: Layer,
    pub status: Status,
    pub evidence: String,
}

#[derive(Default, Serialize)]
pub struct Diagnosis {
    pub backend: Option<String>,
    /// In order, up to the one that failed.
    pub layers: Vec<Step>,
    pub failed_layer: Option<Layer>,
    pub next_step: Option<String>,
}

impl Diagnosis {
    /// `settings` is an error if they could not be found.
    pub async fn of(settings: Result<Settings>, network: &NetworkOptions) -> Self {
        let mut diagnosis = Self::default();
        if let Err(Fault { layer, evidence, next_step }) = diagnosis.walk(settings, network).await {
            // A late answer can show an early layer to be at fault, as a firewall's 403 does.
            diagnosis.layers.retain(|step| step.layer < layer);
            diagnosis.note(layer, Status::Failed, evidence);
            (diagnosis.failed_layer, diagnosis.next_step) = (Some(layer), Some(next_step));
        }
        diagnosis
    }

    async fn walk(&mut self, settings: Result<Settings>, network: &NetworkOptions) -> Result<()> {
        let settings = settings?;
        self.backend = Some(settings.kind.clone());
        let backend = Backend::open(settings, network).await?;
        self.pass(Layer::Config, backend.name());
        let (url, web) = backend.endpoint();
        self.reach(url, web).await?;
        match &backend {
            Backend::S3(s3) => self.examine_s3(s3).await,
            Backend::Azure(azure) => self.examine_azure(azure).await,
            Backend::Gcs(gcs) => self.examine_gcs(gcs).await,
            Backend::Plain(plain) => self.examine_plain(plain).await,
        }
    }

    fn note(&mut self, layer: Layer, status: Status, evidence: impl Into<String>) {
        self.layers.push(Step { layer, status, evidence: evidence.into() });
    }

    fn pass(&mut self, layer: Layer, evidence: impl Into<String>) {
        self.note(layer, Status::Passed, evidence);
    }

    /// A denial shows that the caller was recognised.
    fn identified<T>(&mut self, who: impl Into<String>, answer: Result<T>) -> Result<T> {
        match answer.as_ref().err().map(|fault| fault.layer) {
            None | Some(Layer::Permission | Layer::Lock) => self.pass(Layer::Identity, who),
            Some(_) => self.note(Layer::Identity, Status::Unknown, "the answer does not tell"),
        }
        answer
    }

    /// A URL that stops short of a state's name leaves these two.
    fn skip_the_state(&mut self) -> Result<()> {
        for layer in [Layer::Lock, Layer::State] {
            self.note(layer, Status::Skipped, "the URL names no state");
        }
        Ok(())
    }

    fn read_state(&mut self, content: Option<&[u8]>) -> Result<()> {
        let Some(content) = content.filter(|content| !content.is_empty()) else {
            self.pass(Layer::State, "there is none yet, so an apply would create everything; if that is a surprise, check the name");
            return Ok(());
        };
        let unreadable = |cause| {
            Layer::State.fault(
                format!("what is stored is not a state: {cause}"),
                "Restore an earlier version, and apply nothing until then",
            )
        };
        let header = Header::read(content).map_err(unreadable)?;
        if is_closed(&header) {
            return Err(Layer::State.fault(
                "it was closed after a move to statekeep, so every client refuses it",
                "Switch this root to `backend \"http\" {}` and its new path",
            ));
        }
        let resources =
            header.resources.map_or("its resources cannot be counted".into(), |count| {
                format!("resources: {count}")
            });
        self.pass(Layer::State, format!("serial {}; {resources}", header.serial));
        Ok(())
    }
}

/// A held lock, by its record, all of which is the holder's own word. `id` is what frees it.
fn held(record: &Value, id: Option<&str>) -> Fault {
    if !record.is_object() {
        return Layer::Lock.fault(
            "it is held, and its record cannot be read",
            "Make sure that nothing is running, then delete the lock by hand",
        );
    }
    let age = text(&record["Created"]).parse::<Time>().map_or("an unknown time".into(), age);
    let who = text(&record["Who"]);
    let operation = text(&record["Operation"]).trim_start_matches("OperationType").to_lowercase();
    Layer::Lock.fault(
        format!("{who} has held it for {age}, for {operation}"),
        format!(
            "Wait for that run. If it is dead, run `force-unlock {}`, and then a plan",
            id.unwrap_or(text(&record["ID"]))
        ),
    )
}

fn age(since: Time) -> String {
    let whole = humantime::format_duration(std::time::Duration::from_secs(since.age().as_secs()))
        .to_string();
    whole.split(' ').take(2).collect::<Vec<_>>().join(" ")
}
