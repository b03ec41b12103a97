use std::process::ExitCode;
use std::time::Duration;

use clap::Subcommand;
use statekeep_api::{Client, KeyStatus, Reopened, Rotate, Rotation, RotationPhase};

use crate::output::{Output, columns, count, note, one_line, or_dash};
use crate::{FINDINGS, connect};

const POLL: Duration = Duration::from_millis(300);

/// See what depends on which root key, and move to another
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep key status")]
pub enum Key {
    /// Show what each root key is needed for
    #[command(after_help = "Example:\n  statekeep key status")]
    Status,
    /// Move everything to the server's configured key, and read it all back
    #[command(after_help = "Examples:
  statekeep key rotate
  statekeep key rotate --reencrypt

The server does the work, and goes on by itself after a restart.")]
    Rotate {
        /// Also replace every state's key and seal all content again, for a leaked data key
        #[arg(long)]
        reencrypt: bool,
        /// Finish although something does not read back
        #[arg(long)]
        despite_damage: bool,
        /// Return once it has begun
        #[arg(long)]
        no_wait: bool,
    },
}

impl Key {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let client = connect::client().await?;
        let mut is_stalled = false;
        if let Self::Rotate { reencrypt, despite_damage, no_wait } = self {
            if despite_damage {
                output.confirm("Let the old key go even if something does not read back?")?;
            }
            let rotation =
                client.post("keys/rotation", &Rotate { reencrypt, despite_damage }).await?;
            if !no_wait {
                is_stalled = follow(&client, rotation).await? == RotationPhase::Stalled;
            }
        }
        let status: KeyStatus = client.get("keys", &()).await?;
        output.result(&status, || describe(&status))?;
        Ok(ExitCode::from(if is_stalled || status.unusable.is_some() { FINDINGS } else { 0 }))
    }
}

async fn follow(client: &Client, mut rotation: Rotation) -> anyhow::Result<RotationPhase> {
    let mut said = String::new();
    let mut say = |news: String| {
        if news != said {
            note(&news);
            said = news;
        }
    };
    say(activity(&rotation));
    while !matches!(rotation.phase, RotationPhase::Done | RotationPhase::Stalled) {
        tokio::time::sleep(POLL).await;
        match client.get::<Option<Rotation>>("keys/rotation", &()).await {
            Ok(latest) => {
                rotation = latest
                    .ok_or_else(|| anyhow::anyhow!("the server knows of no rotation any more"))?;
                if !matches!(rotation.phase, RotationPhase::Done | RotationPhase::Stalled) {
                    say(activity(&rotation));
                }
            }
            Err(error) if error.is_outage() => {
                say(format!("Waiting, since {error}. The rotation goes on without this command."))
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(rotation.phase)
}

fn activity(rotation: &Rotation) -> String {
    let doing = match rotation.phase {
        RotationPhase::Waiting => format!("Starting the move to key {}", rotation.new_key),
        RotationPhase::Rewrapping => "Wrapping each state's key again".into(),
        RotationPhase::Reencrypting => "Sealing all content again".into(),
        _ => format!(
            "Reading everything back ({} so far)",
            count(rotation.read_back.versions, "version")
        ),
    };
    format!(
        "{doing}{}",
        rotation.blocked_by.as_ref().map_or("…".into(), |cause| format!(": {cause}"))
    )
}

pub fn reopened(all: &Reopened) -> String {
    format!(
        "{}, {} and {}",
        count(all.versions, "version"),
        count(all.quarantined, "quarantined write"),
        count(all.plans, "plan")
    )
}

fn describe(status: &KeyStatus) -> String {
    let heading = ["ROOT KEY", "USE", "STATES", "VERSIONS", "QUARANTINED", "PLANS", "BACKUPS"]
        .map(String::from);
    let rows = status.keys.iter().map(|key| {
        let role = if key.current {
            "current"
        } else if key.needed {
            "still needed"
        } else {
            "backups only"
        };
        let [states, versions, quarantined, plans] =
            [key.states, key.versions, key.quarantined, key.plans].map(|n| n.to_string());
        [
            key.id.clone(),
            role.into(),
            states,
            versions,
            quarantined,
            plans,
            key.backups.len().to_string(),
        ]
    });
    let cache = humantime::format_duration(Duration::from_secs(status.cache_seconds));
    let mut lines = vec![
        columns([heading].into_iter().chain(rows)),
        format!(
            "\nThe configured key is {}. Disabling it takes effect within {cache}.",
            status.configured
        ),
    ];
    if let Some(cause) = &status.unusable {
        lines.push(format!(
            "It cannot be used ({}). Mend the server's access to it.",
            one_line(cause)
        ));
    } else if !status.is_in_use {
        lines.push("It does not open the store; if it is new, `statekeep key rotate` moves the store to it.".into());
    }
    lines.extend(status.rotation.iter().flat_map(|rotation| outcome(status, rotation)));
    lines.join("\n")
}

fn outcome(status: &KeyStatus, rotation: &Rotation) -> Vec<String> {
    let old = &rotation.old_key;
    let read_back = &rotation.read_back;
    let mut lines = read_back.damage.clone();
    match rotation.phase {
        RotationPhase::Stalled => lines.push(format!(
            "The rotation has stalled: {} did not read back, so keep key {old}. Mend that and run \
             `statekeep key rotate` again, or add --despite-damage.",
            count(read_back.damaged, "item")
        )),
        RotationPhase::Done => {
            lines.push(format!(
                "The rotation ended at {} and read back {}.",
                or_dash(rotation.finished_at),
                reopened(read_back)
            ));
            let backups =
                status.keys.iter().find(|key| key.id == *old).map_or(&[][..], |key| &key.backups);
            if *old == rotation.new_key {
                lines.push(
                    "The root key is the same as before; only the keys below it are new.".into(),
                );
                return lines;
            }
            lines.push(match backups.len() {
                0 => format!("Key {old} may go: neither the store nor a known backup needs it."),
                _ => format!("The store no longer needs key {old}. Keep it as long as these backups, which do:"),
            });
            lines.extend(backups.iter().map(|backup| {
                format!(
                    "  {}  {}",
                    backup.created_at,
                    backup.location.as_deref().unwrap_or("(begun, and not known to have ended)")
                )
            }));
            if status.is_in_use && rotation.new_key.starts_with("file:") {
                lines.push(format!(
                    "Keep a copy of the new {} in a safe place: no state opens without it.",
                    status.configured
                ));
            }
        }
        _ => lines
            .push(format!("A rotation is under way, so keep key {old}. {}", activity(rotation))),
    }
    lines
}
