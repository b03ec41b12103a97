//! The transit engine of Vault or OpenBao.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use statekeep_formats::hcl::{Attribute, Block, Error};
use statekeep_seal::provider::{KeyProvider, Refusal, of_kind};
use vaultrs::api::transit::responses::ReadKeyData;
use vaultrs::client::{VaultClient, VaultClientSettingsBuilder};
use vaultrs::error::ClientError;
use vaultrs::transit::{data, key};
use zeroize::Zeroizing;

use crate::{http_client, incomplete, private_url, read_text, rejected, unavailable, variable};

const KIND: &str = "vault";

pub struct Transit {
    address: Url,
    mount: String,
    name: String,
    namespace: Option<String>,
    token_file: Option<PathBuf>,
    http: reqwest::Client,
}

fn route(attribute: &Attribute) -> Result<String, Error> {
    let text = attribute.text()?.trim_matches('/').to_owned();
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
    let text = Some(text).filter(|text| is_plain && !text.is_empty());
    text.ok_or_else(|| attribute.error("write letters, digits, `.`, `_`, `-` or `/`"))
}

fn refusal(error: ClientError) -> Refusal {
    match error {
        ClientError::APIError { code: 404, errors } if errors.is_empty() => {
            Refusal::Unavailable("there is no such key".into())
        }
        ClientError::APIError { code, errors } => {
            let said = errors.join(" ").split_whitespace().collect::<Vec<_>>().join(" ");
            match said.contains("message authentication failed") || said.contains("too new") {
                true => rejected(),
                false => Refusal::Unavailable(format!("Vault answered {code}: {said}")),
            }
        }
        other => unavailable(&other),
    }
}

impl Transit {
    pub fn read(block: &mut Block, folder: &Path) -> Result<Self, Error> {
        let address = private_url(&block.require("address")?)?;
        Ok(Self {
            name: route(&block.require("name")?)?,
            mount: block.take_with("mount", route)?.unwrap_or("transit".into()),
            namespace: block.take_with("namespace", route)?,
            token_file: block.take_with("token_file", Attribute::text)?.map(|it| folder.join(it)),
            http: http_client(block, &address, folder)?,
            address,
        })
    }

    /// Made for each use, since an agent rewrites the token's file.
    fn client(&self) -> Result<VaultClient, Refusal> {
        let token = match &self.token_file {
            Some(file) => read_text(file),
            None => variable("VAULT_TOKEN").ok_or("set `token_file` or VAULT_TOKEN".into()),
        };
        let token = token.map_err(Refusal::Unavailable)?;
        // The SDK panics on a token that cannot be a header.
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Refusal::Unavailable("the token holds a character that none has".into()));
        }
        let mut settings = VaultClientSettingsBuilder::default();
        settings.address(&self.address).token(token).namespace(self.namespace.clone());
        let settings = settings.verify(true).ca_certs(Vec::new()).identity(None).build();
        let mut client =
            VaultClient::new(settings.map_err(|e| unavailable(&e))?).map_err(refusal)?;
        client.http.http = self.http.clone();
        Ok(client)
    }

    fn key(&self) -> String {
        format!("{}/{}", self.mount, self.name)
    }
}

#[async_trait::async_trait]
impl KeyProvider for Transit {
    fn file(&self) -> Option<PathBuf> {
        self.token_file.clone()
    }

    fn place(&self) -> String {
        format!("{} at {}", self.key(), self.address)
    }

    async fn wrap(&self, plain: &[u8]) -> Result<(String, Vec<u8>), Refusal> {
        let client = self.client()?;
        let plain = Zeroizing::new(BASE64_STANDARD.encode(plain));
        // Encrypting under a mistyped name would create that key, given the right.
        let described = key::read(&client, &self.mount, &self.name).await.map_err(refusal)?;
        let reply = data::encrypt(&client, &self.mount, &self.name, &plain, None).await;
        let ciphertext = reply.map_err(refusal)?.ciphertext;
        let version = ciphertext.split(':').nth(1).ok_or_else(incomplete)?;
        // Two servers or namespaces may each have a key of this name and version.
        let ReadKeyData::Symmetric(versions) = described.keys else {
            return Err(Refusal::Unavailable("it is not a symmetric key".into()));
        };
        let created = versions.get(version.trim_start_matches('v')).ok_or_else(incomplete)?;
        Ok((format!("{KIND}:{}:{version}@{created}", self.key()), ciphertext.into()))
    }

    async fn open(&self, id: &str, wrapped: &[u8]) -> Result<Zeroizing<Vec<u8>>, Refusal> {
        // Not by name: a key that was restored under another still opens.
        of_kind(id, KIND)?;
        let client = self.client()?;
        let ciphertext = String::from_utf8_lossy(wrapped);
        let reply = data::decrypt(&client, &self.mount, &self.name, &ciphertext, None).await;
        let plain = Zeroizing::new(reply.map_err(refusal)?.plaintext);
        BASE64_STANDARD.decode(&*plain).map(Zeroizing::new).map_err(|_| incomplete())
    }
}
