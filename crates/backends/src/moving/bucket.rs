//! States in S3, Azure Blob Storage and Cloud Storage, laid out as their stock backends do.

use std::collections::BTreeMap;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::Method;
use md5::{Digest, Md5};
use serde_json::json;
use statekeep_api::Time;

use super::{Found, Lock, Revision, Source, Target, block, bucket_locks, quoted, script, stem_of};
use crate::azure::Azure;
use crate::gcs::Gcs;
use crate::listing::Object;
use crate::s3::S3;
use crate::{Backend, Result, s3};

pub struct Bucket(pub Backend);

impl Bucket {
    /// What was asked for: a state's key, or a prefix.
    fn asked(&self) -> &str {
        match &self.0 {
            Backend::S3(S3 { key, .. })
            | Backend::Azure(Azure { key, .. })
            | Backend::Gcs(Gcs { prefix: key, .. }) => key,
            Backend::Plain(_) => "",
        }
    }

    /// An object's name as the key of the default workspace, and its own workspace.
    fn split<'a>(&self, name: &'a str) -> (&'a str, Option<&'a str>) {
        let split = match &self.0 {
            // Named in full, it is a state like any other.
            _ if name == self.asked() => None,
            Backend::S3(s3) => {
                let rest = name.strip_prefix(&(S3::workspace_prefix(&s3.settings) + "/"));
                rest.filter(|_| {
                    !self.asked().starts_with(&(S3::workspace_prefix(&s3.settings) + "/"))
                })
                .and_then(|rest| rest.split_once('/'))
                .map(|(workspace, key)| (key, workspace))
            }
            Backend::Azure(_) => name.rsplit_once("env:"),
            _ => name
                .strip_suffix(".tfstate")
                .map(|name| name.rsplit_once('/').unwrap_or(("", name))),
        };
        split.map_or((name, None), |(key, workspace)| {
            (key, Some(workspace).filter(|name| *name != "default"))
        })
    }

    /// The workspace of an object that was asked for by a name which has that in it.
    fn named_workspace<'a>(&self, name: &'a str) -> Option<&'a str> {
        let workspace = match &self.0 {
            Backend::S3(s3) => {
                name.strip_prefix(&(S3::workspace_prefix(&s3.settings) + "/"))?.split_once('/')?.0
            }
            Backend::Azure(_) => name.rsplit_once("env:")?.1,
            _ => name.strip_suffix(".tfstate")?.rsplit('/').next()?,
        };
        Some(workspace).filter(|name| *name != "default")
    }

    fn found(&self, key: String) -> Found {
        Found {
            name: self.0.name_of(&Object { name: key.clone(), ..Object::default() }),
            key,
            ..Found::default()
        }
    }

    /// Of one name, oldest first.
    fn history(&self, mut objects: Vec<Object>) -> Vec<Revision> {
        if matches!(self.0, Backend::S3(_)) {
            objects.reverse();
        }
        // Stable, so versions of one instant keep the listing's order.
        objects.sort_by_key(|object| (object.version.is_none(), object.modified));
        let is_deleted =
            objects.last().is_some_and(|last| last.version.is_some() && !last.is_marker);
        let revision = |object: Object| {
            let name = self.0.name_of(&object);
            let mark = format!("{}@{}", object.id, object.modified.map_or(0, Time::micros));
            // Asked for by its id, the current version cannot change under the read.
            let pinned = matches!(self.0, Backend::S3(_)) && !["", "null"].contains(&&*object.id);
            let (parameter, handle) =
                object.version.or(pinned.then_some(("versionId", object.id))).unwrap_or_default();
            Revision {
                name,
                mark: Some(mark),
                time: object.modified,
                is_deletion: object.is_marker,
                handle,
                parameter,
            }
        };
        let mut revisions: Vec<_> = objects.into_iter().map(revision).collect();
        // Azure and Google keep no marker; the state just has no current version.
        if let Some(last) = revisions.last().filter(|_| is_deleted) {
            revisions.push(Revision {
                name: last.name.split('?').next().unwrap_or_default().into(),
                is_deletion: true,
                ..Revision::default()
            });
        }
        revisions
    }
}

#[async_trait(?Send)]
impl Source for Bucket {
    async fn states(&self) -> Result<Vec<Found>> {
        let mut by_name = BTreeMap::<String, Vec<Object>>::new();
        for object in self.0.objects().await? {
            if !object.name.ends_with(".tflock") && !object.name.ends_with('/') {
                by_name.entry(object.name.clone()).or_default().push(object);
            }
        }
        let is_google = matches!(self.0, Backend::Gcs(_));
        let asked = if is_google { self.asked().trim_end_matches('/') } else { self.asked() };
        let is_one = !is_google && by_name.keys().any(|name| self.split(name).0 == asked);
        let folder = format!("{}/", asked.trim_end_matches('/'));
        let state = |(name, objects): (String, Vec<Object>)| {
            let (key, workspace) = self.split(&name);
            let relative = match key {
                _ if key == asked => "",
                _ if is_one => return None,
                _ if asked.is_empty() => key,
                _ => key.strip_prefix(&folder)?,
            };
            Some(Found {
                stem: if is_google { relative.into() } else { stem_of(relative) },
                workspace: workspace.or(self.named_workspace(&name)).map(String::from),
                is_named: workspace.is_none(),
                is_doubtful: !is_one && !key.ends_with(".tfstate") && !name.ends_with(".tfstate"),
                revisions: self.history(objects),
                ..self.found(name.clone())
            })
        };
        Ok(by_name.into_iter().filter_map(state).collect())
    }

    async fn revisions(&self, state: &Found) -> Result<Vec<Revision>> {
        let mut objects = self.0.list_all(&state.key).await?;
        objects.retain(|object| object.name == state.key);
        Ok(self.history(objects))
    }

    async fn read(
        &self,
        state: &Found,
        revision: &Revision,
        first: Option<u64>,
    ) -> Result<Option<Bytes>> {
        let version =
            Some((revision.parameter, revision.handle.clone())).filter(|(_, id)| !id.is_empty());
        self.0
            .read(&Object { name: state.key.clone(), version, ..Object::default() }, first)
            .await
            .map(Some)
    }

    async fn lock(&self, state: &Found, id: &str) -> Result<Lock> {
        bucket_locks::lock(&self.0, &state.key, id).await
    }

    async fn unlock(&self, state: &Found, lock: Lock) -> Result<()> {
        bucket_locks::unlock(&self.0, &state.key, lock).await
    }

    fn retirement(&self, states: &[&Found]) -> Vec<String> {
        let body = match &self.0 {
            Backend::S3(s3) => {
                let flag = |(setting, flag): &(&str, &str)| {
                    Some(format!(" --{flag} {}", quoted(&s3.settings.first(&[setting])?)))
                };
                let flags = |all: &[(&str, &str)]| String::from_iter(all.iter().filter_map(flag));
                let endpoint = s3::endpoint(&s3.settings, "s3")
                    .map(|url| format!(" --endpoint-url {}", quoted(&url)));
                let place = endpoint.unwrap_or_default() + &flags(&[("profile", "profile")]);
                let bucket = format!(
                    "--bucket {} --region {}{place}",
                    quoted(&s3.bucket),
                    quoted(&s3.region)
                );
                let object = format!("{bucket} --key \"$1\"");
                let encryption = match flags(&[("kms_key_id", "ssekms-key-id")]) {
                    key if !key.is_empty() => format!(" --server-side-encryption aws:kms{key}"),
                    _ if s3.settings.is_on(&["encrypt"]) => {
                        " --server-side-encryption AES256".into()
                    }
                    none => none,
                };
                vec![
                    format!(
                        "aws s3api put-object {object}{encryption} --body moved.tfstate > /dev/null &&"
                    ),
                    format!(
                        "aws s3api list-object-versions {bucket} --prefix \"$1\" --output text \\"
                    ),
                    "  --query \"Versions[?Key=='$1' && IsLatest==\\`false\\`].VersionId\" |"
                        .into(),
                    format!(
                        "xargs -r -n 1 aws s3api delete-object {object} --version-id > /dev/null"
                    ),
                ]
            }
            Backend::Azure(azure) => {
                let place = format!(
                    "--auth-mode login --account-name {} --container-name {}",
                    quoted(&azure.account),
                    quoted(&azure.container)
                );
                vec![
                    format!(
                        "az storage blob upload {place} --name \"$1\" --file moved.tfstate --overwrite &&"
                    ),
                    format!(
                        "az storage blob delete {place} --name \"$1\" --delete-snapshots only &&"
                    ),
                    format!(
                        "az storage blob list {place} --prefix \"$1\" --include v --num-results '*' --output tsv \\"
                    ),
                    "  --query \"[?name=='$1' && isCurrentVersion!=\\`true\\`].versionId\" |"
                        .into(),
                    format!(
                        "xargs -r -n 1 az storage blob delete {place} --name \"$1\" --version-id"
                    ),
                ]
            }
            Backend::Gcs(gcs) => {
                let object = format!("{}\"$1\"", quoted(&format!("gs://{}/", gcs.bucket)));
                vec![
                    format!("gcloud storage rm --all-versions {object} &&"),
                    format!("gcloud storage cp moved.tfstate {object}"),
                ]
            }
            Backend::Plain(_) => Vec::new(),
        };
        script(&body, states.iter().map(|state| state.key.clone()))
    }
}

#[async_trait(?Send)]
impl Target for Bucket {
    fn place(&self, stem: Option<&str>) -> Found {
        let asked = self.asked();
        let below = |name: String| {
            format!("{}/{name}", asked.trim_end_matches('/')).trim_start_matches('/').to_owned()
        };
        self.found(match (&self.0, stem) {
            (Backend::Gcs(gcs), None) => gcs.key.clone(),
            (Backend::Gcs(_), Some(stem)) => below(format!("{stem}/default.tfstate")),
            (_, None) if !asked.is_empty() && !asked.ends_with('/') => asked.into(),
            (_, stem) => below(format!("{}.tfstate", stem.unwrap_or("terraform"))),
        })
    }

    async fn prepare(&self, state: &Found) -> Result<()> {
        // Only a blob that exists can be leased.
        if let Backend::Azure(azure) = &self.0 {
            let headers = [("x-ms-blob-type", "BlockBlob"), ("if-none-match", "*")];
            let reply = azure.put(&state.key, &[], &headers, Bytes::new()).await?;
            if ![409, 412].contains(&reply.status) {
                Azure::accept(reply)?;
            }
        }
        Ok(())
    }

    async fn write(
        &self,
        state: &Found,
        lock: &Lock,
        content: Bytes,
        earlier: Option<i64>,
        _: Time,
    ) -> Result<()> {
        let key = &state.key;
        let digest = Md5::digest(&content);
        let checksum = BASE64_STANDARD.encode(digest);
        let headers = [("content-type", "application/json"), ("content-md5", &checksum)];
        match (&self.0, lock) {
            (Backend::S3(s3), _) => {
                s3.accept(
                    s3.change(Method::PUT, key, &[], &headers, content).await?,
                    "s3:PutObject",
                )?;
                if let Some(table) = s3.settings.first(&["dynamodb_table"]) {
                    let item = json!({ "LockID": { "S": format!("{}/{key}-md5", s3.bucket) }, "Digest": { "S": hex::encode(digest) } });
                    s3.call(
                        "dynamodb",
                        "DynamoDB_20120810.PutItem",
                        json!({ "TableName": table, "Item": item }),
                    )
                    .await?;
                }
            }
            (Backend::Azure(azure), lock) => {
                let lease = match lock {
                    Lock::Named(id) => vec![("x-ms-lease-id", id.as_str())],
                    _ => Vec::new(),
                };
                let headers = [&headers[..], &[("x-ms-blob-type", "BlockBlob")], &lease].concat();
                let reply = Azure::accept(azure.put(key, &[], &headers, content).await?)?;
                if earlier.is_some() && reply.header("x-ms-version-id").is_empty() {
                    Azure::accept(
                        azure.put(key, &[("comp", "snapshot")], &lease, Bytes::new()).await?,
                    )?;
                }
            }
            (Backend::Gcs(gcs), _) => {
                drop(Gcs::accept(gcs.upload(key, &[], content).await?, "storage.objects.create")?)
            }
            (Backend::Plain(_), _) => {}
        }
        Ok(())
    }

    fn backend_block(&self, Found { key, .. }: &Found) -> String {
        match &self.0 {
            Backend::S3(s3) => {
                let mut settings = vec![
                    ("bucket", json!(s3.bucket)),
                    ("key", json!(key)),
                    ("region", json!(s3.region)),
                    ("use_lockfile", json!(true)),
                ];
                for name in ["dynamodb_table", "encrypt", "kms_key_id", "profile"] {
                    settings.extend(s3.settings.first(&[name]).map(|value| (name, json!(value))));
                }
                // Another service than AWS's has no STS to ask.
                if let Some(endpoint) =
                    s3.custom_endpoint.as_ref().filter(|it| !it.contains(".amazonaws.com"))
                {
                    settings.push(("endpoints", json!({"s3": endpoint})));
                    let flags = [
                        "use_path_style",
                        "skip_credentials_validation",
                        "skip_requesting_account_id",
                    ];
                    settings.extend(flags.map(|name| (name, json!(true))));
                }
                block("s3", &settings)
            }
            Backend::Azure(azure) => block(
                "azurerm",
                &[
                    ("storage_account_name", json!(azure.account)),
                    ("container_name", json!(azure.container)),
                    ("key", json!(key)),
                ],
            ),
            Backend::Gcs(gcs) => block(
                "gcs",
                &[
                    ("bucket", json!(gcs.bucket)),
                    ("prefix", json!(key.rsplit_once('/').unwrap_or_default().0)),
                ],
            ),
            Backend::Plain(_) => String::new(),
        }
    }
}
