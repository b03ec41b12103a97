//! Says what the client hides: it retries an outage in silence, and shows a refusal as a number.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use statekeep_api::{Client, ClientError, EventPage, SessionQuery, StatePath, Status};
use tokio::time::{sleep, timeout};

use super::say;
use crate::commands::state::status;

const POLL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(8);
/// How long a run waits at its start for a server that is restarting.
const START_WAIT: Duration = Duration::from_secs(15);

pub struct Watch<'a> {
    client: &'a Client,
    path: &'a StatePath,
    session: &'a str,
    down: bool,
    said: HashSet<String>,
}

impl<'a> Watch<'a> {
    pub fn new(client: &'a Client, path: &'a StatePath, session: &'a str) -> Self {
        Self { client, path, session, down: false, said: HashSet::new() }
    }

    /// Fails, before the command starts, if the server stays away or the caller has no role there.
    pub async fn first_status(&mut self) -> Result<Status, ClientError> {
        let started = Instant::now();
        loop {
            match self.patiently(status(self.client, self.path)).await {
                Err(error) if error.is_outage() && started.elapsed() < START_WAIT => {
                    self.note_outage(&error)
                }
                Err(error) => return Err(error),
                Ok(status) => {
                    self.note_answer();
                    return Ok(status);
                }
            }
            sleep(POLL).await;
        }
    }

    pub async fn follow(&mut self) -> Infallible {
        loop {
            sleep(POLL).await;
            self.poll().await;
        }
    }

    pub async fn last_status(&mut self) -> Option<Status> {
        self.poll().await;
        if self.down {
            say(
                "The server is still unavailable, so the command may not have saved its state or freed its lock.",
            );
            return None;
        }
        let status = self.patiently(status(self.client, self.path)).await.ok()?;
        if let Some(lock) =
            status.lock.as_ref().filter(|lock| lock.session.as_deref() == Some(self.session))
        {
            say(format!(
                "The command left its lock on {}. `force-unlock {}`, with the operate role, frees it.",
                self.path, lock.id
            ));
        }
        Some(status)
    }

    async fn poll(&mut self) {
        let query = SessionQuery { session: self.session.into() };
        let events =
            match self.patiently(self.client.list::<EventPage>("refusals", &query, None)).await {
                Ok(events) => events,
                Err(error) if error.is_outage() => return self.note_outage(&error),
                Err(error) => {
                    self.note_answer();
                    return self.say_once(format!(
                        "The server no longer accepts this run's token: {error}"
                    ));
                }
            };
        self.note_answer();
        for event in events {
            let detail =
                |key| event.details.get(key).and_then(|value| value.as_str()).unwrap_or_default();
            // Clients show this one themselves, and under -lock-timeout it is only a wait.
            if (event.action.as_str(), detail("code")) != ("lock.acquire", "locked") {
                let verb = if event.outcome == "failed" { "failed at" } else { "refused" };
                self.say_once(format!("The server {verb} {}: {}", event.action, detail("message")));
            }
        }
    }

    async fn patiently<T>(
        &self,
        request: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, ClientError> {
        let silent = |_| ClientError::Unreachable {
            url: self.client.url().into(),
            cause: "it does not answer".into(),
        };
        timeout(PATIENCE, request).await.map_err(silent)?
    }

    fn note_outage(&mut self, error: &ClientError) {
        if !std::mem::replace(&mut self.down, true) {
            say(format!("The server is unavailable ({error}). Retrying."));
        }
    }

    fn note_answer(&mut self) {
        if std::mem::take(&mut self.down) {
            say("The server is back.");
        }
    }

    fn say_once(&mut self, text: String) {
        if self.said.insert(text.clone()) {
            say(text);
        }
    }
}
