//! Files as editors and shells save them.

use std::borrow::Cow;

#[derive(Debug, thiserror::Error)]
#[error("it is not UTF-8 or UTF-16 text; save it as UTF-8")]
pub struct NotText;

/// Decodes UTF-8, or whatever a byte order mark announces, and drops the mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed { Err(NotText) } else { Ok(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_order_marks_are_honoured() {
        assert_eq!(decode(b"\xef\xbb\xbf{}").unwrap(), "{}");
        assert_eq!(decode(b"\xff\xfe{\0}\0").unwrap(), "{}");
        assert!(decode(b"caf\xe9").is_err());
    }
}
