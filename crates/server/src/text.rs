//! Text that one caller supplies and another is shown.

pub const MAX_SHOWN: usize = 200;

/// Short, and free of control characters.
pub fn tidy(text: &str) -> String {
    text.chars().take(MAX_SHOWN).map(|c| if c.is_control() { '?' } else { c }).collect()
}
