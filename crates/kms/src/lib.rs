//! Root keys that stay in a key service, each through its SDK.

mod aws;
mod azure;
mod vault;

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use statekeep_api::web;
use statekeep_formats::hcl::{self, Attribute, Block};
use statekeep_formats::text;
use statekeep_seal::provider::{FileKey, KeyProvider, Refusal};

/// Reads a `key` or `previous_key` block. It sends no request.
pub fn read(mut block: Block, folder: &Path) -> Result<Arc<dyn KeyProvider>, hcl::Error> {
    let provider: Arc<dyn KeyProvider> = match block.take_label()?.as_str() {
        "file" => Arc::new(FileKey(folder.join(block.require("path")?.text()?))),
        "vault" => Arc::new(vault::Transit::read(&mut block, folder)?),
        "aws-kms" => Arc::new(aws::Kms::read(&mut block)?),
        "azure-key-vault" => Arc::new(azure::KeyVault::read(&mut block, folder)?),
        _ => {
            let known = "write \"file\", \"vault\", \"aws-kms\" or \"azure-key-vault\"";
            return Err(block.error(format!("unknown key provider; {known}")));
        }
    };
    block.finish().map(|()| provider)
}

fn private_url(attribute: &Attribute) -> Result<Url, hcl::Error> {
    let url = web::plain_url(&attribute.text()?).filter(web::is_private);
    url.ok_or_else(|| attribute.error("write an https URL; plain http is for loopback only"))
}

fn read_text(file: &Path) -> Result<String, String> {
    let read = || Ok::<_, Box<dyn Error>>(text::decode(&std::fs::read(file)?)?.trim().to_owned());
    read().map_err(|cause| format!("cannot read {}: {cause}", file.display()))
}

/// A client for `url` that trusts the block's `ca_file`, if it has one.
fn http_client(block: &mut Block, url: &Url, folder: &Path) -> Result<reqwest::Client, hcl::Error> {
    let read = |file: &Attribute| read_text(&folder.join(file.text()?)).map_err(|e| file.error(e));
    let pem = block.take_with("ca_file", read)?;
    web::client(url, pem.as_deref(), Duration::from_secs(10)).map_err(|cause| block.error(cause))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn unavailable(error: &(dyn Error + 'static)) -> Refusal {
    Refusal::Unavailable(statekeep_api::web::innermost(error))
}

fn incomplete() -> Refusal {
    Refusal::Unavailable("its answer is not as its API describes".into())
}

fn rejected() -> Refusal {
    Refusal::OtherKey("it is not the key that the value was wrapped under".into())
}
