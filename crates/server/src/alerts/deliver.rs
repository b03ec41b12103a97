//! Getting alerts to their receivers, each at its own pace.

use std::time::Duration;

use statekeep_api::{Alert, AlertKind, AlertTest, AlertTests, Code, TestAlert, Time};
use statekeep_db::cursor::Cursor;
use statekeep_db::sql;
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope};

use super::last_id;
use crate::app::App;
use crate::authorize::perform;
use crate::config::receiver::Receiver;
use crate::event::NewEvent;

/// How many alerts each receiver has yet to get or pass over.
pub async fn backlog(app: &App) -> Result<Vec<(&str, i64)>> {
    let mut backlog = Vec::new();
    for receiver in &app.background.receivers {
        let mut db = app.store.read().await?;
        let position = Cursor::load(&mut db, &receiver.cursor()).await?.position;
        backlog.push((receiver.name.as_str(), last_id(&mut db).await? - position));
    }
    Ok(backlog)
}

pub async fn deliver(app: &App, name: &str) -> Result<Option<Duration>> {
    // A replica that has this receiver queues the job again.
    let Some(receiver) = app.background.receivers.iter().find(|receiver| receiver.name == name)
    else {
        return Ok(None);
    };
    let last = last_id(&mut app.store.read().await?).await?;
    let Some(batch) =
        Cursor::next(&app.store, receiver.cursor(), last, receiver.format.alerts_per_message())
            .await?
    else {
        return Ok(None);
    };
    let query = sql("SELECT * FROM alerts WHERE id > $1 AND id <= $2 ORDER BY id")
        .bind(batch.after)
        .bind(batch.end);
    let mut alerts: Vec<Alert> = query.all(&mut app.store.read().await?).await?;
    alerts.retain(|alert| receiver.wants(alert));
    if !alerts.is_empty() {
        send(app, receiver, &batch.id("alerts"), &alerts).await?;
    }
    // Slack takes one message a second.
    let wait = if batch.end < last { Duration::from_secs(1) } else { app.timings.alert_grouping };
    batch.done(&app.store).await.map(|()| (!alerts.is_empty()).then_some(wait))
}

async fn send(app: &App, receiver: &Receiver, id: &str, alerts: &[Alert]) -> Result<()> {
    let body = receiver.format.body(alerts, app.public_url.as_deref()).to_string();
    receiver.hook.post(&app.keys.signing, id, "application/json", body).await
}

/// Sends at once, past every route, and says how each receiver answered.
pub async fn test(
    app: &App,
    actor: &Actor,
    TestAlert { receiver: name }: TestAlert,
) -> Result<AlertTests> {
    perform(app, actor, Operation::TestAlert, Scope::Everywhere, async {
        let is_named =
            |receiver: &&Receiver| name.as_ref().is_none_or(|name| *name == receiver.name);
        let chosen: Vec<_> = app.background.receivers.iter().filter(is_named).collect();
        if chosen.is_empty() {
            let message =
                "the server has no such receiver; an `alert` block in its configuration adds one";
            return Err(Error::conflict(Code::NoReceiver, message));
        }
        app.store.record(NewEvent::new(actor, Operation::TestAlert)).await?;
        let alerts = [Alert {
            id: 0,
            kind: AlertKind::Test,
            path: None,
            message: format!("{} is testing this receiver", actor.name),
            actor: Some(actor.name.clone()),
            event: None,
            raised_at: Time::now(),
            acked_by: None,
            acked_at: None,
            comment: None,
            page: statekeep_api::pages::ALERTS.into(),
        }];
        let id = format!("test-{}", Time::now().micros());
        let sent = futures_util::future::join_all(
            chosen.iter().map(|receiver| send(app, receiver, &id, &alerts)),
        )
        .await;
        let result = |(receiver, sent): (&&Receiver, Result<()>)| AlertTest {
            name: receiver.name.clone(),
            error: sent.err().map(|error| error.message),
        };
        Ok(AlertTests { receivers: chosen.iter().zip(sent).map(result).collect() })
    })
    .await
}
