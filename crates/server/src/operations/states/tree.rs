//! The states under a folder, at a cost that does not grow with their number.

use statekeep_api::{Glob, Paging, StatePath, StateSummary};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope, allows};

use super::overview::heads;
use crate::app::App;
use crate::authorize::perform;
use crate::paging;
use crate::paging::Rows;

/// Up to this many states are listed whole.
const WHOLE: usize = 25;
const PER_LEVEL: usize = 25;

pub enum TreeItem {
    State(StateSummary),
    /// A folder whose states are not listed.
    Folder(String),
}

pub struct Wanted<'a> {
    pub folder: Option<&'a StatePath>,
    /// Any part of a path, whatever its case.
    pub text: Option<&'a str>,
    pub after: Option<String>,
}

/// The first of `paths` that have a state and that the actor may see.
async fn describe(
    app: &App,
    actor: &Actor,
    paths: impl Iterator<Item = &StatePath>,
) -> Result<Rows<TreeItem>> {
    let mut paths = paths.filter(|path| allows(actor, Operation::ListStates, Scope::Path(path)));
    let mut states: Vec<StateSummary> = Vec::new();
    while states.len() <= WHOLE {
        let batch = Vec::from_iter(paths.by_ref().take(WHOLE + 1));
        if batch.is_empty() {
            break;
        }
        let query = heads(false).push("AND path IN").list(batch).push("ORDER BY path");
        states.extend(query.all(&mut app.store.read().await?).await?);
    }
    let next = (states.len() > WHOLE).then(|| states[WHOLE - 1].path.to_string());
    Ok(Rows(states.into_iter().take(WHOLE).map(TreeItem::State).collect(), next))
}

/// By path. A large folder gives its own states and the names of its folders.
pub async fn branch(app: &App, actor: &Actor, wanted: Wanted<'_>) -> Result<Rows<TreeItem>> {
    let prefix = wanted.folder.map(|folder| format!("{folder}/")).unwrap_or_default();
    let reach = paging::reach(actor, Operation::ListStates);
    let reach = reach.as_ref().map_or("", Glob::prefix);
    let start = if reach.starts_with(&prefix) { reach } else { &prefix };
    let end = if start.is_empty() {
        "~".into()
    } else {
        paging::past_folder(start.trim_end_matches('/'))
    };
    let query = |after: Option<&str>| {
        // One lower bound, or the database may seek to the lesser and scan from there.
        let states = match after.filter(|after| *after >= start) {
            Some(after) => heads(false).with("AND path > ?", Some(after)),
            None => heads(false).with("AND path >= ?", Some(start)),
        };
        Ok(states.with("AND path < ?", Some(&end)).push("ORDER BY path"))
    };
    let keep =
        |state: &StateSummary| allows(actor, Operation::ListStates, Scope::Path(&state.path));
    let page = |after, limit| {
        paging::page::<Rows<StateSummary>>(
            &app.store,
            Paging { after, limit: Some(limit) },
            query,
            keep,
        )
    };

    perform(app, actor, Operation::ListStates, Scope::Anywhere, async {
        if let Some(text) = wanted.text {
            let names = app.names.current(&app.store).await?;
            let found = names.containing(text.trim(), wanted.after.as_deref().unwrap_or_default());
            return describe(app, actor, found.filter(|path| path.as_str().starts_with(start)))
                .await;
        }
        let Rows(mut states, mut next) = page(wanted.after.clone(), WHOLE).await?;
        if next.is_none() && wanted.after.is_none() {
            return Ok(Rows(states.into_iter().map(TreeItem::State).collect(), next));
        }
        let mut items = Vec::new();
        let mut after = String::new();
        loop {
            for state in states {
                let path = state.path.as_str();
                if *path <= *after {
                    continue;
                }
                if items.len() == PER_LEVEL {
                    return Ok(Rows(items, Some(after)));
                }
                match path.strip_prefix(&prefix).and_then(|rest| rest.split_once('/')) {
                    Some((name, _)) => {
                        after = format!("{prefix}{name}/~");
                        items.push(TreeItem::Folder(format!("{prefix}{name}")));
                    }
                    None => {
                        after = path.into();
                        items.push(TreeItem::State(state));
                    }
                }
            }
            if next.is_none() {
                return Ok(Rows(items, None));
            }
            // After a folder, another is likely, and one state is enough to name it.
            let limit = if after.ends_with('~') { 1 } else { PER_LEVEL };
            Rows(states, next) = page(Some(after.clone()), limit).await?;
        }
    })
    .await
}
