//! The attributes that providers fill with secrets. States alone do not tell: Terraform 1.5 marks
//! none of them, and OpenTofu none on data sources.

use std::borrow::Cow;
use std::collections::HashMap;

use statekeep_formats::entry::{Entry, Kind};
use statekeep_formats::tree::Step;

use crate::finding::Remedy;
use crate::schema::{CatalogError, catalog_from_schemas};

/// Resources that exist only to make or deliver a value. Forgetting one changes nothing real.
const CARRIERS: [&str; 16] = [
    "aws_secretsmanager_secret_version",
    "aws_ssm_parameter",
    "azurerm_key_vault_secret",
    "google_secret_manager_regional_secret_version",
    "google_secret_manager_secret_version",
    "kubernetes_secret",
    "kubernetes_secret_v1",
    "local_sensitive_file",
    "random_bytes",
    "random_id",
    "random_password",
    "random_string",
    "tls_private_key",
    "vault_generic_secret",
    "vault_kv_secret",
    "vault_kv_secret_v2",
];

pub struct Attribute {
    /// Dotted, with no list indices.
    path: Cow<'static, str>,
    remedy: Option<Remedy>,
}

/// By type, with `data.` before a data source's.
pub struct Catalog(HashMap<Cow<'static, str>, Vec<Attribute>>);

impl Catalog {
    pub fn built_in() -> Self {
        let mut catalog = Self(HashMap::new());
        for text in
            [include_str!("../catalog/providers.tsv"), include_str!("../catalog/unmarked.tsv")]
        {
            // A test reads both, so this cannot fail.
            let _ = catalog.add_lines(text, Cow::Borrowed);
        }
        catalog
    }

    /// Adds a provider's schema as JSON, or lines like those of the built-in catalog.
    pub fn add(&mut self, text: &str) -> Result<(), CatalogError> {
        let lines = if text.trim_start().starts_with('{') {
            catalog_from_schemas(text)?
        } else {
            text.into()
        };
        self.add_lines(&lines, |field| field.to_owned().into())
    }

    fn add_lines<'t>(
        &mut self,
        text: &'t str,
        keep: fn(&'t str) -> Cow<'static, str>,
    ) -> Result<(), CatalogError> {
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.starts_with('#')) {
            let (resource_type, path, remedy) = match line.split_whitespace().collect::<Vec<_>>()[..]
            {
                [] => continue,
                [name, path] => (name, path, None),
                [name, path, "write-only"] => (name, path, Some(Remedy::WriteOnly)),
                [name, path, "ephemeral"] => (name, path, Some(Remedy::Ephemeral)),
                [name, path, "computed"] => (name, path, Some(Remedy::Rotate)),
                _ => return Err(CatalogError::Line(number)),
            };
            self.0
                .entry(keep(resource_type))
                .or_default()
                .push(Attribute { path: keep(path), remedy });
        }
        Ok(())
    }

    pub(crate) fn attributes(&self, entry: &Entry) -> &[Attribute] {
        let found = match entry.kind {
            // Schemas often forget on a data source what they mark on its resource.
            Kind::Data => self
                .0
                .get(&*format!("data.{}", entry.resource_type))
                .or(self.0.get(&*entry.resource_type)),
            _ => self.0.get(&*entry.resource_type),
        };
        found.map_or(&[], Vec::as_slice)
    }

    /// The secret attributes of a type, which for a data source starts with `data.`. `Rotate` stands
    /// for one that the provider fills in.
    pub fn secrets_of(&self, name: &str) -> impl Iterator<Item = (&str, Remedy)> + use<'_> {
        self.0
            .get(name)
            .into_iter()
            .flatten()
            .map(|it| (&*it.path, it.remedy.unwrap_or(Remedy::None)))
    }

    pub fn lists(&self, entry: &Entry) -> bool {
        !self.attributes(entry).is_empty()
    }

    pub fn is_carrier(entry: &Entry) -> bool {
        entry.kind == Kind::Managed && CARRIERS.contains(&&*entry.resource_type)
    }

    pub(crate) fn remedy(&self, entry: &Entry, path: &[Step]) -> Remedy {
        let listed = self
            .attributes(entry)
            .iter()
            .find(|listed| (1..=path.len()).any(|end| listed.is_at(&path[..end])));
        match (listed.map(|listed| listed.remedy), Self::is_carrier(entry)) {
            (Some(Some(remedy @ (Remedy::WriteOnly | Remedy::Ephemeral))), _) => remedy,
            (_, true) => Remedy::Forget,
            (Some(None), _) => Remedy::None,
            _ => Remedy::Rotate,
        }
    }
}

impl Attribute {
    pub fn is_at(&self, path: &[Step]) -> bool {
        // Before Terraform 0.12, an index is a key of digits.
        let keys = path
            .iter()
            .filter_map(|step| step.key())
            .filter(|key| !key.bytes().all(|b| b.is_ascii_digit()));
        keys.eq(self.path.split('.'))
    }

    /// Whether both lie under one top-level attribute.
    pub fn shares_its_top_with(&self, path: &str) -> bool {
        self.path.split('.').next() == path.split(['.', '[']).next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_files_are_well_formed_and_cover_seven_providers() {
        let mut catalog = Catalog(HashMap::new());
        catalog.add(include_str!("../catalog/providers.tsv")).unwrap();
        catalog.add(include_str!("../catalog/unmarked.tsv")).unwrap();
        for provider in ["aws", "azurerm", "google", "kubernetes", "local", "random", "tls"] {
            assert!(catalog.0.keys().any(|name| name.starts_with(provider)), "{provider}");
        }
        assert!(matches!(catalog.add("a\tb\nc"), Err(CatalogError::Line(2))));
    }
}
