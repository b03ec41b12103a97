//! Why a verified caller lacks a grant. It is told its own values, and never a grant's.

use std::net::IpAddr;

use statekeep_api::Grant;
use statekeep_api::words::tidy;

use crate::Policy;
use crate::anchors::{Anchor, anchor};
use crate::claims::Claims;
use crate::grant::ClaimGrant;

const MOST_REASONS: usize = 5;

fn is_anchor(grant: &ClaimGrant, claim: &str) -> bool {
    grant.claims.get(claim).is_some_and(|patterns| anchor(claim, patterns) != Anchor::None)
}

pub fn wrong_network(source: Option<IpAddr>) -> String {
    let source = source.map_or_else(|| "unknown".into(), |address| address.to_string());
    format!("the caller's address ({source}) is outside the allowed networks")
}

fn wrong_claim(claims: &Claims, name: &str) -> String {
    match claims.values(name).join(", ") {
        value if value.is_empty() => format!("the claim `{name}` is missing"),
        value => format!("the claim `{name}` ({}) does not match", tidy(&value)),
    }
}

impl Policy {
    /// What fails in the closest of the issuer's grants that give something `wanted`.
    ///
    /// A stranger, whom no grant names, hears only of the claims that make it one. Otherwise it
    /// could find out a team's branches, environments and paths by trying them.
    pub fn unmet(
        &self,
        issuer: &str,
        claims: &Claims,
        source: Option<IpAddr>,
        wanted: impl Fn(&[Grant]) -> bool,
    ) -> Vec<String> {
        let grants = || self.grants.iter().filter(|grant| grant.issuer == issuer);
        let is_named = |grant: &ClaimGrant| !grant.failing(claims).any(|it| is_anchor(grant, it));
        let is_stranger = !grants().any(is_named);
        let failures = |grant: &ClaimGrant| -> Vec<String> {
            let told = grant.failing(claims).filter(|it| is_named(grant) || is_anchor(grant, it));
            let told: Vec<String> = told.map(|name| wrong_claim(claims, name)).collect();
            if told.is_empty() { vec![wrong_network(source)] } else { told }
        };
        let mut missed: Vec<_> = grants()
            .filter(|grant| !grant.applies(claims, source))
            .filter(|grant| is_stranger || wanted(&grant.gives()))
            .map(|grant| (!is_named(grant), failures(grant)))
            .map(|(is_others, failures)| ((is_others, failures.len()), failures.join(" and ")))
            .collect();
        missed.sort();
        missed.dedup();
        let closest = missed.first().map(|(distance, _)| *distance);
        let missed = missed.into_iter().filter(|(distance, _)| Some(*distance) == closest);
        let mut reasons: Vec<String> =
            missed.map(|(_, reason)| reason).take(MOST_REASONS).collect();
        if grants().next().is_none() {
            reasons.push("no grant is for this issuer".into());
        }
        reasons
    }
}
