//! What is left in the old backend once a state has moved out.

use serde_json::json;
use statekeep_formats::state::Header;

/// In place of a client's version, where it stops every client and is shown to its user.
const CLOSED: &str = "moved-to-statekeep";

/// Whether it is a [`tombstone`].
pub fn is_closed(header: &Header) -> bool {
    header.client_version.as_deref() == Some(CLOSED)
}

/// A state with nothing in it that no client accepts. An absent one would have a forgotten
/// pipeline create everything again.
pub fn tombstone() -> String {
    json!({ "version": 4, "terraform_version": CLOSED, "serial": 0, "lineage": CLOSED, "resources": [] }).to_string()
}
