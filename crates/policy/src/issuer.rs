//! `issuer` blocks: whose signed word the server takes.

use std::time::Duration;

use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use statekeep_api::web;
use statekeep_formats::hcl::{Attribute, Block, Error};

use crate::read::{duration, name};

const DEFAULT_SESSION: Duration = Duration::from_secs(12 * 3600);
const DEFAULT_SCOPES: [&str; 3] = ["openid", "profile", "email"];
/// Azure DevOps gives every pipeline token this audience, whoever it is meant for.
const SHARED_AUDIENCE: &str = "api://AzureADTokenExchange";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    pub name: String,
    pub url: String,
    pub audiences: Vec<String>,
    /// The claim that names a human.
    pub person: Option<String>,
    /// Set where people log in.
    pub client_id: Option<String>,
    pub scopes: Vec<String>,
    /// How long a login lasts, and a run's credential at most.
    pub session: Duration,
    /// The files' content is kept, since replicas follow the policy from the database.
    pub ca_pem: Option<String>,
    pub keys: Option<Vec<Jwk>>,
    pub keys_url: Option<String>,
}

/// Gives the text of the file that an attribute names.
pub type FileContent<'a> = &'a dyn Fn(&Attribute) -> Result<String, Error>;

fn private_url(attribute: &Attribute) -> Result<String, Error> {
    let text = attribute.text()?;
    match web::plain_url(&text).filter(web::is_private) {
        Some(_) => Ok(text),
        None => {
            Err(attribute
                .error("write an https URL with no query; plain http is for loopback only"))
        }
    }
}

impl Issuer {
    pub fn read(mut block: Block, content: FileContent) -> Result<Self, Error> {
        let authority = |attribute: &Attribute| {
            let pem = content(attribute)?;
            let bundle = reqwest::Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default();
            // The policy is logged, and the CA is shown to whoever logs in.
            if bundle.is_empty() || pem.contains("PRIVATE KEY") {
                return Err(
                    attribute.error("the file must hold PEM certificates, and no private key")
                );
            }
            Ok(pem)
        };
        let keys = |attribute: &Attribute| {
            signing_keys(content(attribute)?.as_bytes()).map_err(|problem| attribute.error(problem))
        };
        let mut issuer = Self {
            name: name(&mut block)?,
            url: private_url(&block.require("url")?)?,
            audiences: block.take_with("audience", Attribute::one_or_more)?.unwrap_or_default(),
            person: block.take_with("person", Attribute::text)?,
            client_id: block.take_with("client_id", Attribute::text)?,
            scopes: (block.take_with("scopes", Attribute::one_or_more)?)
                .unwrap_or_else(|| DEFAULT_SCOPES.map(String::from).into()),
            session: block.take_with("session", duration)?.unwrap_or(DEFAULT_SESSION),
            ca_pem: block.take_with("ca_file", authority)?,
            keys: block.take_with("keys_file", keys)?,
            keys_url: block.take_with("keys_url", private_url)?,
        };
        // An ID token's audience is the client that asked for it.
        issuer.audiences.extend(issuer.client_id.clone());
        let missing =
            block.error("`issuer` needs `audience`, or `client_id` if people log in there");
        if issuer.keys.is_some() && issuer.keys_url.is_some() {
            return Err(block.error("set `keys_file` or `keys_url`, not both"));
        }
        block.finish()?;
        if issuer.audiences.is_empty() { Err(missing) } else { Ok(issuer) }
    }

    /// Whether its tokens are also handed to other services, which could replay them.
    pub fn is_single_use(&self) -> bool {
        self.audiences.iter().any(|audience| audience == SHARED_AUDIENCE)
    }
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

/// The public signing keys of a JSON Web Key Set. One key of an unknown kind spoils no other.
pub fn signing_keys(document: &[u8]) -> Result<Vec<Jwk>, &'static str> {
    let set: KeySet = serde_json::from_slice(document)
        .map_err(|_| "it is not a JSON Web Key Set, which looks like {\"keys\": […]}")?;
    let signs = |key: &Jwk| {
        !matches!(key.algorithm, AlgorithmParameters::OctetKey(_))
            && matches!(key.common.public_key_use, None | Some(PublicKeyUse::Signature))
            && jsonwebtoken::DecodingKey::from_jwk(key).is_ok()
    };
    let keys = set.keys.into_iter().filter_map(|key| serde_json::from_value(key).ok());
    let keys: Vec<Jwk> = keys.filter(signs).collect();
    if keys.is_empty() { Err("it holds no public signing key") } else { Ok(keys) }
}

pub(super) fn known_issuer(
    name: String,
    place: &Attribute,
    issuers: &[Issuer],
) -> Result<String, Error> {
    if issuers.iter().any(|issuer| issuer.name == name) {
        return Ok(name);
    }
    Err(place.error(format!("there is no `issuer \"{name}\"` block; add one, or correct the name")))
}
