use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{BreakGlass, Grant, Network, Time};

/// Where a caller comes from, by its issuer's signed word. What is not known is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Provenance {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub git_ref: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_url: Option<String>,
    /// The human who is calling, or who started the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    /// `person` names a `person` block, and so is the same across issuers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub person_linked: bool,
    /// The id of the break-glass under which it acted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub break_glass: Option<String>,
    /// The approved run as which it acted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub name: String,
    /// What locks and events belong to. Unlike a name, it is never reused.
    pub principal: String,
    pub grants: Vec<Grant>,
    pub expires_at: Option<Time>,
    /// The address that the server takes the caller to have.
    pub source: Option<String>,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub emergency_access: Vec<BreakGlass>,
    /// Which of the caller's claims, or its address, keep it from further grants.
    pub unmet: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub name: String,
    pub principal: String,
    pub grants: Vec<Grant>,
    /// Empty for anywhere.
    pub networks: Vec<Network>,
    pub created_by: String,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub revoked_at: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    pub name: String,
    pub grants: Vec<Grant>,
    /// Without any, the token works from anywhere.
    #[serde(default)]
    pub networks: Vec<Network>,
    /// Without it the token never expires.
    pub ttl_seconds: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct CreatedToken {
    /// The secret. The server keeps only its hash.
    pub token: String,
    #[serde(flatten)]
    pub details: Token,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeToken {
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokePrincipal {
    /// An issuer's URL, `#` and a subject, as locks and events show it.
    pub principal: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Revocation {
    pub principal: String,
    /// Whatever its issuer signed up to this time is refused.
    pub revoked_at: Time,
    /// How many logins and run credentials this ended.
    pub credentials: u64,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    /// Short, and kept alive by heartbeats.
    Run,
    /// The same, for a command's child processes. It reads, locks and writes states, and no more.
    Client,
    /// A person's session.
    Login,
    /// The same, in a cookie.
    Browser,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    pub purpose: Purpose,
}

/// Stands for the issuer's token that was exchanged for it, with the same claims.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Credential {
    pub token: String,
    pub name: String,
    pub expires_at: Time,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct EndedCredential {
    pub name: String,
}

/// The identity providers through which people can log in.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LoginIssuers {
    pub issuers: Vec<LoginIssuer>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LoginIssuer {
    pub name: String,
    pub url: String,
    pub client_id: String,
    pub scopes: Vec<String>,
    /// The CA of a provider that has a private one.
    pub ca_pem: Option<String>,
}
