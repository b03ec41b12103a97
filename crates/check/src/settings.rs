//! The project file's `check` block.

use std::path::Path;

use glob::{MatchOptions, Pattern};
use statekeep_formats::hcl::{Attribute, Block, Error};

use crate::provider_source;

#[derive(Clone, Default)]
pub struct Settings {
    /// `None` allows any, as in the next.
    providers: Option<Vec<Pattern>>,
    modules: Option<Vec<Pattern>>,
    ignores: Vec<Ignore>,
}

#[derive(Clone)]
struct Ignore {
    rule: String,
    /// The error if there is no such rule.
    if_unknown: String,
    files: Vec<Pattern>,
    reason: String,
}

const BY_SEGMENT: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

fn patterns(list: &Attribute, spell: impl Fn(&str) -> String) -> Result<Vec<Pattern>, Error> {
    list.texts()?
        .iter()
        .map(|text| Pattern::new(&spell(text)).map_err(|cause| list.error(cause.msg)))
        .collect()
}

impl Settings {
    pub(crate) fn read(mut block: Block) -> Result<Self, Error> {
        let mut settings = Self {
            providers: block
                .take_with("providers", |list| patterns(list, provider_source::short_source))?,
            modules: block.take_with("modules", |list| patterns(list, str::to_lowercase))?,
            ignores: Vec::new(),
        };
        for mut ignore in block.take_blocks("ignore") {
            let rule = ignore.take_label()?;
            let reason = ignore.require("reason")?;
            let if_unknown = ignore
                .error(format!("there is no rule {rule}; `statekeep check --rules` lists them"));
            if reason.text()?.trim().is_empty() {
                return Err(reason.error("say why this may stay"));
            }
            settings.ignores.push(Ignore {
                rule,
                if_unknown: if_unknown.to_string(),
                reason: reason.text()?,
                files: patterns(&ignore.require("files")?, str::to_owned)?,
            });
            ignore.finish()?;
        }
        block.finish().map(|()| settings)
    }

    /// The error for the first `ignore` block that names no rule.
    pub(crate) fn unknown_rule(&self, is_rule: impl Fn(&str) -> bool) -> Option<&str> {
        self.ignores.iter().find(|it| !is_rule(&it.rule)).map(|it| &*it.if_unknown)
    }

    pub(crate) fn allows_provider(&self, source: &str) -> bool {
        self.providers
            .as_ref()
            .is_none_or(|list| list.iter().any(|it| it.matches_with(source, BY_SEGMENT)))
    }

    /// Here `*` reaches across `/`, since a module's source may be any URL.
    pub(crate) fn allows_module(&self, source: &str) -> bool {
        self.modules
            .as_ref()
            .is_none_or(|list| list.iter().any(|it| it.matches(&source.to_lowercase())))
    }

    /// The sources that the lists spell out, wholly or up to a `*`.
    pub(crate) fn named_sources(&self) -> impl Iterator<Item = &str> {
        self.providers.iter().chain(&self.modules).flatten().map(Pattern::as_str)
    }

    /// `file` is relative to the project file.
    pub(crate) fn excuse(&self, rule: &str, file: &Path) -> Option<&str> {
        let fits = |it: &&Ignore| {
            it.rule == rule && it.files.iter().any(|glob| glob.matches_path_with(file, BY_SEGMENT))
        };
        self.ignores.iter().find(fits).map(|it| &*it.reason)
    }
}
