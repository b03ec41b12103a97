//! Google Cloud Storage, through its JSON API.

use bytes::Bytes;
use http::Method;
use reqsign::google::DefaultSigner;
use reqwest::{RequestBuilder, Url};
use serde_json::Value;
use statekeep_cloud::google;

use crate::Result;
use crate::fault::Layer;
use crate::listing::{Object, Page};
use crate::settings::Settings;
use crate::web::{
    NOT_ABOUT_RIGHTS, NetworkOptions, Reply, Web, encode, items, parse_url, text, under, with_body,
};

pub struct Gcs {
    pub bucket: String,
    pub prefix: String,
    /// The state's own.
    pub key: String,
    /// The bucket's.
    pub url: Url,
    pub web: Web,
    /// An emulator takes no credentials.
    signer: Option<DefaultSigner>,
}

impl Gcs {
    pub fn open(settings: Settings, network: &NetworkOptions) -> Result<Self> {
        let bucket = settings.require(&["bucket"])?;
        let prefix = settings.first(&["prefix"]).unwrap_or_default();
        let key = match prefix.ends_with(".tfstate") && settings.are_from_url {
            true => prefix.clone(),
            false => format!(
                "{}/{}.tfstate",
                prefix.trim_matches('/'),
                settings.workspace().unwrap_or("default".into())
            )
            .trim_start_matches('/')
            .into(),
        };
        let emulator = settings.first(&["STORAGE_EMULATOR_HOST"]).map(|host| {
            format!("{}{host}/storage/v1", if host.contains("://") { "" } else { "http://" })
        });
        let custom = settings.first(&[
            "storage_custom_endpoint",
            "GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT",
            "GOOGLE_STORAGE_CUSTOM_ENDPOINT",
        ]);
        let endpoint = parse_url(
            &custom
                .or(emulator.clone())
                .unwrap_or("https://storage.googleapis.com/storage/v1".into()),
            "the endpoint",
        )?;
        let needs_signer = emulator.is_none() || google::is_given(settings.for_cloud());
        let signer = needs_signer.then(|| google::signer(settings.for_cloud())).transpose();
        let signer = signer.map_err(|cause| {
            Layer::Config
                .fault(format!("the credentials file cannot be read: {cause}"), "Correct its name")
        })?;
        let url = under(&endpoint, &format!("b/{bucket}"), &[]);
        let web = Web::new(network, Web::ca_file(None)?, true)?;
        Ok(Self { bucket, prefix, key, url, web, signer })
    }

    /// `route` is below the bucket, and encoded.
    pub async fn request(
        &self,
        route: &str,
        query: &[(&str, &str)],
        range: Option<&str>,
    ) -> Result<Reply> {
        let request = self.web.get(self.address(route, query));
        self.send(range.into_iter().fold(request, |it, range| it.header("range", range))).await
    }

    pub(crate) async fn upload(
        &self,
        object: &str,
        query: &[(&str, &str)],
        body: Bytes,
    ) -> Result<Reply> {
        let mut url =
            self.address("/o", &[&[("uploadType", "media"), ("name", object)], query].concat());
        url.set_path(&url.path().replacen("/storage/v1/", "/upload/storage/v1/", 1));
        self.send(with_body(
            self.web.request(Method::POST, url),
            &[("content-type", "application/json")],
            body,
        ))
        .await
    }

    pub(crate) async fn delete(&self, object: &str, query: &[(&str, &str)]) -> Result<Reply> {
        self.send(self.web.request(Method::DELETE, self.address(&Self::route_of(object), query)))
            .await
    }

    fn address(&self, route: &str, query: &[(&str, &str)]) -> Url {
        let mut url = under(&self.url, "", query);
        url.set_path(&format!("{}{route}", self.url.path()));
        url
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reply> {
        match &self.signer {
            Some(signer) => self.web.send_signed(signer, request).await,
            None => self.web.send(request).await,
        }
    }

    pub fn route_of(object: &str) -> String {
        format!("/o/{}", encode(object))
    }

    /// `None` if there is no such object.
    pub async fn download(&self, object: &str) -> Result<Option<Reply>> {
        let reply = self.request(&Self::route_of(object), &[("alt", "media")], None).await?;
        (reply.status != 404).then(|| Self::accept(reply, "storage.objects.get")).transpose()
    }

    /// `permission` is the one that the request takes.
    pub fn accept(reply: Reply, permission: &str) -> Result<Reply> {
        let said = format!("{permission} gets {}", reply.status);
        let body =
            String::from_utf8_lossy(&reply.body[..reply.body.len().min(4096)]).to_lowercase();
        Err(match reply.status {
            _ if reply.is_ok() => return Ok(reply),
            401 => Layer::Identity.fault(said, "The credentials are wrong or have expired; sign in again. More rights will not help"),
            403 if body.contains("vpcservicecontrols") => Layer::Tcp.fault(format!("{said}, from a service perimeter"), format!("Run inside it. {NOT_ABOUT_RIGHTS}")),
            403 => Layer::Permission.fault(said, format!("Grant a role with {permission} on this bucket alone")),
            404 => Layer::Config.fault(said, "Correct the bucket's name"),
            _ => reply.odd(),
        })
    }

    pub(crate) async fn list(&self, prefix: &str, after: &[(String, String)]) -> Result<Page> {
        let query = [("versions", "true"), ("prefix", prefix)]
            .into_iter()
            .chain(after.iter().map(|(name, value)| (&**name, &**value)));
        let reply = Self::accept(
            self.request("/o", &query.collect::<Vec<_>>(), None).await?,
            "storage.objects.list",
        )?;
        let page = Some(reply.json()).filter(Value::is_object).ok_or_else(|| reply.odd())?;
        let object = |it: &Value| Object {
            name: text(&it["name"]).into(),
            version: it.get("timeDeleted").map(|_| ("generation", text(&it["generation"]).into())),
            size: text(&it["size"]).parse().unwrap_or(u64::MAX),
            id: text(&it["generation"]).into(),
            modified: text(&it["timeCreated"]).parse().ok(),
            is_marker: false,
        };
        let next =
            page["nextPageToken"].as_str().map(|token| vec![("pageToken".into(), token.into())]);
        Ok(Page { objects: items(&page["items"]).map(object).collect(), next })
    }
}
