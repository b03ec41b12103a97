//! What passes from one state to another: outputs, and the data sources that read them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Header;
use crate::not_a_state::NotAState;

#[derive(Deserialize)]
struct Outputs<'a> {
    #[serde(borrow)]
    outputs: Option<BTreeMap<String, Output<'a>>>,
}

#[derive(Serialize, Deserialize)]
struct Output<'a> {
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    #[serde(borrow)]
    r#type: Option<&'a RawValue>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    sensitive: bool,
}

#[derive(Serialize)]
struct Document<'a> {
    version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    terraform_version: Option<String>,
    serial: i64,
    lineage: String,
    outputs: BTreeMap<String, Output<'a>>,
    resources: [(); 0],
}

fn readable(state: &[u8]) -> Result<Header, NotAState> {
    match Header::read(state)? {
        Header { encrypted: true, .. } => Err(NotAState::Encrypted),
        Header { resources: None, .. } => Err(NotAState::NotCurrent),
        header => Ok(header),
    }
}

/// A state with the same outputs and nothing else.
pub fn only_outputs(state: &[u8], with_sensitive: bool) -> Result<Vec<u8>, NotAState> {
    let Header { serial, lineage, client_version: terraform_version, .. } = readable(state)?;
    let mut outputs = serde_json::from_slice::<Outputs>(state)?.outputs.unwrap_or_default();
    outputs.retain(|_, output| with_sensitive || !output.sensitive);
    let document =
        Document { version: 4, terraform_version, serial, lineage, outputs, resources: [] };
    Ok(serde_json::to_vec(&document)?)
}

#[derive(Deserialize)]
struct Resources<'a> {
    #[serde(borrow)]
    resources: Option<Vec<Resource<'a>>>,
}

#[derive(Deserialize)]
struct Resource<'a> {
    r#type: Option<String>,
    #[serde(borrow)]
    instances: Option<Vec<&'a RawValue>>,
}

/// The `address` of each `terraform_remote_state` in it. One may hold a password.
pub fn remote_state_addresses(state: &[u8]) -> Result<Vec<String>, NotAState> {
    readable(state)?;
    let resources = serde_json::from_slice::<Resources>(state)?.resources.into_iter().flatten();
    let readers =
        resources.filter(|resource| resource.r#type.as_deref() == Some("terraform_remote_state"));
    let mut addresses = Vec::new();
    for instance in readers.flat_map(|reader| reader.instances.unwrap_or_default()) {
        let instance: Value = serde_json::from_str(instance.get())?;
        let address = instance.pointer("/attributes/config/value/address");
        addresses.extend(address.and_then(Value::as_str).map(String::from));
    }
    Ok(addresses)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outputs_are_left_and_their_values_keep_every_digit() {
        let state = br#"{"version":4,"serial":3,"lineage":"l","check_results":[1],
            "outputs":{"n":{"value":12345678901234567890.10,"type":"number"},
                       "key":{"value":"hunter2","type":"string","sensitive":true}},
            "resources":[{"mode":"managed","instances":[{"attributes":{"a":"b"}}]}]}"#;
        let plain = r#"{"version":4,"serial":3,"lineage":"l","outputs":{"n":{"value":12345678901234567890.10,"type":"number"}},"resources":[]}"#;
        assert_eq!(only_outputs(state, false).unwrap(), plain.as_bytes());
        let all: Value = serde_json::from_slice(&only_outputs(state, true).unwrap()).unwrap();
        assert_eq!(all["outputs"]["key"]["sensitive"], true);
    }

    #[test]
    fn what_cannot_be_read_is_not_taken_for_a_state_without_outputs() {
        let old = br#"{"version":3,"serial":0,"lineage":"l","modules":[]}"#;
        let sealed =
            br#"{"serial":2,"lineage":"l","encrypted_data":"A","encryption_version":"v0"}"#;
        assert_eq!(only_outputs(old, true), Err(NotAState::NotCurrent));
        assert_eq!(only_outputs(sealed, true), Err(NotAState::Encrypted));
    }
}
