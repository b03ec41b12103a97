//! A right that runs out in the middle of an apply. Clients never renew a password, and by then
//! the infrastructure has changed, so the right lasts for the locks that it took and for no other.

use std::time::Duration;

use statekeep_api::{StatePath, Time};

use crate::app::App;
use crate::error::Result;
use crate::policy::{Operation, Scope};
use crate::states::holds::Intent;
use crate::store::{Sql, from_row, sql};

/// How long the holder of a broken lock can still deliver its write, to quarantine.
pub const LATE_WRITE: Duration = Duration::from_secs(24 * 3600);
/// How long an unlock whose reply was lost can be repeated.
const REPEAT: Duration = Duration::from_secs(60);

struct Work {
    path: StatePath,
    id: String,
    operation: String,
    ended_at: Option<Time>,
}

from_row!(Work { path, id, operation, ended_at });

pub struct Unfinished(Vec<Work>);

impl Unfinished {
    pub async fn of_credential(app: &App, hash: &str) -> Result<Option<Self>> {
        Self::among(app, sql("SELECT * FROM locks WHERE credential = $1").bind(hash)).await
    }

    pub async fn of_break_glass(app: &App, id: &str) -> Result<Option<Self>> {
        Self::among(app, sql("SELECT * FROM locks WHERE break_glass = $1").bind(id)).await
    }

    async fn among(app: &App, locks: Sql) -> Result<Option<Self>> {
        let query = locks
            .with("AND (ended_at IS NULL OR ended_at > ?", Some(Time::now().minus(REPEAT)))
            .with(
                "OR broken_by IS NOT NULL AND ended_at > ?)",
                Some(Time::now().minus(LATE_WRITE)),
            );
        let work = query.all(&mut app.store.read().await?).await?;
        Ok((!work.is_empty()).then_some(Self(work)))
    }

    pub fn holds(&self, path: &StatePath) -> bool {
        self.0.iter().any(|work| work.path == *path && work.ended_at.is_none())
    }

    /// Whether it took this lock, and so had the right to write then.
    pub fn began_change(&self, scope: Scope) -> bool {
        let changes = |work: &&Work| Intent::of(&work.operation) != Intent::Read;
        self.0.iter().filter(changes).any(|work| scope == Scope::Lock(&work.path, &work.id))
    }

    pub fn permits(&self, operation: Operation, scope: Scope) -> bool {
        use Operation::*;
        let took =
            |path, id| self.0.iter().any(|work| (&work.path, work.id.as_str()) == (path, id));
        match (operation, scope) {
            (FollowRun | FinishRun | EndCredential, _) => true,
            (Write | DeliverLate | Unlock, Scope::Lock(path, id)) => took(path, id),
            (LockForPlan | LockForChange, Scope::Lock(path, id)) => {
                took(path, id) && self.holds(path)
            }
            (ReadCurrent, Scope::Path(path)) => self.holds(path),
            (FindNoState | Status | FindWorkspace, Scope::Path(path)) => {
                self.0.iter().any(|work| work.path == *path)
            }
            _ => false,
        }
    }
}
