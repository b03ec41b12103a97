use std::time::Duration;

use clap::Args;
use statekeep_api::{EndBreakGlass, EndedBreakGlass, StartBreakGlass, StartedBreakGlass};

use super::token::grants;
use crate::connect;
use crate::locate::Which;
use crate::output::{Output, count, note};

/// Take write access to one path, for a short time, in an emergency
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep break-glass prod/network --reason 'INC-12: the pipeline is down'
  statekeep break-glass prod/network --end

It takes the operate role. Your own token or login gets the access, so go on with `statekeep run`.")]
pub struct BreakGlass {
    #[command(flatten)]
    which: Which,
    /// Why; it goes into the audit log
    #[arg(long, required_unless_present = "end")]
    reason: Option<String>,
    /// How long [default: 1h]
    #[arg(long, value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    /// End all emergency access to the path now
    #[arg(long, conflicts_with_all = ["reason", "ttl"])]
    end: bool,
}

impl BreakGlass {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let path = self.which.path()?;
        let client = connect::client().await?;
        let Some(reason) = self.reason else {
            let request = EndBreakGlass { path: path.clone() };
            let reply: EndedBreakGlass = client.post("break-glass/end", &request).await?;
            let ended = count(reply.ended.len(), "emergency grant");
            return output.result(&reply, || format!("Ended {ended} on {path}."));
        };
        let ttl_seconds = self.ttl.map(|ttl| ttl.as_secs());
        let request = StartBreakGlass { path: path.clone(), reason, ttl_seconds };
        let started: StartedBreakGlass = client.post("break-glass", &request).await?;
        if !started.upstreams_known {
            note(format!(
                "warning: {path} cannot be read by the server, so only the upstreams that its runs have read are included"
            ));
        }
        for upstream in &started.withheld {
            note(format!(
                "warning: {upstream} is not included, since no recent run of {path} read it"
            ));
        }
        if client.status(&path).await?.version.is_none() {
            note(format!("warning: {path} has no state; check its spelling"));
        }
        let access = &started.access;
        output.result(&started, || {
            let mut text = format!("{} may write {path} until {}.\n", access.holder, access.expires_at);
            if !access.upstreams.is_empty() {
                text += &format!("It may read its upstreams: {}\n", grants(&access.upstreams));
            }
            text + &format!(
                "All of it is marked as break-glass {}. End it with `statekeep break-glass {path} --end`.",
                access.id
            )
        })
    }
}
