//! Waiting for an approval, a window, an upstream or a lock, as `--wait` asks.

use std::time::{Duration, Instant};

use statekeep_api::words::first_sentence;
use statekeep_api::{Client, ClientError, Code, IdQuery, Plan, PlanStatus};

use crate::host::Runner;

pub const POLL: Duration = Duration::from_secs(2);

pub struct WaitPolicy {
    runner: Runner,
    /// `None` without `--wait`.
    limit: Option<Duration>,
    started: Instant,
}

/// Nothing is wrong, but it is too early.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotYet(pub String);

impl WaitPolicy {
    pub fn new(runner: &Runner, limit: Option<Duration>) -> Self {
        Self { runner: runner.clone(), limit, started: Instant::now() }
    }

    pub fn waits(&self) -> bool {
        self.limit.is_some()
    }

    /// Tries again for as long as `attempt` says what it is waiting for.
    pub async fn until<T>(
        &self,
        mut attempt: impl AsyncFnMut() -> anyhow::Result<Result<T, String>>,
    ) -> anyhow::Result<T> {
        let mut said = String::new();
        loop {
            let cause = match attempt().await {
                Ok(Ok(done)) => return Ok(done),
                Ok(Err(cause)) => cause,
                Err(error)
                    if self.waits() && error.downcast_ref().is_some_and(ClientError::is_outage) =>
                {
                    error.to_string()
                }
                Err(error) => return Err(error),
            };
            if self.limit.is_none_or(|limit| self.started.elapsed() >= limit) {
                return Err(NotYet(cause).into());
            }
            if said != first_sentence(&cause) {
                said = first_sentence(&cause);
                self.runner.say(format!("Waiting: {said}."));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Makes a request that needs the plan to be approved and in its window. Every refusal is an
    /// event, so it is repeated only once the plan looks different.
    pub async fn until_ready<T>(
        &self,
        client: &Client,
        id: &str,
        request: impl AsyncFn() -> Result<T, ClientError>,
    ) -> anyhow::Result<T> {
        let mut refusal = None::<ClientError>;
        self.until(async || {
            if let Some(error) = &refusal {
                let plan: Plan = client.get("plans/status", &IdQuery { id: id.into() }).await?;
                let is_open = matches!(plan.status, PlanStatus::Pending | PlanStatus::Approved);
                let is_as_before = match error.code() {
                    Some(Code::NotApproved) => plan.status == PlanStatus::Pending,
                    Some(Code::WindowClosed) => is_open && plan.window_opens_at.is_some(),
                    Some(Code::UpstreamRunning) => plan.upstream_running,
                    _ => client.status(&plan.path).await?.lock.is_some(),
                };
                if is_as_before {
                    return Ok(Err(error.to_string()));
                }
            }
            match request().await {
                Err(error)
                    if matches!(
                        error.code(),
                        Some(
                            Code::NotApproved
                                | Code::WindowClosed
                                | Code::UpstreamRunning
                                | Code::Locked
                        )
                    ) =>
                {
                    Ok(Err(refusal.insert(error).to_string()))
                }
                outcome => Ok(Ok(outcome?)),
            }
        })
        .await
    }
}
