//! A token from Entra, by the settings that the azurerm backend reads.

use http::Method;

use crate::Result;
use crate::fault::Layer;
use crate::settings::Settings;
use crate::web::{Web, parse_url, text, under};

const ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// The CI job's or the pod's own token.
async fn federated(settings: &Settings, web: &Web) -> Result<Option<String>> {
    if let Some(file) = settings.first(&[
        "oidc_token_file_path",
        "ARM_OIDC_TOKEN_FILE_PATH",
        "AZURE_FEDERATED_TOKEN_FILE",
    ]) {
        let token = std::fs::read_to_string(&file).map_err(|cause| {
            Layer::Identity.fault(format!("{file}: {cause}"), "Correct the token file's name")
        })?;
        return Ok(Some(token.trim().into()));
    }
    let github = settings
        .first(&["ACTIONS_ID_TOKEN_REQUEST_URL"])
        .zip(settings.first(&["ACTIONS_ID_TOKEN_REQUEST_TOKEN"]));
    let Some((url, bearer)) = github.filter(|_| settings.is_on(&["use_oidc", "ARM_USE_OIDC"]))
    else {
        return Ok(settings.first(&["oidc_token", "ARM_OIDC_TOKEN"]));
    };
    let request = web
        .get(parse_url(&url, "GitHub's token service")?)
        .query(&[("audience", "api://AzureADTokenExchange")]);
    let token =
        web.send(request.bearer_auth(bearer)).await?.json()["value"].as_str().map(String::from);
    token.map(Some).ok_or_else(|| {
        Layer::Identity.fault("GitHub gives this job no token", "Give it `id-token: write`")
    })
}

async fn from_cli(settings: &Settings, web: &Web, resource: &str) -> Result<String> {
    let none = || {
        Layer::Identity.fault(
            "there is no Azure credential",
            "Run `az login`, or set ARM_CLIENT_ID and ARM_TENANT_ID with ARM_USE_OIDC",
        )
    };
    if settings.first(&["use_cli", "ARM_USE_CLI"]).is_some_and(|it| it == "false") {
        return Err(none());
    }
    let mut command = tokio::process::Command::from(statekeep_api::child::command("az"));
    command
        .args([
            "account",
            "get-access-token",
            "--output=tsv",
            "--query=accessToken",
            "--resource",
            resource,
        ])
        .kill_on_drop(true);
    let output = tokio::time::timeout(web.network.timeout, command.output())
        .await
        .ok()
        .and_then(std::io::Result::ok);
    output
        .filter(|it| it.status.success())
        .map(|it| String::from_utf8_lossy(&it.stdout).trim().into())
        .ok_or_else(none)
}

/// With how it was got.
pub async fn token(
    settings: &Settings,
    web: &Web,
    resource: &str,
) -> Result<(String, &'static str)> {
    let client = settings.first(&["client_id", "ARM_CLIENT_ID", "AZURE_CLIENT_ID"]);
    let application =
        client.zip(settings.first(&["tenant_id", "ARM_TENANT_ID", "AZURE_TENANT_ID"]));
    let proof = match settings.first(&["client_secret", "ARM_CLIENT_SECRET", "AZURE_CLIENT_SECRET"])
    {
        _ if application.is_none() => None,
        Some(secret) => Some((vec![("client_secret", secret)], "a client secret")),
        None => federated(settings, web).await?.map(|it| {
            (vec![("client_assertion_type", ASSERTION.into()), ("client_assertion", it)], "OIDC")
        }),
    };
    let Some(((client, tenant), (mut form, how))) = application.zip(proof) else {
        return from_cli(settings, web, resource)
            .await
            .map(|token| (token, "the Azure CLI's login"));
    };
    form.extend([
        ("grant_type", "client_credentials".into()),
        ("client_id", client),
        ("scope", format!("{resource}/.default")),
    ]);
    let authority = settings
        .first(&["AZURE_AUTHORITY_HOST"])
        .unwrap_or(format!("https://{}", super::cloud(settings)[1]));
    let url = under(
        &parse_url(&authority, "Entra's address")?,
        &format!("{tenant}/oauth2/v2.0/token"),
        &[],
    );
    let reply = web.send(web.request(Method::POST, url).form(&form)).await?.json();
    let code = text(&reply["error_description"]).split(':').next().unwrap_or_default();
    let refused = || {
        Layer::Identity.fault(format!("Entra refuses {how}: {code}"), "Check the tenant, the client, and its federated credential's subject. More rights will not help")
    };
    reply["access_token"].as_str().map(|token| (token.into(), how)).ok_or_else(refused)
}
