//! Other people's backends: finding one, reading its history, and telling what is wrong with it.
//! Only `moving` changes anything.

mod azure;
pub mod doctor;
mod fault;
mod gcs;
pub mod history;
mod listing;
pub mod moving;
mod plain;
pub mod posture;
mod s3;
mod settings;
mod tombstone;
mod web;

pub use fault::{Fault, Layer};
use reqwest::Url;
pub use settings::Settings;
pub use web::NetworkOptions;

type Result<T> = std::result::Result<T, Fault>;

pub enum Backend {
    S3(s3::S3),
    Azure(azure::Azure),
    Gcs(gcs::Gcs),
    /// The http backend, which may be statekeep.
    Plain(plain::Plain),
}

impl Backend {
    /// It sends no request.
    pub async fn open(settings: Settings, network: &NetworkOptions) -> Result<Self> {
        match &*settings.kind.clone() {
            "s3" => s3::S3::open(settings, network).await.map(Self::S3),
            "azurerm" => azure::Azure::open(settings, network).map(Self::Azure),
            "gcs" => gcs::Gcs::open(settings, network).map(Self::Gcs),
            "http" => plain::Plain::open(settings, network).map(Self::Plain),
            other => Err(Layer::Config.fault(
                format!("the backend is `{other}`"),
                "Only statekeep, http, s3, azurerm and gcs can be examined",
            )),
        }
    }

    /// Where the requests for the state go.
    fn endpoint(&self) -> (&Url, &web::Web) {
        match self {
            Self::S3(it) => (&it.url, &it.web),
            Self::Azure(it) => (&it.url, &it.web),
            Self::Gcs(it) => (&it.url, &it.web),
            Self::Plain(it) => (&it.url, &it.web),
        }
    }
}
