//! Talking to OIDC issuers.

pub mod fetch;
pub mod keys;
pub mod provider;
