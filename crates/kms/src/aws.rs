//! AWS KMS.

use aws_sdk_kms::Client;
use aws_sdk_kms::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_kms::primitives::Blob;
use statekeep_cloud::{Settings, aws};
use statekeep_formats::hcl::{Attribute, Block, Error};
use statekeep_seal::provider::{KeyProvider, Refusal, of_kind};
use tokio::sync::OnceCell;
use zeroize::Zeroizing;

use crate::{incomplete, rejected, unavailable};

const KIND: &str = "aws-kms";
/// A key policy can insist on it, and CloudTrail shows it.
const CONTEXT: (&str, &str) = ("statekeep", "store-key");

pub struct Kms {
    key_id: String,
    region: Option<String>,
    client: OnceCell<Client>,
}

fn refusal<E: ProvideErrorMetadata + std::error::Error + 'static>(error: SdkError<E>) -> Refusal {
    match error.code() {
        Some("IncorrectKeyException" | "InvalidCiphertextException") => rejected(),
        Some(code) => Refusal::Unavailable(format!("{code}: {}", error.message().unwrap_or(""))),
        None => unavailable(&error),
    }
}

/// The replicas of a multi-region key share it.
fn bare_id(arn: &str) -> Option<&str> {
    arn.rsplit('/').next()
}

impl Kms {
    pub fn read(block: &mut Block) -> Result<Self, Error> {
        let key_id = block.require("key_id")?.text()?;
        let of_arn = key_id.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2));
        let region = block.take_with("region", Attribute::text)?.or(of_arn.map(String::from));
        Ok(Self { key_id, region, client: OnceCell::new() })
    }

    async fn client(&self) -> Result<&Client, Refusal> {
        let connect = async || {
            let identity = aws::Identity::new(Settings::VARIABLES_ONLY, self.region.clone()).await;
            Ok(Client::new(identity.map_err(|error| unavailable(&error))?.config()))
        };
        self.client.get_or_try_init(connect).await
    }

    /// The ARN behind the configured id or alias, and whether that key can be used.
    async fn describe(&self) -> Result<(String, Result<(), Refusal>), Refusal> {
        let reply = self.client().await?.describe_key().key_id(&self.key_id).send().await;
        let key = reply.map_err(refusal)?.key_metadata.ok_or_else(incomplete)?;
        let state = key.key_state().map_or("unknown", |state| state.as_str());
        let unusable = || Refusal::Unavailable(format!("its state is {state}"));
        Ok((
            key.arn.clone().ok_or_else(incomplete)?,
            key.enabled.then_some(()).ok_or_else(unusable),
        ))
    }
}

#[async_trait::async_trait]
impl KeyProvider for Kms {
    fn place(&self) -> String {
        format!("the KMS key {}", self.key_id)
    }

    async fn wrap(&self, plain: &[u8]) -> Result<(String, Vec<u8>), Refusal> {
        let (arn, usable) = self.describe().await?;
        usable?;
        let request = self.client().await?.encrypt().key_id(&arn).plaintext(Blob::new(plain));
        let reply = request.encryption_context(CONTEXT.0, CONTEXT.1).send().await;
        let ciphertext = reply.map_err(refusal)?.ciphertext_blob.ok_or_else(incomplete)?;
        Ok((format!("{KIND}:{arn}"), ciphertext.into_inner()))
    }

    async fn open(&self, id: &str, wrapped: &[u8]) -> Result<Zeroizing<Vec<u8>>, Refusal> {
        let wanted = of_kind(id, KIND)?;
        let (arn, usable) = self.describe().await?;
        if bare_id(&arn) != bare_id(wanted) {
            return Err(Refusal::OtherKey(format!("it is {arn}")));
        }
        usable?;
        let request =
            self.client().await?.decrypt().key_id(arn).ciphertext_blob(Blob::new(wrapped));
        let reply = request.encryption_context(CONTEXT.0, CONTEXT.1).send().await;
        Ok(Zeroizing::new(reply.map_err(refusal)?.plaintext.ok_or_else(incomplete)?.into_inner()))
    }
}
