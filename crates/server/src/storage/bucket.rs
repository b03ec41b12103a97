//! A bucket or container, reached with the same credentials as everything else in its cloud.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use object_store::aws::{AmazonS3Builder, AwsCredential};
use object_store::azure::{AzureConfigKey, AzureCredential, MicrosoftAzureBuilder};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::{CredentialProvider, ObjectStore};
use reqwest::Url;
use statekeep_api::web;
use statekeep_cloud::{Settings, aws, azure, google};
use tokio::sync::OnceCell;

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Bucket {
    url: Url,
    store: OnceCell<Arc<dyn ObjectStore>>,
}

/// The variables that give the endpoint and the like, under the library's names.
fn options<Key: std::str::FromStr>() -> impl Iterator<Item = (Key, String)> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let mut options: Vec<_> = variables
        .filter(|(name, _)| {
            ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|cloud| name.starts_with(cloud))
        })
        .map(|(name, value)| (name.to_lowercase(), value))
        .collect();
    let is_local = |value: &str| web::plain_url(value).is_some_and(|url| web::is_loopback(&url));
    if options.iter().any(|(name, value)| name.contains("endpoint") && is_local(value)) {
        options.push(("allow_http".into(), "true".into()));
    }
    // The library's own limit is on a whole download, however large.
    options.push(("timeout".into(), "6h".into()));
    options.into_iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)))
}

/// Variables that give buckets an identity of their own, as the settings that they stand for.
fn own_identity(variables: &[(&str, &[&str])]) -> BTreeMap<String, String> {
    let setting = |(name, variables): &(&str, &[&str])| {
        Some((name.to_string(), Settings::VARIABLES_ONLY.first(variables)?))
    };
    variables.iter().filter_map(setting).collect()
}

/// Hands what `fetch` gives to the library.
fn provider<T: Send + Sync + 'static, F>(
    fetch: impl Fn() -> F + Send + Sync + 'static,
) -> Arc<dyn CredentialProvider<Credential = T>>
where
    F: Future<Output = Result<T, String>> + Send + 'static,
{
    struct Provider<G>(G);

    impl<G> std::fmt::Debug for Provider<G> {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("credentials")
        }
    }

    #[async_trait::async_trait]
    impl<T, F, G> CredentialProvider for Provider<G>
    where
        F: Future<Output = Result<T, String>> + Send,
        G: Fn() -> F + Send + Sync,
    {
        type Credential = T;

        async fn get_credential(&self) -> object_store::Result<Arc<T>> {
            let fetched = tokio::time::timeout(SIGN_IN_TIMEOUT, self.0()).await;
            let fetched =
                fetched.unwrap_or_else(|_| Err("the source of credentials does not answer".into()));
            fetched.map(Arc::new).map_err(|cause| object_store::Error::Generic {
                store: "sign-in",
                source: cause.into(),
            })
        }
    }

    Arc::new(Provider(fetch))
}

async fn s3(url: &Url) -> anyhow::Result<Arc<dyn ObjectStore>> {
    let region = aws::region(Settings::VARIABLES_ONLY).await.unwrap_or("us-east-1".into());
    let identity = aws::Identity::new(Settings::VARIABLES_ONLY, Some(region.clone())).await?;
    let credentials = provider(move || {
        let identity = identity.clone();
        async move {
            identity.keys().await.map(|keys| AwsCredential {
                key_id: keys.access_key_id().into(),
                secret_key: keys.secret_access_key().into(),
                token: keys.session_token().map(String::from),
            })
        }
    });
    let builder =
        options().fold(AmazonS3Builder::new(), |it, (key, value)| it.with_config(key, value));
    Ok(Arc::new(
        builder.with_url(url.clone()).with_region(region).with_credentials(credentials).build()?,
    ))
}

fn gcs(url: &Url) -> anyhow::Result<Arc<dyn ObjectStore>> {
    let keys =
        ["GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH", "GOOGLE_SERVICE_ACCOUNT_KEY"];
    let own = own_identity(&[("access_token", &["GOOGLE_BEARER_TOKEN"]), ("credentials", &keys)]);
    let signer =
        google::signer(Settings(&own)).context("the Google credentials file cannot be read")?;
    let credentials = provider(move || {
        let signer = signer.clone();
        async move { google::access_token(&signer).await.map(|bearer| GcpCredential { bearer }) }
    });
    let builder = options()
        .fold(GoogleCloudStorageBuilder::new(), |it, (key, value)| it.with_config(key, value));
    Ok(Arc::new(builder.with_url(url.clone()).with_credentials(credentials).build()?))
}

fn azure(url: &Url) -> anyhow::Result<Arc<dyn ObjectStore>> {
    let builder =
        options().fold(MicrosoftAzureBuilder::new(), |it, (key, value)| it.with_config(key, value));
    let builder = builder.with_url(url.clone());
    // These belong to the storage account, and take no sign-in.
    let keys = [AzureConfigKey::AccessKey, AzureConfigKey::SasKey, AzureConfigKey::Token];
    if keys.iter().any(|key| builder.get_config_value(key).is_some()) {
        return Ok(Arc::new(builder.build()?));
    }
    let connect = |url: &Url| web::client(url, None, SIGN_IN_TIMEOUT).map_err(String::from);
    let own = own_identity(&[
        ("client_id", &["AZURE_STORAGE_CLIENT_ID"]),
        ("client_secret", &["AZURE_STORAGE_CLIENT_SECRET"]),
        (
            "tenant_id",
            &["AZURE_STORAGE_TENANT_ID", "AZURE_STORAGE_AUTHORITY_ID", "AZURE_AUTHORITY_ID"],
        ),
    ]);
    let identity = Arc::new(azure::Identity::new(
        Settings(&own),
        azure::ManagedIdentity::InsteadOfCli,
        &connect,
    )?);
    let credentials = provider(move || {
        let identity = identity.clone();
        async move {
            let token = identity.token("https://storage.azure.com").await;
            token
                .map(|it| AzureCredential::BearerToken(it.secret))
                .map_err(|cause| cause.to_string())
        }
    });
    Ok(Arc::new(builder.with_credentials(credentials).build()?))
}

impl Bucket {
    /// It sends no request.
    pub fn new(url: Url) -> anyhow::Result<Self> {
        let store = match url.scheme() {
            "gs" => Some(gcs(&url)?),
            "az" => Some(azure(&url)?),
            // A profile is read asynchronously, so S3 waits for its first use.
            _ => AmazonS3Builder::new().with_url(url.clone()).build().map(|_| None)?,
        };
        Ok(Self { url, store: OnceCell::new_with(store) })
    }

    pub async fn store(&self) -> anyhow::Result<&Arc<dyn ObjectStore>> {
        self.store.get_or_try_init(|| s3(&self.url)).await
    }
}
