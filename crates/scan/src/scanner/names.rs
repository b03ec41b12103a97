//! Addresses and attribute paths, whose keys can be secrets too.

use statekeep_formats::{hcl, json};

use super::Scanner;
use crate::detect::values::looks_random;
use crate::needles::{Needles, reveals};
use crate::placeholder::{MASK, replace_ranges};

/// No name that a person chose is this long and random.
const SHORTEST_TOKEN: usize = 20;

fn without_needles(text: &str, needles: &dyn Needles) -> String {
    if !reveals(text, needles) {
        return text.into();
    }
    let plain = replace_ranges(text, needles.find(text), |_| MASK.into());
    if !reveals(&plain, needles) {
        return plain;
    }
    let start = text.split_inclusive(['[', '.']).next().filter(|start| !reveals(start, needles));
    format!("{}{MASK}", start.unwrap_or_default())
}

/// Masks each key in quotes that `hides` takes.
pub fn without_keys(text: &str, hides: impl Fn(&str) -> bool) -> String {
    let is_hidden = |literal: &str| match hcl::unquote(literal) {
        Some(key) => hides(&key),
        None => hides(&json::unquote(literal)),
    };
    let hidden = json::strings(text).filter(|at| is_hidden(&text[at.clone()])).collect();
    replace_ranges(text, hidden, |_| format!("\"{MASK}\""))
}

/// A key is looked at here too, since it may be in no entry that was scanned, as a module's is.
fn is_credential(key: &str) -> bool {
    key.len() >= SHORTEST_TOKEN && !key.contains(MASK) && !Scanner::secrets_in(key).is_empty()
}

pub(crate) fn address(text: &str, needles: &dyn Needles) -> String {
    without_keys(&without_needles(text, needles), is_credential)
}

/// Also masks a map's key that looks generated, as in `api_keys = { "…" = "team-a" }`.
pub(crate) fn attribute(path: &str, needles: &dyn Needles, hides: impl Fn(&str) -> bool) -> String {
    let is_token = |key: &str| {
        !key.contains(['/', '.', ':', '('])
            && key.contains(|c: char| c.is_ascii_digit())
            && looks_random(key, SHORTEST_TOKEN)
    };
    let hides = |key: &str| hides(key) || is_token(key) || is_credential(key);
    let path = without_keys(&without_needles(path, needles), hides);
    let quoted: Vec<_> = json::strings(&path).collect();
    let after_dots = path.match_indices('.').map(|(dot, _)| dot + 1);
    let bare =
        after_dots.filter(|start| !quoted.iter().any(|at| at.contains(start))).map(|start| {
            start..path[start..].find(['.', '[']).map_or(path.len(), |length| start + length)
        });
    replace_ranges(&path, bare.filter(|at| hides(&path[at.clone()])).collect(), |_| MASK.into())
}
