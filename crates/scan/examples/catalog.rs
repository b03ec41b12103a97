//! Turns `terraform providers schema -json` on stdin into a catalog. `scripts/catalog` runs it.

use std::io::{self, Write};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let lines = statekeep_scan::catalog_from_schemas(&io::read_to_string(io::stdin())?)?;
    Ok(io::stdout().write_all(lines.as_bytes())?)
}
