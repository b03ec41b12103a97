//! Prometheus metrics. They are public, so no label names a path or a caller.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::config::backups::BackupTask;

type Labels = Vec<(&'static str, String)>;

/// Name, help, and the query that gives the value.
const STORE_GAUGES: [(&str, &str, &str); 8] = [
    (
        "open_alerts",
        "Alerts that nobody has acknowledged",
        "SELECT count(*) AS value FROM alerts WHERE acked_at IS NULL AND kind <> 'plan-waiting'",
    ),
    (
        "store_keys",
        "Store keys; more than one while a rotation is unfinished",
        "SELECT count(*) AS value FROM store_keys",
    ),
    (
        "states",
        "States that are not deleted",
        "SELECT count(*) AS value FROM states WHERE head IS NOT NULL AND deleted_at IS NULL",
    ),
    ("locks_held", "Locks held now", "SELECT count(*) AS value FROM locks WHERE ended_at IS NULL"),
    (
        "oldest_lock_timestamp_seconds",
        "When the oldest held lock was taken; 0 if none is held",
        "SELECT coalesce(min(acquired_at), 0) / 1000000 AS value FROM locks WHERE ended_at IS NULL",
    ),
    (
        "quarantined_writes",
        "Refused writes that wait for a decision",
        "SELECT count(*) AS value FROM quarantine WHERE status = 'pending'",
    ),
    ("audit_events", "Length of the audit chain", "SELECT seq AS value FROM audit_head"),
    (
        "failing_jobs",
        "Background jobs whose last attempt failed",
        "SELECT count(*) AS value FROM jobs WHERE last_error IS NOT NULL",
    ),
];

pub struct Metrics {
    pub registry: Registry,
    requests: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    pub database_up: Gauge,
    pub key_up: Gauge,
    pub undelivered_alerts: Gauge,
    pub unshipped_events: Gauge,
    pub last_successes: [(Gauge, BackupTask); 2],
    pub store_gauges: Vec<(Gauge, &'static str)>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("statekeep");
        let requests = Family::default();
        registry.register("http_requests", "Requests answered", requests.clone());
        let durations: Family<_, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 8)));
        registry.register("http_request_duration_seconds", "Time to answer", durations.clone());
        let mut gauge = |name, help| {
            let gauge = Gauge::default();
            registry.register(name, help, gauge.clone());
            gauge
        };
        let database_up = gauge("database_up", "Whether the database answered this scrape");
        let key_up = gauge("key_up", "Whether every root key answered when it was last asked");
        let undelivered_alerts = gauge(
            "undelivered_alerts",
            "Alerts that wait for the receiver that is furthest behind",
        );
        let unshipped_events = gauge(
            "unshipped_events",
            "Audit events that wait for the sink that is furthest behind",
        );
        let last_successes = [
            (
                gauge(
                    "last_backup_timestamp_seconds",
                    "When the latest backup was taken; 0 if none was",
                ),
                BackupTask::Backup,
            ),
            (
                gauge(
                    "last_rehearsal_timestamp_seconds",
                    "When a rehearsal last succeeded; 0 if none has",
                ),
                BackupTask::Rehearsal,
            ),
        ];
        let store_gauges =
            STORE_GAUGES.map(|(name, help, query)| (gauge(name, help), query)).into();
        Self {
            registry,
            requests,
            durations,
            database_up,
            key_up,
            undelivered_alerts,
            unshipped_events,
            last_successes,
            store_gauges,
        }
    }

    pub fn observe(&self, route: &str, method: &str, status: u16, took: Duration) {
        let mut labels = vec![("route", route.to_owned()), ("method", method.to_owned())];
        self.durations.get_or_create(&labels).observe(took.as_secs_f64());
        labels.push(("status", status.to_string()));
        self.requests.get_or_create(&labels).inc();
    }
}
