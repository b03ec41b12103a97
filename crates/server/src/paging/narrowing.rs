//! Narrowing a list that runs newest first to a folder. No one index serves both, so the way
//! depends on how much the folder has.

use statekeep_api::Glob;
use statekeep_db::{Single, Sql, Store, sql};
use statekeep_error::Result;

use super::{past_folder, within};

const MOST_ROWS_SORTED: i64 = 1000;
const MOST_PATHS_MERGED: i64 = 250;

#[derive(Clone, Copy)]
pub enum Narrowing<'a> {
    /// Takes all its rows, and sorts them.
    Sort(Option<&'a Glob>),
    /// Reads the list from its end, and passes over other folders.
    Sift(&'a str),
    /// Takes the newest events of each of its paths.
    Merge(&'a str),
}

fn folder_of(glob: Option<&Glob>) -> Option<&str> {
    glob.filter(|glob| glob.exact().is_none()).map(Glob::prefix).filter(|it| !it.is_empty())
}

/// `rows` goes on from `FROM`.
async fn exceeds(
    store: &Store,
    rows: &'static str,
    glob: Option<&Glob>,
    count: i64,
) -> Result<bool> {
    let rows = within(sql("SELECT 1 = 1 AS value FROM").push(rows), glob);
    let beyond = rows.with("LIMIT 1 OFFSET ?", Some(count));
    Ok(beyond.optional::<Single<bool>>(&mut store.read().await?).await?.is_some())
}

impl<'a> Narrowing<'a> {
    /// `rows` is a table and a condition, which an index by path must serve.
    pub async fn of(store: &Store, rows: &'static str, glob: Option<&'a Glob>) -> Result<Self> {
        Ok(match folder_of(glob) {
            Some(folder) if exceeds(store, rows, glob, MOST_ROWS_SORTED).await? => {
                Self::Sift(folder)
            }
            _ => Self::Sort(glob),
        })
    }

    pub async fn of_events(store: &Store, glob: Option<&'a Glob>, is_by_seq: bool) -> Result<Self> {
        // Only SQLite leaves a path at its first event that is too old for the page.
        match folder_of(glob).filter(|_| is_by_seq && store.is_sqlite()) {
            Some(folder)
                if !exceeds(store, "states WHERE TRUE", glob, MOST_PATHS_MERGED).await? =>
            {
                Ok(Self::Merge(folder))
            }
            _ => Self::of(store, "audit_events WHERE TRUE", glob).await,
        }
    }

    pub fn apply(self, query: Sql) -> Sql {
        match self {
            Self::Sort(glob) => within(query, glob),
            // No index serves an expression.
            Self::Sift(folder) => query
                .with("AND path || '' >= ?", Some(folder))
                .with("AND path || '' < ?", Some(past_folder(folder))),
            // From the log itself, since a refused request may name a path that has no state.
            Self::Merge(folder) => query
                .push("AND path IN (WITH RECURSIVE paths(name) AS (")
                .with("SELECT min(path) FROM audit_events WHERE path >= ?", Some(folder))
                .with(
                    "UNION ALL SELECT (SELECT min(path) FROM audit_events WHERE path > name)
                    FROM paths WHERE name < ?) SELECT name FROM paths WHERE name < ?)",
                    Some(past_folder(folder)),
                ),
        }
    }
}
