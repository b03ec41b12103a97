//! A run's own line to the server. It keeps the run's credential and lock alive, and says what the
//! client hides: it retries an outage in silence, and shows a refusal as a number.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use serde::de::IgnoredAny;
use statekeep_api::{
    Client, ClientError, ConfirmedPlan, Credential, EndedCredential, EventPage, Exchange,
    Heartbeat, HeartbeatReply, Purpose, ReportPlan, SessionQuery, StatePath, Status,
};
use tokio::time::{sleep, timeout};

use crate::host::{Connection, Runner};

const POLL: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(8);
/// How long a run waits at its start for a server that is restarting.
const START_WAIT: Duration = Duration::from_secs(15);

pub struct Watch {
    runner: Runner,
    /// For this process's own requests.
    pub client: Client,
    /// With what child processes get, which takes their locks and can outlast the caller's token.
    child: Option<Client>,
    pub session: String,
    path: Option<StatePath>,
    is_exchangeable: bool,
    /// With the credentials that were made for this session, in that order.
    exchanged: Vec<Client>,
    down: bool,
    said: HashSet<String>,
}

impl Watch {
    pub fn new(
        runner: &Runner,
        connection: &Connection,
        path: Option<StatePath>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            runner: runner.clone(),
            client: connection.client.clone(),
            session: statekeep_seal::random_hex::<8>()?,
            path,
            is_exchangeable: connection.is_exchangeable,
            child: None,
            exchanged: Vec::new(),
            down: false,
            said: HashSet::new(),
        })
    }

    /// Fails, before the command starts, if the server stays away or the caller has no role there.
    pub async fn begin(&mut self) -> Result<Option<Status>, ClientError> {
        let started = Instant::now();
        loop {
            match self.introduce().await {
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

    /// A JWT may last minutes and a login hours, so either is exchanged for one that lasts the run.
    async fn introduce(&mut self) -> Result<Option<Status>, ClientError> {
        let status = match &self.path {
            Some(path) => Some(self.with_timeout(self.client.status(path)).await?),
            None => self
                .with_timeout(self.client.get::<IgnoredAny>("whoami", &()))
                .await
                .map(|_| None)?,
        };
        if self.is_exchangeable {
            self.client = self.exchange(Purpose::Run).await?;
        }
        Ok(status)
    }

    async fn exchange(&mut self, purpose: Purpose) -> Result<Client, ClientError> {
        let request = Exchange { purpose };
        let credential: Credential =
            self.with_timeout(self.client.post("credentials", &request)).await?;
        let client = self.client.with_token(&credential.token)?;
        self.exchanged.push(client.clone());
        Ok(client)
    }

    /// The credential for child processes, made when the first one needs it.
    pub async fn child(&mut self) -> Result<Client, ClientError> {
        let started = Instant::now();
        loop {
            if let Some(child) = &self.child {
                return Ok(child.clone());
            }
            match self.exchange(Purpose::Client).await {
                Err(error) if error.is_outage() && started.elapsed() < START_WAIT => {
                    self.note_outage(&error);
                    sleep(POLL).await;
                }
                child => self.child = Some(child?),
            }
        }
    }

    /// From now on child processes get a run's credential, and the one that they had is ended.
    pub async fn hand_over(&mut self, run: Client) {
        if let Some(old) = self.child.replace(run) {
            self.exchanged.retain(|client| client.token() != old.token());
            self.end_credential(&old).await;
        }
    }

    /// The one that can still follow a command whose caller's token has expired.
    fn follower(&self) -> &Client {
        self.child.as_ref().unwrap_or(&self.client)
    }

    pub async fn follow(&mut self) -> Infallible {
        let mut last_heartbeat = Instant::now();
        loop {
            sleep(POLL).await;
            if last_heartbeat.elapsed() >= HEARTBEAT && self.heartbeat(false).await {
                last_heartbeat = Instant::now();
            }
            self.poll().await;
        }
    }

    /// Returns whether it arrived. The next poll meets the same trouble, and reports it.
    async fn heartbeat(&self, last: bool) -> bool {
        let beat = Heartbeat { session: self.session.clone(), last };
        let send = async |client: &Client| {
            self.with_timeout(client.post::<HeartbeatReply>("heartbeat", &beat)).await.is_ok()
        };
        // Each credential is kept alive by its own heartbeats.
        if self.is_exchangeable && self.child.is_some() && !last {
            send(&self.client).await;
        }
        send(self.follower()).await
    }

    /// Whatever has copied the credential from the command's environment has nothing after this.
    pub async fn end(self) {
        for client in self.exchanged.iter().rev().filter(|_| !self.down) {
            self.end_credential(client).await;
        }
    }

    async fn end_credential(&self, client: &Client) {
        // Unless it is ended here, it lapses within minutes.
        let _ = self.with_timeout(client.post::<EndedCredential>("credentials/end", &())).await;
    }

    /// Tells the server that the session's plans have succeeded, which lifts `needs-plan`.
    pub async fn report_plan(&self) {
        let request = ReportPlan { session: self.session.clone() };
        match self.with_timeout(self.client.post("locks/report-plan", &request)).await {
            Ok(ConfirmedPlan { lifted }) => lifted.iter().for_each(|path| {
                self.runner.say(format!("{path} takes applies again. Read the plan first: what it would create may exist."))
            }),
            Err(error) => self.runner.say(format!("The plan could not be reported to the server: {error}")),
        }
    }

    pub async fn last_status(&mut self) -> Option<Status> {
        self.poll().await;
        if self.down {
            self.runner.say(
                "The server is still unavailable, so the command may not have saved its state or freed its lock.",
            );
            return None;
        }
        let status = self.with_timeout(self.follower().status(self.path.as_ref()?)).await.ok()?;
        if let Some(lock) =
            status.lock.as_ref().filter(|lock| lock.session.as_ref() == Some(&self.session))
        {
            self.heartbeat(true).await;
            self.runner.say(format!(
                "The command left its lock. An operator frees it with `statekeep lock break {} --id {} --reason …`.",
                status.path, lock.id
            ));
        }
        Some(status)
    }

    async fn poll(&mut self) {
        let query = SessionQuery { session: self.session.clone() };
        let events = match self
            .with_timeout(self.follower().list::<EventPage>("refusals", &query, None))
            .await
        {
            Ok(events) => events,
            Err(error) if error.is_outage() => return self.note_outage(&error),
            Err(error) => {
                self.note_answer();
                return self
                    .say_once(format!("The server no longer accepts this run's token: {error}"));
            }
        };
        self.note_answer();
        for event in events {
            let detail =
                |key| event.details.get(key).and_then(|value| value.as_str()).unwrap_or_default();
            // Clients show this one themselves, and under -lock-timeout it is only a wait.
            let is_shown = (event.action.as_str(), detail("code")) == ("lock.acquire", "locked");
            // The others are this process's own requests, whose errors it has in hand.
            let is_clients = ["state.read", "state.write"].contains(&&*event.action)
                || event.action.starts_with("lock.")
                || event.action.starts_with("outputs.");
            if is_clients && !is_shown {
                let verb = if event.outcome == "failed" { "failed at" } else { "refused" };
                self.say_once(format!("The server {verb} {}: {}", event.action, detail("message")));
            }
        }
    }

    async fn with_timeout<T>(
        &self,
        request: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, ClientError> {
        let silent = |_| ClientError::Unreachable {
            url: self.client.url().into(),
            cause: "it does not answer".into(),
        };
        timeout(TIMEOUT, request).await.map_err(silent)?
    }

    fn note_outage(&mut self, error: &ClientError) {
        if !std::mem::replace(&mut self.down, true) {
            self.runner.say(format!("The server is unavailable ({error}). Retrying."));
        }
    }

    fn note_answer(&mut self) {
        if std::mem::take(&mut self.down) {
            self.runner.say("The server is back.");
        }
    }

    pub fn say_once(&mut self, text: String) {
        if self.said.insert(text.clone()) {
            self.runner.say(text);
        }
    }
}
