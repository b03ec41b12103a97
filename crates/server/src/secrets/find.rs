//! Where a leaked value is. Only whole secrets match: a search for parts would let a caller who
//! may read no content spell one out, a character at a time.

use std::collections::BTreeSet;

use statekeep_api::{Code, FoundSecrets, StatePath};
use statekeep_db::{Single, Sql, jobs, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope, allows};
use statekeep_scan::Scanner;

use super::inventory::Inventory;
use super::{guesses, scan_pending};
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;

/// Bounds the guesses that one audited request can make.
const MAX_SECRETS_IN_A_VALUE: usize = 16;

/// The paths that a query gives and on which the actor may do `operation`, with repeats.
pub async fn permitted(
    app: &App,
    actor: &Actor,
    operation: Operation,
    paths: Sql,
) -> Result<Vec<StatePath>> {
    let paths = paths.all(&mut app.store.read().await?).await?.into_iter().map(|Single(path)| path);
    Ok(paths.filter(|path| allows(actor, operation, Scope::Path(path))).collect())
}

pub fn paths_holding(fingerprint: &str) -> Sql {
    sql("SELECT path AS value FROM secrets WHERE fingerprint = $1").bind(fingerprint)
}

pub async fn find(app: &App, actor: &Actor, value: String) -> Result<FoundSecrets> {
    let operation = Operation::FindSecret;
    perform(app, actor, operation, Scope::Anywhere, async {
        // A leak is often a URL or a line with the secret inside it.
        let values = [value.trim().to_owned()].into_iter().chain(Scanner::secrets_in(&value));
        let wanted: BTreeSet<String> =
            values.map(|value| app.keys.fingerprints.fingerprint(value.as_bytes())).collect();
        if value.trim().is_empty() || wanted.len() > MAX_SECRETS_IN_A_VALUE + 1 {
            return Err(Error::invalid(
                Code::BadValue,
                format!(
                    "give one value, or a text with at most {MAX_SECRETS_IN_A_VALUE} secrets in it"
                ),
            ));
        }
        let charge = guesses::charge(app, actor, wanted.len()).await?;
        let pending = sql("SELECT subject AS value FROM jobs WHERE kind = $1").bind(jobs::SCAN);
        for path in permitted(app, actor, operation, pending).await? {
            scan_pending(app, &path).await?;
        }
        let mut paths = BTreeSet::new();
        let mut secrets = Vec::new();
        let mut right = 0;
        for fingerprint in &wanted {
            let holders = permitted(app, actor, operation, paths_holding(fingerprint)).await?;
            right += usize::from(!holders.is_empty());
            paths.extend(holders);
        }
        let misses = charge.settle(app, actor, right).await?;
        for path in paths {
            secrets.extend(
                Inventory::take(app, &path)
                    .await?
                    .describe(|fingerprint, _| wanted.contains(fingerprint)),
            );
        }
        let incomplete = sql("SELECT path AS value FROM scans WHERE NOT complete");
        let unscanned = permitted(app, actor, operation, incomplete).await?.len() as i64;
        let found: Vec<String> =
            secrets.iter().map(|secret| format!("{}:{}", secret.path, secret.id)).collect();
        app.store
            .record(NewEvent::new(actor, operation).with("found", found).with("misses", misses))
            .await?;
        Ok(FoundSecrets { secrets, unscanned })
    })
    .await
}
