//! What a value's own shape says.

use super::names::{Hint, hint};
use crate::placeholder::PLACEHOLDER;

pub const MIN_DISTINCTIVE: usize = 8;
const LONGEST_WORD: usize = 16;

/// `shop`, `Shop`, `shopApp`, `HS256`, `app2` or `2024`.
fn is_word(part: &str) -> bool {
    let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
    let bytes = letters.as_bytes();
    let digits = part.len() - letters.len();
    if !bytes.iter().all(u8::is_ascii_alphabetic) {
        // Such as `k8s` and `1a`.
        return part.len() <= 3;
    }
    if bytes.is_empty() || bytes.iter().all(u8::is_ascii_uppercase) {
        return letters.len() <= LONGEST_WORD && (bytes.is_empty() || digits <= 3);
    }
    let mut humps = bytes.chunk_by(|_, next| next.is_ascii_lowercase());
    let lengths = if humps.clone().count() == 1 { 1..=LONGEST_WORD } else { 3..=LONGEST_WORD };
    digits <= 2 && humps.all(|hump| lengths.contains(&hump.len()))
}

/// Made of words, as names, hosts, paths and sentences are.
pub fn is_wordy(text: &str) -> bool {
    text.split(|c: char| "-_./:,@ \n".contains(c)).all(is_word)
}

/// Unlikely to turn up by chance, so that any text that contains it is a copy.
pub fn is_distinctive(value: &str) -> bool {
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let plain = value.bytes().all(|byte| byte.is_ascii_digit())
        || is_wordy(value) && !(has_digit && value.len() >= 10);
    value.len() >= if plain { 20 } else { MIN_DISTINCTIVE }
}

fn is_uuid(text: &str) -> bool {
    text.len() == 36
        && text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-')
}

/// Such as `sg-0123456789abcdef0`, or an AWS access key's id.
fn is_cloud_id(text: &str) -> bool {
    let prefixed = text.rsplit_once('-').is_some_and(|(kind, digits)| {
        kind.bytes().all(|b| b.is_ascii_lowercase() || b == b'-')
            && matches!(digits.len(), 8 | 17)
            && digits.bytes().all(|b| b.is_ascii_hexdigit())
    });
    let aws = ["AKIA", "ASIA", "AIDA", "AROA"].iter().any(|start| text.starts_with(start));
    prefixed || aws && text.len() <= 21
}

/// No secret wherever it stands.
pub fn is_public(text: &str) -> bool {
    let starts = [
        "arn:",
        "ssh-rsa ",
        "ssh-ed25519 ",
        "ecdsa-sha2-",
        "sha256:",
        "SHA256:",
        "/subscriptions/",
        PLACEHOLDER,
    ];
    let pem = text.trim_start().starts_with("-----BEGIN ") && !text.contains("PRIVATE KEY");
    pem || starts.iter().any(|start| text.starts_with(start))
        || text.len() == 20 && is_cloud_id(text)
}

/// Says where a secret is or will be, or stands in for one.
pub fn is_reference(text: &str) -> bool {
    let starts = [
        "${",
        "$(",
        "{{",
        "%{",
        "#{",
        "((",
        "`",
        "@Microsoft.KeyVault",
        "projects/",
        "vault:",
        "ssm:",
        "secretref:",
        "ENC[",
        "var.",
        "op://",
    ];
    let variable =
        text.strip_prefix(['$', '%']).is_some_and(|name| is_wordy(name.trim_end_matches('%')));
    let bracketed = text.starts_with(['<', '['])
        && text.ends_with(['>', ']'])
        && is_wordy(&text[1..text.len() - 1]);
    let path = text.starts_with(['/', '.', '~'])
        && text.contains('/')
        && text.split('/').skip(1).take(2).all(is_wordy);
    let stand_ins = [
        "changeme",
        "replaceme",
        "placeholder",
        "redacted",
        "todo",
        "null",
        "none",
        "true",
        "false",
        "notset",
        "unused",
    ];
    let letters: String = text
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(16)
        .collect::<String>()
        .to_lowercase();
    starts.iter().any(|start| text.starts_with(start))
        || variable
        || bracketed
        || path
        || text.contains(PLACEHOLDER)
        || stand_ins.contains(&&*letters)
        || letters.bytes().all(|byte| byte == b'x')
}

pub fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| {
        scheme.bytes().all(|b| b.is_ascii_alphanumeric() || b"+:.-".contains(&b))
    })
}

fn is_timestamp(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || b"-:.TZ+ ".contains(&byte))
        && text.contains(['-', ':'])
}

/// Generated, and not evidently an id, a host or a file.
pub fn looks_random(text: &str, shortest: usize) -> bool {
    let has_ending = text.rsplit_once('.').is_some_and(|(_, end)| {
        (2..=8).contains(&end.len()) && end.bytes().all(|b| b.is_ascii_lowercase())
    });
    let hex = text.bytes().all(|byte| byte.is_ascii_hexdigit());
    // A name with a random tail, such as `assets-x7k2m9q4`, is all in lower case.
    let named = text.contains(['-', '/'])
        && !text.contains(|c: char| c.is_ascii_uppercase())
        && text.split(['-', '/']).all(|part| part.len() <= 16);
    text.len() >= if hex { 24 } else { shortest }
        && !text.contains(char::is_whitespace)
        && !(is_wordy(text)
            || has_ending
            || named
            || is_uuid(text)
            || is_cloud_id(text)
            || is_timestamp(text)
            || is_url(text))
}

/// Whether a value can be what its name says.
pub fn fits(text: &str, named: Hint) -> bool {
    let prose = text.contains('\n')
        || text.matches(' ').count() > 3
        || text.contains(' ') && named != Hint::Password;
    if named <= Hint::None
        || prose
        || is_public(text)
        || is_reference(text)
        || is_url(text)
        || is_timestamp(text)
    {
        return false;
    }
    let has_digit = text.contains(|c: char| c.is_ascii_digit());
    match named {
        Hint::Password => {
            // `db-password` and `required` say something about a password.
            let describes = is_wordy(text)
                && !has_digit
                && (hint(text) > Hint::None || text.contains(['/', '.']) || is_setting(text));
            text.len() >= 5 && !describes
        }
        Hint::Token => text.len() >= 8 && (has_digit || !is_wordy(text)) && !is_cloud_id(text),
        Hint::Secret => text.len() >= 8 && !is_wordy(text) && !is_cloud_id(text),
        _ => looks_random(text, 16),
    }
}

fn is_setting(text: &str) -> bool {
    [
        "required",
        "optional",
        "enabled",
        "disabled",
        "prompt",
        "string",
        "default",
        "random",
        "generated",
        "managed",
        "external",
    ]
    .iter()
    .any(|word| text.eq_ignore_ascii_case(word))
}

/// Among values that are secret by design, whether this one is.
pub fn fits_among_secrets(text: &str, named: Hint) -> bool {
    let plain = is_wordy(text)
        || is_timestamp(text)
        || is_reference(text)
        || text.contains(char::is_whitespace);
    !is_public(text)
        && (named >= Hint::Secret && text.len() >= 4
            || named != Hint::Public && text.len() >= 8 && !plain && !is_url(text))
}
