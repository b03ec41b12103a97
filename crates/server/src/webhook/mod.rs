//! Posting to a configured URL, signed as the Standard Webhooks specification describes.

pub mod formats;

use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use statekeep_api::{Code, Time, web};
use statekeep_error::{Error, Kind, Result};
use statekeep_formats::hcl::{Attribute, Block};
use statekeep_formats::{hcl, text};
use statekeep_seal::{SigningKey, hmac_sha256};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Webhook {
    /// A chat service's URL is its secret, so no message shows it.
    url: Url,
    secret: Option<Vec<u8>>,
    http: reqwest::Client,
}

impl Webhook {
    /// `None` if the block has neither `url` nor `url_file`.
    pub fn read(block: &mut Block, folder: &Path) -> Result<Option<Self>, hcl::Error> {
        let content = |name: &Attribute| {
            let file = folder.join(name.text()?);
            let read = || anyhow::Ok(text::decode(&std::fs::read(&file)?)?.trim().to_owned());
            read().map_err(|cause| name.error(format!("cannot read {}: {cause}", file.display())))
        };
        let parse = |place: &Attribute, text: String| {
            let url = Url::parse(&text).ok().filter(web::is_private);
            url.ok_or_else(|| place.error("write an https URL; plain http is for loopback only"))
        };
        let given = block.take_with("url", |url| parse(url, url.text()?))?;
        let url = match (given, block.take_with("url_file", |file| parse(file, content(file)?))?) {
            (Some(_), Some(_)) => return Err(block.error("give `url` or `url_file`, not both")),
            (Some(url), _) | (_, Some(url)) => url,
            (None, None) => return Ok(None),
        };
        let secret = block.take_with("secret_file", |file| {
            let text = content(file)?;
            let secret = BASE64_STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(&text)).ok();
            let problem = "it must hold at least 24 bytes in base64, as `openssl rand -base64 32` prints them";
            secret.filter(|secret| secret.len() >= 24).ok_or_else(|| file.error(problem))
        })?;
        let authority = block.take_with("ca_file", content)?;
        let http =
            web::client(&url, authority.as_deref(), TIMEOUT).map_err(|cause| block.error(cause))?;
        Ok(Some(Self { url, secret, http }))
    }

    /// `id` must not start as a checkpoint's message does, since one key signs both.
    pub async fn post(
        &self,
        key: &SigningKey,
        id: &str,
        content_type: &str,
        body: String,
    ) -> Result<()> {
        let timestamp = Time::now().micros() / 1_000_000;
        let signed = format!("{id}.{timestamp}.{body}");
        let shared =
            self.secret.iter().map(|secret| ("v1", hmac_sha256(secret, signed.as_bytes())));
        let signatures: Vec<_> = shared
            .chain([("v1a", hex::decode(key.sign(&signed)).map_err(Error::fault)?)])
            .map(|(scheme, signature)| format!("{scheme},{}", BASE64_STANDARD.encode(signature)))
            .collect();
        let request = (self.http.post(self.url.clone()).timeout(2 * TIMEOUT))
            .header("content-type", content_type)
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signatures.join(" "));
        let problem = match request.body(body).send().await {
            Ok(response) if response.status().is_success() => return Ok(()),
            Ok(response) => format!("answered {}", response.status()),
            Err(error) => format!("cannot be reached: {}", web::root_cause(error)),
        };
        let host = self.url.host_str().unwrap_or_default();
        Err(Error::new(Kind::Unavailable, Code::ReceiverFailed, format!("{host} {problem}")))
    }
}
