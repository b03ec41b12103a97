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
    #[prost(message, optional, tag = "13")]
    pub backend: Option<Backend>,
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
    #[prost(message, optional, tag = "9")]
    pub change: Option<Change>,
    #[prost(string, tag = "13")]
    pub address: String,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct OutputChange {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub change: Option<Change>,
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
    #[prost(message, repeated, tag = "4")]
    pub sensitive_after: Vec<Path>,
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
