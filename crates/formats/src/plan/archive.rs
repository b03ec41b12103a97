//! A plan's zip, read so that this code and the client cannot see different members in it.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use super::NotAPlan;

/// A stated size is only a claim.
const MOST_RESERVED: u64 = 64_000_000;
const MAX_MEMBERS: usize = 20_000;
/// Where a central header has the length of its name, and the name.
const NAME_LENGTH: usize = 28;
const NAME: usize = 46;

/// The members that are `wanted`, which together may inflate to `limit` bytes.
pub fn members(
    file: &[u8],
    limit: u64,
    wanted: impl Fn(&str) -> bool,
) -> Result<BTreeMap<String, Vec<u8>>, NotAPlan> {
    let mut archive = zip::ZipArchive::new(Cursor::new(file)).map_err(|_| {
        let is_sealed = memchr::memmem::find(file, b"\"encrypted_data\"").is_some();
        if is_sealed && file.starts_with(b"{") { NotAPlan::Encrypted } else { NotAPlan::Archive }
    })?;
    if archive.len() > MAX_MEMBERS {
        return Err(NotAPlan::TooLarge);
    }
    // Readers differ in which of two namesakes they use, and this one hides the other.
    if listed_members(file) != Some(archive.len()) {
        return Err(NotAPlan::RepeatedMember);
    }
    let mut members = BTreeMap::new();
    let mut left = limit;
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(|_| NotAPlan::Archive)?;
        // An extra field can rename a member for this reader, but not for the client's.
        let name = stated_name(file, member.central_header_start()).ok_or(NotAPlan::Archive)?;
        if !wanted(&name) {
            continue;
        }
        if member.size() > left {
            return Err(NotAPlan::TooLarge);
        }
        let size = member.size();
        let mut content = Vec::with_capacity(member.size().min(MOST_RESERVED) as usize + 1);
        let read = member.take(size + 1).read_to_end(&mut content);
        if !read.is_ok_and(|read| read as u64 == size) {
            return Err(NotAPlan::Archive);
        }
        left -= size;
        if members.insert(name, content).is_some() {
            return Err(NotAPlan::RepeatedMember);
        }
    }
    Ok(members)
}

fn number_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?).into())
}

fn stated_name(file: &[u8], header: u64) -> Option<String> {
    let header = file.get(usize::try_from(header).ok()?..)?;
    let name = header.get(NAME..NAME + number_at(header, NAME_LENGTH)?)?;
    Some(String::from_utf8_lossy(name).into())
}

/// The count in the archive's last record.
fn listed_members(file: &[u8]) -> Option<usize> {
    number_at(file, memchr::memmem::rfind(file, b"PK\x05\x06")? + 10)
}
