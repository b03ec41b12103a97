//! MinIO with a versioned bucket, and signed addresses in that.

use std::time::Duration;

use reqwest::Url;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use tempfile::TempDir;

use super::support::{Running, minio};

const VALID: Duration = Duration::from_secs(600);
const VERSIONING: &str =
    "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";

pub struct S3 {
    pub process: Running,
    pub variables: Vec<(&'static str, String)>,
    pub folder: TempDir,
    bucket: Bucket,
    keys: Credentials,
}

impl S3 {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (process, variables) = minio(folder.path());
        let variable = |name| variables.iter().find(|it| it.0 == name).unwrap().1.clone();
        let bucket = Bucket::new(
            variable("AWS_ENDPOINT_URL").parse().unwrap(),
            UrlStyle::Path,
            "states",
            variable("AWS_REGION"),
        )
        .unwrap();
        let keys =
            Credentials::new(variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"));
        let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let mut create = bucket.create_bucket(&keys);
        http.put(create.sign(VALID)).send().unwrap().error_for_status().unwrap();
        create.query_mut().insert("versioning", "");
        http.put(create.sign(VALID)).body(VERSIONING).send().unwrap().error_for_status().unwrap();
        Self { process, variables, folder, bucket, keys }
    }

    pub fn to_put(&self, key: &str) -> Url {
        self.bucket.put_object(Some(&self.keys), key).sign(VALID)
    }

    pub fn to_get(&self, key: &str, version: Option<&str>) -> Url {
        let mut action = self.bucket.get_object(Some(&self.keys), key);
        version.into_iter().for_each(|id| action.query_mut().insert("versionId", id));
        action.sign(VALID)
    }

    pub fn to_delete(&self, key: &str) -> Url {
        self.bucket.delete_object(Some(&self.keys), key).sign(VALID)
    }
}
