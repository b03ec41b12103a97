use std::process::ExitCode;

use clap::Subcommand;
use statekeep_api::{
    AckAlert, Alert, AlertFilter, AlertKind, AlertPage, AlertTests, Glob, TestAlert,
};

use crate::output::{Limit, Output, count, or_dash};
use crate::{FINDINGS, connect};

/// See and acknowledge alerts, and test their receivers
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep alerts list")]
pub enum Alerts {
    /// List the alerts that nobody has acknowledged, newest first
    #[command(after_help = "Example:\n  statekeep alerts list 'prod/**' --kind lock-broken --all")]
    List {
        /// Only this path, or those that match this glob
        path: Option<Glob>,
        /// Only this kind
        #[arg(long, value_parser = AlertKind::parse)]
        kind: Option<AlertKind>,
        /// Include acknowledged ones
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        limit: Limit,
    },
    /// Mark alerts as dealt with
    #[command(after_help = "Example:\n  statekeep alerts ack 12 13 --comment 'the new deploy job'")]
    Ack {
        /// From `alerts list`
        #[arg(required = true, value_name = "ID")]
        ids: Vec<i64>,
        /// What was found, for the audit log
        #[arg(long)]
        comment: Option<String>,
    },
    /// Send a test alert now, and show how each receiver answered
    #[command(after_help = "Example:\n  statekeep alerts test on-call")]
    Test {
        /// The name of an `alert` block [default: all]
        receiver: Option<String>,
    },
}

impl Alerts {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let client = connect::client().await?;
        match self {
            Self::List { path, kind, all, limit } => {
                let alerts = client
                    .list::<AlertPage>("alerts", &AlertFilter { path, kind, all }, limit.limit)
                    .await?;
                let heading = ["ID", "RAISED", "KIND", "PATH", "ACKED BY", "MESSAGE"];
                output.list(
                    ("alerts", &alerts),
                    if all { "No alert matches." } else { "No alert is open." },
                    heading,
                    |alert| {
                        [
                            alert.id.to_string(),
                            alert.raised_at.to_string(),
                            alert.kind.to_string(),
                            or_dash(alert.path.as_ref()),
                            or_dash(alert.acked_by.as_ref()),
                            alert.message.clone(),
                        ]
                    },
                )?;
            }
            Self::Ack { ids, comment } => {
                let mut alerts: Vec<Alert> = Vec::new();
                for id in ids {
                    alerts.push(
                        client
                            .post("alerts/ack", &AckAlert { id, comment: comment.clone() })
                            .await?,
                    );
                }
                output.result(&serde_json::json!({ "alerts": alerts }), || {
                    format!("Acknowledged {}.", count(alerts.len(), "alert"))
                })?;
            }
            Self::Test { receiver } => {
                let AlertTests { receivers } =
                    client.post("alerts/test", &TestAlert { receiver }).await?;
                output.list(("receivers", &receivers), "", ["RECEIVER", "RESULT"], |test| {
                    [test.name.clone(), test.error.clone().unwrap_or_else(|| "delivered".into())]
                })?;
                if receivers.iter().any(|test| test.error.is_some()) {
                    return Ok(FINDINGS.into());
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
