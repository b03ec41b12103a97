//! Talking to OIDC issuers.

mod discovery;
mod fetch;
pub mod keys;
pub mod provider;
