//! A search for planted secrets that shares no code with the product's.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub fn holds(bytes: &[u8], needle: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(needle)
}

/// Looks in the bytes, in what their hex runs decode to, and in every zstd frame of either.
pub fn reveals(bytes: &[u8], needle: &str) -> bool {
    let runs = bytes.split(|byte| !byte.is_ascii_hexdigit()).filter(|run| run.len() >= 32);
    let decoded: Vec<Vec<u8>> = runs.filter_map(|run| hex::decode(run).ok()).collect();
    decoded.iter().map(Vec::as_slice).chain([bytes]).any(|layer| {
        let mut frames = (0..layer.len()).filter(|start| layer[*start..].starts_with(&ZSTD_MAGIC));
        holds(layer, needle)
            || frames.any(|start| {
                let mut inflated = Vec::new();
                // What came out before a break in the frame still counts.
                let _ = zstd::Decoder::new(&layer[start..])
                    .unwrap()
                    .single_frame()
                    .read_to_end(&mut inflated);
                holds(&inflated, needle)
            })
    })
}

/// Text with all that its JSON escapes, percent signs, base64 and gzip decode to.
pub fn unfolded(text: &str) -> String {
    let escapes = [
        ("\\\\", "\\"),
        ("\\u003c", "<"),
        ("\\u003e", ">"),
        ("\\u0026", "&"),
        ("\\n", "\n"),
        ("&lt;", "<"),
        ("&amp;", "&"),
    ];
    let unescaped =
        escapes.iter().fold(text.to_owned(), |text, (escape, plain)| text.replace(escape, plain));
    let mut all = format!(
        "{text}\n{unescaped}\n{}",
        percent_encoding::percent_decode_str(&unescaped).decode_utf8_lossy()
    );
    for run in unescaped
        .split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c))
        .filter(|run| run.len() >= 12)
    {
        let mut bytes = BASE64_STANDARD_NO_PAD.decode(run).unwrap_or_default();
        let mut inflated = Vec::new();
        if flate2::read::GzDecoder::new(&*bytes).read_to_end(&mut inflated).is_ok() {
            bytes = inflated;
        }
        all.extend(
            String::from_utf8(bytes)
                .ok()
                .filter(|text| !text.is_empty())
                .map(|text| unfolded(&text)),
        );
    }
    all
}

#[track_caller]
pub fn assert_free_of(text: &str, secrets: &[String]) {
    let all = unfolded(text);
    for secret in secrets {
        assert!(!all.contains(secret), "{secret} is in:\n{text:.3000}");
    }
}
