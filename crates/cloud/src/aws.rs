//! AWS, through its own SDK's chain: variables, a profile, web identity, a container or an instance.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::meta::region::ProvideRegion;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::web_identity_token::{StaticConfiguration, WebIdentityTokenCredentialsProvider};
use aws_config::{Region, SdkConfig};
pub use aws_credential_types::Credentials as Keys;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use reqsign::aws::{DefaultSigner, RequestSigner, StaticCredentialProvider};
use statekeep_api::web::innermost;
use tempfile::NamedTempFile;
use tokio::sync::Mutex;

use crate::Settings;

/// Keys are fetched again this long before they expire.
const MARGIN: Duration = Duration::from_secs(300);
/// Keys with no expiry are read again after this, since a profile's file may be rewritten.
const LIFE: Duration = Duration::from_secs(900);
const SESSION_NAME: &str = "statekeep";

/// From the settings, or else from the profile.
pub async fn region(settings: Settings<'_>) -> Option<String> {
    if let Some(region) = settings.first(&["region", "AWS_REGION", "AWS_DEFAULT_REGION"]) {
        return Some(region);
    }
    let named = settings.first(&["profile"]).into_iter();
    let profile =
        named.fold(ProfileFileRegionProvider::builder(), |it, name| it.profile_name(name));
    profile.build().region().await.map(|region| region.to_string())
}

#[derive(Clone)]
pub struct Identity {
    config: Arc<SdkConfig>,
    /// With the time until which they are used.
    cached: Arc<Mutex<Option<(Keys, SystemTime)>>>,
    /// The SDK reads a web identity token only from a file.
    _token_file: Option<Arc<NamedTempFile>>,
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an AWS identity")
    }
}

fn token_file(token: String) -> std::io::Result<Arc<NamedTempFile>> {
    let mut file = NamedTempFile::new()?;
    file.write_all(token.as_bytes()).map(|()| file.into())
}

impl Identity {
    /// It fetches no credentials yet. With no `region`, the SDK looks for one.
    pub async fn new(settings: Settings<'_>, region: Option<String>) -> std::io::Result<Self> {
        let region = region.map(Region::new);
        let providers = ProviderConfig::without_region().with_region(region.clone());
        let web = |name: &str| settings.first(&[&format!("assume_role_with_web_identity.{name}")]);
        let token_file = web("web_identity_token").map(token_file).transpose()?;
        let keys = settings.first(&["access_key"]).zip(settings.first(&["secret_key"]));
        let mut loader = aws_config::from_env();
        if let Some(role_arn) = web("role_arn") {
            let named =
                web("web_identity_token_file").or(settings.first(&["AWS_WEB_IDENTITY_TOKEN_FILE"]));
            let file = token_file.as_ref().map(|it| it.path().into()).or(named.map(Into::into));
            let provider = WebIdentityTokenCredentialsProvider::builder().configure(&providers);
            let provider = provider.static_configuration(StaticConfiguration {
                web_identity_token_file: file.unwrap_or_default(),
                role_arn,
                session_name: SESSION_NAME.into(),
            });
            loader = loader.credentials_provider(provider.build());
        } else if let Some((id, secret)) = keys {
            let keys = Keys::new(id, secret, settings.first(&["token"]), None, "backend");
            loader = loader.credentials_provider(keys);
        } else if let Some(name) = settings.first(&["profile"]) {
            // As in Terraform, a profile in the block comes before keys in the environment.
            let profile = ProfileFileCredentialsProvider::builder().configure(&providers);
            loader = loader.credentials_provider(profile.profile_name(name).build());
        }
        let mut config =
            region.into_iter().fold(loader, |it, region| it.region(region)).load().await;
        if let Some(role) = settings.first(&["assume_role.role_arn", "role_arn"]) {
            let assumed =
                AssumeRoleProvider::builder(role).session_name(SESSION_NAME).configure(&config);
            let external_id = settings.first(&["assume_role.external_id", "external_id"]);
            let assumed = external_id.into_iter().fold(assumed, |it, id| it.external_id(id));
            let assumed = SharedCredentialsProvider::new(assumed.build().await);
            config = config.into_builder().credentials_provider(assumed).build();
        }
        Ok(Self { config: config.into(), cached: Arc::default(), _token_file: token_file })
    }

    /// For a client of the SDK's own.
    pub fn config(&self) -> &SdkConfig {
        &self.config
    }

    pub async fn keys(&self) -> Result<Keys, String> {
        let mut cached = self.cached.lock().await;
        if let Some((keys, _)) = cached.as_ref().filter(|(_, until)| SystemTime::now() < *until) {
            return Ok(keys.clone());
        }
        let provider =
            self.config.credentials_provider().ok_or("there is no source of credentials")?;
        let keys = provider.provide_credentials().await.map_err(|error| innermost(&error))?;
        let until = keys.expiry().map_or(SystemTime::now() + LIFE, |expiry| expiry - MARGIN);
        *cached = Some((keys.clone(), until));
        Ok(keys)
    }

    /// For a request that no SDK client makes.
    pub async fn signer(&self, service: &str, region: &str) -> Result<DefaultSigner, String> {
        let keys = self.keys().await?;
        let credential =
            StaticCredentialProvider::new(keys.access_key_id(), keys.secret_access_key());
        let credential = keys
            .session_token()
            .into_iter()
            .fold(credential, |it, token| it.with_session_token(token));
        Ok(reqsign::Signer::new(
            reqsign::Context::new(),
            credential,
            RequestSigner::new(service, region),
        ))
    }
}
