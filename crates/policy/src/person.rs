//! `person` blocks: one human's identities across issuers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use statekeep_formats::hcl::{Attribute, Block, Error};

use crate::issuer::{Issuer, known_issuer};
use crate::read::name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Person {
    pub name: String,
    /// By issuer: values of its `person` claim, or subjects.
    pub identities: BTreeMap<String, Vec<String>>,
    /// The names of their tokens.
    pub tokens: Vec<String>,
}

impl Person {
    pub fn read(mut block: Block, issuers: &[Issuer], others: &[Self]) -> Result<Self, Error> {
        let name = name(&mut block)?;
        let mut identities = BTreeMap::<_, Vec<_>>::new();
        for member in block.take_with("identities", Attribute::members)?.unwrap_or_default() {
            let issuer = known_issuer(member.name().into(), &member, issuers)?;
            identities.entry(issuer).or_default().extend(member.one_or_more()?);
        }
        let tokens = block.take_with("tokens", Attribute::one_or_more)?.unwrap_or_default();
        let person = Self { name, identities, tokens };
        if person.identities.is_empty() && person.tokens.is_empty() {
            return Err(block.error("`person` needs `identities` or `tokens`"));
        }
        if let Some(other) = others.iter().find(|other| person.overlaps(other)) {
            let message = format!("an identity here is also {}'s; list it once", other.name);
            return Err(block.error(message));
        }
        block.finish().map(|()| person)
    }

    /// Case is ignored, as it is in logins and mail addresses.
    pub fn is(&self, issuer: &str, identity: &str) -> bool {
        let mut known = self.identities.get(issuer).into_iter().flatten();
        known.any(|known| known.eq_ignore_ascii_case(identity))
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.tokens.iter().any(|token| other.tokens.contains(token))
            || (self.identities.iter())
                .any(|(issuer, identities)| identities.iter().any(|one| other.is(issuer, one)))
    }
}
