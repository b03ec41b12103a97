//! S3, and the DynamoDB table and KMS key that go with it.

use bytes::Bytes;
use http::Method;
use reqwest::Url;
use serde_json::Value;
use statekeep_cloud::aws;
use statekeep_seal::sha256_hex;

use crate::Result;
use crate::fault::{Fault, Layer};
use crate::listing::{Object, Page};
use crate::settings::Settings;
use crate::web::{
    NOT_ABOUT_RIGHTS, NetworkOptions, Reply, Web, parse_url, text, text_in, under, with_body,
};

const BAD_IDENTITY: [&str; 9] = [
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidToken",
    "InvalidTokenId",
    "InvalidClientTokenId",
    "UnrecognizedClientException",
    "InvalidSignatureException",
];

pub struct S3 {
    pub settings: Settings,
    pub bucket: String,
    /// The state's own, with its workspace; from a URL, perhaps a prefix.
    pub key: String,
    pub region: String,
    /// The bucket's.
    pub url: Url,
    pub custom_endpoint: Option<String>,
    pub web: Web,
    identity: aws::Identity,
}

pub(crate) fn endpoint(settings: &Settings, service: &str) -> Option<String> {
    let upper = service.to_uppercase();
    let legacy = if service == "s3" { "endpoint".into() } else { format!("{service}_endpoint") };
    let names = [
        &format!("endpoints.{service}"),
        &legacy,
        &format!("AWS_ENDPOINT_URL_{upper}"),
        &format!("AWS_{upper}_ENDPOINT"),
        "AWS_ENDPOINT_URL",
    ];
    settings
        .first(&names)
        .map(|url| if url.contains("://") { url } else { format!("https://{url}") })
}

fn usual_endpoint(service: &str, region: &str) -> String {
    format!(
        "https://{service}.{region}.amazonaws.com{}",
        if region.starts_with("cn-") { ".cn" } else { "" }
    )
}

impl S3 {
    pub async fn open(settings: Settings, network: &NetworkOptions) -> Result<Self> {
        let bucket = settings.require(&["bucket"])?;
        let key = settings.key()?;
        let key = settings.workspace().map_or(key.clone(), |name| {
            format!("{}/{name}/{key}", Self::workspace_prefix(&settings))
        });
        let region = match aws::region(settings.for_cloud()).await {
            Some(region) => region,
            None if settings.are_from_url => "us-east-1".into(),
            None => settings.require(&["region", "AWS_REGION", "AWS_DEFAULT_REGION"])?,
        };
        let identity = aws::Identity::new(settings.for_cloud(), Some(region.clone())).await;
        let identity = identity.map_err(|cause| {
            Layer::Config
                .fault(format!("the web identity token cannot be saved: {cause}"), "Check TMPDIR")
        })?;
        let custom = endpoint(&settings, "s3");
        let mut url =
            parse_url(&custom.clone().unwrap_or(usual_endpoint("s3", &region)), "the endpoint")?;
        let custom_endpoint = custom
            .as_ref()
            .map(|_| url.origin().ascii_serialization() + url.path().trim_end_matches('/'));
        let by_path = settings.is_on(&["use_path_style", "force_path_style"])
            || custom.is_some() && settings.are_from_url
            || bucket.contains('.');
        match url.domain().filter(|_| !by_path).map(|host| format!("{bucket}.{host}")) {
            Some(host) => url.set_host(Some(&host)).map_err(|_| {
                Layer::Config.fault("the bucket's name is no host name", "Correct it")
            })?,
            None => url = under(&url, &bucket, &[]),
        }
        let web = Web::new(
            network,
            Web::ca_file(settings.first(&["custom_ca_bundle", "AWS_CA_BUNDLE"]))?,
            !settings.is_on(&["insecure"]),
        )?;
        Ok(Self { identity, settings, bucket, key, region, url, custom_endpoint, web })
    }

    async fn send(&self, service: &str, request: reqwest::RequestBuilder) -> Result<Reply> {
        let signer = self.web.credentials(self.identity.signer(service, &self.region)).await?;
        self.web.send_signed(&signer, request).await
    }

    pub fn workspace_prefix(settings: &Settings) -> String {
        settings.first(&["workspace_key_prefix"]).unwrap_or("env:".into())
    }

    /// With an empty `key`, it asks the bucket.
    pub async fn request(
        &self,
        method: Method,
        key: &str,
        query: &[(&str, &str)],
        range: Option<&str>,
    ) -> Result<Reply> {
        let request = self.web.request(method, under(&self.url, key, query));
        self.send("s3", range.into_iter().fold(request, |it, range| it.header("range", range)))
            .await
    }

    pub(crate) async fn change(
        &self,
        method: Method,
        key: &str,
        query: &[(&str, &str)],
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> Result<Reply> {
        let mut request = self.web.request(method.clone(), under(&self.url, key, query));
        if let Some(kms_key) =
            self.settings.first(&["kms_key_id"]).filter(|_| method == Method::PUT)
        {
            request = request
                .header("x-amz-server-side-encryption", "aws:kms")
                .header("x-amz-server-side-encryption-aws-kms-key-id", kms_key);
        } else if self.settings.is_on(&["encrypt"]) && method == Method::PUT {
            request = request.header("x-amz-server-side-encryption", "AES256");
        }
        let request = request.header("x-amz-content-sha256", sha256_hex(&body));
        self.send("s3", with_body(request, headers, body)).await
    }

    /// `None` if there is no such object. `action` is the right that it takes.
    pub async fn get(&self, key: &str, action: &str) -> Result<Option<Reply>> {
        match self.request(Method::GET, key, &[], None).await? {
            reply if reply.element("Code") == "NoSuchKey" && reply.status == 404 => Ok(None),
            reply => self.accept(reply, action).map(Some),
        }
    }

    /// One operation of a service that speaks JSON.
    pub async fn call(&self, service: &str, target: &str, body: Value) -> Result<Value> {
        let body = body.to_string();
        let version = if service == "kms" { "1.1" } else { "1.0" };
        let url = parse_url(
            &endpoint(&self.settings, service).unwrap_or(usual_endpoint(service, &self.region)),
            "the endpoint",
        )?;
        let request = self
            .web
            .request(Method::POST, url)
            .header("content-type", format!("application/x-amz-json-{version}"));
        let request = request
            .header("x-amz-target", target)
            .header("x-amz-content-sha256", sha256_hex(body.as_bytes()))
            .body(body);

        let action = format!("{service}:{}", target.rsplit('.').next().unwrap_or_default());
        Ok(self.accept(self.send(service, request).await?, &action)?.json())
    }

    pub fn accept(&self, reply: Reply, action: &str) -> Result<Reply> {
        if reply.is_ok() { Ok(reply) } else { Err(self.refusal(&reply, action)) }
    }

    fn refusal(&self, reply: &Reply, action: &str) -> Fault {
        let json = reply.json();
        let code =
            reply.element("Code") + text(&json["__type"]).rsplit('#').next().unwrap_or_default();
        let said = format!("{action} gets {} {code}", reply.status);
        let message = reply.element("Message");
        let region = reply.header("x-amz-bucket-region");
        match &*code {
            _ if BAD_IDENTITY.contains(&&*code) => Layer::Identity.fault(said, "The credentials are wrong or have expired; sign in again. More rights will not help"),
            "ConditionalCheckFailedException" => Layer::Lock.fault(said, "Another run has the lock"),
"RequestTimeTooSkewed" => Layer::Identity.fault(said, "Set this machine's clock"),
            "NoSuchBucket" | "ResourceNotFoundException" => Layer::Config.fault(said, "Correct the name, the region or the account"),
            _ if !region.is_empty() && region != self.region => Layer::Config.fault(format!("the bucket is in {region}, not {}", self.region), "Correct the region"),
            _ if message.contains("VPC endpoint policy") => Layer::Tcp.fault(format!("{said}, from the VPC endpoint's policy"), format!("Allow the bucket there. {NOT_ABOUT_RIGHTS}")),
            _ if message.contains("explicit deny") => Layer::Permission.fault(
                format!("{said}, by an explicit deny"),
                "No added right overrides that. Read the policy's conditions: the runner may be on another network than they name",
            ),
            _ if message.contains("kms:") || code.starts_with("KMS") => Layer::Permission.fault(format!("{said}, from KMS"), "Check that the key is enabled, and allows kms:Decrypt"),
            _ if code.starts_with("AccessDenied") || code == "AllAccessDisabled" => {
                Layer::Permission.fault(said, format!("If the bucket's policy admits this network, grant {action} on this state alone"))
            }
            _ if reply.status == 403 => Layer::Tcp.fault(format!("{action} gets a 403 that is not AWS's"), format!("A proxy or firewall is in the way. {NOT_ABOUT_RIGHTS}")),
            _ => reply.odd(),
        }
    }

    pub(crate) async fn list(&self, prefix: &str, after: &[(String, String)]) -> Result<Page> {
        let query = [("versions", ""), ("prefix", prefix)]
            .into_iter()
            .chain(after.iter().map(|(name, value)| (&**name, &**value)));
        let reply = self.accept(
            self.request(Method::GET, "", &query.collect::<Vec<_>>(), None).await?,
            "s3:ListBucketVersions",
        )?;
        let document = reply.xml()?;
        let object = |it: roxmltree::Node| Object {
            name: text_in(it, "Key"),
            version: (text_in(it, "IsLatest") != "true")
                .then(|| ("versionId", text_in(it, "VersionId"))),
            size: text_in(it, "Size").parse().unwrap_or(if it.has_tag_name("Version") {
                u64::MAX
            } else {
                0
            }),
            id: text_in(it, "VersionId"),
            modified: text_in(it, "LastModified").parse().ok(),
            is_marker: it.has_tag_name("DeleteMarker"),
        };
        let markers =
            [("key-marker", "NextKeyMarker"), ("version-id-marker", "NextVersionIdMarker")];
        let markers = markers
            .map(|(name, element)| (name.into(), text_in(document.root(), element)))
            .into_iter()
            .filter(|(_, it)| !it.is_empty());
        let next = (text_in(document.root(), "IsTruncated") == "true").then(|| markers.collect());
        Ok(Page {
            objects: document
                .descendants()
                .filter(|it| it.has_tag_name("Version") || it.has_tag_name("DeleteMarker"))
                .map(object)
                .collect(),
            next,
        })
    }
}
