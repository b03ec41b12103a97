//! What statekeep adds to a saved plan: the tree that it was made from, and generated files. Clients
//! ignore members that they do not know, so one file and one hash cover it all.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;

use super::{NotAPlan, archive};

const NOTES: &str = "statekeep/notes.json";
const ATTACHMENT: &str = "statekeep/attachment-";
const MOST_NOTES: u64 = 50_000_000;
pub const MOST_ATTACHED_BYTES: u64 = 100_000_000;
pub const MOST_ATTACHMENTS: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// The URL by which the planner knows the server.
    pub server: Option<String>,
    pub tree: Option<Tree>,
    /// For a clean tree, a Git pack of its commit and of the folders that it covers, in hex.
    pub commit_pack: String,
    /// The SHA-256 of what no tree covers: each download as a whole, and outside Git each script
    /// and template of the root and its local modules.
    pub scripts: BTreeMap<String, String>,
    /// The planner has passed `-var` or `-var-file`.
    pub given_variables: bool,
    /// The globs that chose the attachments.
    pub attach: Vec<String>,
    pub attachments: Vec<Attachment>,
    /// The version of each state whose outputs came in as variables, as with Terragrunt.
    pub inputs_from: BTreeMap<String, i64>,
}

/// Paths are relative to the top of the checkout.
#[derive(Serialize, Deserialize)]
pub struct Tree {
    pub commit: Option<String>,
    pub dirty: bool,
    pub root: String,
    /// The files and folders that it covers.
    pub places: Vec<String>,
    /// The mode and Git object id of each file.
    pub files: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Attachment {
    /// Relative to the root.
    pub name: String,
    pub executable: bool,
    #[serde(skip)]
    pub content: Vec<u8>,
}

impl Tree {
    /// Bytes that two trees share exactly when the same root has the same files in both.
    pub fn identity(&self) -> Vec<u8> {
        serde_json::json!([self.root, self.files]).to_string().into()
    }
}

impl Notes {
    /// A plan that was not made by `statekeep plan` has none.
    pub fn read(file: &[u8]) -> Result<Self, NotAPlan> {
        let text = archive::members(file, MOST_NOTES, |name| name == NOTES)?.remove(NOTES);
        let notes = text.map(|text| serde_json::from_slice::<Self>(&text)).transpose();
        let mut notes = notes.map_err(|_| NotAPlan::Member(NOTES))?.unwrap_or_default();
        let places = notes.tree.as_ref().map_or(0, |tree| tree.places.len());
        let lists = [notes.attachments.len(), notes.attach.len(), notes.inputs_from.len(), places];
        if lists.iter().any(|length| *length > MOST_ATTACHMENTS) {
            return Err(NotAPlan::TooLarge);
        }
        let mut contents =
            archive::members(file, MOST_ATTACHED_BYTES, |name| name.starts_with(ATTACHMENT))?;
        for (number, attachment) in notes.attachments.iter_mut().enumerate() {
            attachment.content =
                contents.remove(&format!("{ATTACHMENT}{number}")).ok_or(NotAPlan::Member(NOTES))?;
        }
        Ok(notes)
    }

    pub fn add_to(&self, plan: Vec<u8>) -> std::io::Result<Vec<u8>> {
        let mut zip = zip::ZipWriter::new_append(Cursor::new(plan))?;
        let as_it_is =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        zip.start_file(NOTES, as_it_is)?;
        zip.write_all(&serde_json::to_vec(self)?)?;
        for (number, attachment) in self.attachments.iter().enumerate() {
            zip.start_file(format!("{ATTACHMENT}{number}"), as_it_is)?;
            zip.write_all(&attachment.content)?;
        }
        Ok(zip.finish()?.into_inner())
    }
}
