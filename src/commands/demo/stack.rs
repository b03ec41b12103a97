//! An example stack, and its state file.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use statekeep_seal::sha256_hex;

pub const PROVIDER: &str = "registry.opentofu.org/hashicorp/aws";

#[derive(Clone, Deserialize)]
pub struct Stack {
    pub path: String,
    #[serde(default)]
    pub serial: i64,
    /// The paths whose outputs it reads.
    #[serde(default)]
    pub reads: Vec<String>,
    /// Those outputs, in the same order.
    #[serde(skip)]
    pub inputs: Vec<Map<String, Value>>,
    pub resources: Vec<Resource>,
    #[serde(default)]
    pub outputs: Map<String, Value>,
}

#[derive(Clone, Deserialize)]
pub struct Resource {
    pub address: String,
    #[serde(default)]
    pub needs: Vec<String>,
    /// Those that its provider marks.
    #[serde(default)]
    pub sensitive: Vec<String>,
    pub attributes: Value,
}

/// An object of strings, as a state keeps a value of dynamic type.
fn typed(members: &Map<String, Value>) -> Value {
    let types = Map::from_iter(members.keys().map(|name| (name.clone(), "string".into())));
    json!({"value": members, "type": ["object", types]})
}

impl Resource {
    fn entry(&self) -> Value {
        let (kind, name) = self.address.split_once('.').unwrap_or_default();
        let marks = self.sensitive.iter().map(|name| json!([{"type": "get_attr", "value": name}]));
        json!({
            "mode": "managed", "type": kind, "name": name, "provider": format!("provider[\"{PROVIDER}\"]"),
            "instances": [{
                "schema_version": 0, "attributes": self.attributes,
                "sensitive_attributes": Value::from_iter(marks), "dependencies": self.needs,
            }],
        })
    }
}

impl Stack {
    pub const CLIENT: &str = "1.11.5";

    pub fn find(&self, address: &str) -> Option<&Resource> {
        self.resources.iter().find(|it| it.address == address)
    }

    pub fn next(&self) -> Self {
        Self { serial: self.serial + 1, ..self.clone() }
    }

    pub fn set(mut self, address: &str, attribute: &str, value: Value) -> Self {
        if let Some(resource) = self.resources.iter_mut().find(|it| it.address == address) {
            resource.attributes[attribute] = value;
        }
        self
    }

    pub fn add(mut self, address: &str, attributes: Value) -> Self {
        self.resources.push(Resource {
            address: address.into(),
            needs: Vec::new(),
            sensitive: Vec::new(),
            attributes,
        });
        self
    }

    pub fn remove(mut self, address: &str) -> Self {
        self.resources.retain(|it| it.address != address);
        self
    }

    pub fn state(&self) -> String {
        let reader = |(path, outputs): (&String, &Map<String, Value>)| {
            let config = Map::from_iter([(
                "address".into(),
                format!("https://statekeep.example.com/outputs/{path}").into(),
            )]);
            json!({
                "mode": "data", "type": "terraform_remote_state", "name": path.rsplit('/').next(),
                "provider": "provider[\"terraform.io/builtin/terraform\"]",
                "instances": [{"schema_version": 0, "attributes": {"backend": "http", "config": typed(&config), "outputs": typed(outputs)}}],
            })
        };
        let outputs = self
            .outputs
            .iter()
            .map(|(name, value)| (name.clone(), json!({"value": value, "type": "string"})));
        let state = json!({
            "version": 4, "terraform_version": Self::CLIENT, "serial": self.serial,
            "lineage": format!("example-{:.16}", sha256_hex(self.path.as_bytes())),
            "outputs": Map::from_iter(outputs),
            "resources": Value::from_iter(self.reads.iter().zip(&self.inputs).map(reader).chain(self.resources.iter().map(Resource::entry))),
        });
        format!("{state:#}\n")
    }
}
