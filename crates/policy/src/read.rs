//! Reading the settings that several blocks share.

use std::collections::HashSet;
use std::time::Duration;

use statekeep_formats::hcl::{Attribute, Block, Error};

const MAX_NAME: usize = 64;

pub fn name(block: &mut Block) -> Result<String, Error> {
    let name = block.take_label()?;
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
    if (1..=MAX_NAME).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(name);
    }
    Err(block.error(format!("a name is 1 to {MAX_NAME} letters, digits, `.`, `_`, `-` or `@`")))
}

pub fn duration(attribute: &Attribute) -> Result<Duration, Error> {
    let duration = humantime::parse_duration(&attribute.text()?).ok();
    let duration = duration.filter(|duration| duration.as_secs() > 0);
    duration.ok_or_else(|| attribute.error("write a duration such as \"30m\" or \"8h\""))
}

pub fn uniquely_named(file: &mut Block, kind: &'static str) -> Result<Vec<Block>, Error> {
    let blocks = file.take_blocks(kind);
    let mut seen = HashSet::new();
    match blocks.iter().find(|block| !seen.insert(&block.labels)) {
        Some(second) => Err(second.error(format!("a second `{kind}` of this name; rename one"))),
        None => Ok(blocks),
    }
}
