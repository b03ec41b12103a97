//! Changing the strings of a JSON document while every other byte stays as it is.

use std::ops::Range;

/// Where each string, key or value, stands in valid JSON, quotes included.
pub fn strings(json: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = json.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + memchr::memchr(b'"', bytes.get(at..)?)?;
        at = start + 1;
        loop {
            at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
            if bytes[at - 1] == b'"' {
                return Some(start..at);
            }
            at += 1;
        }
    })
}

/// The text of one of those strings.
pub fn unquote(literal: &str) -> std::borrow::Cow<'_, str> {
    let inner = literal.get(1..literal.len().saturating_sub(1)).unwrap_or_default();
    // Only a lone surrogate fails, and the rest of such a string is still worth searching.
    let decoded =
        inner.contains('\\').then(|| serde_json::from_str::<String>(literal).ok()).flatten();
    decoded.map_or(inner.into(), Into::into)
}

/// `replace` gets each string's place and text. `None` if it replaced none.
pub fn replace_strings(
    json: &str,
    mut replace: impl FnMut(Range<usize>, &str) -> Option<String>,
) -> Option<String> {
    let mut result = String::new();
    let mut copied = 0;
    for range in strings(json) {
        if let Some(text) = replace(range.clone(), &unquote(&json[range.clone()])) {
            result.push_str(&json[copied..range.start]);
            result.push_str(&serde_json::Value::from(text).to_string());
            copied = range.end;
        }
    }
    (copied > 0).then(|| result + &json[copied..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_chosen_strings_change() {
        let json = r#"{ "a\\" : ["\u003c\"é", 1.50, "\u003c"] }"#;
        let replaced = replace_strings(json, |_, text| (text == "<\"é").then(|| "x\n".into()));
        assert_eq!(replaced.unwrap(), r#"{ "a\\" : ["x\n", 1.50, "\u003c"] }"#);
        assert_eq!(replace_strings(json, |_, _| None), None);
    }
}
