//! The locks of the s3, azurerm and gcs backends, taken as their clients take them.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::Method;
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::{Lock, lock_record, locked};
use crate::azure::Azure;
use crate::gcs::Gcs;
use crate::s3::S3;
use crate::web::text;
use crate::{Backend, Result, fault};

pub async fn lock(backend: &Backend, key: &str, id: &str) -> Result<Lock> {
    match backend {
        Backend::S3(s3) => {
            let version = lock_file(s3, key, id).await?;
            match lock_item(s3, key, id).await {
                Ok(()) => Ok(Lock::S3 { id: id.into(), version }),
                Err(fault) => unlock_file(s3, key, &version).await.and(Err(fault)),
            }
        }
        Backend::Azure(azure) => lease(azure, key, id).await,
        Backend::Gcs(gcs) => lock_object(gcs, key, id).await,
        Backend::Plain(_) => Ok(Lock::None),
    }
}

pub async fn unlock(backend: &Backend, key: &str, lock: Lock) -> Result<()> {
    match (backend, lock) {
        (Backend::S3(s3), Lock::S3 { id, version }) => {
            let item = unlock_item(s3, key, &id).await;
            unlock_file(s3, key, &version).await.and(item)
        }
        (Backend::Azure(azure), Lock::Named(id)) => {
            let headers = [("x-ms-lease-action", "release"), ("x-ms-lease-id", &id)];
            Azure::accept(azure.put(key, &[("comp", "lease")], &headers, Bytes::new()).await?)
                .map(drop)
        }
        (Backend::Gcs(gcs), Lock::Named(generation)) => {
            // By its generation, which also leaves no old version of it behind.
            let reply = gcs.delete(&lock_name(key), &[("generation", &generation)]).await?;
            Gcs::accept(reply, "storage.objects.delete").map(drop)
        }
        _ => Ok(()),
    }
}

/// Returns the lock file's version, if it has one.
async fn lock_file(s3: &S3, key: &str, id: &str) -> Result<String> {
    let file = format!("{key}.tflock");
    let record = lock_record(id, &format!("{}/{key}", s3.bucket));
    let checksum = BASE64_STANDARD.encode(Md5::digest(&record));
    let headers =
        [("if-none-match", "*"), ("content-type", "application/json"), ("content-md5", &checksum)];
    let reply = match s3.change(Method::PUT, &file, &[], &headers, record.into()).await? {
        reply if [409, 412].contains(&reply.status) => match s3.get(&file, "s3:GetObject").await? {
            Some(held) if held.json()["ID"] == id => held,
            held => return Err(locked(&held.map(|held| held.json()).unwrap_or_default())),
        },
        reply => s3.accept(reply, "s3:PutObject")?,
    };
    Ok(reply.header("x-amz-version-id").into())
}

/// By its version if that is allowed, so that the bucket is left as it was.
async fn unlock_file(s3: &S3, key: &str, version: &str) -> Result<()> {
    let file = format!("{key}.tflock");
    if !version.is_empty()
        && s3
            .change(Method::DELETE, &file, &[("versionId", version)], &[], Bytes::new())
            .await?
            .is_ok()
    {
        return Ok(());
    }
    s3.accept(s3.change(Method::DELETE, &file, &[], &[], Bytes::new()).await?, "s3:DeleteObject")
        .map(drop)
}

fn item_id(s3: &S3, key: &str) -> Value {
    json!({ "S": format!("{}/{key}", s3.bucket) })
}

async fn lock_item(s3: &S3, key: &str, id: &str) -> Result<()> {
    let Some(table) = s3.settings.first(&["dynamodb_table"]) else { return Ok(()) };
    let request = json!({
        "TableName": table,
        "Item": { "LockID": item_id(s3, key), "Info": { "S": lock_record(id, key) } },
        "ConditionExpression": "attribute_not_exists(LockID) OR contains(Info, :id)",
        "ExpressionAttributeValues": { ":id": { "S": id } },
    });
    match s3.call("dynamodb", "DynamoDB_20120810.PutItem", request).await {
        Err(fault) if fault.layer == fault::Layer::Lock => {
            let request = json!({ "TableName": table, "ConsistentRead": true, "Key": { "LockID": item_id(s3, key) } });
            let held = s3.call("dynamodb", "DynamoDB_20120810.GetItem", request).await?;
            Err(locked(&serde_json::from_str(text(&held["Item"]["Info"]["S"])).unwrap_or_default()))
        }
        other => other.map(drop),
    }
}

async fn unlock_item(s3: &S3, key: &str, id: &str) -> Result<()> {
    let Some(table) = s3.settings.first(&["dynamodb_table"]) else { return Ok(()) };
    let request = json!({
        "TableName": table,
        "Key": { "LockID": item_id(s3, key) },
        "ConditionExpression": "contains(Info, :id)",
        "ExpressionAttributeValues": { ":id": { "S": id } },
    });
    s3.call("dynamodb", "DynamoDB_20120810.DeleteItem", request).await.map(drop)
}

/// With no record in the blob's metadata, since writing one would make a new version.
async fn lease(azure: &Azure, key: &str, id: &str) -> Result<Lock> {
    let headers = [
        ("x-ms-lease-action", "acquire"),
        ("x-ms-lease-duration", "-1"),
        ("x-ms-proposed-lease-id", id),
    ];
    let reply = azure.put(key, &[("comp", "lease")], &headers, Bytes::new()).await?;
    match reply.status {
        404 if reply.header("x-ms-error-code") == "BlobNotFound" => Ok(Lock::None),
        409 => {
            let blob = azure.request(key, &[], Some("bytes=0-0")).await?;
            let record = BASE64_STANDARD
                .decode(blob.header("x-ms-meta-terraformlockid"))
                .unwrap_or_default();
            Err(locked(&serde_json::from_slice(&record).unwrap_or_default()))
        }
        _ => Azure::accept(reply).map(|_| Lock::Named(id.into())),
    }
}

fn lock_name(key: &str) -> String {
    format!("{}.tflock", key.trim_end_matches(".tfstate"))
}

async fn lock_object(gcs: &Gcs, key: &str, id: &str) -> Result<Lock> {
    let name = lock_name(key);
    let record = lock_record(id, key);
    match gcs.upload(&name, &[("ifGenerationMatch", "0")], record.into()).await? {
        reply if reply.status == 412 => match gcs.download(&name).await? {
            Some(held) if held.json()["ID"] == id => {
                Ok(Lock::Named(held.header("x-goog-generation").into()))
            }
            held => Err(locked(&held.map(|held| held.json()).unwrap_or_default())),
        },
        reply => Ok(Lock::Named(
            text(&Gcs::accept(reply, "storage.objects.create")?.json()["generation"]).into(),
        )),
    }
}
