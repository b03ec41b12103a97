//! Files that are made while planning, and that the apply needs byte for byte.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, bail, ensure};
use statekeep_api::words::size;
use statekeep_check::project::{FILE_NAME, Target};
use statekeep_formats::plan::notes::{Attachment, MOST_ATTACHED_BYTES, MOST_ATTACHMENTS};
use tempfile::TempPath;
use walkdir::WalkDir;

use super::{Checkout, git, normal, tree};

/// Nothing that a plan makes and an apply needs lies in these.
const NOT_SEARCHED: [&str; 4] =
    [".git", "node_modules", ".terragrunt-cache", ".terraform/providers"];

const CLIENT_FILES: [&str; 9] = [
    ".tf",
    ".tofu",
    ".tfvars",
    ".hcl",
    ".tfrc",
    ".terraformrc",
    "terraform.rc",
    ".tofurc",
    ".tfstate",
];
const CLIENT_FOLDERS: [&str; 3] = ["terraform.d", ".terraform.d", ".terragrunt-cache"];
/// No tool runs one of these just because it is there, as `make` does a makefile.
const ARCHIVES: [&str; 9] = [".zip", ".jar", ".war", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst"];
/// As a glob matches on disk.
const STRICT: glob::MatchOptions = glob::MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

fn is_archive(name: &str) -> bool {
    ARCHIVES.iter().any(|ending| name.to_lowercase().ends_with(ending))
}

/// Takes the attachments out again, so that no later root's apply finds them.
#[derive(Default)]
pub struct Restored(Vec<(PathBuf, Option<TempPath>)>);

impl Drop for Restored {
    fn drop(&mut self) {
        while let Some((file, earlier)) = self.0.pop() {
            if earlier.is_none_or(|earlier| earlier.persist(&file).is_err()) {
                let _ = fs::remove_file(file);
            }
        }
    }
}

impl Checkout {
    /// Globs for the archives among `written` that lie in downloaded modules, which an apply deletes.
    pub fn archives_in_downloads(&self, written: &[String]) -> Vec<String> {
        let modules = self.data_folder(&self.root).join("modules");
        let is_there = |name: &&String| normal(&self.root.join(name)).starts_with(&modules);
        let archives = written.iter().filter(is_there).filter(|name| is_archive(name));
        archives.map(|name| glob::Pattern::escape(name)).collect()
    }

    /// The way from the root to `file`.
    pub(super) fn relative(&self, file: &Path) -> String {
        let way = self
            .root
            .ancestors()
            .enumerate()
            .find_map(|(up, folder)| Some((up, file.strip_prefix(folder).ok()?)));
        way.map(|(up, rest)| "../".repeat(up) + &rest.to_string_lossy()).unwrap_or_default()
    }

    /// Where an attachment belongs. A link on the way could lead anywhere.
    fn place_of(&self, name: &Path) -> anyhow::Result<PathBuf> {
        let file = normal(&self.root.join(name));
        let shown = name.display();
        let inside = file
            .strip_prefix(&self.top)
            .ok()
            .filter(|rest| !rest.iter().any(|part| part.eq_ignore_ascii_case(".git")));
        ensure!(
            inside.is_some(),
            "the attachment {shown} is outside the checkout; have it made inside"
        );
        let mut way = file.ancestors().take_while(|it| *it != self.top);
        ensure!(
            !way.any(Path::is_symlink),
            "the attachment {shown} is a link, or lies behind one; attach the file itself"
        );
        Ok(file)
    }

    fn tracked(&self, files: &BTreeSet<PathBuf>) -> anyhow::Result<BTreeSet<PathBuf>> {
        if !self.is_git || files.is_empty() {
            return Ok(BTreeSet::new());
        }
        Ok(git::run(&self.top, "ls-files -z --recurse-submodules --", files)?
            .iter()
            .map(|name| self.top.join(name))
            .collect())
    }

    /// The files that match, or lie in a folder that does, apart from those that Git carries.
    pub fn collect(
        &self,
        globs: &[String],
        must_match: &[String],
    ) -> anyhow::Result<Vec<Attachment>> {
        let mut files = BTreeSet::new();
        for pattern in globs {
            let rooted =
                Path::new(&glob::Pattern::escape(&self.root.to_string_lossy())).join(pattern);
            let matches = glob::glob(&rooted.to_string_lossy())
                .with_context(|| format!("{pattern} is not a glob"))?;
            let matches = matches.collect::<Result<Vec<_>, _>>()?;
            ensure!(
                !must_match.contains(pattern) || !matches.is_empty(),
                "--attach {pattern} matches no file, even after planning; correct it"
            );
            for found in matches {
                for entry in
                    WalkDir::new(self.place_of(found.strip_prefix(&self.root).unwrap_or(&found))?)
                {
                    let entry = entry?;
                    if !entry.file_type().is_dir() {
                        files.insert(self.place_of(self.relative(entry.path()).as_ref())?);
                    }
                    ensure!(
                        files.len() <= MOST_ATTACHMENTS,
                        "{pattern} brings the attachments to over {MOST_ATTACHMENTS} files; pack them into one"
                    );
                }
            }
        }
        let mut attachments = Vec::new();
        let mut left = MOST_ATTACHED_BYTES;
        for file in files.difference(&self.tracked(&files)?) {
            let name = self.relative(file);
            let found = file.metadata()?;
            ensure!(found.is_file(), "the attachment {name} is not a plain file; leave it out");
            left = left.checked_sub(found.len()).with_context(|| {
                let own = size(found.len() as i64);
                let most = size(MOST_ATTACHED_BYTES as i64);
                format!("the attachment {name} is too large: it has {own}, and a plan takes {most} in all. Keep it in an artifact store")
            })?;
            let content =
                fs::read(file).with_context(|| format!("cannot read the attachment {name}"))?;
            attachments.push(Attachment { name, executable: found.mode() & 0o100 != 0, content });
        }
        Ok(attachments)
    }

    /// The files that were written since then, and so would be missing elsewhere.
    pub fn written_since(&self, start: SystemTime) -> Vec<String> {
        let own_output: Vec<(u64, u64)> = ["/dev/stdout", "/dev/stderr"]
            .iter()
            .flat_map(fs::metadata)
            .map(|it| (it.dev(), it.ino()))
            .collect();
        let is_new = |found: fs::Metadata| {
            found.is_file()
                && found.modified().is_ok_and(|time| time > start)
                && !own_output.contains(&(found.dev(), found.ino()))
        };
        let entries = WalkDir::new(&self.top)
            .into_iter()
            .filter_entry(|it| !NOT_SEARCHED.iter().any(|name| it.path().ends_with(name)));
        let names = entries
            .flatten()
            .filter(|entry| entry.path().symlink_metadata().is_ok_and(is_new))
            .map(|entry| self.relative(entry.path()));
        names.filter(|name| !name.ends_with(".terraform/terraform.tfstate")).collect()
    }

    /// No commit has an attachment, and no review shows its content. So it may be nothing that the
    /// client reads by itself, and anything but an archive only where the project file, which is reviewed, says so.
    pub fn require_data(&self, target: &Target, attachments: &[Attachment]) -> anyhow::Result<()> {
        let data = self.data_folder(&self.root);
        let declared: Vec<_> = target
            .attach
            .iter()
            .flat_map(|it| glob::Pattern::new(&tree::watch_glob(target, it)))
            .collect();
        for Attachment { name, .. } in attachments {
            let file = self.place_of(name.as_ref())?;
            let lower = name.to_lowercase();
            let in_module =
                file.strip_prefix(data.join("modules")).is_ok_and(|it| it.iter().count() > 1);
            let is_clients = CLIENT_FILES
                .iter()
                .any(|it| lower.trim_end_matches(".json").ends_with(it))
                || Path::new(&lower).iter().any(|part| CLIENT_FOLDERS.iter().any(|it| part == *it))
                || file.starts_with(&data) && !in_module;
            ensure!(
                !is_clients,
                "the attachment {name} is a file that the client reads by itself; commit it, or leave it out"
            );

            let is_declared = file
                .ancestors()
                .any(|it| declared.iter().any(|glob| glob.matches_path_with(it, STRICT)));
            ensure!(
                is_archive(name) || is_declared,
                "the attachment {name} is no archive, so it may be code that no review shows. Commit it, or name it in the root's `attach` in {FILE_NAME}"
            );
        }
        Ok(())
    }

    /// Writes none unless all may be. One that replaced a tracked file would get round the tree.
    pub fn restore(&self, attachments: &[Attachment]) -> anyhow::Result<Restored> {
        let files = attachments
            .iter()
            .map(|it| self.place_of(it.name.as_ref()))
            .collect::<Result<Vec<_>, _>>()?;
        if let Some(file) = self.tracked(&files.iter().cloned().collect())?.first() {
            bail!(
                "an attachment would replace {}, which Git tracks; plan again",
                self.relative(file)
            );
        }
        let data = self.data_folder(&self.root);
        for (file, Attachment { name, content, .. }) in files.iter().zip(attachments) {
            ensure!(
                !file.starts_with(&data) || !file.exists() || fs::read(file)? == *content,
                "the attachment {name} would replace a file of a downloaded module; leave it out, and plan again"
            );
        }
        let mut restored = Restored::default();
        for (file, Attachment { name, executable, content }) in files.iter().zip(attachments) {
            let mut write = || -> anyhow::Result<()> {
                let folder = file.parent().unwrap_or(&self.top);
                fs::create_dir_all(folder)?;
                let mut earlier = None;
                if file.exists() {
                    let aside = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
                    fs::rename(file, earlier.insert(aside))?;
                }
                restored.0.push((file.clone(), earlier));
                let mode = PermissionsExt::from_mode(if *executable { 0o777 } else { 0o666 });
                let mut new = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
                new.write_all(content)?;
                Ok(new.persist(file).map(drop)?)
            };
            write().with_context(|| format!("cannot restore the attachment {name}"))?;
        }
        Ok(restored)
    }
}
