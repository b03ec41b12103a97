use std::time::Duration;

use clap::Subcommand;
use statekeep_api::{Glob, GlobQuery, LockPage};

use crate::connect;
use crate::output::{Limit, Output};

/// See who holds locks
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep lock list")]
pub enum Lock {
    /// List the locks held now
    #[command(after_help = "Example:\n  statekeep lock list 'prod/**'")]
    List {
        /// Only this path, or those that match this glob
        path: Option<Glob>,
        #[command(flatten)]
        limit: Limit,
    },
}

impl Lock {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let Self::List { path, limit } = self;
        let locks =
            connect::client()?.list::<LockPage>("locks", &GlobQuery { path }, limit.limit).await?;
        let heading = ["PATH", "ID", "HOLDER", "OPERATION", "AGE", "CLIENT SAYS"];
        output.list(("locks", &locks), "No lock is held.", heading, |lock| {
            let age =
                humantime::format_duration(Duration::from_secs(lock.acquired_at.age().as_secs()));
            let (id, holder) = (lock.id.clone(), lock.holder.clone());
            [
                lock.path.to_string(),
                id,
                holder,
                lock.operation.clone(),
                age.to_string(),
                lock.who.clone(),
            ]
        })
    }
}
