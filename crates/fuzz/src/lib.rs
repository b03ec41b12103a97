//! What must hold of each reader on any input. A target panics if it does not, and returns `None`
//! where the input is refused. `seeds/` has sound input for each.

#[cfg(test)]
mod properties;

use std::io::{Cursor, Write};
use std::sync::LazyLock;

use statekeep_formats::conformance::Expectation;
use statekeep_formats::entry::Entry;
use statekeep_formats::plan::Plan;
use statekeep_formats::plan::notes::Notes;
use statekeep_formats::state::{self, Header, Snapshot};
use statekeep_formats::{address, hcl};
use statekeep_scan::{Catalog, mask};
use statekeep_seal::{Envelope, Kind};

pub type Target = fn(&[u8]) -> Option<()>;

pub const TARGETS: [(&str, Target); 7] = [
    ("address", address),
    ("state", state),
    ("plan", plan),
    ("archive", archive),
    ("envelope", envelope),
    ("secrets", secrets),
    ("code", code),
];

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::built_in);
const STATE: &[u8] = include_bytes!("../seeds/state/applied");

fn address(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let canonical = address::canonical(text);
    assert_eq!(address::canonical(&canonical), canonical);
    address::module_calls(address::Resource::of(text).module);
    address::Target::parse(text).map(drop)
}

#[expect(clippy::disallowed_methods, reason = "these states have no server")]
fn masked_diff(before: &[Entry], after: &[Entry]) -> Result<Vec<mask::Change>, state::NotAState> {
    mask::Masker::offline(&CATALOG, &[before, after]).diff(before, after)
}

fn state(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let (_, _, _) =
        (Snapshot::read(input), state::wiring(text), state::remote_state_addresses(input));
    if let Ok(entries) = state::entries(text) {
        assert!(
            masked_diff(&entries, &entries).is_ok_and(|changes| changes.is_empty())
                || entries.iter().any(|it| it.attributes().is_err())
        );
        let _ = masked_diff(&[], &entries);
    }
    let header = Header::read(input).ok()?;
    let renumbered = state::with_serial(input, 7).and_then(|state| Header::read(&state));
    assert_eq!(renumbered, Ok(Header { serial: 7, ..header }));
    assert!(Header::read(&state::only_outputs(input, false).ok()?).is_ok());
    Some(())
}

/// The input is the protobuf member, since a change to a whole zip rarely gets past its checksums.
fn plan(input: &[u8]) -> Option<()> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [("tfplan", input), ("tfstate", STATE), ("tfstate-prev", STATE)] {
        zip.start_file(
            name,
            zip::write::SimpleFileOptions::default()
                .compression_method(zip::CompressionMethod::Stored),
        )
        .ok()?;
        zip.write_all(content).ok()?;
    }
    archive(&zip.finish().ok()?.into_inner())
}

fn archive(input: &[u8]) -> Option<()> {
    let (_, plan) = (Notes::read(input), Plan::read_within(input, 10_000_000).ok()?);
    let (_, _) = (plan.canonical_changes(&plan.configuration()), plan.entries());
    let expectation = Expectation::new(&plan, Snapshot::read(STATE).ok()?).ok()?;
    let (_, _) = (expectation.admit(), plan.remote_reads());
    let (_, _) = (plan.inputs(|_| true, |_| false), plan.modules());
    expectation.judge(&Snapshot::read(STATE).ok()?, Some(expectation.refreshed()));
    Some(())
}

/// The input is the content, and its first bytes also say how to damage the envelope.
fn envelope(input: &[u8]) -> Option<()> {
    let (mut envelope, key) = Envelope::seal(Kind::State, input).ok()?;
    assert!(envelope.clone().open(&key, input.len()).is_ok_and(|content| content == input));
    let [how, place, mask] = input.first_chunk()?.map(usize::from);
    let chunk = envelope.chunks.first_mut()?;
    let place = place % chunk.len();
    match how % 4 {
        0 => chunk[place] ^= mask.max(1) as u8,
        1 => chunk.truncate(place),
        2 => chunk.insert(place, mask as u8),
        _ => envelope.chunks.push(input.into()),
    }
    assert!(envelope.open(&key, input.len()).is_err());
    Some(())
}

/// Whatever it is found in, a secret shows in no finding and in no masked diff.
fn secrets(input: &[u8]) -> Option<()> {
    const PLANTED: &str = "Xq7rT2pLm9vB4nZk";
    let text = str::from_utf8(input).ok()?;
    let attributes = serde_json::json!({"password": PLANTED, "user_data": text, "note": format!("{text:.60}{PLANTED}")});
    let resource = serde_json::json!({"mode": "managed", "type": "aws_db_instance", "name": "n", "instances": [{"attributes": attributes}]});
    let state = serde_json::json!({"version": 4, "resources": [resource]}).to_string();
    let changes = masked_diff(&[], &state::entries(&state).ok()?).ok()?;
    assert!(!serde_json::to_string(&changes).ok()?.contains(PLANTED));
    Some(())
}

fn code(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    // After a first marker, hcl-edit misses one that closely follows a `$` or `%`.
    if text.matches("${").chain(text.matches("%{")).count() < 2 {
        assert_eq!(hcl::unquote(&hcl::quote(text)).as_deref(), Some(text));
    }
    let _ = hcl::parse(text);
    hcl::parse_code(text).ok()?.references();
    Some(())
}
