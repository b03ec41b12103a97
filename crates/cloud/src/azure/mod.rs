//! Azure, through Entra: a client secret, a federated token, a managed identity or the CLI's login.

mod sources;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use azure_core::cloud::CustomConfiguration;
use azure_core::credentials::{AccessToken, TokenCredential, TokenRequestOptions};
use azure_core::error::ErrorKind;
use azure_core::http::{ClientOptions, RetryOptions, Transport};
use azure_core::time::OffsetDateTime;
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertionCredential,
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions,
    ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId,
};
use reqwest::{Client, Url};
use statekeep_api::web::innermost;
use tokio::sync::Mutex;

use self::sources::{Child, Federated};
use crate::Settings;

/// Off Azure nothing answers at the managed identity's address.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(30);
/// A token is fetched again this long before it expires.
const MARGIN: Duration = Duration::from_secs(300);

pub struct Domains {
    pub storage: &'static str,
    pub entra: &'static str,
    pub management: &'static str,
}

pub fn domains(settings: Settings) -> Domains {
    let [storage, entra, management] = match settings
        .first(&["environment", "ARM_ENVIRONMENT"])
        .as_deref()
    {
        Some("china") => {
            ["core.chinacloudapi.cn", "login.chinacloudapi.cn", "management.chinacloudapi.cn"]
        }
        Some("usgovernment") => {
            ["core.usgovcloudapi.net", "login.microsoftonline.us", "management.usgovcloudapi.net"]
        }
        _ => ["core.windows.net", "login.microsoftonline.com", "management.azure.com"],
    };
    Domains { storage, entra, management }
}

/// When a managed identity is tried, if neither an application nor `use_msi` is set.
#[derive(Clone, Copy, PartialEq)]
pub enum ManagedIdentity {
    /// For a server, which must not change its identity because someone ran `az login`.
    InsteadOfCli,
    AfterCli,
    /// As in Terraform's backend.
    Never,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Settings(String),
    /// With why each source gave none.
    #[error("there is no Azure credential{0}")]
    NoCredential(String),
    #[error("Entra refuses {how}: {code}")]
    Refused { how: &'static str, code: String },
    #[error("Entra cannot be reached: {}", innermost(.0))]
    Unreachable(reqwest::Error),
}

impl From<azure_core::Error> for Failure {
    fn from(error: azure_core::Error) -> Self {
        Self::Settings(innermost(&error))
    }
}

pub struct Token {
    pub secret: String,
    /// Completes "signed in by".
    pub how: &'static str,
}

type Source = (Arc<dyn TokenCredential>, &'static str);

#[derive(Debug)]
pub struct Identity {
    /// The first that gives a token is used.
    sources: Vec<Source>,
    is_application: bool,
    /// By scope. The CLI's credential keeps none itself.
    tokens: Mutex<HashMap<String, (AccessToken, &'static str)>>,
}

/// Makes the HTTP client for an address, with the caller's proxy and authorities.
pub type Connect<'a> = &'a dyn Fn(&Url) -> Result<Client, String>;

/// Callers try again themselves, and must not be kept waiting meanwhile.
pub fn client_options(client: Client) -> ClientOptions {
    let transport = Some(Transport::new(Arc::new(client)));
    ClientOptions { transport, retry: RetryOptions::none(), ..Default::default() }
}

fn client_for(address: &str, connect: Connect) -> Result<(Url, Client), Failure> {
    let url = Url::parse(address)
        .map_err(|_| Failure::Settings("a sign-in address is not a URL".into()))?;
    let client = connect(&url).map_err(Failure::Settings)?;
    Ok((url, client))
}

fn federated(settings: Settings, connect: Connect) -> Result<Option<Federated>, Failure> {
    let files = ["oidc_token_file_path", "ARM_OIDC_TOKEN_FILE_PATH", "AZURE_FEDERATED_TOKEN_FILE"];
    if let Some(file) = settings.first(&files) {
        return Ok(Some(Federated::File(file)));
    }
    let github = settings
        .first(&["ACTIONS_ID_TOKEN_REQUEST_URL"])
        .zip(settings.first(&["ACTIONS_ID_TOKEN_REQUEST_TOKEN"]));
    match github.filter(|_| settings.flag(&["use_oidc", "ARM_USE_OIDC"]) == Some(true)) {
        Some((address, bearer)) => {
            let (url, client) = client_for(&address, connect)?;
            Ok(Some(Federated::GitHub { client, url, bearer }))
        }
        None => Ok(settings.first(&["oidc_token", "ARM_OIDC_TOKEN"]).map(Federated::Token)),
    }
}

fn client_id(settings: Settings) -> Option<String> {
    settings.first(&["client_id", "ARM_CLIENT_ID", "AZURE_CLIENT_ID"])
}

/// `None` unless the settings have a secret or a federated token.
fn application(settings: Settings, connect: Connect) -> Result<Option<Source>, Failure> {
    // With one of them missing, going on to another source would sign in as someone else.
    let ids = || {
        let tenant = settings.first(&["tenant_id", "ARM_TENANT_ID", "AZURE_TENANT_ID"]);
        let missing = "a client secret or federated token also needs a client id and a tenant id";
        tenant.zip(client_id(settings)).ok_or(Failure::Settings(missing.into()))
    };
    let options = || {
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = settings
            .first(&["AZURE_AUTHORITY_HOST"])
            .unwrap_or(format!("https://{}", domains(settings).entra));
        let options = client_options(client_for(&cloud.authority_host, connect)?.1);
        Ok::<_, Failure>(ClientOptions { cloud: Some(Arc::new(cloud.into())), ..options })
    };
    // Terraform prefers a secret to a federated token, and Azure's SDKs the other way round.
    let terraforms_secret = settings.first(&["client_secret", "ARM_CLIENT_SECRET"]);
    if let Some(token) = federated(settings, connect)?.filter(|_| terraforms_secret.is_none()) {
        let (tenant, client) = ids()?;
        let options = Some(ClientAssertionCredentialOptions { client_options: options()? });
        return Ok(Some((ClientAssertionCredential::new(tenant, client, token, options)?, "OIDC")));
    }
    let secret = terraforms_secret.or(settings.first(&["AZURE_CLIENT_SECRET"]));
    let Some(secret) = secret else { return Ok(None) };
    let (tenant, client) = ids()?;
    let options = Some(ClientSecretCredentialOptions { client_options: options()? });
    Ok(Some((
        ClientSecretCredential::new(&tenant, client, secret.into(), options)?,
        "a client secret",
    )))
}

fn managed_identity(settings: Settings) -> Result<Source, Failure> {
    // Its address is plain http on this machine's own link, so no proxy can reach it.
    let client = Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(TIMEOUT);
    let by_object = settings.first(&["AZURE_OBJECT_ID"]).map(UserAssignedId::ObjectId);
    let by_resource = settings.first(&["AZURE_MSI_RESOURCE_ID"]).map(UserAssignedId::ResourceId);
    let options = ManagedIdentityCredentialOptions {
        user_assigned_id: by_resource
            .or(by_object)
            .or(client_id(settings).map(UserAssignedId::ClientId)),
        client_options: client_options(client.build().map_err(Failure::Unreachable)?),
    };
    Ok((ManagedIdentityCredential::new(Some(options))?, "a managed identity"))
}

/// Why an application's sign-in failed. Entra's own text goes on to trace ids, so its code is kept.
fn failure(mut error: azure_core::Error, how: &'static str) -> Failure {
    loop {
        if matches!(error.kind(), ErrorKind::HttpResponse { .. }) {
            let code = innermost(&error).split(':').next().unwrap_or_default().into();
            return Failure::Refused { how, code };
        }
        error = match error.into_downcast::<azure_core::Error>() {
            Ok(inner) => inner,
            Err(last) => {
                return last.into_downcast().map_or_else(Failure::from, Failure::Unreachable);
            }
        };
    }
}

impl Identity {
    /// It sends no request.
    pub fn new(
        settings: Settings,
        managed: ManagedIdentity,
        connect: Connect,
    ) -> Result<Self, Failure> {
        if let Some(source) = application(settings, connect)? {
            return Ok(Self {
                sources: vec![source],
                is_application: true,
                tokens: Mutex::default(),
            });
        }
        let mut sources: Vec<Source> = Vec::new();
        if settings.flag(&["use_cli", "ARM_USE_CLI"]) != Some(false) {
            let options =
                AzureCliCredentialOptions { executor: Some(Arc::new(Child)), ..Default::default() };
            sources.push((AzureCliCredential::new(Some(options))?, "the Azure CLI's login"));
        }
        match (settings.flag(&["use_msi", "ARM_USE_MSI"]), managed) {
            (Some(false), _) | (None, ManagedIdentity::Never) => {}
            (Some(true), _) | (None, ManagedIdentity::InsteadOfCli) => {
                sources = vec![managed_identity(settings)?]
            }
            // A machine may have a kind of managed identity that the SDK does not support.
            (None, ManagedIdentity::AfterCli) => sources.extend(managed_identity(settings)),
        }
        Ok(Self { sources, is_application: false, tokens: Mutex::default() })
    }

    async fn fetch(&self, scope: &str) -> Result<(AccessToken, &'static str), Failure> {
        let mut tokens = self.tokens.lock().await;
        let is_fresh = |token: &AccessToken| token.expires_on > OffsetDateTime::now_utc() + MARGIN;
        if let Some(known) = tokens.get(scope).filter(|(token, _)| is_fresh(token)) {
            return Ok(known.clone());
        }
        let mut causes = String::new();
        for (source, how) in &self.sources {
            match source.get_token(&[scope], None).await {
                Ok(token) => {
                    return Ok(tokens.entry(scope.into()).insert_entry((token, how)).get().clone());
                }
                Err(error) if self.is_application => return Err(failure(error, how)),
                Err(error) => {
                    causes += &format!(
                        "; {how}: {}",
                        innermost(&error).lines().next().unwrap_or_default()
                    )
                }
            }
        }
        Err(Failure::NoCredential(causes))
    }

    /// `resource` is a service's address, such as `https://storage.azure.com`.
    pub async fn token(&self, resource: &str) -> Result<Token, Failure> {
        let (token, how) = self.fetch(&format!("{resource}/.default")).await?;
        Ok(Token { secret: token.token.secret().into(), how })
    }
}

/// For a client of the SDK's own.
#[async_trait::async_trait]
impl TokenCredential for Identity {
    async fn get_token(
        &self,
        scopes: &[&str],
        _: Option<TokenRequestOptions<'_>>,
    ) -> azure_core::Result<AccessToken> {
        let fetched = self.fetch(&scopes.join(" ")).await;
        let failed = |cause: Failure| {
            azure_core::Error::with_message(ErrorKind::Credential, cause.to_string())
        };
        fetched.map(|(token, _)| token).map_err(failed)
    }
}
