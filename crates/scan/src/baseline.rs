//! Findings that a team has looked at and accepted, each with its reason.

use std::collections::HashMap;

use statekeep_formats::hcl;

use crate::finding::Finding;

pub struct Acceptance {
    pub address: String,
    /// Covers what lies under it too.
    attribute: String,
    /// Only in files whose name ends like this.
    file: Option<String>,
    pub reason: String,
    pub line: usize,
}

/// By address.
#[derive(Default)]
pub struct Baseline(HashMap<String, Vec<Acceptance>>);

impl Baseline {
    pub fn parse(text: &str) -> Result<Self, hcl::Error> {
        let mut file = hcl::parse(text)?;
        let mut baseline = Self::default();
        for mut block in file.take_blocks("accept") {
            let acceptance = Acceptance {
                address: block.require("address")?.text()?,
                attribute: block.require("attribute")?.text()?,
                file: block.take("file").map(|file| file.text()).transpose()?,
                reason: block.require("reason")?.text()?,
                line: block.line,
            };
            if acceptance.reason.trim().is_empty() {
                return Err(block.error("say in `reason` why this secret may stay"));
            }
            block.finish()?;
            baseline.0.entry(acceptance.address.clone()).or_default().push(acceptance);
        }
        file.finish().map(|()| baseline)
    }

    pub fn accepts(&self, finding: &Finding) -> Option<&Acceptance> {
        self.0.get(&finding.address)?.iter().find(|accepted| {
            let under = finding.attribute.strip_prefix(&accepted.attribute);
            let in_file = |end: &String| {
                finding.file.as_ref().is_some_and(|file| std::path::Path::new(file).ends_with(end))
            };
            under.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
                && accepted.file.as_ref().is_none_or(in_file)
        })
    }

    pub fn acceptances(&self) -> impl Iterator<Item = &Acceptance> {
        self.0.values().flatten()
    }
}
