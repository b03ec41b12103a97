//! Alerts: what raises each kind, what raises none, and how they are delivered.

mod delivery;
mod kinds;

use serde_json::{Value, json};
use statekeep_db::sql;

use crate::support::*;

/// Acknowledges the open alerts, and returns each as `KIND PATH`, oldest first.
fn take(admin: &Caller) -> Vec<String> {
    let alerts = admin.json("alerts list")["alerts"].as_array().unwrap().clone();
    let taken = |alert: &Value| {
        admin.send("POST", "/api/v1/alerts/ack", &json!({"id": alert["id"]}).to_string()).is(200);
        format!("{} {}", text(&alert["kind"]), alert["path"].as_str().unwrap_or("-"))
    };
    alerts.iter().rev().map(taken).collect()
}

/// Makes every path and every sighting of a reader this many days older.
fn pass_days(server: &Server, days: i64) {
    take(&server.admin());
    for statement in [
        "UPDATE states SET created_at = created_at - $1",
        "UPDATE readers SET read_at = read_at - $1 WHERE read_at > 0",
        "UPDATE readers SET worked_at = worked_at - $1 WHERE worked_at > 0",
    ] {
        server.database.execute(sql(statement).bind(days * 86_400_000_000));
    }
}

fn read_from(caller: &Caller, address: &str, path: &str) {
    Reply::to(caller.request("GET", &format!("/state/{path}")).header("X-Forwarded-For", address))
        .is(200);
}
