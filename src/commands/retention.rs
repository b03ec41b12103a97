use clap::Subcommand;
use statekeep_api::{Glob, GlobQuery, RemovalPage};

use crate::connect;
use crate::output::{Limit, Output};

/// See what retention is about to remove
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep retention list")]
pub enum Retention {
    /// List the versions of protected paths that go once their delay is over
    #[command(after_help = "Example:\n  statekeep retention list 'prod/**'")]
    List {
        /// Only this path, or those that match this glob
        path: Option<Glob>,
        #[command(flatten)]
        limit: Limit,
    },
}

impl Retention {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let Self::List { path, limit } = self;
        let removals = connect::client()
            .await?
            .list::<RemovalPage>("removals", &GlobQuery { path }, limit.limit)
            .await?;
        output.list(
            ("removals", &removals),
            "No removal is waiting.",
            ["PATH", "VERSIONS", "DUE"],
            |removal| {
                [
                    removal.path.to_string(),
                    format!("{} to {}", removal.first, removal.through),
                    removal.due_at.to_string(),
                ]
            },
        )
    }
}
