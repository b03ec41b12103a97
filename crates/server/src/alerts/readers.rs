//! Reads that are unusual, against who has read each path before and from where.

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Duration;

use statekeep_api::{AlertKind, Event, StatePath, Time};
use statekeep_db::{Single, Transaction, columns, from_row, insert, sql};
use statekeep_error::Result;

use super::events::text;
use super::{HOUR, NewAlert};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// In a path's first week its readers are only learnt.
const LEARNING: Duration = DAY.saturating_mul(7);
/// A reader that has used this many networks has no usual one.
const ROAMING: i64 = 5;
const MANY: i64 = 20;
const AT_ONCE: Duration = Duration::from_secs(300);
/// Reading a state that one has worked on within this time is part of the work.
const AT_WORK: Duration = DAY.saturating_mul(30);

/// What one batch of events has shown already.
#[derive(Default)]
pub struct Readers(HashSet<(String, StatePath, String, String)>);

struct KnownReader {
    is_old: bool,
    /// It has read some old path.
    is_settled: bool,
    on_path: bool,
    at_work: bool,
    on_network: bool,
    networks: i64,
}

from_row!(KnownReader { is_old, is_settled, on_path, at_work, on_network, networks });

const KNOWN: &str = "SELECT
    EXISTS (SELECT 1 FROM states WHERE path = $2 AND created_at < $4) AS is_old,
    EXISTS (SELECT 1 FROM readers JOIN states USING (path)
        WHERE reader = $1 AND read_at > 0 AND created_at < $4) AS is_settled,
    EXISTS (SELECT 1 FROM readers WHERE reader = $1 AND path = $2 AND read_at > 0) AS on_path,
    EXISTS (SELECT 1 FROM readers WHERE reader = $1 AND path = $2 AND worked_at > $5) AS at_work,
    EXISTS (SELECT 1 FROM reader_networks WHERE reader = $1 AND network = $3) AS on_network,
    (SELECT count(*) FROM reader_networks WHERE reader = $1) AS networks";

/// A CI job's subject changes with its branch, and a token's principal when it is replaced.
fn reader(event: &Event) -> String {
    match (event.principal.split_once('#'), text(event, "repository")) {
        (Some((issuer, _)), Some(repository)) => format!("{issuer}#{repository}"),
        (Some(_), None) => event.principal.clone(),
        (None, _) => format!("token {}", event.actor),
    }
}

/// Empty for a CI job, whose hosted runners come from anywhere.
fn network(event: &Event) -> String {
    let is_job = text(event, "repository").or(text(event, "run_url")).is_some();
    let address =
        event.source.as_ref().filter(|_| !is_job).and_then(|source| source.parse::<IpAddr>().ok());
    let network = address.and_then(|address| {
        ipnet::IpNet::new(address, if address.is_ipv4() { 24 } else { 48 }).ok()
    });
    network.map(|network| network.trunc().to_string()).unwrap_or_default()
}

impl Readers {
    pub async fn judge(&mut self, tx: &mut Transaction, event: &Event) -> Result<Vec<NewAlert>> {
        let Some(path) = event.path.as_ref().filter(|_| event.outcome == "ok") else {
            return Ok(Vec::new());
        };
        let (reads, works) = match event.action.as_str() {
            "state.read" => (event.version.is_some(), false),
            "quarantine.read" => (true, false),
            // Stacks read many others' outputs as a matter of course.
            "outputs.sensitive" | "plan.download" => (true, true),
            "lock.acquire" | "plan.submit" | "drift.report" => (false, true),
            _ => (false, false),
        };
        let reader = reader(event);
        let network = network(event);
        let sighting = (reader.clone(), path.clone(), network.clone(), event.action.clone());
        if !(reads || works) || !self.0.insert(sighting) {
            return Ok(Vec::new());
        }
        let query = sql(KNOWN).bind(&reader).bind(path).bind(&network);
        let known: Option<KnownReader> = match reads {
            true => {
                query
                    .bind(event.time.minus(LEARNING))
                    .bind(event.time.minus(AT_WORK))
                    .optional(tx)
                    .await?
            }
            false => None,
        };
        note(
            tx,
            &reader,
            path,
            [reads, works].map(|did| if did { event.time } else { Time::from(0) }),
        )
        .await?;
        let Some(known) = known else { return Ok(Vec::new()) };

        let is_new_network = !network.is_empty() && !known.on_network && known.networks < ROAMING;
        // Or reading a young path first would make the network a known one.
        if is_new_network && (known.is_old || !known.is_settled) {
            insert("reader_networks", columns! { reader: &reader, network: &network })
                .execute(tx)
                .await?;
        }
        let actor = &event.actor;
        let mut alerts = Vec::new();
        if known.is_old && !known.on_path {
            alerts.push(NewAlert::of(
                event,
                AlertKind::NewReader,
                format!("{actor} read it for the first time"),
            ));
        } else if known.is_old && is_new_network {
            alerts.push(NewAlert::of(
                event,
                AlertKind::NewNetwork,
                format!("{actor} read it from {network}, which is new for them"),
            ));
        }
        if !works && !known.at_work {
            alerts.extend(many_states(tx, event, reader).await?);
        }
        Ok(alerts)
    }
}

async fn note(
    tx: &mut Transaction,
    reader: &str,
    path: &StatePath,
    [read_at, worked_at]: [Time; 2],
) -> Result<()> {
    let keep_latest = "ON CONFLICT (reader, path) DO UPDATE SET
        read_at = coalesce(nullif(excluded.read_at, 0), readers.read_at),
        worked_at = coalesce(nullif(excluded.worked_at, 0), readers.worked_at)";
    let row = columns! { reader: reader, path: path, read_at: read_at, worked_at: worked_at };
    insert("readers", row).push(keep_latest).execute(tx).await.map(drop)
}

async fn many_states(
    tx: &mut Transaction,
    event: &Event,
    reader: String,
) -> Result<Option<NewAlert>> {
    let message = format!(
        "{} read {MANY} or more states within minutes, and works on none of them",
        event.actor
    );
    let alert = NewAlert::of(event, AlertKind::ManyStates, message).once_in(HOUR, &reader);
    if alert.is_repeat(tx).await? {
        return Ok(None);
    }
    let query = sql(
        "SELECT count(*) AS value FROM readers WHERE reader = $1 AND read_at > $2 AND worked_at < $3",
    );
    let query = query.bind(reader).bind(event.time.minus(AT_ONCE)).bind(event.time.minus(AT_WORK));
    let Single::<i64>(states) = query.one(tx).await?;
    Ok((states >= MANY).then_some(alert))
}
