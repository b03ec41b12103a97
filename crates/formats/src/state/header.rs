//! What the write decision needs from a state, read without building its tree.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::not_a_state::{MAX_LABEL, NotAState};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub serial: i64,
    /// Empty in what a client saves when its very first write finds the backend down.
    pub lineage: String,
    pub client_version: Option<String>,
    /// Encrypted by OpenTofu, which leaves only serial and lineage readable.
    pub encrypted: bool,
    /// Instances of managed resources; unknown unless the state is readable format 4.
    pub resources: Option<i64>,
}

#[derive(Deserialize)]
struct Outline<'a> {
    version: Option<u64>,
    #[serde(borrow)]
    serial: Option<&'a RawValue>,
    #[serde(borrow)]
    lineage: Option<&'a RawValue>,
    terraform_version: Option<String>,
    encryption_version: Option<String>,
    encrypted_data: Option<IgnoredAny>,
    resources: Option<Vec<ResourceOutline>>,
}

#[derive(Deserialize)]
struct ResourceOutline {
    mode: Option<String>,
    instances: Option<Vec<IgnoredAny>>,
}

/// serde would take a list for a struct too.
pub(super) fn require_object(document: &[u8]) -> Result<(), NotAState> {
    match document.trim_ascii_start().first() {
        None => Err(NotAState::Empty),
        Some(b'{') => Ok(()),
        Some(_) => Err(NotAState::NotAnObject),
    }
}

impl<'a> Outline<'a> {
    fn read(state: &'a [u8]) -> Result<Self, NotAState> {
        require_object(state)?;
        Ok(serde_json::from_slice(state)?)
    }

    fn serial_text(&self) -> Result<&'a str, NotAState> {
        Ok(self.serial.ok_or(NotAState::Missing("serial"))?.get())
    }

    fn lineage_text(&self) -> Result<&'a str, NotAState> {
        Ok(self.lineage.ok_or(NotAState::Missing("lineage"))?.get())
    }

    fn managed_instances(&self) -> i64 {
        let resources = self.resources.iter().flatten();
        let managed = resources.filter(|resource| resource.mode.as_deref() != Some("data"));
        managed.map(|resource| resource.instances.as_ref().map_or(0, Vec::len) as i64).sum()
    }
}

fn label(name: &'static str, text: Option<String>) -> Result<Option<String>, NotAState> {
    match text {
        Some(text) if text.len() > MAX_LABEL || text.contains(char::is_control) => {
            Err(NotAState::Label(name))
        }
        text => Ok(text),
    }
}

impl Header {
    /// Also checks that the whole document is JSON.
    pub fn read(state: &[u8]) -> Result<Self, NotAState> {
        let outline = Outline::read(state)?;
        let encrypted = outline.encrypted_data.is_some()
            && outline.encryption_version.as_ref().is_some_and(|version| !version.is_empty());
        if !encrypted && outline.version.is_none() {
            return Err(NotAState::Missing("version"));
        }
        let serial = outline.serial_text()?.parse().ok().filter(|serial| *serial >= 0);
        let readable = !encrypted && outline.version == Some(4);
        Ok(Self {
            serial: serial.ok_or(NotAState::Serial)?,
            resources: readable.then(|| outline.managed_instances()),
            lineage: label("lineage", serde_json::from_str(outline.lineage_text()?).ok())?
                .ok_or(NotAState::Label("lineage"))?,
            client_version: label("terraform_version", outline.terraform_version)?,
            encrypted,
        })
    }
}

/// The same bytes with another serial.
pub fn with_serial(state: &[u8], serial: i64) -> Result<Vec<u8>, NotAState> {
    Ok(splice(state, Outline::read(state)?.serial_text()?, &serial.to_string()))
}

/// The same bytes with another lineage.
pub fn with_lineage(state: &[u8], lineage: &str) -> Result<Vec<u8>, NotAState> {
    Ok(splice(state, Outline::read(state)?.lineage_text()?, &serde_json::to_string(lineage)?))
}

/// `old` borrows from `state`, so the distance between them is its offset.
fn splice(state: &[u8], old: &str, new: &str) -> Vec<u8> {
    let start = old.as_ptr().addr() - state.as_ptr().addr();
    [&state[..start], new.as_bytes(), &state[start + old.len()..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_managed_instances() {
        let state = br#"{"version":4,"terraform_version":"1.5.7","serial":7,"lineage":"l",
            "resources":[{"mode":"managed","instances":[{},{}]},{"mode":"data","instances":[{}]}]}"#;
        let header = Header::read(state).unwrap();
        assert_eq!((header.serial, header.resources, header.encrypted), (7, Some(2), false));
        assert_eq!(header.client_version.as_deref(), Some("1.5.7"));
    }

    #[test]
    fn unreadable_formats_have_no_count() {
        let sealed =
            br#"{"serial":2,"lineage":"l","encrypted_data":"AA","encryption_version":"v0"}"#;
        let header = Header::read(sealed).unwrap();
        assert_eq!((header.serial, header.resources, header.encrypted), (2, None, true));
        let old = Header::read(br#"{"version":3,"serial":0,"lineage":"l","modules":[]}"#).unwrap();
        assert_eq!((old.resources, old.encrypted), (None, false));
    }

    #[test]
    fn each_refusal_has_its_cause() {
        let cases: [(&str, NotAState); 11] = [
            (" \n", NotAState::Empty),
            (r#"[4,1,"l"]"#, NotAState::NotAnObject),
            (r#"{"version":4,"#, NotAState::Cut { line: 1, column: 13 }),
            (r#"{"version":4}x"#, NotAState::Syntax { line: 1, column: 14 }),
            (r#"{"version":"hunter2"}"#, NotAState::Shape { line: 1, column: 20 }),
            (r#"{"serial":1,"serial":2}"#, NotAState::Shape { line: 1, column: 20 }),
            (r#"{"serial":1,"lineage":"l"}"#, NotAState::Missing("version")),
            (r#"{"version":4,"serial":1}"#, NotAState::Missing("lineage")),
            (r#"{"version":4,"serial":-1,"lineage":"l"}"#, NotAState::Serial),
            (r#"{"version":4,"serial":9223372036854775808,"lineage":"l"}"#, NotAState::Serial),
            (r#"{"version":4,"serial":1,"lineage":"\u0000"}"#, NotAState::Label("lineage")),
        ];
        for (state, cause) in cases {
            assert_eq!(Header::read(state.as_bytes()), Err(cause), "{state}");
        }
    }

    #[test]
    fn deep_nesting_is_read_without_recursion() {
        let nested = "[".repeat(1_000_000) + &"]".repeat(1_000_000);
        let state = format!(r#"{{"version":4,"serial":1,"lineage":"l","outputs":{nested}}}"#);
        assert_eq!(Header::read(state.as_bytes()).unwrap().serial, 1);
    }

    #[test]
    fn renumbering_touches_only_the_top_level_serial() {
        let state = br#"{"outputs":{"serial": 9}, "serial" :  9 ,"lineage":"l"}"#;
        let expected = br#"{"outputs":{"serial": 9}, "serial" :  120 ,"lineage":"l"}"#;
        assert_eq!(with_serial(state, 120).unwrap(), expected);
    }
}
