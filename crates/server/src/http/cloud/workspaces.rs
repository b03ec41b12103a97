//! Workspaces, their tags, and projects.

use std::collections::HashMap;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::{Value, json};
use statekeep_error::{Error, Result};

use super::{At, Named, absent, data, document, id, named_by, path_of};
use crate::app::App;
use crate::http::extract::{Caller, Input, Params};
use crate::operations::states::workspaces;
use crate::operations::states::workspaces::{Tags, Workspace};

const PAGE: usize = 100;

type Query = HashMap<String, String>;

pub fn describe(Workspace { path, tags, project, locked }: &Workspace) -> Value {
    let project = project.as_deref().unwrap_or("Default Project");
    json!({
        "type": "workspaces",
        "id": id("ws", path.as_str()),
        "attributes": {
            "name": path.as_str().rsplit('/').next(),
            "execution-mode": "local",
            "operations": false,
            "terraform-version": "latest",
            "locked": locked,
            "tag-names": Vec::from_iter(tags.keys()),
            // Its presence has clients ask for a safe delete.
            "permissions": { "can-force-delete": true },
        },
        "relationships": { "project": { "data": { "type": "projects", "id": id("prj", project) } } },
    })
}

fn page(items: Vec<Value>, query: &Query) -> Response {
    let number = |name: &str| {
        query.get(name).and_then(|text| text.parse::<usize>().ok()).filter(|number| *number > 0)
    };
    let current = number("page[number]").unwrap_or(1);
    let size = number("page[size]").unwrap_or(PAGE).min(PAGE);
    let pages = items.len().div_ceil(size).max(1);
    let next = (current < pages).then(|| current + 1);
    let pagination = json!({ "current-page": current, "next-page": next, "total-pages": pages, "total-count": items.len() });
    document(
        json!({ "data": items.chunks(size).nth(current - 1).unwrap_or_default(), "meta": { "pagination": pagination } }),
    )
}

/// A project is only a label, so one of every name exists.
pub async fn projects(_: Caller, Params(query): Params<Query>) -> Response {
    let project = |name: &String| json!({ "type": "projects", "id": id("prj", name), "attributes": { "name": name } });
    page(query.get("filter[names]").map(project).into_iter().collect(), &query)
}

fn is_selected(workspace: &Workspace, query: &Query) -> bool {
    let given = |name: &str| query.get(name).map(String::as_str).filter(|value| !value.is_empty());
    let has_binding = |(name, key): (&String, &String)| match name
        .strip_prefix("filter[tagged]")
        .and_then(|rest| rest.strip_suffix("[key]"))
    {
        Some(index) => {
            let wanted = given(&format!("filter[tagged]{index}[value]"));
            workspace.tags.get(key).is_some_and(|value| wanted.is_none_or(|wanted| wanted == value))
        }
        None => true,
    };
    let name = workspace.path.as_str().rsplit('/').next().unwrap_or_default();
    given("search[name]").is_none_or(|part| name.contains(part))
        && given("search[tags]")
            .is_none_or(|tags| tags.split(',').all(|tag| workspace.tags.contains_key(tag)))
        && given("filter[project][id]").is_none_or(|wanted| {
            id("prj", workspace.project.as_deref().unwrap_or("Default Project")) == wanted
        })
        && query.iter().all(has_binding)
}

pub async fn list(
    State(app): State<App>,
    Caller(actor): Caller,
    Named(organization): Named<String>,
    Params(query): Params<Query>,
) -> Result<Response> {
    path_of(&organization, "any")?;
    let all =
        workspaces::list(&app, &actor, &format!("{organization}/*").parse().map_err(Error::fault)?)
            .await?;
    Ok(page(
        all.iter().filter(|workspace| is_selected(workspace, &query)).map(describe).collect(),
        &query,
    ))
}

pub async fn show(
    State(app): State<App>,
    Caller(actor): Caller,
    Named((organization, name)): Named<(String, String)>,
) -> Result<Response> {
    let found = workspaces::find(&app, &actor, &path_of(&organization, &name)?).await?;
    Ok(found.map_or_else(absent, |workspace| data(describe(&workspace))))
}

/// From a list of tags, or of tag bindings.
fn tags_in(list: &Value) -> Tags {
    let tag = |item: &Value| {
        let text = |name: &str| item["attributes"][name].as_str().map(String::from);
        Some((text("name").or(text("key"))?, text("value").unwrap_or_default()))
    };
    list["data"].as_array().into_iter().flatten().filter_map(tag).collect()
}

fn settings_in(body: &Value) -> Result<(Tags, Option<String>)> {
    let related = &body["data"]["relationships"];
    let mut tags = tags_in(&related["tags"]);
    tags.extend(tags_in(&related["tag-bindings"]));
    Ok((tags, related["project"]["data"]["id"].as_str().map(|id| named_by(id, "prj")).transpose()?))
}

pub async fn create(
    State(app): State<App>,
    Caller(actor): Caller,
    Named(organization): Named<String>,
    Input(body): Input<Value>,
) -> Result<(StatusCode, Response)> {
    let path =
        path_of(&organization, body["data"]["attributes"]["name"].as_str().unwrap_or_default())?;
    let (tags, project) = settings_in(&body)?;
    Ok((
        StatusCode::CREATED,
        data(describe(&workspaces::save(&app, &actor, &path, tags, project).await?)),
    ))
}

/// A client also sends its version, which is not kept: any client may use any workspace.
pub async fn update(
    State(app): State<App>,
    Caller(actor): Caller,
    At(path): At,
    Input(body): Input<Value>,
) -> Result<Response> {
    let (tags, project) = settings_in(&body)?;
    Ok(data(describe(&workspaces::save(&app, &actor, &path, tags, project).await?)))
}

pub async fn add_tags(
    State(app): State<App>,
    Caller(actor): Caller,
    At(path): At,
    Input(body): Input<Value>,
) -> Result<StatusCode> {
    workspaces::save(&app, &actor, &path, tags_in(&body), None)
        .await
        .map(|_| StatusCode::NO_CONTENT)
}

fn as_bindings(tags: Tags) -> Response {
    let binding = |(key, value): (String, String)| json!({ "type": "tag-bindings", "id": id("tb", &key), "attributes": { "key": key, "value": value } });
    data(Vec::from_iter(tags.into_iter().map(binding)))
}

pub async fn bindings(
    State(app): State<App>,
    Caller(actor): Caller,
    At(path): At,
) -> Result<Response> {
    Ok(as_bindings(
        workspaces::find(&app, &actor, &path)
            .await?
            .map(|workspace| workspace.tags)
            .unwrap_or_default(),
    ))
}

pub async fn add_bindings(
    State(app): State<App>,
    Caller(actor): Caller,
    At(path): At,
    Input(body): Input<Value>,
) -> Result<Response> {
    Ok(as_bindings(workspaces::save(&app, &actor, &path, tags_in(&body), None).await?.tags))
}

pub async fn force_delete(
    State(app): State<App>,
    Caller(actor): Caller,
    Named((organization, name)): Named<(String, String)>,
) -> Result<StatusCode> {
    workspaces::delete(&app, &actor, &path_of(&organization, &name)?, true)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

pub async fn safe_delete(
    State(app): State<App>,
    Caller(actor): Caller,
    Named((organization, name)): Named<(String, String)>,
) -> Result<StatusCode> {
    workspaces::delete(&app, &actor, &path_of(&organization, &name)?, false)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}
