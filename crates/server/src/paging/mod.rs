//! Pages of lists whose rows are filtered after they are read, by glob and by the caller's rights.

pub mod narrowing;

use statekeep_api::{Code, Glob, Page, Paging, StatePath};
use statekeep_db::{FromRow, Row, Sql, Store};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope, allows, granted};

use crate::app::App;
use crate::authorize::perform;

const DEFAULT_LIMIT: usize = 200;
const MAX_LIMIT: usize = 1000;

pub trait Listed: FromRow {
    /// Its place in the list, from which the next page goes on.
    fn cursor(&self) -> String;
}

/// `query` gives the ordered rows after a cursor. A page's cursor is that of an item on it, so it
/// never names something that the caller may not see.
pub async fn page<P: Page<Item: Listed>>(
    store: &Store,
    paging: Paging,
    query: impl Fn(Option<&str>) -> Result<Sql>,
    keep: impl Fn(&P::Item) -> bool,
) -> Result<P> {
    let limit = paging.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT);
    let mut items = Vec::new();
    let mut after = paging.after;
    let mut batch = limit + 1;
    if after.as_ref().is_some_and(|after| after.contains('\0')) {
        return Err(bad_cursor());
    }
    while items.len() <= limit {
        let query = query(after.as_deref())?.with("LIMIT ?", Some(batch as i64));
        let rows: Vec<P::Item> = query.all(&mut store.read().await?).await?;
        let exhausted = rows.len() < batch;
        (after, batch) = (rows.last().map(Listed::cursor), MAX_LIMIT);
        items.extend(rows.into_iter().filter(&keep));
        if exhausted {
            break;
        }
    }
    let more = items.len() > limit;
    items.truncate(limit);
    let next = items.last().filter(|_| more).map(Listed::cursor);
    Ok(P::new(items, next))
}

/// Something that lies on one path.
pub trait OnPath: Listed {
    fn path(&self) -> &StatePath;
}

/// For what there is one of per path.
macro_rules! listed_by_path {
    ($item:ty) => {
        impl $crate::paging::OnPath for $item {
            fn path(&self) -> &statekeep_api::StatePath {
                &self.path
            }
        }

        impl $crate::paging::Listed for $item {
            fn cursor(&self) -> String {
                self.path.to_string()
            }
        }
    };
}
pub(crate) use listed_by_path;

/// A record that does not name its path, with that path.
pub struct At<T> {
    pub path: StatePath,
    pub item: T,
}

impl<T: FromRow> FromRow for At<T> {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self { path: row.get("path")?, item: T::from_row(row)? })
    }
}

/// A folder outside which the actor may do `operation` nowhere, so that a list need not look there.
pub fn reach(actor: &Actor, operation: Operation) -> Option<Glob> {
    if actor.run_scope.is_some() || !actor.emergencies.is_empty() {
        return None;
    }
    let grants = actor
        .grants
        .iter()
        .filter(|it| granted(std::slice::from_ref(it), operation, Scope::Anywhere));
    let folders = grants.map(|grant| Vec::from_iter(grant.paths.prefix().split('/')));
    let shared = folders
        .reduce(|a, b| a.into_iter().zip(b).map_while(|(a, b)| (a == b).then_some(a)).collect());
    format!("{}/**", shared?.join("/")).parse().ok()
}

/// A page of the items that match `glob` and on whose path the actor may do `operation`.
pub async fn page_of_paths<P: Page<Item: OnPath>>(
    app: &App,
    actor: &Actor,
    operation: Operation,
    glob: Option<&Glob>,
    paging: Paging,
    query: impl Fn(Option<&str>) -> Result<Sql>,
) -> Result<P> {
    let keep = |item: &P::Item| {
        matches(glob, item.path()) && allows(actor, operation, Scope::Path(item.path()))
    };
    let named = glob.and_then(Glob::exact);
    perform(
        app,
        actor,
        operation,
        Scope::of_list(named.as_ref()),
        page(&app.store, paging, query, keep),
    )
    .await
}

/// A page of rows that are yet to be made into a reply.
pub struct Rows<T>(pub Vec<T>, pub Option<String>);

impl<T> Page for Rows<T> {
    type Item = T;

    fn new(rows: Vec<T>, next: Option<String>) -> Self {
        Self(rows, next)
    }

    fn into_parts(self) -> (Vec<T>, Option<String>) {
        (self.0, self.1)
    }
}

/// Orders by a time and then by id, going on from a cursor of the form `ID:TIME`.
pub fn newest_first(query: Sql, time: &'static str, after: Option<&str>) -> Result<Sql> {
    let (id, micros) = after.map_or(Ok(("", i64::MAX)), |after| text_and_number(Some(after)))?;
    let query =
        query.push("AND (").push(time).with(", id) < (?,", Some(micros)).with("?)", Some(id));
    Ok(query.push("ORDER BY").push(time).push("DESC, id DESC"))
}

pub fn bad_cursor() -> Error {
    Error::invalid(Code::BadCursor, "`after` must be the `next` of the previous page")
}

pub fn number(cursor: Option<&str>) -> Result<Option<i64>> {
    cursor.map(|cursor| cursor.parse().map_err(|_| bad_cursor())).transpose()
}

/// Reads a cursor of the form `TEXT:NUMBER`.
pub fn text_and_number(cursor: Option<&str>) -> Result<(&str, i64)> {
    let Some(cursor) = cursor else { return Ok(("", 0)) };
    let (text, number) = cursor.rsplit_once(':').ok_or_else(bad_cursor)?;
    Ok((text, number.parse().map_err(|_| bad_cursor())?))
}

/// Narrows a query to the paths that could match; [`matches`] then decides.
pub fn within(query: Sql, glob: Option<&Glob>) -> Sql {
    if let Some(path) = glob.and_then(Glob::exact) {
        return query.with("AND path = ?", Some(&path));
    }
    let prefix = glob.map(Glob::prefix).filter(|prefix| !prefix.is_empty());
    query.with("AND path >= ?", prefix).with("AND path < ?", prefix.map(past_folder))
}

/// What sorts just after a folder's last path, since `0` follows `/`.
pub fn past_folder(folder: &str) -> String {
    format!("{folder}0")
}

pub fn matches(glob: Option<&Glob>, path: &StatePath) -> bool {
    glob.is_none_or(|glob| glob.matches(path))
}
