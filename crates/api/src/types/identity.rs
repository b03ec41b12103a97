use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Grant, Time};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub name: String,
    /// What locks and events belong to. Unlike a name, it is never reused.
    pub principal: String,
    pub grants: Vec<Grant>,
    pub expires_at: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub name: String,
    pub principal: String,
    pub grants: Vec<Grant>,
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
