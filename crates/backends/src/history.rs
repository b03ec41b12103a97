//! All that a bucket holds under a prefix, workspaces and old versions included.

use bytes::Bytes;
use http::Method;

use crate::azure::Azure;
use crate::fault::Layer;
use crate::gcs::Gcs;
pub use crate::listing::Object;
use crate::s3::S3;
use crate::{Backend, Result, plain};

impl Backend {
    pub(crate) async fn list_all(&self, prefix: &str) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        let mut after = Vec::new();
        loop {
            let page = match self {
                Self::S3(s3) => s3.list(prefix, &after).await?,
                Self::Azure(azure) => azure.list(prefix, &after).await?,
                Self::Gcs(gcs) => gcs.list(prefix, &after).await?,
                Self::Plain(_) => {
                    return Ok(vec![Object { size: u64::MAX, ..Object::default() }]);
                }
            };
            objects.extend(page.objects);
            match page.next {
                Some(next) if next == after => {
                    return Err(Layer::State.fault(
                        "the listing does not advance",
                        "Try again, or name a narrower prefix",
                    ));
                }
                Some(next) => after = next,
                None => return Ok(objects),
            }
        }
    }

    pub async fn objects(&self) -> Result<Vec<Object>> {
        let prefix = match self {
            Self::S3(S3 { key, .. })
            | Self::Azure(Azure { key, .. })
            | Self::Gcs(Gcs { prefix: key, .. }) => key,
            Self::Plain(_) => "",
        };
        let mut objects = self.list_all(prefix).await?;
        // Only S3 keeps a state's workspaces under another prefix.
        if let Self::S3(s3) = self
            && let workspaces = S3::workspace_prefix(&s3.settings) + "/"
            && !workspaces.starts_with(prefix)
            && !prefix.starts_with(&workspaces)
        {
            let is_its = |it: &Object| {
                it.name
                    .get(workspaces.len()..)
                    .and_then(|rest| rest.split_once('/'))
                    .is_some_and(|(_, key)| key.starts_with(prefix))
            };
            objects.extend(self.list_all(&workspaces).await?.into_iter().filter(is_its));
        }
        Ok(objects)
    }

    /// With `first`, it may stop after that many bytes.
    pub async fn read(
        &self,
        Object { name, version, .. }: &Object,
        first: Option<u64>,
    ) -> Result<Bytes> {
        let query: Vec<(&str, &str)> = version.iter().map(|(name, id)| (*name, &**id)).collect();
        let range = first.map(|count| format!("bytes=0-{}", count - 1));
        let reply = match self {
            Self::S3(s3) => s3.accept(
                s3.request(Method::GET, name, &query, range.as_deref()).await?,
                "s3:GetObjectVersion",
            )?,
            Self::Azure(azure) => {
                Azure::accept(azure.request(name, &query, range.as_deref()).await?)?
            }
            Self::Gcs(gcs) => {
                let reply = gcs
                    .request(
                        &Gcs::route_of(name),
                        &[&query[..], &[("alt", "media")]].concat(),
                        range.as_deref(),
                    )
                    .await?;
                Gcs::accept(reply, "storage.objects.get")?
            }
            Self::Plain(plain) => plain::read(plain)
                .await?
                .ok_or_else(|| Layer::Config.fault("there is no state", "Check the address"))?,
        };
        Ok(reply.body)
    }

    /// As a URL that holds no credential.
    pub fn name_of(&self, Object { name, version, .. }: &Object) -> String {
        let query = version.as_ref().map(|(name, id)| format!("?{name}={id}")).unwrap_or_default();
        match self {
            Self::S3(s3) => format!("s3://{}/{name}{query}", s3.bucket),
            Self::Azure(azure) => {
                format!("azurerm://{}/{}/{name}{query}", azure.account, azure.container)
            }
            Self::Gcs(gcs) => format!("gs://{}/{name}{query}", gcs.bucket),
            Self::Plain(plain) => plain.url.origin().ascii_serialization() + plain.url.path(),
        }
    }

    /// The state's own name.
    pub fn name(&self) -> String {
        let name = match self {
            Self::S3(S3 { key, .. })
            | Self::Azure(Azure { key, .. })
            | Self::Gcs(Gcs { key, .. }) => key.clone(),
            Self::Plain(_) => String::new(),
        };
        self.name_of(&Object { name, ..Object::default() })
    }
}
