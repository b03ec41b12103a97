//! A caller whose secret has been verified.

use std::net::IpAddr;
use std::sync::Arc;

use statekeep_api::{Grant, Network, Provenance, Purpose, StatePath, Time};

use crate::claims::Claims;
use crate::emergency::Emergency;
use crate::explain::wrong_network;
use crate::held_locks::HeldLocks;
use crate::operation::Operation;
use crate::run_scope::RunScope;
use crate::scope::{Scope, granted};
use crate::{Policy, provenance};

pub type Actor = Arc<Caller>;

pub struct Caller {
    pub name: String,
    pub principal: String,
    /// The hash of the secret that it presented.
    pub credential: String,
    pub basis: Basis,
    /// Those that hold from its address.
    pub grants: Vec<Grant>,
    pub emergencies: Vec<Emergency>,
    pub provenance: Provenance,
    pub expires_at: Option<Time>,
    pub expired: Option<ExpiredGrace>,
    /// Set for a credential that was made of a token or of an issuer's.
    pub purpose: Option<Purpose>,
    /// Set for a run's credential.
    pub run_scope: Option<RunScope>,
    pub source: Option<IpAddr>,
    /// Chosen by the client to group its requests; it proves nothing.
    pub session: Option<String>,
}

/// What a caller's rights rest on.
pub enum Basis {
    Token { grants: Vec<Grant>, networks: Vec<Network> },
    Claims { issuer: String, claims: Claims },
}

/// A secret that is out of date, and is accepted only so that its run's work is not lost.
pub struct ExpiredGrace {
    pub message: String,
    pub held_locks: HeldLocks,
}

impl Basis {
    /// The issuer and claims as a credential keeps them; both empty for a token.
    pub fn stored(&self) -> serde_json::Result<(String, String)> {
        Ok(match self {
            Self::Claims { issuer, claims } => (issuer.clone(), serde_json::to_string(claims)?),
            Self::Token { .. } => Default::default(),
        })
    }

    pub fn grants(&self, policy: &Policy, source: Option<IpAddr>) -> Vec<Grant> {
        match self {
            Self::Token { grants, networks } if Network::admit(networks, source) => grants.clone(),
            Self::Token { .. } => Vec::new(),
            Self::Claims { issuer, claims } => policy.grants_for(issuer, claims, source),
        }
    }

    pub fn provenance(&self, policy: &Policy, name: &String) -> Provenance {
        match self {
            Self::Claims { issuer, claims } => provenance::provenance(policy, issuer, claims),
            Self::Token { .. } => {
                let owner = policy.persons.iter().find(|person| person.tokens.contains(name));
                let person = owner.map(|person| person.name.clone());
                Provenance { person_linked: person.is_some(), person, ..Provenance::default() }
            }
        }
    }
}

impl Caller {
    pub fn address(&self) -> Option<String> {
        self.source.map(|address| address.to_string())
    }

    /// Why it does not have the grants that are `wanted`, where something about it is the cause.
    pub fn unmet(&self, policy: &Policy, wanted: impl Fn(&[Grant]) -> bool) -> Vec<String> {
        match &self.basis {
            Basis::Claims { issuer, claims } => policy.unmet(issuer, claims, self.source, wanted),
            Basis::Token { .. } if self.grants.is_empty() => vec![wrong_network(self.source)],
            Basis::Token { .. } => Vec::new(),
        }
    }

    /// Whether it is, or may be, the same human as another caller. It errs towards yes.
    pub fn is_same(&self, principal: &str, person: &Option<String>) -> bool {
        let persons = self.provenance.person.as_ref().zip(person.as_ref());
        self.principal == principal || persons.is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
    }

    pub fn has_role_on(&self, path: &StatePath) -> bool {
        self.grants.iter().any(|grant| grant.paths.matches(path))
    }

    pub fn is_token(&self) -> bool {
        matches!(self.basis, Basis::Token { .. })
    }

    /// Whether its right to approve on `path` comes from a `delegated` grant.
    pub fn is_delegated(&self, policy: &Policy, path: &StatePath) -> bool {
        let Basis::Claims { issuer, claims } = &self.basis else { return false };
        let delegated =
            policy.grants.iter().filter(|grant| grant.delegated && grant.issuer == *issuer);
        let mut applying = delegated.filter(|grant| grant.applies(claims, self.source));
        applying.any(|grant| granted(&grant.gives(), Operation::Approve, Scope::Path(path)))
    }

    /// Whether it has only a signature to show, as anyone may have from a shared issuer.
    pub fn is_stranger(&self, policy: &Policy) -> bool {
        let Basis::Claims { issuer, claims } = &self.basis else { return false };
        !policy.grants.iter().any(|it| it.issuer == *issuer && it.failing(claims).next().is_none())
    }

    /// Whether a break-glass lets it past the freeze and the protection of a path.
    pub fn has_broken_glass(&self, scope: Scope) -> bool {
        self.emergencies.iter().any(|emergency| emergency.lets_change(scope))
    }

    /// The break-glass that marks what it does on `path`.
    pub fn break_glass_on(&self, path: &StatePath) -> Option<&str> {
        let touching = self.emergencies.iter().filter(|emergency| emergency.touches(path));
        let best = touching.max_by_key(|emergency| emergency.access.path == *path);
        best.map(|emergency| emergency.access.id.as_str())
    }

    pub fn provenance_on(&self, path: &StatePath) -> Provenance {
        let break_glass = self.break_glass_on(path).map(String::from);
        Provenance { break_glass, ..self.provenance.clone() }
    }
}
