//! Cutting secrets out of a state, and leaving the rest of it usable.

use std::ops::Range;

use statekeep_formats::json::replace_strings;
use statekeep_formats::state;
use statekeep_formats::state::NotAState;

use crate::decode;
use crate::decode::{Budget, MAX_DEPTH};
use crate::needles::{Needles, search};
pub use crate::placeholder::PLACEHOLDER;
use crate::placeholder::replace_ranges;
use crate::scanner::Scanner;

/// The secrets to cut out.
pub trait Doomed: Needles {
    /// `Some` if this is one. The label keeps two map keys from becoming the same.
    fn label(&self, secret: &str) -> Option<String>;
}

fn placeholder(doomed: &dyn Doomed, secret: &str) -> String {
    format!("{PLACEHOLDER}-{}", doomed.label(secret).unwrap_or_default())
}

/// The state without those secrets, or `None` if it holds none. Other bytes stay as they are.
pub fn without(
    scanner: &Scanner,
    state: &str,
    doomed: &dyn Doomed,
) -> Result<Option<String>, NotAState> {
    let searched = replace_strings(state, |_, text| cut(text, doomed, 0));
    // A search cannot find a secret that is a plain word, or that was indented into YAML.
    let state = searched.as_deref().unwrap_or(state);
    let entries = state::entries(state)?;
    let mut left: Vec<(Range<usize>, String, String)> = Vec::new();
    for hit in
        scanner.scan(&entries).hits.into_iter().filter(|hit| doomed.label(&hit.secret).is_some())
    {
        let source = entries[hit.entry].source().unwrap_or(state);
        let start = source.as_ptr().addr().saturating_sub(state.as_ptr().addr());
        left.push((
            start..start + source.len(),
            placeholder(doomed, &hit.secret),
            hit.carrier.to_string(),
        ));
    }
    left.sort_by_key(|(within, ..)| within.start);
    let detected = replace_strings(state, |at, text| {
        let is_key = state[at.end..].trim_start().starts_with(':');
        let earlier =
            left[..left.partition_point(|(within, ..)| within.start <= at.start)].iter().rev();
        let mut here = earlier.take_while(|(within, ..)| within.end >= at.end);
        here.find(|(.., carrier)| !is_key && carrier == text)
            .map(|(_, placeholder, _)| placeholder.clone())
    });
    Ok(detected.or(searched))
}

fn first_secret(text: &str, doomed: &dyn Doomed) -> Option<String> {
    let mut first = None;
    search(text, doomed, &mut |secret| _ = first.get_or_insert_with(|| secret.to_owned()));
    first
}

/// Keeps as much of the text as can be kept: around the secret, and in the same encoding.
fn cut(text: &str, doomed: &dyn Doomed, depth: usize) -> Option<String> {
    let secret = first_secret(text, doomed)?;
    let inner = |text: &str| if depth < MAX_DEPTH { cut(text, doomed, depth + 1) } else { None };
    let is_json = text.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    let mut kept = is_json
        .then(|| replace_strings(text, |_, text| inner(text)))
        .flatten()
        .unwrap_or_else(|| text.into());
    kept = replace_ranges(&kept, doomed.find(&kept), |secret| placeholder(doomed, secret));
    for run in decode::encoded_runs(&kept, &mut Budget::of(text)).into_iter().rev() {
        if let Some(encoded) = inner(&run.text).and_then(|text| run.encoding.encode(&text)) {
            kept.replace_range(run.range, &encoded);
        }
    }
    // What is left is escaped, as in a URL or in XML; give up only the smallest piece that holds it.
    for separators in [&[' ', '\n', '"', ':', '@', '=', '&', '/'][..], &[' ', '\n', '"', '<', '>']]
    {
        let piece = |piece: &str| {
            let word = piece.trim_end_matches(separators);
            first_secret(word, doomed)
                .map_or(piece.into(), |secret| placeholder(doomed, &secret) + &piece[word.len()..])
        };
        if first_secret(&kept, doomed).is_some() {
            kept = kept.split_inclusive(separators).map(piece).collect();
        }
    }
    Some(if first_secret(&kept, doomed).is_some() { placeholder(doomed, &secret) } else { kept })
}
