//! Where the console's pages are, for the links that lead to them. Paths and ids need no escaping.

use crate::StatePath;

pub const OVERVIEW: &str = "/ui/";
pub const ALERTS: &str = "/ui/alerts";
pub const HEALTH: &str = "/ui/health";
/// Signs in with the token that follows. Only `statekeep demo` serves it.
pub const EXAMPLE_SIGN_IN: &str = "/ui/example?token=";

pub fn review(id: &str) -> String {
    format!("/ui/review?id={id}")
}

pub fn run(id: &str) -> String {
    format!("/ui/run?id={id}")
}

/// The pages of one state.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
pub enum Tab {
    Contents,
    History,
    Secrets,
    Lock,
    Quarantine,
    Access,
}

impl Tab {
    pub fn route(self) -> &'static str {
        match self {
            Self::Contents => "/ui/state",
            Self::History => "/ui/state/history",
            Self::Secrets => "/ui/state/secrets",
            Self::Lock => "/ui/state/lock",
            Self::Quarantine => "/ui/state/quarantine",
            Self::Access => "/ui/state/access",
        }
    }

    pub fn of(self, path: &StatePath) -> String {
        format!("{}?path={path}", self.route())
    }
}
