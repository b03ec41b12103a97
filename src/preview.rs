//! Showing what a change of the current version costs, and what it did.

use serde::Serialize;
use statekeep_api::{ForgottenObject, Preview, Saved};

use crate::output::{Output, count, note, one_line};

pub fn show(preview: &Preview) {
    if preview.purged {
        note(
            "warning: values are missing from it, since a purge cut secrets out. Check the next plan with care: a provider may try to set the placeholders, or to replace what held them.",
        );
    }
    let forgotten = match preview.forgotten.as_deref() {
        None => {
            return note(
                "The server cannot read one of the two states (it is encrypted, damaged or in an old \
                 format), so it cannot say which objects would be forgotten. Run a plan afterwards.",
            );
        }
        Some([]) => return note("No object would be forgotten."),
        Some(forgotten) => forgotten,
    };
    note(format!(
        "The state would forget {} that may still exist:",
        count(forgotten.len(), "object")
    ));
    for object in forgotten {
        let caveat = if object.address_taken {
            "  (another object gets this address; `state rm` it first)"
        } else {
            ""
        };
        note(format!("  {}{caveat}", one_line(&object.address)));
    }
    note(
        "\nTo track them again, add these blocks and apply. Some resource types import by another id.\n\n",
    );
    for object in forgotten {
        note(format!("{}\n", object.import_block));
    }
}

pub fn report(output: &Output, saved: &Saved, preview: &Preview, what: &str) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Replaced<'a> {
        #[serde(flatten)]
        saved: &'a Saved,
        forgotten: &'a Option<Vec<ForgottenObject>>,
    }
    let Saved { path, version, serial, added } = saved;
    let verb = if *added { "is now" } else { "was already" };
    output.result(&Replaced { saved, forgotten: &preview.forgotten }, || {
        format!("{} {verb} version {version} of {path}, with serial {serial}.", one_line(what))
    })
}
