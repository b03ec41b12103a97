//! Taking off the layers under which a secret can lie.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use statekeep_formats::tree::Node;

pub const MAX_DEPTH: usize = 12;
/// What all of a value's layers may add up to, per byte of it, plus [`FREE_BYTES`]. What gzip
/// gives counts twice: when it is inflated, and when it is looked at.
const MAX_GROWTH: usize = 400;
/// A large value may not grow in proportion, or a few megabytes could fill the memory.
const MOST_GROWN: usize = 20_000_000;
const FREE_BYTES: usize = 16_000;
/// Larger YAML is read line by line.
const MAX_YAML: usize = 1_000_000;
const MAX_XML_DEPTH: usize = 64;
/// Eight bytes in base64.
const MIN_RUN: usize = 11;
/// Encoders that wrap lines do so at 60 to 76 characters.
const MIN_WRAPPED_LINE: usize = 60;
const GZIP: &[u8] = b"\x1f\x8b";

pub const LIMIT_REACHED: &str = "it is encoded more than 12 layers deep, or grows more than about 200 times or 10 MB when decoded";

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// Bounds the work on one value.
pub struct Budget {
    bytes: usize,
    pub exceeded: bool,
}

impl Budget {
    pub fn of(value: &str) -> Self {
        let most = value
            .len()
            .saturating_mul(MAX_GROWTH)
            .min(value.len().saturating_mul(4).saturating_add(MOST_GROWN));
        Self { bytes: FREE_BYTES + most, exceeded: false }
    }

    /// Whether a layer of this size, at this depth, may be looked at.
    pub fn admit(&mut self, layer: &str, depth: usize) -> bool {
        let fits = depth <= MAX_DEPTH && layer.len() <= self.bytes;
        self.bytes = self.bytes.saturating_sub(layer.len());
        self.exceeded |= !fits;
        fits
    }
}

/// JSON, XML, or YAML that is a mapping.
pub fn structure(text: &str) -> Option<Node<'_>> {
    let trimmed = text.trim();
    match (trimmed.bytes().next()?, trimmed.bytes().last()?) {
        (b'{', b'}') | (b'[', b']') => serde_json::from_str(trimmed).ok(),
        (b'<', b'>') => xml_element(roxmltree::Document::parse(trimmed).ok()?.root(), 0),
        _ if text.len() <= MAX_YAML
            && trimmed.contains('\n')
            && trimmed.contains(": ")
            && !trimmed.starts_with("#!") =>
        {
            yaml(text)
        }
        _ => None,
    }
}

/// Owns its strings, as the YAML reader requires.
struct Owned(Node<'static>);

impl<'de> serde::Deserialize<'de> for Owned {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Node::deserialize(deserializer).map(|node| Self(node.into_owned()))
    }
}

fn yaml(text: &str) -> Option<Node<'static>> {
    let documents: Vec<Owned> = serde_saphyr::from_multiple(text).ok()?;
    // Much that is not YAML parses as YAML, with whole lines for keys.
    let is_mapping = |Owned(node): &Owned| {
        !node.members().is_empty()
            && node.members().iter().all(|(key, _)| !key.contains([' ', '=']))
    };
    let mut parts: Vec<Node> = documents
        .iter()
        .all(is_mapping)
        .then(|| documents.into_iter().map(|Owned(node)| node).collect())?;
    // A password that was commented out is still there.
    parts.extend(
        text.lines()
            .filter_map(|line| line.trim_start().strip_prefix('#'))
            .map(|line| Node::Text(line.to_owned().into())),
    );
    Some(Node::List(parts))
}

fn xml_element(element: roxmltree::Node, depth: usize) -> Option<Node<'static>> {
    let member = |name: &str, node| (Cow::from(name.to_owned()), node);
    let text = |text: &str| Node::Text(text.trim().to_owned().into());
    let mut members: Vec<_> =
        element.attributes().map(|at| member(at.name(), text(at.value()))).collect();
    for child in element.children() {
        members.push(match child.is_element() {
            true if depth == MAX_XML_DEPTH => return None,
            true => member(child.tag_name().name(), xml_element(child, depth + 1)?),
            false => member(
                if child.is_text() { "value" } else { "comment" },
                text(child.text().unwrap_or_default()),
            ),
        });
    }
    Some(match &mut members[..] {
        [(name, only)] if name == "value" => std::mem::replace(only, Node::Null),
        _ => Node::Map(members),
    })
}

/// The text with one kind of escape undone: backslashes, else percent signs, else XML's.
pub fn unescape(text: &str) -> Option<String> {
    let changed = |undone: &String| undone.len() < text.len();
    let percent = || percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let entities = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&apos;", "'"),
        ("&#39;", "'"),
        ("&amp;", "&"),
    ];
    let xml = || {
        entities.iter().fold(text.to_owned(), |text, (entity, plain)| text.replace(entity, plain))
    };
    let undo = |sign, undo: &dyn Fn() -> String| text.contains(sign).then(undo).filter(changed);
    undo('\\', &|| backslashes(text)).or_else(|| undo('%', &percent)).or_else(|| undo('&', &xml))
}

/// JSON's escapes, in text that need not be JSON.
fn backslashes(mut text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once('\\') {
        plain.push_str(before);
        let unicode =
            || Some((char::from_u32(u32::from_str_radix(after.get(1..5)?, 16).ok()?)?, 5));
        let (meant, length) = match after.chars().next() {
            Some('n') => ('\n', 1),
            Some('r') => ('\r', 1),
            Some('t') => ('\t', 1),
            Some('u') => unicode().unwrap_or(('\\', 0)),
            Some(c) if c.is_ascii_punctuation() => (c, 1),
            _ => ('\\', 0),
        };
        plain.push(meant);
        text = &after[length..];
    }
    plain + text
}

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Base64,
    Base64Gzip,
    Hex,
}

/// A stretch of text that decodes to other text.
pub struct Encoded {
    pub range: Range<usize>,
    pub encoding: Encoding,
    pub text: String,
}

fn in_alphabet(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

/// Every stretch of base64 or hex that holds text, gzipped or not.
pub fn encoded_runs(text: &str, budget: &mut Budget) -> Vec<Encoded> {
    let bytes = text.as_bytes();
    let mut found = Vec::new();
    let mut at = 0;
    let past = |from: usize, wanted: fn(u8) -> bool| {
        from + bytes[from..].iter().take_while(|byte| wanted(**byte)).count()
    };
    while at + MIN_RUN <= bytes.len() {
        let start = past(at, |byte| !in_alphabet(byte));
        at = past(start, in_alphabet);
        if at - start < MIN_RUN || !starts_readably(&bytes[start..at]) {
            continue;
        }
        // Wrapped lines are all as long as the first, but for the last.
        let first_end = at;
        let width = at - start;
        let mut line = width;
        while width >= MIN_WRAPPED_LINE
            && line == width
            && matches!(bytes.get(at), Some(b'\n' | b'\r'))
        {
            let next = past(at, |byte| byte.is_ascii_whitespace());
            at = past(next, in_alphabet);
            line = at - next;
        }
        // The last line taken may have been the start of something else.
        let mut ends = vec![
            at,
            text[..at].trim_end_matches(|c| in_alphabet(c as u8)).trim_end().len().max(first_end),
        ];
        ends.dedup();
        if let Some((end, (encoding, decoded))) =
            ends.into_iter().find_map(|end| Some((end, decode(&text[start..end], budget)?)))
        {
            at = past(end, |byte| byte == b'=');
            found.push(Encoded { range: start..at, encoding, text: decoded });
        }
    }
    found
}

fn standard(byte: u8) -> u8 {
    match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    }
}

/// Rules out nearly every id and word from its first eight characters.
fn starts_readably(run: &[u8]) -> bool {
    let Some(start) = run.first_chunk::<8>().map(|start| start.map(standard)) else { return false };
    let readable = |bytes: &[u8]| {
        let utf8 =
            std::str::from_utf8(bytes).map_or_else(|error| error.error_len().is_none(), |_| true);
        bytes.starts_with(GZIP)
            || utf8
                && bytes.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
    };
    let mut base64 = [0; 6];
    let mut hex = [0; 4];
    BASE64.decode_slice(start, &mut base64).is_ok() && readable(&base64)
        || hex::decode_to_slice(start, &mut hex).is_ok() && readable(&hex)
}

/// Decodes a whole run, however short.
pub fn decode(run: &str, budget: &mut Budget) -> Option<(Encoding, String)> {
    let as_text = |bytes| {
        String::from_utf8(bytes)
            .ok()
            .filter(|text: &String| !text.contains(|c: char| c.is_control() && !c.is_whitespace()))
    };
    if let Some(text) = hex::decode(run).ok().and_then(as_text) {
        return Some((Encoding::Hex, text));
    }
    let bytes = BASE64
        .decode(
            run.bytes()
                .filter(|byte| !byte.is_ascii_whitespace())
                .map(standard)
                .collect::<Vec<u8>>(),
        )
        .ok()?;
    if !bytes.starts_with(GZIP) {
        return Some((Encoding::Base64, as_text(bytes)?));
    }
    let mut inflated = Vec::new();
    // What came out before a break still counts.
    let _ = flate2::bufread::MultiGzDecoder::new(&*bytes)
        .take(budget.bytes as u64 + 1)
        .read_to_end(&mut inflated);
    // Charged here, since the caller may never look at it.
    let text = String::from_utf8_lossy(&inflated).into_owned();
    budget.admit(&text, 0).then_some((Encoding::Base64Gzip, text))
}

impl Encoding {
    pub fn encode(self, text: &str) -> Option<String> {
        let mut gzipped = Vec::new();
        Some(match self {
            Self::Hex => hex::encode(text),
            Self::Base64 => BASE64.encode(text),
            Self::Base64Gzip => {
                flate2::read::GzEncoder::new(text.as_bytes(), flate2::Compression::default())
                    .read_to_end(&mut gzipped)
                    .ok()?;
                BASE64.encode(gzipped)
            }
        })
    }
}

/// Calls `visit` with the text and with all that it decodes to.
pub fn each_layer(text: &str, depth: usize, budget: &mut Budget, visit: &mut dyn FnMut(&str)) {
    if !budget.admit(text, depth) {
        return;
    }
    visit(text);
    // Undoing escapes leaves base64 as it is, so only the last result needs looking into.
    match unescape(text) {
        Some(plain) => each_layer(&plain, depth + 1, budget, visit),
        None => encoded_runs(text, budget)
            .iter()
            .for_each(|run| each_layer(&run.text, depth + 1, budget, visit)),
    }
}
