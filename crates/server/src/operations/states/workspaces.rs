//! Workspaces, as `cloud {}` sees them. Workspace W of organization O is the path `O/W`. It exists
//! once it has been created or has a state; its tags and project only select it, and give no right.

use std::collections::BTreeMap;

use statekeep_api::words::MAX_SHOWN;
use statekeep_api::{Code, Delete, Glob, StatePath};
use statekeep_db::{Connection, FromRow, Row, Sql, Transaction, change, columns, insert, sql};
use statekeep_error::{Error, Kind, Result};
use statekeep_policy::{Actor, Intent, Operation, Pass, Scope, allows};

use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::history::versions;
use crate::operations::head;
use crate::paging;
use crate::states::{LockedState, State, holds};

const MAX_TAGS: usize = 100;

/// A tag from a list has an empty value.
pub type Tags = BTreeMap<String, String>;

pub struct Workspace {
    pub path: StatePath,
    pub tags: Tags,
    pub project: Option<String>,
    pub locked: bool,
}

impl FromRow for Workspace {
    fn from_row(row: &Row) -> Result<Self> {
        let tags = row.get::<Option<String>>("tags")?.map(|json| serde_json::from_str(&json));
        Ok(Self {
            path: row.get("path")?,
            tags: tags.transpose()?.unwrap_or_default(),
            project: row.get("project")?,
            locked: row.get("locked")?,
        })
    }
}

fn select() -> Sql {
    sql("SELECT path, tags, project,
        EXISTS (SELECT 1 FROM locks WHERE locks.path = states.path AND ended_at IS NULL) AS locked
        FROM states LEFT JOIN workspaces USING (path)
        WHERE (tags IS NOT NULL OR head IS NOT NULL AND deleted_at IS NULL)")
}

async fn load(db: &mut Connection, path: &StatePath) -> Result<Option<Workspace>> {
    select().push("AND path = $1").bind(path).optional(db).await
}

/// On `None` a client creates it, and then plans to create everything in it.
pub async fn find(app: &App, actor: &Actor, path: &StatePath) -> Result<Option<Workspace>> {
    perform(app, actor, Operation::FindWorkspace, Scope::Path(path), async {
        let mut db = app.store.read().await?;
        let found = load(&mut db, path).await?;
        match holds::check(app, &mut db, path, Intent::Read, Pass::None).await? {
            Err(deleted) if deleted.kind == Kind::Gone => Err(deleted),
            _ => Ok(found),
        }
    })
    .await
}

/// Those that the caller may see, by name.
pub async fn list(app: &App, actor: &Actor, organization: &Glob) -> Result<Vec<Workspace>> {
    perform(app, actor, Operation::FindWorkspace, Scope::Anywhere, async {
        let query = paging::within(select(), Some(organization)).push("ORDER BY path");
        let mut all: Vec<Workspace> = query.all(&mut app.store.read().await?).await?;
        all.retain(|it| {
            organization.matches(&it.path)
                && allows(actor, Operation::FindWorkspace, Scope::Path(&it.path))
        });
        Ok(all)
    })
    .await
}

pub async fn add_tags(tx: &mut Transaction, state: &LockedState, added: Tags) -> Result<()> {
    let path = &state.path;
    let mut tags = load(tx, path).await?.map(|workspace| workspace.tags).unwrap_or_default();
    tags.extend(added);
    if tags.len() > MAX_TAGS
        || !tags.iter().all(|(key, value)| !key.is_empty() && is_label(key) && is_label(value))
    {
        let message = format!(
            "a workspace has at most {MAX_TAGS} tags, each of 1 to {MAX_SHOWN} plain characters"
        );
        return Err(Error::invalid(Code::BadTags, message));
    }
    let row = columns! { path: path, tags: serde_json::to_string(&tags)? };
    insert("workspaces", row)
        .push("ON CONFLICT (path) DO UPDATE SET tags = excluded.tags")
        .execute(tx)
        .await
        .map(drop)
}

fn is_label(text: &str) -> bool {
    statekeep_api::words::tidy(text) == text
}

/// Creates it, or adds to one that exists.
pub async fn save(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    tags: Tags,
    project: Option<String>,
) -> Result<Workspace> {
    perform(app, actor, Operation::SaveWorkspace, Scope::Path(path), async {
        let project = project.as_deref().map(statekeep_api::words::tidy);
        change!(app.store, path, [app, actor, path], |tx| {
            let state = State::lock_or_create(&app, tx, &path).await?;
            holds::check(&app, tx, &path, Intent::Read, Pass::None).await??;
            let before = load(tx, &path).await?.map(|it| (it.tags, it.project));
            add_tags(tx, &state, tags).await?;
            let update =
                sql("UPDATE workspaces SET project = coalesce($1, project) WHERE path = $2");
            update.bind(&project).bind(&path).execute(tx).await?;
            let saved =
                load(tx, &path).await?.ok_or_else(|| Error::fault("a workspace has gone"))?;
            if before.is_none_or(|(tags, project)| tags != saved.tags || project != saved.project) {
                let event = NewEvent::new(&actor, Operation::SaveWorkspace).path(&path);
                tx.record(
                    event.with("tags", serde_json::to_value(&saved.tags)?).with("project", project),
                );
            }
            Ok(saved)
        })
        .await
    })
    .await
}

/// A writer may delete one that tracks nothing. Any other goes as `state delete` does, if `forced`.
pub async fn delete(app: &App, actor: &Actor, path: &StatePath, forced: bool) -> Result<()> {
    let emptied = change!(app.store, path, [app, actor, path], |tx| {
        let Some(state) = State::lock(tx, &path).await? else { return Ok(true) };
        let current = versions::current(tx, &state).await?;
        if current.as_ref().is_some_and(|(version, _)| version.resources != Some(0)) {
            let message = format!(
                "{path} may still track resources; destroy them first, or have an admin delete it with -force"
            );
            return if forced { Ok(false) } else { Err(Error::conflict(Code::NotEmpty, message)) };
        }
        holds::check(&app, tx, &path, Intent::Removal, Pass::None).await??;
        let existed = load(tx, &path).await?.is_some();
        match current {
            Some(_) => head::mark_deleted(tx, &actor, &state, false).await?,
            None => forget(tx, &path).await?,
        }
        if existed {
            tx.record(
                NewEvent::new(&actor, Operation::DeleteWorkspace).path(&path).version(state.head),
            );
        }
        Ok(true)
    });
    if !perform(app, actor, Operation::DeleteWorkspace, Scope::Path(path), emptied).await? {
        let request = Delete {
            path: path.clone(),
            reason: Some("workspace delete -force".into()),
            reuse: false,
        };
        head::delete(app, actor, request).await?;
    }
    Ok(())
}

pub async fn forget(tx: &mut Transaction, path: &StatePath) -> Result<()> {
    sql("DELETE FROM workspaces WHERE path = $1").bind(path).execute(tx).await.map(drop)
}
