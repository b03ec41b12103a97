//! State paths and the globs that match them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Invalid;

const MAX_LENGTH: usize = 512;

/// Segments of `[A-Za-z0-9._-]+` joined by `/`, such as `prod/network`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct StatePath(String);

/// A path in which a segment may be `*` (any one segment) or `**` (any number, none included).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct Glob(String);

fn check(text: &str, wildcards: &[&str]) -> Result<(), &'static str> {
    if text.len() > MAX_LENGTH {
        return Err("it is over 512 characters");
    }
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    for segment in text.split('/').filter(|segment| !wildcards.contains(segment)) {
        match segment {
            "" => return Err("it is empty or has a leading, trailing or doubled `/`"),
            "." | ".." => return Err("`.` and `..` are not allowed as segments"),
            _ if segment.chars().all(allowed) => {}
            _ => return Err("a segment may hold only letters, digits, `.`, `_` and `-`"),
        }
    }
    Ok(())
}

macro_rules! checked_text {
    ($name:ident, $wildcards:expr, $message:literal) => {
        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Invalid;

            fn try_from(text: String) -> Result<Self, Invalid> {
                check(&text, $wildcards).map_err(|cause| Invalid(format!($message, cause)))?;
                Ok(Self(text))
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

checked_text!(StatePath, &[], "not a state path: {}. Write one like prod/network");
checked_text!(
    Glob,
    &["*", "**"],
    "not a path glob: {}. Write one like prod/network, prod/* or prod/**"
);

impl From<&StatePath> for Glob {
    fn from(path: &StatePath) -> Self {
        Self(path.0.clone())
    }
}

impl Glob {
    pub fn everything() -> Self {
        Self("**".into())
    }

    pub fn matches_everything(&self) -> bool {
        self.0.split('/').all(|segment| segment == "**")
    }

    /// The path itself, when there is no wildcard.
    pub fn exact(&self) -> Option<StatePath> {
        self.0.parse().ok()
    }

    /// Text with which every matching path starts.
    pub fn prefix(&self) -> &str {
        self.0.split('*').next().unwrap_or_default().trim_end_matches('/')
    }

    pub fn matches(&self, path: &StatePath) -> bool {
        let segments: Vec<&str> = path.0.split('/').collect();
        // `reached[n]`: the glob so far matches the first n segments. Nothing backtracks.
        let mut reached = vec![false; segments.len() + 1];
        reached[0] = true;
        for pattern in self.0.split('/') {
            if pattern == "**" {
                (1..reached.len()).for_each(|n| reached[n] |= reached[n - 1]);
            } else {
                for n in (1..reached.len()).rev() {
                    reached[n] = reached[n - 1] && (pattern == "*" || pattern == segments[n - 1]);
                }
                reached[0] = false;
            }
        }
        reached[segments.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_segments_make_a_path() {
        for good in ["a", "prod/network", "A-1/b_2/c.d", "...", ".hidden"] {
            assert!(good.parse::<StatePath>().is_ok(), "{good}");
        }
        let long = "a".repeat(MAX_LENGTH + 1);
        for bad in ["", "/a", "a/", "a//b", "a/../b", ".", "a b", "a%2Fb", "é", "a/*", "a\n", &long]
        {
            assert!(bad.parse::<StatePath>().is_err(), "{bad}");
        }
        assert!("prod*".parse::<Glob>().is_err());
    }

    #[test]
    fn globs_match_whole_segments() {
        for (glob, path, expected) in [
            ("prod/*", "prod/net", true),
            ("prod/*", "prod/net/a", false),
            ("prod/*", "prod", false),
            ("prod/**", "prod/net/a", true),
            ("prod/**", "prod", true),
            ("prod/**", "production/net", false),
            ("**/net", "a/b/net", true),
            ("**/net", "a/net/b", false),
            ("a/**/b/*", "a/b/b/c", true),
            ("prod", "Prod", false),
        ] {
            let glob: Glob = glob.parse().unwrap();
            assert_eq!(glob.matches(&path.parse().unwrap()), expected, "{glob} on {path}");
            assert!(!expected || path.starts_with(glob.prefix()));
        }
    }
}
