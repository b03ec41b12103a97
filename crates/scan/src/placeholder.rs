//! The text that stands in for a secret.

use std::ops::Range;

/// Starts what stands in a secret's place. It needs no escaping in any format.
pub const PLACEHOLDER: &str = "statekeep-purged";

/// `ranges` are in order, and may overlap.
pub(crate) fn replace_ranges(
    text: &str,
    ranges: Vec<Range<usize>>,
    with: impl Fn(&str) -> String,
) -> String {
    let mut result = String::new();
    let mut copied = 0;
    for range in ranges {
        if range.start >= copied {
            result += &text[copied..range.start];
            result += &with(&text[range.clone()]);
        }
        copied = copied.max(range.end);
    }
    result + &text[copied..]
}

pub const MASK: &str = "(masked)";
