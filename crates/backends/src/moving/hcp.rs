//! HCP Terraform and Terraform Enterprise, through their API.

use async_trait::async_trait;
use bytes::Bytes;
use http::Method;
use reqwest::Url;
use serde_json::{Value, json};

use super::{Found, Lock, Revision, Source, locked, quoted};
use crate::Result;
use crate::fault::Layer;
use crate::settings::{Settings, variable};
use crate::web::{NetworkOptions, Reply, Web, encode, items, parse_url, text, under};

const MEDIA_TYPE: &str = "application/vnd.api+json";

pub struct Hcp {
    host: String,
    api: Url,
    organization: String,
    /// Without it, every workspace.
    workspace: Option<String>,
    token: String,
    web: Web,
}

/// What `terraform login` has saved for the host.
fn saved_token(host: &str) -> Option<String> {
    let file =
        std::fs::read(std::env::home_dir()?.join(".terraform.d/credentials.tfrc.json")).ok()?;
    serde_json::from_slice::<Value>(&file).ok()?["credentials"][host]["token"]
        .as_str()
        .map(String::from)
}

impl Hcp {
    /// `names` is `ORGANIZATION` or `ORGANIZATION/WORKSPACE`.
    pub fn open(names: &str, settings: &Settings) -> Result<Self> {
        let host = settings
            .first(&["hostname", "TF_CLOUD_HOSTNAME", "TFE_HOSTNAME"])
            .unwrap_or("app.terraform.io".into());
        let of_host = format!("TF_TOKEN_{}", host.replace('-', "__").replace('.', "_"));
        let token = settings
            .first(&["token", "TFE_TOKEN"])
            .or_else(|| variable(&of_host))
            .or_else(|| saved_token(&host));
        let (organization, workspace) = names.split_once('/').unwrap_or((names, ""));
        Ok(Self {
            api: parse_url(&format!("https://{host}/api/v2"), "the hostname")?,
            organization: organization.into(),
            workspace: Some(workspace.into()).filter(|_| !workspace.is_empty()),
            token: token.ok_or_else(|| {
                Layer::Identity.fault(
                    format!("there is no token for {host}"),
                    format!("Run `terraform login {host}`, or set TFE_TOKEN"),
                )
            })?,
            web: Web::new(&NetworkOptions::default(), Web::ca_file(None)?, true)?,
            host,
        })
    }

    /// The token goes to the API's own host only. The API allows 30 requests a second.
    async fn send(&self, method: Method, url: Url, body: Option<Value>) -> Result<Reply> {
        let mut attempts = 0;
        loop {
            let mut request =
                self.web.request(method.clone(), url.clone()).header("content-type", MEDIA_TYPE);
            if url.origin() == self.api.origin() {
                request = request.bearer_auth(&self.token);
            }
            let reply = self
                .web
                .send(request.body(body.as_ref().map(Value::to_string).unwrap_or_default()))
                .await?;
            attempts += 1;
            if reply.status != 429 || attempts > 30 {
                return Ok(reply);
            }
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    }

    fn accept(&self, reply: Reply) -> Result<Reply> {
        let said = format!("{} answers {}", self.host, reply.status);
        match reply.status {
            _ if reply.is_ok() => Ok(reply),
            401 => Err(Layer::Identity.fault(said, "The token is wrong or has expired")),
            403 | 404 => Err(Layer::Permission.fault(said, "Check the names, and that the token may read state versions and lock the workspace")),
            _ => Err(reply.odd()),
        }
    }

    /// Every page of a list.
    async fn all(&self, route: &str, filter: &[(&str, &str)]) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        let mut next = Some(1);
        while let Some(number) = next {
            let mut url = under(&self.api, route, &[]);
            url.query_pairs_mut()
                .extend_pairs(filter)
                .extend_pairs([("page[size]", "100"), ("page[number]", &number.to_string())]);
            let reply = self.accept(self.send(Method::GET, url, None).await?)?;
            let page = Some(reply.json())
                .filter(|page| page["data"].is_array() || page["data"].is_object())
                .ok_or_else(|| reply.odd())?;
            all.extend(items(&page["data"]).cloned());
            next = page["meta"]["pagination"]["next-page"].as_u64().filter(|next| *next > number);
        }
        Ok(all)
    }

    async fn act(&self, state: &Found, action: &str, body: Option<Value>) -> Result<Reply> {
        self.send(
            Method::POST,
            under(&self.api, &format!("workspaces/{}/actions/{action}", state.key), &[]),
            body,
        )
        .await
    }
}

#[async_trait(?Send)]
impl Source for Hcp {
    async fn states(&self) -> Result<Vec<Found>> {
        let one = self.workspace.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        let mut states = Vec::new();
        for workspace in
            self.all(&format!("organizations/{}/workspaces{one}", self.organization), &[]).await?
        {
            let name = text(&workspace["attributes"]["name"]);
            let mut state = Found {
                name: format!("hcp://{}/{name}", self.organization),
                key: text(&workspace["id"]).into(),
                workspace: Some(name.into()),
                is_named: self.workspace.is_some(),
                tags: items(&workspace["attributes"]["tag-names"])
                    .map(|tag| text(tag).into())
                    .collect(),
                ..Found::default()
            };
            state.revisions = self.revisions(&state).await?;
            states.push(state);
        }
        Ok(states)
    }

    async fn revisions(&self, state: &Found) -> Result<Vec<Revision>> {
        let filter = [
            ("filter[organization][name]", &*self.organization),
            ("filter[workspace][name]", state.workspace.as_deref().unwrap_or_default()),
            ("filter[status]", "finalized"),
        ];
        let revision = |version: &Value| Revision {
            name: format!("{} version {}", state.name, text(&version["id"])),
            mark: Some(text(&version["id"]).into()),
            time: text(&version["attributes"]["created-at"]).parse().ok(),
            handle: text(&version["attributes"]["hosted-state-download-url"]).into(),
            ..Revision::default()
        };
        let mut revisions: Vec<_> =
            self.all("state-versions", &filter).await?.iter().rev().map(revision).collect();
        revisions.sort_by_key(|revision| revision.time);
        Ok(revisions)
    }

    async fn read(&self, _: &Found, revision: &Revision, _: Option<u64>) -> Result<Option<Bytes>> {
        let address = |link: &str| {
            let url =
                self.api.join(link).ok().filter(|url| !link.is_empty() && url.scheme() == "https");
            url.ok_or_else(|| {
                Layer::State.fault(
                    "it has no https address to download from",
                    "Check that the token may read state versions",
                )
            })
        };
        let mut reply = self.send(Method::GET, address(&revision.handle)?, None).await?;
        if (300..400).contains(&reply.status) {
            reply = self.send(Method::GET, address(reply.header("location"))?, None).await?;
        }
        self.accept(reply).map(|reply| Some(reply.body))
    }

    async fn lock(&self, state: &Found, _: &str) -> Result<Lock> {
        match self.act(state, "lock", Some(json!({ "reason": "statekeep import" }))).await? {
            reply if reply.status == 409 => Err(locked(&Value::Null)),
            reply => self.accept(reply).map(|_| Lock::Named(state.key.clone())),
        }
    }

    async fn unlock(&self, state: &Found, _: Lock) -> Result<()> {
        self.accept(self.act(state, "unlock", None).await?).map(drop)
    }

    /// Only deleting a workspace destroys its versions. One of the same name then stays locked, or
    /// a client would create it afresh.
    fn retirement(&self, states: &[&Found]) -> Vec<String> {
        let workspaces = quoted(&format!(
            "{}/organizations/{}/workspaces",
            self.api,
            encode(&self.organization)
        ));
        let start = [
            format!(
                "api() {{ curl --fail --silent --header \"Authorization: Bearer $TFE_TOKEN\" --header 'Content-Type: {MEDIA_TYPE}' \"$@\"; }}"
            ),
            "retire() {".into(),
            format!("  api --request DELETE {workspaces}/\"$1\" &&"),
            format!(
                "  id=$(api --json \"{{\\\"data\\\":{{\\\"type\\\":\\\"workspaces\\\",\\\"attributes\\\":{{\\\"name\\\":\\\"$1\\\"}}}}}}\" {workspaces} | jq --raw-output .data.id) &&"
            ),
            format!(
                "  api --data '{{\"reason\":\"moved to statekeep\"}}' {}/workspaces/\"$id\"/actions/lock",
                quoted(self.api.as_str())
            ),
            "}".into(),
        ];
        let calls = states.iter().map(|state| {
            format!("retire {}", quoted(state.workspace.as_deref().unwrap_or_default()))
        });
        start.into_iter().chain(calls).collect()
    }
}
