//! Azure Blob Storage, and the Resource Manager that knows the account.

use bytes::Bytes;
use http::Method;
use reqsign::azure::{DefaultSigner, RequestSigner, StaticCredentialProvider};
use reqwest::Url;
use serde_json::Value;
use statekeep_cloud::azure::{Failure, Identity, ManagedIdentity, Token, domains};
use tokio::sync::OnceCell;

use crate::Result;
use crate::fault::{Fault, Layer};
use crate::listing::{Object, Page};
use crate::settings::Settings;
use crate::web::{
    NOT_ABOUT_RIGHTS, NetworkOptions, Reply, Web, items, parse_url, text, text_in, under, with_body,
};

const BLOB_API: &str = "2023-11-03";
pub const STORAGE_API: &str = "2025-01-01";

pub struct Azure {
    pub settings: Settings,
    pub account: String,
    pub container: String,
    /// The state's own, with its workspace; from a URL, perhaps a prefix.
    pub key: String,
    /// The container's.
    pub url: Url,
    pub web: Web,
    /// With how it signs in.
    signer: OnceCell<(DefaultSigner, String)>,
    management_token: OnceCell<String>,
}

fn not_signed_in(failure: Failure) -> Fault {
    let next = match failure {
        Failure::Unreachable(error) => match error.url().cloned() {
            Some(url) => return crate::web::unreachable(&url, error),
            None => return Layer::Identity.fault(error.to_string(), "Try again"),
        },
        Failure::Settings(_) => "Correct the ARM_ or AZURE_ settings",
        Failure::NoCredential(_) => {
            "Run `az login`, or set ARM_CLIENT_ID and ARM_TENANT_ID with ARM_USE_OIDC, or set ARM_USE_MSI"
        }
        Failure::Refused { .. } => {
            "Check the tenant, the client, and its federated credential's subject. More rights will not help"
        }
    };
    Layer::Identity.fault(failure.to_string(), next)
}

impl Azure {
    async fn token(&self, resource: &str) -> Result<Token> {
        let Self { settings, web, .. } = self;
        // A backend block is diagnosed as Terraform would use it.
        let managed =
            if settings.are_from_url { ManagedIdentity::AfterCli } else { ManagedIdentity::Never };
        let identity =
            Identity::new(settings.for_cloud(), managed, &|url| Ok(web.client(url).clone()));
        identity.map_err(not_signed_in)?.token(resource).await.map_err(not_signed_in)
    }
    pub fn open(mut settings: Settings, network: &NetworkOptions) -> Result<Self> {
        let account = settings.require(&["storage_account_name"])?;
        let container = settings.require(&["container_name"])?;
        let connection = settings
            .first(&["AZURE_STORAGE_CONNECTION_STRING"])
            .filter(|it| it.split(';').any(|part| part == format!("AccountName={account}")));
        for (name, value) in
            connection.iter().flat_map(|it| it.split(';')).filter_map(|part| part.split_once('='))
        {
            let own = [
                ("BlobEndpoint", "endpoint"),
                ("AccountKey", "access_key"),
                ("SharedAccessSignature", "sas_token"),
            ];
            own.iter().filter(|(it, _)| *it == name).for_each(|(_, it)| {
                _ = settings.values.entry(it.to_string()).or_insert(value.into())
            });
        }
        let key = settings.key()?
            + &settings.workspace().map(|name| format!("env:{name}")).unwrap_or_default();
        let custom = settings
            .first(&["endpoint"])
            .filter(|_| settings.are_from_url || connection.is_some())
            .or(settings.first(&["AZURE_STORAGE_SERVICE_ENDPOINT"]));
        let endpoint = parse_url(
            &custom.unwrap_or(format!(
                "https://{account}.blob.{}",
                domains(settings.for_cloud()).storage
            )),
            "the account's address",
        )?;
        let url = under(&endpoint, &container, &[]);
        let web = Web::new(network, Web::ca_file(None)?, true)?;
        Ok(Self {
            settings,
            account,
            container,
            key,
            url,
            web,
            signer: OnceCell::new(),
            management_token: OnceCell::new(),
        })
    }

    /// As the backend chooses: a key or SAS if one is given, Entra if asked for, and else the
    /// account's key, fetched.
    pub async fn signer(&self) -> Result<&(DefaultSigner, String)> {
        let Self { settings, account, .. } = self;
        let sign_in = async || {
            let (credential, how) = if let Some(key) =
                settings.first(&["access_key", "ARM_ACCESS_KEY", "AZURE_STORAGE_KEY"])
            {
                (
                    StaticCredentialProvider::new_shared_key(account, &key),
                    "the account's key".into(),
                )
            } else if let Some(token) =
                settings.first(&["sas_token", "ARM_SAS_TOKEN", "AZURE_STORAGE_SAS_TOKEN"])
            {
                (
                    StaticCredentialProvider::new_sas_token(token.trim_start_matches('?')),
                    "a SAS token".into(),
                )
            } else if settings.are_from_url
                || settings.is_on(&["use_azuread_auth", "ARM_USE_AZUREAD"])
            {
                let Token { secret, how } = self.token("https://storage.azure.com").await?;
                (StaticCredentialProvider::new_bearer_token(&secret), format!("Entra, by {how}"))
            } else {
                let keys = self
                    .manage(
                        Method::POST,
                        &format!("{}/listKeys", self.resource_id().await?),
                        STORAGE_API,
                    )
                    .await?;
                (
                    StaticCredentialProvider::new_shared_key(
                        account,
                        text(&keys["keys"][0]["value"]),
                    ),
                    "the account's key, which it fetched".into(),
                )
            };
            Ok((
                reqsign::Signer::new(reqsign::default_context(), credential, RequestSigner::new()),
                how,
            ))
        };
        self.signer.get_or_try_init(sign_in).await
    }

    /// With an empty `blob`, it asks the container.
    pub async fn request(
        &self,
        blob: &str,
        query: &[(&str, &str)],
        range: Option<&str>,
    ) -> Result<Reply> {
        let request = self.web.get(under(&self.url, blob, query)).header("x-ms-version", BLOB_API);
        self.web
            .send_signed(
                &self.signer().await?.0,
                range.into_iter().fold(request, |it, range| it.header("x-ms-range", range)),
            )
            .await
    }

    pub(crate) async fn put(
        &self,
        blob: &str,
        query: &[(&str, &str)],
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> Result<Reply> {
        let request = self
            .web
            .request(Method::PUT, under(&self.url, blob, query))
            .header("x-ms-version", BLOB_API);
        self.web.send_signed(&self.signer().await?.0, with_body(request, headers, body)).await
    }

    pub fn accept(reply: Reply) -> Result<Reply> {
        if reply.is_ok() { Ok(reply) } else { Err(refusal(&reply)) }
    }

    pub(crate) async fn list(&self, prefix: &str, after: &[(String, String)]) -> Result<Page> {
        let query = [
            ("restype", "container"),
            ("comp", "list"),
            ("include", "snapshots,versions"),
            ("prefix", prefix),
        ];
        let query = query
            .into_iter()
            .chain(after.iter().map(|(name, value)| (&**name, &**value)))
            .filter(|(_, value)| !value.is_empty());
        let reply = Self::accept(self.request("", &query.collect::<Vec<_>>(), None).await?)?;
        let document = reply.xml()?;
        let object = |it: roxmltree::Node| {
            let is_current = text_in(it, "IsCurrentVersion") == "true";
            let version =
                [("snapshot", text_in(it, "Snapshot")), ("versionid", text_in(it, "VersionId"))]
                    .into_iter()
                    .find(|(_, id)| !id.is_empty() && !is_current);
            Object {
                name: text_in(it, "Name"),
                version,
                size: text_in(it, "Content-Length").parse().unwrap_or(u64::MAX),
                id: text_in(it, "Etag"),
                modified: jiff::fmt::rfc2822::DateTimeParser::new()
                    .parse_timestamp(text_in(it, "Last-Modified"))
                    .ok()
                    .map(|time| time.as_microsecond().into()),
                is_marker: false,
            }
        };
        let next = Some(text_in(document.root(), "NextMarker"))
            .filter(|it| !it.is_empty())
            .map(|marker| vec![("marker".into(), marker)]);
        Ok(Page {
            objects: document
                .descendants()
                .filter(|it| it.has_tag_name("Blob"))
                .map(object)
                .collect(),
            next,
        })
    }

    /// Asks the Resource Manager, and gathers every page of a list under `value`.
    pub async fn manage(&self, method: Method, id: &str, api: &str) -> Result<Value> {
        let usual = format!("https://{}", domains(self.settings.for_cloud()).management);
        let base = parse_url(
            &self.settings.first(&["ARM_RESOURCE_MANAGER_ENDPOINT"]).unwrap_or(usual.clone()),
            "the Resource Manager's address",
        )?;
        let token = self
            .management_token
            .get_or_try_init(async || self.token(&usual).await.map(|it| it.secret))
            .await?;
        let mut next = Some(under(&base, id.trim_start_matches('/'), &[("api-version", api)]));
        let mut all = Value::Null;
        while let Some(url) = next.take() {
            let reply = self
                .web
                .send(
                    self.web
                        .request(method.clone(), url.clone())
                        .bearer_auth(token)
                        .header("content-length", 0),
                )
                .await?;
            let page = reply.json();
            let said = format!(
                "the Resource Manager answers {} {}",
                reply.status,
                text(&page["error"]["code"])
            );
            match reply.status {
                200 => {}
                401 => return Err(Layer::Identity.fault(said, "Check the tenant, and sign in again")),
                403 => return Err(Layer::Permission.fault(said, "Reading settings takes Reader on the account. For the state, use `use_azuread_auth` in place of a right to list keys")),
                404 => return Err(Layer::Config.fault(said, "Correct the subscription, the resource group or the account")),
                _ => return Err(reply.odd()),
            }
            // The token goes to no other host.
            next = page["nextLink"]
                .as_str()
                .map(|link| {
                    Url::parse(link)
                        .ok()
                        .filter(|it| it.origin() == base.origin() && *it != url)
                        .ok_or_else(|| reply.odd())
                })
                .transpose()?;
            match all.get_mut("value").and_then(Value::as_array_mut) {
                Some(earlier) => earlier.extend(items(&page["value"]).cloned()),
                None => all = page,
            }
        }
        Ok(all)
    }

    pub async fn resource_id(&self) -> Result<String> {
        let subscription = format!(
            "/subscriptions/{}",
            self.settings.require(&[
                "subscription_id",
                "ARM_SUBSCRIPTION_ID",
                "AZURE_SUBSCRIPTION_ID"
            ])?
        );
        if let Some(group) = self.settings.first(&["resource_group_name"]) {
            return Ok(format!(
                "{subscription}/resourceGroups/{group}/providers/Microsoft.Storage/storageAccounts/{}",
                self.account
            ));
        }
        let all = self
            .manage(
                Method::GET,
                &format!("{subscription}/providers/Microsoft.Storage/storageAccounts"),
                STORAGE_API,
            )
            .await?;
        let found = items(&all["value"])
            .find(|it| it["name"] == *self.account)
            .map(|it| text(&it["id"]).to_owned());
        found.ok_or_else(|| {
            Layer::Config.fault(
                format!("the subscription shows no account {}", self.account),
                "Correct it, or grant Reader on the account",
            )
        })
    }
}

fn refusal(reply: &Reply) -> Fault {
    let code = Some(reply.header("x-ms-error-code").to_owned())
        .filter(|it| !it.is_empty())
        .unwrap_or(reply.element("Code"));
    let said = format!("the account answers {} {code}", reply.status);
    // The emulator uses the firewall's code for a wrong signature.
    let is_about_signature = reply.element("Message").contains("signature");
    match &*code {
        "AuthorizationFailure" | "AuthorizationSourceIPMismatch" if !is_about_signature => Layer::Tcp.fault(
            format!("{said}, which is how its firewall turns a network away"),
            format!("Come through its private endpoint, or from an allowed network. {NOT_ABOUT_RIGHTS}"),
        ),
        "AuthorizationPermissionMismatch" => Layer::Permission.fault(said, "Grant Storage Blob Data Contributor on this container alone; Owner and Contributor do not include it"),
        "KeyBasedAuthenticationNotPermitted" => Layer::Identity.fault(said, "Shared keys are off, as they should be; set `use_azuread_auth = true`"),
        "ContainerNotFound" | "ResourceNotFound" | "InvalidResourceName" => Layer::Config.fault(said, "Correct the container's name"),
        "" if reply.status == 403 => Layer::Tcp.fault("the answer is a 403 that is not Azure's", format!("A proxy or firewall is in the way. {NOT_ABOUT_RIGHTS}")),
        _ if matches!(reply.status, 401 | 403) => Layer::Identity.fault(said, "The credential is wrong, has expired or is another tenant's. More rights will not help"),
        _ => reply.odd(),
    }
}
