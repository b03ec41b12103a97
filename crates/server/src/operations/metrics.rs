//! Answering a scrape.

use statekeep_db::{Single, sql};
use statekeep_error::{Error, Result};

use crate::alerts;
use crate::app::App;
use crate::audit::ship;

pub async fn render(app: &App) -> Result<String> {
    let metrics = &app.metrics;
    metrics.key_up.set(app.keys.store.are_answering().into());
    metrics.database_up.set(read_store(app).await.is_ok().into());
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &metrics.registry)
        .map_err(Error::fault)?;
    Ok(text)
}

async fn read_store(app: &App) -> Result<()> {
    let metrics = &app.metrics;
    let longest =
        |backlog: Vec<(&str, i64)>| backlog.into_iter().map(|(_, count)| count).max().unwrap_or(0);
    metrics.undelivered_alerts.set(longest(alerts::backlog(app).await?));
    metrics.unshipped_events.set(longest(ship::backlog(app).await?));
    for (gauge, task) in &metrics.last_successes {
        gauge.set(task.last_success(app).await?.map_or(0, |time| time.micros() / 1_000_000));
    }
    let mut db = app.store.read().await?;
    for (gauge, query) in &metrics.store_gauges {
        let Single(value) = sql(query).one(&mut db).await?;
        gauge.set(value);
    }
    Ok(())
}
