//! `grant` blocks: roles for the tokens whose claims fit.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use statekeep_api::{Glob, Grant, Network, Role};
use statekeep_formats::hcl::{Attribute, Block, Error};
use strum::VariantNames;

use crate::claims::Claims;
use crate::issuer::{Issuer, known_issuer};
use crate::read::name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClaimGrant {
    pub name: String,
    pub issuer: String,
    /// Every claim must fit one of its patterns.
    pub claims: BTreeMap<String, Vec<String>>,
    pub roles: Vec<Role>,
    pub paths: Vec<Glob>,
    pub networks: Vec<Network>,
    /// For a job that stands behind its CI system's own approval gate.
    pub delegated: bool,
}

/// `{ a = { b = "x" } }` says the same as `{ "a.b" = "x" }`.
fn flatten(
    object: &Attribute,
    prefix: &str,
    claims: &mut BTreeMap<String, Vec<String>>,
) -> Result<(), Error> {
    let members = object.members()?;
    if members.is_empty() && !prefix.is_empty() {
        return Err(object.error("it names no claim; fill it in or remove it"));
    }
    for member in members {
        let name = format!("{prefix}{}", member.name());
        if member.is_object() {
            flatten(&member, &format!("{name}."), claims)?;
        } else if claims.insert(name, member.one_or_more()?).is_some() {
            return Err(member.error("the claim is given twice; put its values in one list"));
        }
    }
    Ok(())
}

fn roles(attribute: &Attribute) -> Result<Vec<Role>, Error> {
    let unknown = |_| attribute.error(format!("the roles are {}", Role::VARIANTS.join(", ")));
    attribute.one_or_more()?.iter().map(|role| role.parse().map_err(unknown)).collect()
}

impl ClaimGrant {
    pub fn read(mut block: Block, issuers: &[Issuer]) -> Result<Self, Error> {
        let name = name(&mut block)?;
        let issuer = block.require("issuer")?;
        let mut claims = BTreeMap::new();
        block.take_with("claims", |object| flatten(object, "", &mut claims))?;
        let grant = Self {
            name,
            issuer: known_issuer(issuer.text()?, &issuer, issuers)?,
            claims,
            roles: roles(&block.require("roles")?)?,
            paths: block.require("paths")?.parse_each()?,
            networks: block.take_with("networks", Attribute::parse_each)?.unwrap_or_default(),
            delegated: block.take_with("delegated", Attribute::flag)?.unwrap_or(false),
        };
        if grant.delegated && !grant.roles.contains(&Role::Approve) {
            return Err(block.error("`delegated` is for a grant of the role approve"));
        }
        block.finish().map(|()| grant)
    }

    pub fn failing<'a>(&'a self, claims: &Claims) -> impl Iterator<Item = &'a str> {
        let failing = self.claims.iter().filter(|(name, patterns)| !claims.meet(name, patterns));
        failing.map(|(name, _)| name.as_str())
    }

    pub fn applies(&self, claims: &Claims, source: Option<IpAddr>) -> bool {
        self.failing(claims).next().is_none() && Network::admit(&self.networks, source)
    }

    pub fn gives(&self) -> Vec<Grant> {
        let on_paths =
            |&role: &Role| self.paths.iter().map(move |paths| Grant { role, paths: paths.clone() });
        self.roles.iter().flat_map(on_paths).collect()
    }
}
