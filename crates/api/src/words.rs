//! Numbers and others' text as people are shown them, in a terminal or on a page.

/// Whether it would steer a terminal or reorder a line.
pub fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out the characters that `is_hidden` picks.
pub fn spelt_out(text: &str, is_hidden: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

pub fn one_line(text: &str) -> String {
    spelt_out(text, steers)
}

/// A server's message without its advice, for a table.
pub fn first_sentence(message: &str) -> String {
    message.split(". ").next().unwrap_or_default().into()
}

pub fn size(bytes: i64) -> String {
    bytesize::ByteSize(bytes as u64).display().si().to_string()
}

/// `1-3, 7` for 1, 2, 3 and 7.
pub fn ranges(numbers: &[i64]) -> String {
    let range = |run: &[i64]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(i64::to_string).collect(),
    };
    numbers.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(", ")
}

/// `1 version`, `2 versions`.
pub fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub const MAX_SHOWN: usize = 200;

/// For text that one caller supplies and another is shown: short, and free of control characters.
pub fn tidy(text: &str) -> String {
    text.chars().take(MAX_SHOWN).map(|c| if c.is_control() { '?' } else { c }).collect()
}
