//! Which stack reads which, by its current version and its latest plan. It is a writer's word,
//! so no right follows from it.

use std::collections::BTreeSet;

use statekeep_api::{Glob, Paging, StatePath};
use statekeep_db::{Connection, Single, Transaction, columns, from_row, insert, sql};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope, allows};

use super::LockedState;
use crate::app::App;
use crate::authorize::perform;
use crate::paging;
use crate::paging::{Listed, Rows};

const MOST_SHOWN: usize = 30;
const MOST_PER_STACK: usize = 200;

#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum SeenIn {
    State,
    Plan,
}

pub struct Link {
    pub path: StatePath,
    pub upstream: StatePath,
}

from_row!(Link { path, upstream });

impl Listed for Link {
    fn cursor(&self) -> String {
        format!("{} {}", self.path, self.upstream)
    }
}

pub async fn replace(
    tx: &mut Transaction,
    state: &LockedState,
    seen_in: SeenIn,
    upstreams: BTreeSet<StatePath>,
) -> Result<()> {
    let path = &state.path;
    let seen_in: &str = seen_in.into();
    sql("DELETE FROM links WHERE path = $1 AND seen_in = $2")
        .bind(path)
        .bind(seen_in)
        .execute(tx)
        .await?;
    for upstream in upstreams.iter().filter(|it| *it != path).take(MOST_PER_STACK) {
        insert("links", columns! { path: path, upstream: upstream, seen_in: seen_in })
            .execute(tx)
            .await?;
    }
    Ok(())
}

pub async fn upstreams_of(db: &mut Connection, path: &StatePath) -> Result<Vec<StatePath>> {
    let query = sql("SELECT DISTINCT upstream AS value FROM links WHERE path = $1").bind(path);
    Ok(query.all(db).await?.into_iter().map(|Single(path)| path).collect())
}

pub async fn readers_of(db: &mut Connection, upstream: &StatePath) -> Result<Vec<StatePath>> {
    let query = sql("SELECT DISTINCT path AS value FROM links WHERE upstream = $1").bind(upstream);
    Ok(query.all(db).await?.into_iter().map(|Single(path)| path).collect())
}

/// The first links of the stacks that match, where the actor may list both ends.
pub async fn list(app: &App, actor: &Actor, glob: Option<Glob>) -> Result<Rows<Link>> {
    let glob = glob.or_else(|| paging::reach(actor, Operation::ListStates));
    let query = |after: Option<&str>| {
        let (path, upstream) = after.and_then(|it| it.split_once(' ')).unzip();
        let links = sql(
            "SELECT DISTINCT path, upstream FROM links l WHERE 2 = (SELECT count(*) FROM states s
            WHERE s.path IN (l.path, l.upstream) AND head IS NOT NULL AND deleted_at IS NULL)",
        );
        let links = paging::within(links, glob.as_ref()).with("AND (path, upstream) > (?,", path);
        Ok(links.with("?)", upstream).push("ORDER BY path, upstream"))
    };
    let may = |path: &StatePath| allows(actor, Operation::ListStates, Scope::Path(path));
    let keep = |link: &Link| {
        paging::matches(glob.as_ref(), &link.path) && may(&link.path) && may(&link.upstream)
    };
    let page =
        paging::page(&app.store, Paging { after: None, limit: Some(MOST_SHOWN) }, query, keep);
    perform(app, actor, Operation::ListStates, Scope::Anywhere, page).await
}

/// The path in an address, and whether the whole state is read there.
pub fn upstream(address: &str) -> Option<(StatePath, bool)> {
    let url = reqwest::Url::parse(address).ok()?;
    let routes = [("/state/", true), ("/outputs/", false)];
    let found =
        routes.iter().filter_map(|(route, whole)| Some((url.path().split_once(route)?, *whole)));
    let ((_, path), whole) = found.min_by_key(|((before, _), _)| before.len())?;
    Some((path.parse().ok()?, whole))
}
