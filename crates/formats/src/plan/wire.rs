//! The `tfplan` member's protobuf messages, as far as Terraform and OpenTofu agree on them.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Message)]
#[prost(skip_debug)]
pub struct Plan {
    #[prost(uint64, tag = "1")]
    pub format_version: u64,
    #[prost(btree_map = "string, message", tag = "2")]
    pub variables: BTreeMap<String, Packed>,
    #[prost(message, repeated, tag = "3")]
    pub resource_changes: Vec<ResourceChange>,
    #[prost(message, repeated, tag = "4")]
    pub output_changes: Vec<OutputChange>,
    #[prost(string, repeated, tag = "5")]
    pub targets: Vec<String>,
    /// OpenTofu only.
    #[prost(string, repeated, tag = "6")]
    pub excludes: Vec<String>,
    #[prost(message, optional, tag = "13")]
    pub backend: Option<Backend>,
    #[prost(string, tag = "14")]
    pub client_version: String,
    #[prost(int32, tag = "17")]
    pub mode: i32,
    #[prost(message, repeated, tag = "18")]
    pub drift: Vec<ResourceChange>,
    #[prost(bool, tag = "20")]
    pub errored: bool,
    /// From here on, Terraform only, and not 1.5.
    #[prost(bool, tag = "25")]
    pub applyable: bool,
    #[prost(bool, tag = "26")]
    pub complete: bool,
    #[prost(bytes = "vec", repeated, tag = "27")]
    pub deferred: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "30")]
    pub actions: Vec<Vec<u8>>,
}

#[derive(PartialEq, Message)]
#[prost(skip_debug)]
pub struct Packed {
    #[prost(bytes = "vec", tag = "1")]
    pub msgpack: Vec<u8>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Backend {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(message, optional, tag = "2")]
    pub config: Option<Packed>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct ResourceChange {
    #[prost(string, tag = "7")]
    pub deposed: String,
    #[prost(string, tag = "8")]
    pub provider: String,
    #[prost(message, required, tag = "9")]
    pub change: Change,
    #[prost(bytes = "vec", tag = "10")]
    pub private: Vec<u8>,
    #[prost(message, repeated, tag = "11")]
    pub replace_paths: Vec<Path>,
    #[prost(int32, tag = "12")]
    pub reason: i32,
    #[prost(string, tag = "13")]
    pub address: String,
    #[prost(string, tag = "14")]
    pub previous_address: String,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct OutputChange {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub change: Change,
    #[prost(bool, tag = "3")]
    pub sensitive: bool,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Change {
    #[prost(int32, tag = "1")]
    pub action: i32,
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<Packed>,
    #[prost(message, repeated, tag = "3")]
    pub sensitive_before: Vec<Path>,
    #[prost(message, repeated, tag = "4")]
    pub sensitive_after: Vec<Path>,
    #[prost(bytes = "vec", optional, tag = "5")]
    pub importing: Option<Vec<u8>>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Path {
    #[prost(message, repeated, tag = "1")]
    pub steps: Vec<Step>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Step {
    #[prost(string, optional, tag = "1")]
    pub attribute: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub key: Option<Packed>,
}
