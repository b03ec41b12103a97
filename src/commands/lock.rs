use clap::Subcommand;
use statekeep_api::{BreakLock, BrokenLock, Glob, GlobQuery, LockPage};
use statekeep_api::{ConfirmPlan, ConfirmedPlan};

use crate::connect;
use crate::locate::Which;
use crate::output::{Limit, Output, age, or_dash};

/// See who holds locks, and break one that is stuck
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep lock list")]
pub enum Lock {
    /// List the locks held now
    #[command(after_help = "Example:
  statekeep lock list 'prod/**'

ALIVE is yes only after a recent heartbeat from `statekeep run`. A stock client sends none.")]
    List {
        /// Only this path, or those that match this glob
        path: Option<Glob>,
        #[command(flatten)]
        limit: Limit,
    },
    /// End a lock whose holder is dead
    #[command(after_help = "Example:
  statekeep lock break prod/network --id 3f0c9a52-7c1e-94b0-d2a6-51e8b07c43f9 --reason 'INC-12: the runner was lost'

docs/stuck-lock.md has the whole procedure.")]
    Break {
        #[command(flatten)]
        which: Which,
        /// The lock's whole id, from `statekeep lock list`
        #[arg(long)]
        id: String,
        /// Why; it goes into the audit log
        #[arg(long)]
        reason: String,
        /// Break it though its holder still sends heartbeats, and may still change things
        #[arg(long)]
        even_if_alive: bool,
    },
    /// Say that a plan has succeeded and been read since an apply's lock was broken
    #[command(after_help = "Example:
  statekeep lock confirm-plan prod/network --reason 'INC-12: the plan creates nothing that exists'

`statekeep run` and `statekeep plan` do this by themselves. It is for a plan that ran without them.")]
    ConfirmPlan {
        #[command(flatten)]
        which: Which,
        /// What the plan showed; it goes into the audit log
        #[arg(long)]
        reason: String,
    },
}

fn row(lock: &statekeep_api::Lock) -> [String; 9] {
    let alive = match (lock.alive, &lock.session) {
        (true, _) => "yes",
        (false, Some(_)) => "no",
        (false, None) => "unknown",
    };
    [
        lock.path.to_string(),
        lock.id.clone(),
        lock.holder.clone(),
        lock.operation.clone(),
        age(lock.acquired_at),
        format!("{} ago", age(lock.last_activity)),
        alive.into(),
        or_dash(lock.provenance.run_url.as_ref()),
        lock.who.clone(),
    ]
}

fn outcome(BrokenLock { lock, broken, needs_plan }: &BrokenLock) -> String {
    let mut text = match broken {
        true => format!("Broke lock {} on {}, {}.", lock.id, lock.path, lock.holding()),
        false => format!("Lock {} on {} had ended already.", lock.id, lock.path),
    };
    if *needs_plan {
        text += "\nNo apply starts until a plan has succeeded. Read that plan: the state may lack what the apply did.";
    }
    text
}

impl Lock {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let client = connect::client().await?;
        match self {
            Self::List { path, limit } => {
                let locks =
                    client.list::<LockPage>("locks", &GlobQuery { path }, limit.limit).await?;
                let heading = [
                    "PATH",
                    "ID",
                    "HOLDER",
                    "OPERATION",
                    "AGE",
                    "LAST ACTIVITY",
                    "ALIVE",
                    "RUN",
                    "CLIENT SAYS",
                ];
                output.list(("locks", &locks), "No lock is held.", heading, row)
            }
            Self::ConfirmPlan { which, reason } => {
                let request = ConfirmPlan { path: which.path()?, reason };
                let confirmed: ConfirmedPlan = client.post("locks/confirm-plan", &request).await?;
                output.result(&confirmed, || match confirmed.lifted.is_empty() {
                    true => format!("{} was not waiting for a plan.", request.path),
                    false => format!("{} takes applies again.", request.path),
                })
            }
            Self::Break { which, id, reason, even_if_alive } => {
                let request = BreakLock { path: which.path()?, id, reason, even_if_alive };
                let broken = client.post("locks/break", &request).await?;
                output.result(&broken, || outcome(&broken))
            }
        }
    }
}
