//! Who is calling.

pub mod access;
pub mod break_glass;
pub mod credentials;
pub mod jwt;
pub mod local;
pub mod sessions;
pub mod tokens;

use statekeep_api::{Purpose, Time};
use statekeep_policy::{Basis, RunScope};

/// What a secret proves.
pub struct VerifiedIdentity {
    pub name: String,
    pub principal: String,
    pub basis: Basis,
    pub expires_at: Option<Time>,
    /// Why it is out of date, if it is.
    pub expired: Option<String>,
    pub purpose: Option<Purpose>,
    pub run_scope: Option<RunScope>,
}
