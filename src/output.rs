//! The terminal: results on stdout, everything else on stderr, and others' text kept as text.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, bail};
use clap::{Args, ValueEnum};
use comfy_table::{Table, presets};
use serde::Serialize;
pub use statekeep_api::words::{count, first_sentence, one_line, ranges, size};
use statekeep_seal::files::{IfExists, write_private};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// For `scan` and `check` only
    Sarif,
    /// For `providers list` only
    Cyclonedx,
    /// For reviews only
    Markdown,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Output {
    /// How to print results
    #[arg(long, global = true, value_enum, default_value = "text")]
    pub format: Format,
    /// Do not ask before destroying or replacing something
    #[arg(long, short, global = true)]
    yes: bool,
}

#[derive(Args)]
pub struct Limit {
    /// Show at most this many
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}

fn printable(text: &str) -> String {
    text.lines().map(|line| one_line(line) + "\n").collect()
}

/// Progress, warnings and errors.
pub fn note(text: impl AsRef<str>) {
    // With stderr gone there is nowhere to report to.
    let _ = io::stderr().write_all(printable(text.as_ref()).as_bytes());
}

pub fn raw(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(bytes).and_then(|()| stdout.flush())
}

/// A download, to stdout or to a file that only its owner can read.
pub fn save(content: &[u8], file: Option<&Path>) -> anyhow::Result<()> {
    let Some(file) = file else { return Ok(raw(content)?) };
    write_private(file, content, IfExists::Fail).with_context(|| {
        format!("cannot create {}; name a new file in a folder that exists", file.display())
    })
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// How long ago, in its two largest units.
pub fn age(time: statekeep_api::Time) -> String {
    let whole = humantime::format_duration(std::time::Duration::from_secs(time.age().as_secs()));
    whole.to_string().split(' ').take(2).collect::<Vec<_>>().join(" ")
}

pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| one_line(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

impl Output {
    pub fn result(
        &self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        match self.format {
            Format::Text => Ok(raw(printable(&text()).as_bytes())?),
            _ => self.json(value),
        }
    }

    pub fn json(&self, value: &impl Serialize) -> anyhow::Result<()> {
        Ok(raw((serde_json::to_string_pretty(value)? + "\n").as_bytes())?)
    }

    /// A table, or `{key: […]}`. `none` is said when there is nothing to list.
    pub fn list<T: Serialize, const N: usize>(
        &self,
        (key, items): (&str, &[T]),
        none: &str,
        heading: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> anyhow::Result<()> {
        self.result(&std::collections::BTreeMap::from([(key, items)]), || {
            if items.is_empty() {
                note(none);
                return String::new();
            }
            columns([heading.map(String::from)].into_iter().chain(items.iter().map(row)))
        })
    }

    pub fn confirm(&self, question: &str) -> anyhow::Result<()> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            bail!(
                "{question} There is no terminal to answer on, so nothing was changed; pass --yes to go ahead"
            );
        }
        write!(io::stderr(), "{} Type yes to go ahead: ", one_line(question))?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        if !["yes", "y"].contains(&answer.trim().to_lowercase().as_str()) {
            bail!("not confirmed; nothing was changed");
        }
        Ok(())
    }
}
