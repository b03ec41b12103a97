//! One source of credentials for each cloud. Root keys, backups, audit sinks, `doctor`, `scan` and
//! `import` all sign in through here, so an identity that works for one works for the others.

pub mod aws;
pub mod azure;
pub mod google;

use std::collections::BTreeMap;

/// A backend block's settings under Terraform's own names, and the process's variables.
#[derive(Clone, Copy)]
pub struct Settings<'a>(pub &'a BTreeMap<String, String>);

impl Settings<'_> {
    pub const VARIABLES_ONLY: Settings<'static> = Settings(&BTreeMap::new());

    /// The first of these that is set. A name in capitals is a variable's.
    pub fn first(self, names: &[&str]) -> Option<String> {
        let value = |name: &&str| match name.starts_with(char::is_uppercase) {
            true => std::env::var(name).ok().map(|value| value.trim().to_owned()),
            false => self.0.get(*name).cloned(),
        };
        names.iter().filter_map(value).find(|value| !value.is_empty())
    }

    /// `None` if none of them is set.
    pub fn flag(self, names: &[&str]) -> Option<bool> {
        self.first(names).map(|value| value == "true" || value == "1")
    }
}
