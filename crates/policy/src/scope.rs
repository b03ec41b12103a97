//! Where an operation applies, and whether grants cover it there.

use statekeep_api::{Grant, StatePath};

use crate::operation::Operation;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope<'a> {
    Path(&'a StatePath),
    /// A path, under the lock with this id.
    Lock(&'a StatePath, &'a str),
    /// What concerns the whole server takes the role on `**`.
    Everywhere,
    /// A list, which is then filtered path by path.
    Anywhere,
}

impl<'a> Scope<'a> {
    /// Asking for one path by name deserves a denial, not an empty list.
    pub fn of_list(named: Option<&'a StatePath>) -> Self {
        named.map_or(Self::Anywhere, Self::Path)
    }

    pub fn path(self) -> Option<&'a StatePath> {
        match self {
            Self::Path(path) | Self::Lock(path, _) => Some(path),
            Self::Everywhere | Self::Anywhere => None,
        }
    }
}

/// Whether these grants cover the operation, whoever holds them.
pub fn granted(grants: &[Grant], operation: Operation, scope: Scope) -> bool {
    let roles = operation.rule().roles;
    roles.is_empty()
        || grants.iter().any(|grant| {
            roles.iter().any(|role| grant.role.includes(*role))
                && match scope {
                    Scope::Path(path) | Scope::Lock(path, _) => grant.paths.matches(path),
                    Scope::Everywhere => grant.paths.matches_everything(),
                    Scope::Anywhere => true,
                }
        })
}
