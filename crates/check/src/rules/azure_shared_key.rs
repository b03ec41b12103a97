use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "azure-shared-key",
    severity: Severity::Medium,
    summary: "An Azure backend uses shared keys",
    fix: "Set `use_azuread_auth` and `use_oidc`, and turn shared keys off on the account",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for root in &repository.roots {
        let Some((place, backend)) = root.complete_backend("azurerm") else { continue };
        if backend.has("access_key") || backend.has("sas_token") || !backend.has("use_azuread_auth")
        {
            found.in_root(root, place, "the backend uses the account's key, which opens every container and names nobody in the log");
        } else if backend.has("client_secret") || backend.has("client_secret_file_path") {
            found.in_root(
                root,
                place,
                "the backend signs in to Entra with a stored secret in place of OIDC",
            );
        }
    }
}
