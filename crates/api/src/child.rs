//! Starting another program without handing it a credential of ours.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::process::Command;
use std::sync::Arc;

use crate::TOKEN_PREFIX;

/// The variables that hold the caller's own token.
const TOKENS: [&str; 2] = ["STATEKEEP_TOKEN", "STATEKEEP_ID_TOKEN"];
const OTHERS: [&str; 2] = ["STATEKEEP_TOKEN_FILE", "STATEKEEP_DATABASE_URL"];
const TOKEN_DIGITS: usize = 64;
/// A shorter value is no token, and may be part of anything.
const SHORTEST_SECRET: usize = 20;

fn has_a_token(text: &str) -> bool {
    let is_token =
        |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() == TOKEN_DIGITS;
    text.split(TOKEN_PREFIX).skip(1).any(is_token)
}

/// A process's environment, as a value.
#[derive(Clone, Default)]
pub struct Variables(Arc<BTreeMap<OsString, OsString>>);

impl<N: Into<OsString>, V: Into<OsString>> FromIterator<(N, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(Arc::new(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }
}

impl Variables {
    pub fn of_this_process() -> Self {
        std::env::vars_os().collect()
    }

    /// An empty variable counts as unset, which is how CI systems pass a missing one.
    pub fn get(&self, name: &str) -> Option<String> {
        let value = self.0.get(OsStr::new(name))?.to_str()?.trim();
        (!value.is_empty()).then(|| value.into())
    }

    pub fn names(&self) -> impl Iterator<Item = &OsString> {
        self.0.keys()
    }

    /// The variables, other than statekeep's own, that hold the caller's token or any other of ours.
    /// `TF_VAR_*` may hold another, since a configuration may have the job of storing one.
    pub fn copies(&self, own: Option<&str>) -> Vec<OsString> {
        let given = TOKENS.iter().filter_map(|name| self.get(name));
        let mut own = Vec::from_iter(given.chain(own.map(|token| token.trim().into())));
        own.retain(|token| token.len() >= SHORTEST_SECRET);
        let is_copy = |(name, value): &(&OsString, &OsString)| {
            let name = name.to_string_lossy();
            let value = value.to_string_lossy();
            !TOKENS.contains(&&*name)
                && (own.iter().any(|token| value.contains(token))
                    || !name.starts_with("TF_VAR_") && has_a_token(&value))
        };
        self.0.iter().filter(is_copy).map(|(name, _)| name.clone()).collect()
    }

    /// Every child process starts here. It gets these variables less our credentials, and no others.
    #[expect(clippy::disallowed_methods, reason = "this is the one place")]
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.0.iter());
        for name in TOKENS.iter().chain(&OTHERS).map(OsString::from).chain(self.copies(None)) {
            command.env_remove(name);
        }
        command
    }
}

/// For a tool that takes this process's own settings, such as Git.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    Variables::of_this_process().command(program)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_gets_the_given_variables_and_no_credential() {
        let own = "a-jwt-that-is-long-enough-to-be-one";
        let other = format!("{TOKEN_PREFIX}{}", "0".repeat(TOKEN_DIGITS));
        let variables = Variables::from_iter([
            ("STATEKEEP_TOKEN", own),
            ("STATEKEEP_DATABASE_URL", "postgres://"),
            ("HEADER", &format!("Bearer {own}")),
            ("TF_VAR_own", own),
            ("OTHER", &other),
            ("TF_VAR_other", &other),
            ("REGION", "north"),
        ]);
        let printed = variables.command("/usr/bin/env").output().unwrap().stdout;
        let expected = format!("REGION=north\nTF_VAR_other={other}\n");
        assert_eq!(String::from_utf8(printed).unwrap(), expected);
    }
}
