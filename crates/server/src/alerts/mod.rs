//! Alerts. They are derived from the audit log after it is committed, so raising and delivering
//! them is no part of any request, and a crash loses none.

mod deliver;
mod events;
mod overdue;
mod readers;
mod watch;

use std::time::Duration;

use statekeep_api::{
    AckAlert, Alert, AlertFilter, AlertKind, AlertPage, Event, Glob, Paging, StatePath, Time,
};
use statekeep_db::cursor::Cursor;
use statekeep_db::{Connection, Single, Transaction, change, columns, insert, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope, allows};

pub use self::deliver::{backlog, deliver, test};
pub use self::watch::watch;
use crate::app::App;
use crate::authorize::perform;
use crate::config::receiver::Receiver;
use crate::event::NewEvent;
use crate::paging;
use crate::paging::Listed;
use crate::paging::narrowing::Narrowing;
use crate::states::check_reason;

/// The cursor in the audit log. Its row lock makes the order of ids the order of commits.
const WATCHED: &str = "server:alerts";
/// As the indexes of open alerts have it.
const OPEN: &str = "alerts WHERE acked_at IS NULL";
const HOUR: Duration = Duration::from_secs(3600);

impl Listed for Alert {
    fn cursor(&self) -> String {
        self.id.to_string()
    }
}

struct NewAlert {
    kind: AlertKind,
    path: Option<StatePath>,
    message: String,
    actor: Option<String>,
    event: Option<i64>,
    topic: String,
    /// Another of the same kind and topic within this time is a repeat, and is dropped.
    quiet: Duration,
}

impl NewAlert {
    fn new(kind: AlertKind, path: Option<StatePath>, message: String) -> Self {
        Self {
            kind,
            path,
            message,
            actor: None,
            event: None,
            topic: String::new(),
            quiet: Duration::ZERO,
        }
    }

    fn of(event: &Event, kind: AlertKind, message: String) -> Self {
        Self {
            actor: Some(event.actor.clone()),
            event: Some(event.seq),
            ..Self::new(kind, event.path.clone(), message)
        }
    }

    fn once_in(self, quiet: Duration, topic: impl Into<String>) -> Self {
        Self { quiet, topic: topic.into(), ..self }
    }

    async fn is_repeat(&self, db: &mut Connection) -> Result<bool> {
        if self.quiet.is_zero() {
            return Ok(false);
        }
        let query = sql(
            "SELECT EXISTS (SELECT 1 FROM alerts WHERE kind = $1 AND topic = $2 AND raised_at BETWEEN $3 AND $4) AS value",
        );
        let query =
            query.bind(self.kind.to_string()).bind(&self.topic).bind(Time::now().minus(self.quiet));
        query.bind(Time::horizon()).one(db).await.map(|Single(found)| found)
    }

    /// The transaction must hold [`WATCHED`].
    async fn raise(self, tx: &mut Transaction) -> Result<()> {
        if self.is_repeat(tx).await? {
            return Ok(());
        }
        let row = columns! {
            id: last_id(tx).await? + 1,
            kind: self.kind.to_string(),
            path: self.path.as_ref().map(StatePath::as_str),
            topic: self.topic,
            message: self.message,
            actor: &self.actor,
            event: self.event,
            raised_at: Time::now(),
        };
        insert("alerts", row).execute(tx).await.map(drop)
    }
}

async fn last_id(db: &mut Connection) -> Result<i64> {
    sql("SELECT coalesce(max(id), 0) AS value FROM alerts").one(db).await.map(|Single(id)| id)
}

/// A new receiver gets what is raised from now on.
pub async fn prepare(tx: &mut Transaction, receivers: &[Receiver]) -> Result<()> {
    Cursor::create(tx, WATCHED, 0).await?;
    let last = last_id(tx).await?;
    for receiver in receivers {
        Cursor::create(tx, &receiver.cursor(), last).await?;
    }
    Ok(())
}

pub fn scope(alert: &Alert) -> Scope<'_> {
    alert.path.as_ref().map_or(Scope::Everywhere, Scope::Path)
}

/// Newest first. Notices are left out unless their kind is asked for.
pub async fn list(
    app: &App,
    actor: &Actor,
    filter: AlertFilter,
    paging: Paging,
) -> Result<AlertPage> {
    let glob = filter.path.as_ref();
    let reach = paging::reach(actor, Operation::ListAlerts);
    let keep = |alert: &Alert| {
        alert.path.as_ref().map_or(glob.is_none(), |path| paging::matches(glob, path))
            && allows(actor, Operation::ListAlerts, scope(alert))
    };
    let named = glob.and_then(Glob::exact);
    perform(app, actor, Operation::ListAlerts, Scope::of_list(named.as_ref()), async {
        // What the caller has just done is then on the list.
        watch(app).await?;
        let folder = glob.or(reach.as_ref());
        let (rows, narrowing) = match filter.all {
            // No index has them all by path, so there is no way to choose.
            true => ("alerts WHERE TRUE", Narrowing::Sort(folder)),
            false => (OPEN, Narrowing::of(&app.store, OPEN, folder).await?),
        };
        let query = |before: Option<&str>| {
            let alerts = sql("SELECT * FROM").push(rows);
            let alerts = match filter.kind {
                Some(kind) => alerts.with("AND kind = ?", Some(kind.to_string())),
                None => alerts.with("AND kind <> ?", Some(AlertKind::PlanWaiting.to_string())),
            };
            Ok(narrowing
                .apply(alerts)
                .with("AND id < ?", paging::number(before)?)
                .push("ORDER BY id DESC"))
        };
        paging::page(&app.store, paging, query, keep).await
    })
    .await
}

pub async fn ack(app: &App, actor: &Actor, AckAlert { id, comment }: AckAlert) -> Result<Alert> {
    let find = move || sql("SELECT * FROM alerts WHERE id = $1").bind(id);
    let alert: Option<Alert> = find().optional(&mut app.store.read().await?).await?;

    perform(app, actor, Operation::AckAlert, alert.as_ref().map_or(Scope::Anywhere, scope), async {
        comment.as_deref().map(check_reason).transpose()?;
        let absent = || Error::not_found(format!("there is no alert {id}; see `statekeep alerts list`"));
        let alert = alert.as_ref().ok_or_else(absent)?;
        let event = NewEvent::new(actor, Operation::AckAlert).with("alert_id", id).with("reason", comment.clone());
        let event = alert.path.iter().fold(event, NewEvent::path);
        let update = sql("UPDATE alerts SET acked_by = $1, acked_at = $2, comment = $3 WHERE id = $4 AND acked_at IS NULL");
        let update = update.bind(&actor.name).bind(Time::now()).bind(&comment).bind(id);
        change!(app.store, WATCHED, [], |tx| {
            if update.execute(tx).await? > 0 {
                tx.record(event);
            }
            find().one(tx).await
        })
        .await
    })
    .await
}
