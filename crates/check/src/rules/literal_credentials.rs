use statekeep_formats::hcl::Attribute;

use super::Rule;
use super::found::{Found, Severity};
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "literal-credentials",
    severity: Severity::High,
    summary: "A credential is written in the code",
    fix: "Rotate it, and pass the new one in the environment or use OIDC",
    check,
};

const SECRETS: [&str; 13] = [
    "secret_key",
    "token",
    "password",
    "client_secret",
    "client_certificate_password",
    "sas_token",
    "oidc_token",
    "access_token",
    "sse_customer_key",
    "encryption_key",
    "client_private_key_pem",
    "api_token",
    "api_key",
];

/// What people give a provider that insists on a credential which it will not use.
fn is_stand_in(value: &str) -> bool {
    ["", "test", "mock", "dummy", "fake", "unused"].contains(&value) || value.starts_with("mock_")
}

fn is_secret(kind: &str, setting: &Attribute) -> bool {
    let Some(value) = setting.literal().filter(|value| !is_stand_in(value)) else { return false };
    let has_password = || {
        value
            .split_once("://")
            .and_then(|(_, rest)| rest.split('/').next()?.split_once('@'))
            .is_some_and(|(user, _)| user.contains(':'))
    };
    match setting.name() {
        "credentials" => value.contains("private_key"),
        "conn_str" if value.contains("password=") => true,
        "access_key" => kind == "azurerm",
        name => SECRETS.contains(&name) || has_password(),
    }
}

fn check(repository: &Repository, found: &mut Found) {
    let mut look = |file, what: &str, kind: &str, settings: &[Attribute]| {
        for setting in settings.iter().filter(|setting| is_secret(kind, setting)) {
            found.at(
                at(file, setting.line),
                format!("`{}` of {what} is a literal credential", setting.name()),
            );
        }
    };
    for (file, settings) in repository.blocks("terraform") {
        for block in
            settings.blocks().iter().filter(|it| it.kind == "backend" || it.kind == "cloud")
        {
            look(file, "the backend", &block.labels.concat(), block.attributes());
        }
    }
    for (file, block) in repository.blocks("provider") {
        for block in [block].into_iter().chain(block.blocks()) {
            look(file, "the provider", "", block.attributes());
        }
    }
    for (file, source) in
        repository.blocks("module").filter_map(|(file, it)| Some((file, it.peek("source")?)))
    {
        look(file, "the module", "", std::slice::from_ref(source));
    }
    for (file, block) in repository
        .blocks("data")
        .filter(|(_, it)| it.labels.contains(&"terraform_remote_state".into()))
    {
        let kind = block.peek("backend").and_then(Attribute::literal).unwrap_or_default();
        look(
            file,
            "the remote state",
            &kind,
            &block.peek("config").and_then(|it| it.members().ok()).unwrap_or_default(),
        );
    }
}
