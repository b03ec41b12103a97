//! The one way in which keys, tokens and downloads reach the disk.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

#[derive(Clone, Copy)]
pub enum IfExists {
    Fail,
    Replace,
}

/// Writes a file with mode 0600 that, after a crash, is either whole or not there.
pub fn write_private(path: &Path, content: &[u8], if_exists: IfExists) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    match if_exists {
        IfExists::Fail => file.persist_noclobber(&path)?,
        IfExists::Replace => file.persist(&path)?,
    };
    File::open(folder)?.sync_all()
}
