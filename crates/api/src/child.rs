//! Starting another program without handing it a credential of ours.

use std::ffi::{OsStr, OsString};
use std::process::Command;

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

/// The variables, other than statekeep's own, that hold the caller's token or any other of ours.
/// `TF_VAR_*` may hold another, since a configuration may have the job of storing one.
pub fn copies(own: Option<&str>) -> Vec<OsString> {
    let given = TOKENS.iter().flat_map(std::env::var).chain(own.map(String::from));
    let own: Vec<String> = given
        .map(|it| it.trim().into())
        .filter(|it: &String| it.len() >= SHORTEST_SECRET)
        .collect();
    let is_copy = |(name, value): &(OsString, OsString)| {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        !TOKENS.contains(&&*name)
            && (own.iter().any(|token| value.contains(token))
                || !name.starts_with("TF_VAR_") && has_a_token(&value))
    };
    std::env::vars_os().filter(is_copy).map(|(name, _)| name).collect()
}

#[expect(clippy::disallowed_methods, reason = "this is the one place")]
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in TOKENS.iter().chain(&OTHERS).map(OsString::from).chain(copies(None)) {
        command.env_remove(name);
    }
    command
}
