//! Unsalted hashes. One of a short or guessable value gives that value away.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use regex::Regex;
use sha1::Sha1;
use sha2::{Sha256, Sha512};
use statekeep_formats::entry::Entry;
use statekeep_formats::tree::Node;

use super::marked::Marked;

/// Nobody finds a longer value by trying.
const LONGEST_GUESSABLE: usize = 64;
const HEX_LENGTHS: [usize; 6] = [32, 40, 56, 64, 96, 128];
const NAMES: [&str; 9] =
    ["md5", "sha", "hash", "checksum", "etag", "digest", "crc", "fingerprint", "hmac"];
/// Hashes of these are what an approver checks, and say nothing of a secret beside them.
const OF_CODE: [&str; 6] = ["commit", "git", "revision", "image", "source_code", "code_sha"];

/// Spares parsing the entries that cannot have one.
static MAY_HAVE_ONE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let names = NAMES.join("|");
    Regex::new(&format!(r#"(?i-u)(?:{names})[0-9a-z_-]{{0,24}}"\s*:|"id"\s*:\s*"[0-9a-f]{{40}}"#))
        .ok()
});

fn is_hex_digest(text: &str) -> bool {
    HEX_LENGTHS.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// In hex or base64.
fn is_digest(text: &str) -> bool {
    let bytes = || BASE64_STANDARD.decode(text).map_or(0, |bytes| bytes.len());
    is_hex_digest(text) || text.len() <= 88 && HEX_LENGTHS.contains(&(2 * bytes()))
}

fn is_hash_attribute(name: &str, text: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    // Some clouds' ids have 32 digits, and `local_file` has its content's SHA-1 for an id.
    if name == "id" {
        return text.len() > 32 && is_hex_digest(text);
    }
    let digest = text.rsplit(':').next().unwrap_or(text).trim_matches('"');
    has(&NAMES) && !has(&OF_CODE) && (is_digest(digest) || name.contains("crc") && text.len() > 5)
}

/// The hashes in an entry that has a hidden value, of which any may be that value's.
pub fn beside_hidden(entry: &Entry, has_secret: bool, hides: impl Fn(&str) -> bool) -> Vec<String> {
    let can_have_one = |source| MAY_HAVE_ONE.as_ref().is_none_or(|it| it.is_match(source));
    let attributes = entry.source().is_none_or(can_have_one).then(|| entry.attributes().ok());
    let Some(attributes) = attributes.flatten() else { return Vec::new() };
    let mut hashes = Vec::new();
    let mut others = Vec::new();
    let mut has_hidden = has_secret;
    attributes.leaves(&mut Vec::new(), &mut |path, leaf| {
        let text =
            if let Node::Scalar(text) = leaf { text } else { leaf.text().unwrap_or_default() };
        has_hidden = has_hidden || !text.is_empty() && entry.marks.cover(path);
        let name = path.iter().rev().find_map(|step| step.key()).unwrap_or_default();
        if is_hash_attribute(name, text) { &mut hashes } else { &mut others }.push(text);
    });

    if hashes.is_empty() || !has_hidden && !others.into_iter().any(hides) {
        return Vec::new();
    }
    hashes.into_iter().map(String::from).collect()
}

fn spellings(value: &str) -> impl Iterator<Item = String> {
    let digests = [
        Md5::digest(value).to_vec(),
        Sha1::digest(value).to_vec(),
        Sha256::digest(value).to_vec(),
        Sha512::digest(value).to_vec(),
    ];
    let hashed = digests.into_iter().flat_map(|it| [hex::encode(&it), BASE64_STANDARD.encode(it)]);
    // Too short to be decoded and searched as others are.
    hashed.chain((value.len() < 8).then(|| BASE64_STANDARD.encode(value)))
}

/// Whether `text` has a digest of a hidden value in it, as `nonsensitive(sha256(var.pin))` would.
pub fn is_among(text: &str, marked: &Marked, secrets: &HashSet<Arc<str>>) -> bool {
    let all = || {
        let values = marked.values.iter().map(String::as_str).chain(secrets.iter().map(|it| &**it));
        values.filter(|value| value.len() <= LONGEST_GUESSABLE).flat_map(spellings).collect()
    };
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| is_hex_digest(word));
    let whole = (text.len() == 8 || text.len() == 12 || is_digest(text)).then_some(text);
    words.chain(whole).any(|word| marked.digests.get_or_init(all).contains(word))
}
