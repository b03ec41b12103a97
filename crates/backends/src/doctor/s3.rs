use http::Method;
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::{CAN_READ, Diagnosis, Status, held};
use crate::Result;
use crate::fault::Layer;
use crate::s3::S3;
use crate::web::text;

/// The item of the lock table; null if it or the table is absent.
async fn item(s3: &S3, suffix: &str) -> Result<Value> {
    let Some(table) = s3.settings.first(&["dynamodb_table"]) else { return Ok(Value::Null) };
    let request = json!({"TableName": table, "ConsistentRead": true, "Key": {"LockID": {"S": format!("{}/{}{suffix}", s3.bucket, s3.key)}}});
    Ok(s3.call("dynamodb", "DynamoDB_20120810.GetItem", request).await?["Item"].take())
}

impl Diagnosis {
    pub(super) async fn examine_s3(&mut self, s3: &S3) -> Result<()> {
        let listing = s3
            .request(
                Method::GET,
                "",
                &[("list-type", "2"), ("max-keys", "1"), ("prefix", &s3.key)],
                None,
            )
            .await?;
        self.identified(
            "the credentials are accepted",
            s3.accept(listing.unless_a_page()?, "s3:ListBucket"),
        )?;
        if s3.key.is_empty() || s3.key.ends_with('/') {
            self.pass(Layer::Permission, "it may list");
            return self.skip_the_state();
        }
        let state = s3.get(&s3.key, "s3:GetObject").await?.map(|reply| reply.body);
        let has_file = s3.settings.is_on(&["use_lockfile"]) || s3.settings.are_from_url;
        let has_table = s3.settings.first(&["dynamodb_table"]).is_some();
        let in_file = if has_file {
            s3.get(&format!("{}.tflock", s3.key), "s3:GetObject").await?
        } else {
            None
        };
        let in_table = item(s3, "").await?;
        let digest = item(s3, "-md5").await?;
        self.pass(Layer::Permission, CAN_READ);

        let in_table = (!in_table.is_null())
            .then(|| serde_json::from_str(text(&in_table["Info"]["S"])).unwrap_or_default());
        match in_file.map(|reply| reply.json()).or(in_table) {
            Some(record) => return Err(held(&record, None)),
            None if s3.settings.are_from_url && !has_table => self.pass(Layer::Lock, "there is no lock file; for a lock table, pass --backend-config dynamodb_table=NAME"),
            None if has_file || has_table => self.pass(Layer::Lock, "it is free"),
            None => self.note(Layer::Lock, Status::Skipped, "this backend takes no lock; set `use_lockfile = true`"),
        }

        let recorded = text(&digest["Digest"]["S"]);
        let actual = state.as_ref().map(|content| hex::encode(Md5::digest(content)));
        if !recorded.is_empty() && Some(recorded) != actual.as_deref() {
            let remedy = actual.map_or("Restore the state, or delete that item if the state is meant to be gone".into(), |it| format!("If the object is the right one, as after a restore, set that item's Digest to {it}"));
            return Err(Layer::State.fault(
                format!(
                    "the state does not match the digest in the table's item {}/{}-md5",
                    s3.bucket, s3.key
                ),
                remedy,
            ));
        }
        self.read_state(state.as_deref())
    }
}
