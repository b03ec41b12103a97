use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// Text from a state or a plan that has been through a [`Masker`](super::Masker). It is
/// deserialised only from what was masked before: a reply, or a stored review.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Masked(pub(super) String);

impl Masked {
    /// Words of our own.
    pub fn fixed(text: &'static str) -> Self {
        Self(text.into())
    }
}

impl Deref for Masked {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Masked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl PartialEq<&str> for Masked {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}
