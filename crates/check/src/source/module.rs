//! One folder of configuration, and the modules that it calls.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use statekeep_formats::hcl::{Attribute, Block};

use crate::provider_source;

#[derive(Default)]
pub struct Module {
    pub files: Vec<(PathBuf, Block)>,
    /// The folders of its local modules.
    pub calls: BTreeSet<PathBuf>,
    /// One of its files does not parse, so what it seems to lack may be there.
    pub is_partly_unread: bool,
}

pub enum Source<'s> {
    Local,
    /// `NAMESPACE/NAME/SYSTEM`, after its host unless that is a public registry.
    Registry(String),
    /// With its `ref`.
    Git(Option<&'s str>),
    Other,
}

impl<'s> Source<'s> {
    pub fn of(text: &'s str) -> Self {
        let package = text.split("//").next().unwrap_or_default();
        let is_git = ["git::", "git@", "github.com/", "bitbucket.org/", "hg::"]
            .iter()
            .any(|start| text.starts_with(start));
        if text.starts_with(['.', '/']) {
            Self::Local
        } else if is_git {
            let query = text.split_once('?').map_or("", |(_, query)| query);
            Self::Git(
                query
                    .split('&')
                    .find_map(|pair| pair.strip_prefix("ref=").or(pair.strip_prefix("rev="))),
            )
        } else if !package.contains("::")
            && !package.ends_with(':')
            && matches!(package.split('/').count(), 3 | 4)
        {
            Self::Registry(provider_source::short_source(package))
        } else {
            Self::Other
        }
    }
}

/// A `module` block's source, if it is a literal, with its line.
pub fn source_of(call: &Block) -> Option<(usize, String)> {
    let source = call.peek("source")?;
    Some((source.line, source.text().ok()?))
}

impl Module {
    pub(super) fn add(&mut self, file: PathBuf, parsed: Block) {
        let sources =
            parsed.blocks().iter().filter(|block| block.kind == "module").filter_map(source_of);
        let local = sources.filter(|(_, source)| matches!(Source::of(source), Source::Local));
        self.calls.extend(
            local.filter_map(|(_, source)| file.parent()?.join(source).canonicalize().ok()),
        );
        self.files.push((file, parsed));
    }

    pub fn blocks<'m>(&'m self, kind: &'m str) -> impl Iterator<Item = (&'m Path, &'m Block)> {
        let all = self
            .files
            .iter()
            .flat_map(|(file, parsed)| parsed.blocks().iter().map(move |block| (&**file, block)));
        all.filter(move |(_, block)| block.kind == kind)
    }

    /// A literal, or that of the local value or the variable's default that it names.
    pub fn resolve(&self, attribute: &Attribute) -> Option<String> {
        let named = || match attribute.name_path()?.split_once('.')? {
            ("local", name) => {
                self.blocks("locals").find_map(|(_, block)| block.peek(name))?.literal()
            }
            ("var", name) => self
                .blocks("variable")
                .find(|(_, block)| block.labels == [name])?
                .1
                .peek("default")?
                .literal(),
            _ => None,
        };
        attribute.literal().or_else(named)
    }
}
