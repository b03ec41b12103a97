//! The versions that writers send.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};
use serde_json::{Value, json};
use statekeep_formats::state::with_serial;

use crate::common::make_version;

/// The checksum is made beforehand, since that is the client's cost with any server.
pub struct Upload {
    pub serial: i64,
    pub body: Bytes,
    pub md5: String,
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Form {
    Indented,
    /// As OpenTofu writes it.
    Compact,
    /// The same under OpenTofu's encryption: as many random bytes, in base64.
    Encrypted,
}

/// A few successive versions, which [`Self::uploads`] goes round.
pub struct States(Vec<Vec<u8>>);

impl States {
    pub fn new(megabytes: f64, form: Form, count: usize) -> Self {
        let compact = |state: Vec<u8>| {
            serde_json::from_slice::<Value>(&state).unwrap().to_string().into_bytes()
        };
        let version = |serial| match (form, make_version(megabytes, serial).unwrap()) {
            (Form::Indented, state) => state,
            (Form::Compact, state) => compact(state),
            (Form::Encrypted, state) => {
                let mut data = compact(state);
                fastrand::fill(&mut data);
                let state = json!({"serial": 1, "lineage": "l", "encrypted_data": BASE64_STANDARD.encode(data), "encryption_version": "v0"});
                state.to_string().into()
            }
        };
        Self((1..=count).map(version).collect())
    }

    pub fn uploads(&self, serials: std::ops::Range<i64>) -> Vec<Upload> {
        let upload = |serial: i64| {
            let body =
                Bytes::from(with_serial(&self.0[serial as usize % self.0.len()], serial).unwrap());
            Upload { serial, md5: BASE64_STANDARD.encode(Md5::digest(&body)), body }
        };
        serials.map(upload).collect()
    }
}
