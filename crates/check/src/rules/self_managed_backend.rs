use super::Rule;
use super::found::{Found, Severity};
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "self-managed-backend",
    severity: Severity::Medium,
    summary: "A stack manages its own backend",
    fix: "Move the storage to a bootstrap stack whose state is elsewhere",
    check,
};

/// A resource's type and naming attribute, and the backend's kind and setting that would name it.
const STORAGE: [(&str, &str, &str, &str); 5] = [
    ("aws_s3_bucket", "bucket", "s3", "bucket"),
    ("aws_dynamodb_table", "name", "s3", "dynamodb_table"),
    ("aws_kms_alias", "name", "s3", "kms_key_id"),
    ("azurerm_storage_account", "name", "azurerm", "storage_account_name"),
    ("google_storage_bucket", "name", "gcs", "bucket"),
];

fn check(repository: &Repository, found: &mut Found) {
    for root in &repository.roots {
        let Some(backend) = &root.backend else { continue };
        for module in repository.modules_of(root) {
            for (file, block) in module.blocks("resource") {
                let is_its =
                    |(kind, attribute, backend_kind, setting): &(&str, &str, &str, &str)| {
                        let is_alike = block.labels.first().is_some_and(|it| it == kind)
                            && backend.kind == *backend_kind;
                        is_alike
                            && block
                                .peek(attribute)
                                .and_then(|it| module.resolve(it))
                                .is_some_and(|name| Some(&*name) == backend.get(setting))
                    };
                if STORAGE.iter().any(is_its) {
                    found.in_root(
                        root,
                        at(file, block.line),
                        format!("{} holds this stack's own state", block.labels.join(".")),
                    );
                }
            }
        }
    }
}
