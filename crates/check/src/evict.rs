//! The edit that takes resources out of a module's code without destroying them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use statekeep_formats::hcl::Block;

use crate::files::configuration_files;
use crate::{FileError, read_hcl, read_text};

pub struct Module {
    /// Those in HCL; JSON is neither edited nor searched, and the plan shows what that misses.
    files: Vec<(PathBuf, String, Block)>,
}

pub struct Edit {
    pub file: PathBuf,
    pub text: String,
    /// Each resource taken out, as `TYPE.NAME`, with the line on which it began.
    pub resources: Vec<(String, usize)>,
}

pub struct Reference {
    pub file: PathBuf,
    pub line: usize,
    pub resource: String,
}

/// Without `lifecycle`, Terraform would destroy the object.
pub fn removed_block(resource: &str) -> String {
    format!("removed {{\n  from = {resource}\n\n  lifecycle {{\n    destroy = false\n  }}\n}}")
}

fn declared_resource(block: &Block) -> Option<String> {
    (block.kind == "resource").then(|| block.labels.join("."))
}

impl Module {
    pub fn read(folder: &Path, tofu_files: bool) -> Result<Self, FileError> {
        let mut files = Vec::new();
        for (_, file) in configuration_files(folder, tofu_files)? {
            if file.extension().is_none_or(|ending| ending != "json") {
                let text = read_text(&file)?;
                let parsed = read_hcl(&file, &text, Ok)?;
                files.push((file, text, parsed));
            }
        }
        Ok(Self { files })
    }

    /// The folder of the module that these calls lead to; `None` unless each is a local one.
    pub fn locate(
        root: &Path,
        calls: &[&str],
        tofu_files: bool,
    ) -> Result<Option<PathBuf>, FileError> {
        let mut folder = root.to_owned();
        for name in calls {
            let module = Self::read(&folder, tofu_files)?;
            let mut blocks = module.files.iter().flat_map(|(_, _, file)| file.blocks());
            let call = blocks.find(|block| block.kind == "module" && block.labels == [*name]);
            let source = call.and_then(|call| call.peek("source")?.text().ok());
            let Some(source) =
                source.filter(|source| source.starts_with("./") || source.starts_with("../"))
            else {
                return Ok(None);
            };
            folder.push(source);
        }
        folder.canonicalize().map(Some).map_err(|error| FileError::new(&folder, error))
    }

    /// What the rest of the module says about these resources.
    pub fn references_to(&self, resources: &BTreeSet<String>) -> Vec<Reference> {
        let stays = |block: &&Block| {
            block.kind != "removed"
                && declared_resource(block).is_none_or(|name| !resources.contains(&name))
        };
        let mut found = Vec::new();
        for (file, _, parsed) in &self.files {
            let references: BTreeSet<_> =
                parsed.blocks().iter().filter(stays).flat_map(Block::references).collect();
            let broken = references.into_iter().filter(|(_, name)| resources.contains(name));
            found.extend(broken.map(|(line, resource)| Reference {
                file: file.clone(),
                line,
                resource,
            }));
        }
        found
    }

    /// Takes the resources' blocks out, and puts `removed` blocks in their place if asked.
    pub fn without(&self, resources: &BTreeSet<String>, removed_blocks: bool) -> Vec<Edit> {
        let mut edits = Vec::new();
        for (file, original, parsed) in &self.files {
            let newline = if original.contains("\r\n") { "\r\n" } else { "\n" };
            let mut edit = Edit { file: file.clone(), text: String::new(), resources: Vec::new() };
            let mut rest = 0;
            for block in parsed.blocks() {
                let Some(resource) =
                    declared_resource(block).filter(|name| resources.contains(name))
                else {
                    continue;
                };
                edit.text += &original[rest..block.span.start];
                rest = block.span.end;
                if removed_blocks {
                    edit.text += &removed_block(&resource).replace('\n', newline);
                } else {
                    rest = original.len() - original[rest..].trim_start_matches(['\r', '\n']).len();
                }
                edit.resources.push((resource, block.line));
            }
            edit.text += &original[rest..];
            edits.extend((!edit.resources.is_empty()).then_some(edit));
        }
        edits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: &str = "# keep\nresource \"t\" \"gone\" {\n  x = t.also.id\n}\n\nresource \"t\" \"also\" {}\n\n\
        output \"o\" {\n  value = <<EOT\n${t.gone[0].id} t.also\nEOT\n}\n";

    #[test]
    fn only_the_chosen_blocks_change_and_what_needs_them_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let resources = ["t.gone", "t.also"].map(String::from).into();
        for newline in ["\n", "\r\n"] {
            std::fs::write(folder.path().join("main.tf"), CODE.replace('\n', newline)).unwrap();
            let module = Module::read(folder.path(), false).unwrap();
            let broken: Vec<_> = module
                .references_to(&resources)
                .into_iter()
                .map(|it| (it.line, it.resource))
                .collect();
            assert_eq!(broken, [(9, "t.gone".into())]);

            let output = &CODE[CODE.find("output").unwrap()..];
            let replaced = format!(
                "# keep\n{}\n\n{}\n\n{output}",
                removed_block("t.gone"),
                removed_block("t.also")
            );
            for (removed_blocks, expected) in
                [(true, replaced), (false, format!("# keep\n{output}"))]
            {
                assert_eq!(
                    module.without(&resources, removed_blocks)[0].text,
                    expected.replace('\n', newline)
                );
            }
        }
    }
}
