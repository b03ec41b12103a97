//! Secrets that show by their own form, or by the command around them.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::names::{Hint, hint};
use super::values::{fits, is_reference, is_wordy, looks_random};
use crate::finding::Rule;

const MAX_VALUE: usize = 8192;

/// Over bytes and without Unicode, so that each compiles fast. A test compiles them all.
fn pattern(source: &str) -> Option<Regex> {
    RegexBuilder::new(source).unicode(false).build().ok()
}

const TOKEN_FORMATS: [&str; 26] = [
    r"statekeep_[0-9a-f]{64}",
    r"gh[pousr]_[A-Za-z0-9]{36,}",
    r"github_pat_\w{50,}",
    r"gl(?:pat|dt|rt|ptt|cbt|oas|agent)-[\w.-]{20,}",
    r"xox[abeprs]-[A-Za-z0-9-]{20,}",
    r"xapp-\d-[A-Za-z0-9-]{20,}",
    r"https://hooks\.slack\.com/(?:services|workflows|triggers)/[\w/]{20,}",
    r"https://discord(?:app)?\.com/api/webhooks/\d+/[\w-]{20,}",
    r"https://[\w-]+\.webhook\.office\.com/[\w@/-]{40,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",
    r"whsec_[A-Za-z0-9+/]{24,}",
    r"AIza[\w-]{35}",
    r"GOCSPX-[\w-]{28}",
    r"ya29\.[\w.-]{40,}",
    r"SG\.[\w-]{22}\.[\w-]{43}",
    r"npm_[A-Za-z0-9]{36}",
    r"pypi-AgE[\w-]{50,}",
    r"dckr_pat_[\w-]{20,}",
    r"hv[sbr]\.[\w-]{24,}",
    r"[A-Za-z0-9]{14}\.atlasv1\.[\w-]{60,}",
    r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    r"[\w.~-]{3}\dQ~[\w.~-]{31,34}",
    r"sk-(?:ant|proj)-[\w-]{32,}",
    r"(?:hf_[A-Za-z]{34}|do[por]_v1_[0-9a-f]{64}|glsa_\w{41}|pul-[0-9a-f]{40}|dapi[0-9a-f]{32}|shpat_[0-9a-f]{32})",
    r"tskey-[a-z]+-[\w-]{20,}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}",
];

const PRIVATE_KEY: &str =
    r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----.{40,}?(?:-----END [A-Z0-9 ]*-----|$)";

const PASSWORD_HASH: &str =
    r"\$2[abxy]\$\d\d\$[\w./]{53}|\$(?:[156y]|apr1|argon2i?d?|scrypt)\$[\w./$=,+-]{24,}";

/// In each, `@` stands for the credential: quoted, or up to the next space.
const COMMANDS: [&str; 13] = [
    r"(?i)\b(?:bearer|authorization: *(?:basic|token|apikey)) +([\w.~+/=-]{8,})",
    r#"\b(?:curl|wget)\b[^\n|;]*? (?:-u|--user)[ =]?["']?[^\s:"']+:([^\s"']+)"#,
    r"\b(?:mysql|mariadb)\w*\b[^\n|;]*? -p@",
    r"\b(?:sshpass|login|mongo\w*|ipmitool)\b[^\n|;]*? -p +@",
    r"\b(?:sqlcmd[^\n|;]*? -P|redis-cli[^\n|;]*? -a|ldap\w+[^\n|;]*? -w) +@",
    r"(?i)\b(?:identified +(?:with +\w+ +)?by|password) +'([^'\n]+)'",
    r#"\becho +["']?[\w.-]+:([^\s"'|]+)["']? *\| *(?:sudo +)?chpasswd"#,
    r"\becho +(?:-n +)?@ *\|[^\n]*--(?:password-stdin|stdin|with-token)",
    r"(?i)\bConvertTo-SecureString +(?:-String +)?@",
    r"(?i)\b(?:config|configure) +set +\S*(?:token|password|secret|secret_access_key|api[_.-]?key) +@",
    r"(?i)\bnet +user +\S+ +([^\s/]+)",
    r"\blogin +\S+\s+password +(\S+)",
    r"\b(?:htpasswd +-\w*b\w* +\S+|add_user|change_password) +\S+ +@",
];

const CREDENTIAL: &str = r#"(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"']+))"#;

struct Patterns {
    /// Passes over nearly every value in one cheap look.
    any_format: Regex,
    formats: [(Rule, Regex); 3],
    url_password: Regex,
    /// A webhook's path is all that guards it.
    webhook: Regex,
    /// `name=`, `name: `, `"name":`, `--name ` and a line's first word.
    name: Regex,
    any_name: Regex,
}

static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    let tokens = format!(r"\b(?:{})", TOKEN_FORMATS.join("|"));
    Some(Patterns {
        any_format: pattern(&format!("PRIVATE KEY|{tokens}|{PASSWORD_HASH}"))?,
        formats: [
            (Rule::PrivateKey, pattern(PRIVATE_KEY)?),
            (Rule::CredentialFormat, pattern(&tokens)?),
            (Rule::PasswordHash, pattern(PASSWORD_HASH)?),
        ],
        url_password: pattern(
            r#"://[^\s/:@"']*:([^\s/"']+)@[\w\[]|\b\w+:([^\s/"']+)@tcp\(|:thin:\w+/([^\s"']+)@"#,
        )?,
        webhook: pattern(
            r"https://[\w.:-]+/(?:[\w-]+/)*(?:hooks?|webhooks?)/(?:[\w-]+/)*([\w-]{16,})",
        )?,
        name: pattern(
            r#"(?m)([\w.-]+)(?:["']?[ \t]*(?:=>|:=|=)|["'][ \t]*:|:[ \t])|--([\w-]+) |^[ \t]*(?:ENV )?([\w.-]+)[ \t]+[^\s=:]"#,
        )?,
        any_name: pattern(
            r"(?i)pass|pw|secret|token|key|auth|cred|sig|salt|seed|psk|pepper|_pat|hmac|jwt",
        )?,
    })
});

static COMMAND_PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    COMMANDS.iter().filter_map(|source| pattern(&source.replace('@', CREDENTIAL))).collect()
});

static ANY_COMMAND: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(
        r"(?i)bearer|authorization|curl|wget|mysql|mariadb|pass|login|mongo|ipmitool|sqlcmd|redis-cli|ldap|identified|echo|config|securestring|net user|add_user",
    )
});

fn captured<'t>(text: &'t str, captures: &regex::bytes::Captures) -> Option<(&'t str, usize)> {
    let group = captures.iter().skip(1).flatten().next()?;
    Some((text.get(group.range())?, group.end()))
}

/// Keys, tokens, hashes, and credentials in URLs and commands.
pub fn credentials<'t>(text: &'t str, found: &mut dyn FnMut(Rule, &'t str)) {
    let (Some(patterns), bytes) = (&*PATTERNS, text.as_bytes()) else { return };
    if text.len() >= 20 && patterns.any_format.is_match(bytes) {
        for (rule, format) in &patterns.formats {
            format
                .find_iter(bytes)
                .filter_map(|hit| text.get(hit.range()))
                .for_each(|value| found(*rule, value));
        }
    }
    if text.contains("hook") {
        let paths = patterns.webhook.captures_iter(bytes).filter_map(|hit| captured(text, &hit));
        paths
            .filter(|(last, _)| looks_random(last, 16) && !is_reference(last))
            .for_each(|(last, _)| found(Rule::UrlPassword, last));
    }
    if text.contains('@') {
        let passwords =
            patterns.url_password.captures_iter(bytes).filter_map(|hit| captured(text, &hit));
        passwords
            .filter(|(value, _)| value.len() >= 3 && !is_reference(value))
            .for_each(|(value, _)| found(Rule::UrlPassword, value));
    }
    if text.contains(' ') && ANY_COMMAND.as_ref().is_some_and(|any| any.is_match(bytes)) {
        for (number, command) in COMMAND_PATTERNS.iter().enumerate() {
            // The first is a header, whose word also turns up in prose.
            let plausible = |value: &str| {
                fits(value, Hint::Password)
                    && !value.starts_with('-')
                    && (number > 0 || !is_wordy(value))
            };
            let values = command.captures_iter(bytes).filter_map(|hit| captured(text, &hit));
            values
                .filter(|(value, _)| plausible(value))
                .for_each(|(value, _)| found(Rule::CommandLine, value));
        }
    }
}

/// The values that dotenv, shell, INI, query strings and connection strings give to telling names.
pub fn assignments<'t>(text: &'t str, found: &mut dyn FnMut(Hint, &'t str)) {
    let (Some(patterns), bytes) = (&*PATTERNS, text.as_bytes()) else { return };
    if !bytes.iter().any(|byte| b"= \t\"'".contains(byte)) || !patterns.any_name.is_match(bytes) {
        return;
    }
    let mut at = 0;
    while let Some(hit) = patterns.name.captures_at(bytes, at) {
        let (Some(whole), Some((name, name_end))) = (hit.get(0), captured(text, &hit)) else {
            break;
        };
        let first_word = hit.get(3).is_some();
        at = if first_word { name_end } else { whole.end() };
        let named = hint(name);
        let rest = text[at..].trim_start_matches([' ', '\t']);
        if named <= Hint::None {
            continue;
        }
        let separator = match bytes[..whole.start()].last() {
            Some(b'?' | b'&') => Some('&'),
            Some(b';') => Some(';'),
            _ => None,
        };
        let value = value_at(rest, separator);
        // `password is required` and `Password: see the vault` are sentences, not settings.
        let line = rest[..rest.floor_char_boundary(MAX_VALUE)].lines().next().unwrap_or_default();
        let alone = line.trim().trim_matches(['"', '\'', ';', ',']) == value;
        let sentence = match first_word {
            true => !alone || is_wordy(value),
            false => {
                !alone
                    && is_wordy(value)
                    && line.starts_with(value)
                    && text[..at].trim_end().ends_with(':')
            }
        };
        if !sentence {
            found(named, value);
        }
    }
}

fn value_at(rest: &str, separator: Option<char>) -> &str {
    let rest = &rest[..rest.floor_char_boundary(MAX_VALUE)];
    if let Some(quote) = rest.chars().next().filter(|c| matches!(c, '"' | '\'')) {
        return rest[1..].split([quote, '\n']).next().unwrap_or_default();
    }
    if let Some(stand_in) = rest
        .split_inclusive(['>', '\n'])
        .next()
        .filter(|start| start.starts_with('<') && is_reference(start))
    {
        return stand_in;
    }
    let word = rest
        .split(|c: char| c.is_whitespace() || matches!(c, '"' | '\'') || Some(c) == separator)
        .next()
        .unwrap_or_default();
    // The first of a connection string's settings has no `;` before it.
    let word = word
        .split_once(';')
        .filter(|(_, next)| {
            next.split_once('=').is_some_and(|(name, _)| name.len() > 2 && is_wordy(name))
        })
        .map_or(word, |(first, _)| first);
    word.trim_end_matches([';', ','])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles() {
        assert!(PATTERNS.is_some() && ANY_COMMAND.is_some());
        assert_eq!(COMMAND_PATTERNS.len(), COMMANDS.len());
    }
}
