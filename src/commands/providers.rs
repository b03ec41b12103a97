use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Subcommand;
use serde::Serialize;
use serde_json::{Value, json};
use statekeep_check::provider_source::short_source;
use statekeep_check::register::{self, AuditStatus};
use statekeep_check::source::{Options, Repository};
use statekeep_formats::lockfile::Locked;
use statekeep_scan::Catalog;

use crate::output::{Format, Output, count, note, or_dash};

/// List the providers that a repository runs, and keep the register of their audits
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep providers list")]
pub enum Providers {
    /// Show each provider and version, with its audit
    #[command(after_help = "Example:\n  statekeep providers list --format cyclonedx")]
    List {
        #[arg(default_value = ".", value_name = "DIR")]
        folder: PathBuf,
    },
    /// Start a register entry for the versions of a provider that are locked now
    #[command(after_help = "Example:\n  statekeep providers audit cloudflare/cloudflare")]
    Audit {
        source: String,
        #[arg(default_value = ".", value_name = "DIR")]
        folder: PathBuf,
    },
    /// Print the audited providers, for the server's `protect` block
    #[command(after_help = "Example:\n  statekeep providers allow-list")]
    AllowList {
        #[arg(default_value = ".", value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(Serialize)]
struct Used {
    source: String,
    /// Null where no lock file has it.
    version: Option<String>,
    hashes: BTreeSet<String>,
    roots: Vec<PathBuf>,
    /// The worst among its roots.
    #[serde(flatten)]
    standing: AuditStatus,
}

fn read(folder: &Path) -> anyhow::Result<Repository> {
    let repository = Repository::read(folder, &Options::default(), Catalog::built_in())?;
    for (place, cause) in &repository.unreadable {
        note(format!(
            "warning: {}:{} is left out: {cause}",
            repository.name_of(&place.file).display(),
            place.line
        ));
    }
    Ok(repository)
}

fn inventory(repository: &Repository) -> Vec<Used> {
    let mut all = BTreeMap::new();
    for root in &repository.roots {
        for (source, (_, locked)) in root.all_providers() {
            let version = locked.map(|it| it.version.clone());
            let hashes = BTreeSet::new();
            let roots = Vec::new();
            let new = Used {
                source: source.clone(),
                version: version.clone(),
                hashes,
                roots,
                standing: AuditStatus::FirstParty,
            };
            let used = all.entry((source, version)).or_insert(new);
            used.hashes.extend(locked.into_iter().flat_map(|it| it.hashes.clone()));
            used.roots.push(repository.name_of(&root.folder).into());
            used.standing = repository.register.standing(source, locked).max(used.standing.clone());
        }
    }
    all.into_values().collect()
}

fn standing(used: &Used) -> String {
    match &used.standing {
        AuditStatus::FirstParty => "first-party".into(),
        AuditStatus::Audited => "audited".into(),
        AuditStatus::Unaudited(cause) => format!("unaudited: {cause}"),
    }
}

fn cyclonedx(all: &[Used]) -> Value {
    let component = |used: &Used| {
        let (group, name) = used.source.rsplit_once('/').unwrap_or_default();
        // A `zh:` hash is the SHA-256 of one platform's archive.
        let hashes = used
            .hashes
            .iter()
            .filter_map(|it| it.strip_prefix("zh:"))
            .map(|it| json!({"alg": "SHA-256", "content": it}));
        let roots = used.roots.iter().map(|root| json!({"name": "statekeep:root", "value": root}));
        let properties: Value = [json!({"name": "statekeep:audit", "value": standing(used)})]
            .into_iter()
            .chain(roots)
            .collect();
        let mut component = json!({"type": "application", "bom-ref": format!("{}@{}", used.source, or_dash(used.version.as_ref())),
                                   "group": group, "name": name, "hashes": hashes.collect::<Value>(), "properties": properties});
        used.version.iter().for_each(|version| component["version"] = json!(version));
        component
    };
    json!({"bomFormat": "CycloneDX", "specVersion": "1.6", "version": 1, "components": all.iter().map(component).collect::<Value>()})
}

fn start_audit(repository: &Repository, source: &str, output: &Output) -> anyhow::Result<()> {
    let source = short_source(source);
    let register = &repository.register;
    let used = inventory(repository).into_iter().filter(|used| used.source == source);
    let locked: Vec<Locked> = used
        .filter_map(|used| Some(Locked { version: used.version?, hashes: used.hashes }))
        .collect();
    ensure!(
        !locked.is_empty(),
        "no lock file here has {source}; run `init`, and see `statekeep providers list`"
    );
    let new: Vec<&Locked> = locked.iter().filter(|it| !register.has_entry(&source, it)).collect();
    let file = register.file.display();
    let separator = if register.file.exists() { "\n" } else { "" };
    let entries: Vec<String> =
        new.iter().map(|it| register::blank_entry(&source, &it.version, &it.hashes)).collect();
    if !entries.is_empty() {
        let opened = std::fs::File::options().create(true).append(true).open(&register.file);
        opened
            .and_then(|mut it| write!(it, "{separator}{}", entries.join("\n")))
            .with_context(|| format!("cannot write {file}"))?;
    }
    output.result(&json!({"file": register.file, "added": new.iter().map(|it| &it.version).collect::<Vec<_>>()}), || match new.len() {
        0 => format!("{file} has {source} already, as it is locked. Complete or renew that entry."),
        number => format!("Started {} of {source} in {file}. Answer each question there, and commit it.", count(number, "audit")),
    })
}

impl Providers {
    pub fn execute(self, output: &Output) -> anyhow::Result<()> {
        match self {
            Self::List { folder } if output.format == Format::Cyclonedx => {
                output.json(&cyclonedx(&inventory(&read(&folder)?)))
            }
            Self::List { folder } => {
                let row = |it: &Used| {
                    [
                        it.source.clone(),
                        or_dash(it.version.as_ref()),
                        it.roots.len().to_string(),
                        standing(it),
                    ]
                };
                output.list(
                    ("providers", &inventory(&read(&folder)?)),
                    "No root here uses a provider.",
                    ["SOURCE", "VERSION", "ROOTS", "AUDIT"],
                    row,
                )
            }
            Self::Audit { source, folder } => start_audit(&read(&folder)?, &source, output),
            Self::AllowList { folder } => {
                let list = register::allow_list(
                    register::Register::find(&folder.canonicalize()?)?.valid(),
                );
                output.result(&json!({"hcl": list}), || list.clone())
            }
        }
    }
}
