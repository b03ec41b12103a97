//! The provider audit register: which third-party providers a team has looked into.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use statekeep_api::Time;
use statekeep_formats::hcl;
use statekeep_formats::hcl::{Attribute, Block, quote};
use statekeep_formats::lockfile::Locked;

use crate::provider_source::{is_third_party, short_source};
use crate::{FileError, files, git, read_hcl, read_text};

pub const FILE_NAME: &str = ".statekeep-providers.hcl";
/// What an audit must answer, each with what to look at.
const QUESTIONS: [(&str, &str); 7] = [
    ("auditor", "who did it"),
    ("fallback", "the version to go back to, or what to do if there is none"),
    ("governance", "who maintains it, and who can release"),
    ("source_and_binaries", "whether the binaries are signed and built from the source"),
    ("permissions", "the rights that it needs"),
    ("network_calls", "where it connects"),
    ("advisories", "known flaws, and where new ones are announced"),
];

pub struct Audit {
    pub source: String,
    pub versions: Vec<String>,
    pub hashes: Vec<String>,
    until: Option<Time>,
    unanswered: Vec<&'static str>,
}

pub struct Register {
    /// Where it is, or would be made.
    pub file: PathBuf,
    audits: Vec<Audit>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case", tag = "audit", content = "cause")]
pub enum AuditStatus {
    FirstParty,
    Audited,
    Unaudited(String),
}

impl Audit {
    fn read(mut block: Block) -> Result<Self, hcl::Error> {
        let date = |key: &Attribute| match key.text()?.trim() {
            "" => Ok(None),
            text => format!("{text}T23:59:59Z")
                .parse()
                .map(Some)
                .map_err(|_| key.error("write a date such as \"2030-06-30\"")),
        };
        let mut audit = Self {
            source: short_source(&block.take_label()?),
            versions: block.require("versions")?.texts()?,
            hashes: block.require("hashes")?.texts()?,
            until: block.take_with("until", date)?.flatten(),
            unanswered: Vec::new(),
        };
        for (name, _) in QUESTIONS {
            if block.take_with(name, Attribute::text)?.is_none_or(|answer| answer.trim().is_empty())
            {
                audit.unanswered.push(name);
            }
        }
        audit.unanswered.extend(audit.until.is_none().then_some("until"));
        audit.unanswered.extend(audit.hashes.is_empty().then_some("hashes"));
        block.finish().map(|()| audit)
    }

    /// Why it does not count.
    fn flaw(&self) -> Option<String> {
        match self.until {
            _ if !self.unanswered.is_empty() => {
                Some(format!("its audit lacks {}", self.unanswered.join(", ")))
            }
            Some(until) if until < Time::now() => {
                Some(format!("its audit ran out on {:.10}", until.to_string()))
            }
            _ => None,
        }
    }
}

impl Register {
    /// The nearest one at or above `folder`, within the Git checkout.
    pub fn find(folder: &Path) -> Result<Self, FileError> {
        let Some(file) = files::nearest(folder, FILE_NAME) else {
            return Ok(Self {
                file: git::top(folder).unwrap_or(folder).join(FILE_NAME),
                audits: Vec::new(),
            });
        };
        let audits = read_hcl(&file, &read_text(&file)?, |mut parsed| {
            let audits = parsed.take_blocks("audit").into_iter().map(Audit::read).collect();
            parsed.finish().and(audits)
        })?;
        Ok(Self { file, audits })
    }

    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.audits.iter().map(|audit| &*audit.source)
    }

    pub fn valid(&self) -> impl Iterator<Item = &Audit> {
        self.audits.iter().filter(|audit| audit.flaw().is_none())
    }

    pub fn standing(&self, source: &str, locked: Option<&Locked>) -> AuditStatus {
        if !is_third_party(source) {
            return AuditStatus::FirstParty;
        }
        let flaw = |audit: &Audit| match locked {
            None => Some("no lock entry says which version runs".into()),
            Some(it) if !audit.versions.contains(&it.version) => {
                Some(format!("version {} was not audited", it.version))
            }
            Some(it)
                if it.hashes.is_empty()
                    || !it.hashes.iter().all(|hash| audit.hashes.contains(hash)) =>
            {
                Some("its lock entry admits a package that was not audited".into())
            }
            Some(_) => audit.flaw(),
        };
        let mut audits: Vec<&Audit> =
            self.audits.iter().filter(|audit| audit.source == source).collect();
        audits.sort_by_key(|audit| {
            (flaw(audit).is_none(), locked.is_some_and(|it| audit.versions.contains(&it.version)))
        });
        match audits.last() {
            Some(audit) => flaw(audit).map_or(AuditStatus::Audited, AuditStatus::Unaudited),
            None => AuditStatus::Unaudited("it is not in the register".into()),
        }
    }

    pub fn has_entry(&self, source: &str, locked: &Locked) -> bool {
        let covers = |it: &Audit| {
            it.versions.contains(&locked.version)
                && locked.hashes.iter().all(|hash| it.hashes.contains(hash))
        };
        self.audits.iter().any(|audit| audit.source == source && covers(audit))
    }
}

fn list<'a>(items: impl IntoIterator<Item = &'a String>, indent: &str) -> String {
    let lines: String =
        items.into_iter().map(|item| format!("{indent}  {},\n", quote(item))).collect();
    format!("[\n{lines}{indent}]")
}

/// An entry with every question still open.
pub fn blank_entry(source: &str, version: &str, hashes: &BTreeSet<String>) -> String {
    let open =
        [("until", "the last day on which it counts, as 2030-06-30")].into_iter().chain(QUESTIONS);
    let open: String = open.map(|(name, hint)| format!("  {name:19} = \"\" # {hint}\n")).collect();
    format!(
        "audit {} {{\n  versions = [{}]\n  hashes = {}\n\n{open}}}\n",
        quote(source),
        quote(version),
        list(hashes, "  ")
    )
}

/// `providers` for the server's `protect` block.
pub fn allow_list<'a>(audits: impl Iterator<Item = &'a Audit>) -> String {
    let entry = |Audit { source, versions, hashes, .. }: &Audit| {
        format!(
            "  {{\n    source = {}\n    versions = {}\n    hashes = {}\n  }},\n",
            quote(source),
            list(versions, "    "),
            list(hashes, "    ")
        )
    };
    format!("providers = [\n  \"hashicorp/*\",\n{}]\n", audits.map(entry).collect::<String>())
}
