//! A bucket's objects, as each cloud lists them.

use statekeep_api::Time;

#[derive(Default)]
pub struct Object {
    pub name: String,
    /// The query that gets it, unless it is the current one.
    pub version: Option<(&'static str, String)>,
    pub size: u64,
    /// Of its version, or failing that of its content.
    pub id: String,
    pub modified: Option<Time>,
    /// S3's note that it was deleted; it has no content.
    pub is_marker: bool,
}

pub(crate) struct Page {
    pub objects: Vec<Object>,
    /// The query for the next one.
    pub next: Option<Vec<(String, String)>>,
}
