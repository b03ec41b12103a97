//! An RSA key in Azure Key Vault or Managed HSM.

use std::path::Path;
use std::sync::Arc;

use azure_core::error::ErrorKind;
use azure_core::http::StatusCode;
use azure_security_keyvault_keys::models::{EncryptionAlgorithm, KeyOperationParameters};
use azure_security_keyvault_keys::{KeyClient, KeyClientOptions};
use reqwest::Url;
use statekeep_api::web;
use statekeep_cloud::Settings;
use statekeep_cloud::azure::{Failure, Identity, ManagedIdentity, client_options};
use statekeep_formats::hcl::{Block, Error};
use statekeep_seal::provider::{KeyProvider, Refusal, of_kind};
use zeroize::Zeroizing;

use crate::{http_client, incomplete, private_url, rejected, unavailable};

const KIND: &str = "azure-key-vault";

pub struct KeyVault {
    client: KeyClient,
    url: Url,
    name: String,
}

fn parameters(value: &[u8]) -> KeyOperationParameters {
    let algorithm = Some(EncryptionAlgorithm::RsaOaep256);
    KeyOperationParameters { algorithm, value: Some(value.into()), ..Default::default() }
}

fn refusal(error: azure_core::Error) -> Refusal {
    match error.kind() {
        ErrorKind::HttpResponse { status, .. } => {
            Refusal::Unavailable(format!("Azure answered {status}: {error}"))
        }
        _ => unavailable(&error),
    }
}

impl KeyVault {
    pub fn read(block: &mut Block, folder: &Path) -> Result<Self, Error> {
        let attribute = block.require("url")?;
        let url = private_url(&attribute)?;
        let name = url.path().strip_prefix("/keys/").map(|name| name.trim_end_matches('/'));
        let name =
            name.filter(|name| !name.is_empty() && !name.contains('/')).ok_or_else(|| {
                attribute.error("write https://VAULT.vault.azure.net/keys/NAME, with no version")
            })?;
        let http = http_client(block, &url, folder)?;
        let connect = || {
            let identity =
                Identity::new(Settings::VARIABLES_ONLY, ManagedIdentity::InsteadOfCli, &|_| {
                    Ok(http.clone())
                })?;
            let verify_challenge_resource = Some(!web::is_loopback(&url));
            let options = KeyClientOptions {
                client_options: client_options(http.clone()),
                verify_challenge_resource,
                ..Default::default()
            };
            KeyClient::new(&url.origin().ascii_serialization(), Arc::new(identity), Some(options))
                .map_err(Failure::from)
        };
        let client = connect().map_err(|cause| {
            block.error(format!("{cause}; check the AZURE_ variables of the server's identity"))
        })?;
        Ok(Self { client, name: name.into(), url })
    }
}

#[async_trait::async_trait]
impl KeyProvider for KeyVault {
    fn place(&self) -> String {
        self.url.to_string()
    }

    async fn wrap(&self, plain: &[u8]) -> Result<(String, Vec<u8>), Refusal> {
        let request = parameters(plain).try_into().map_err(refusal)?;
        let reply = self.client.wrap_key(&self.name, request, None).await.map_err(refusal)?;
        let reply = reply.into_model().map_err(|_| incomplete())?;
        let (kid, wrapped) = reply.kid.zip(reply.result).ok_or_else(incomplete)?;
        Ok((format!("{KIND}:{kid}"), wrapped))
    }

    async fn open(&self, id: &str, wrapped: &[u8]) -> Result<Zeroizing<Vec<u8>>, Refusal> {
        // Not by its vault: a key that was restored into another keeps its name and versions.
        let mut parts = of_kind(id, KIND)?.rsplit('/');
        let version = parts.next().filter(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let is_named = parts.next().is_some_and(|name| name.eq_ignore_ascii_case(&self.name));
        let version = version.filter(|_| is_named).ok_or_else(rejected)?;
        let request = parameters(wrapped).try_into().map_err(refusal)?;
        match self.client.unwrap_key(&self.name, version, request, None).await {
            Err(error) if error.http_status() == Some(StatusCode::BadRequest) => Err(rejected()),
            reply => {
                let reply = reply.map_err(refusal)?.into_model().map_err(|_| incomplete())?;
                reply.result.map(Zeroizing::new).ok_or_else(incomplete)
            }
        }
    }
}
