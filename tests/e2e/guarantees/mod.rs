//! What holds with default settings: nothing is lost, leaked or bypassed. `repository::gate` has
//! the part that needs a checkout.

mod credentials;
mod masking;
mod overrides;
mod starts;
mod sweep;
mod time;

use crate::support::{Caller, each};

fn alert_kinds(admin: &Caller) -> String {
    each(&admin.json("alerts list")["alerts"], "kind").to_string()
}

/// Code that reads an upstream as `data.terraform_remote_state.up`.
pub fn reading(url: &str, path: &str) -> String {
    format!(
        "data \"terraform_remote_state\" \"up\" {{\n backend = \"http\"\n config = {{ address = \"{url}/outputs/{path}\" }}\n}}\n"
    )
}

fn with_outputs(
    serial: i64,
    resources: serde_json::Value,
    outputs: &[(&str, &str, bool)],
) -> String {
    use serde_json::json;
    let output = |(name, value, sensitive): &(&str, &str, bool)| {
        (name.to_string(), json!({"value": value, "type": "string", "sensitive": sensitive}))
    };
    let outputs = serde_json::Map::from_iter(outputs.iter().map(output));
    json!({"version": 4, "terraform_version": "1.5.0", "serial": serial, "lineage": "one", "resources": resources, "outputs": outputs}).to_string()
}
