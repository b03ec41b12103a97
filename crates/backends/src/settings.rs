//! A backend's settings, under Terraform's own names, from its block or from a URL.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::Result;
use crate::fault::Layer;

const SCHEMES: [&str; 7] = ["s3", "azurerm", "az", "gs", "gcs", "http", "https"];
const EMULATED_ACCOUNT: &str = "devstoreaccount1";

/// They may hold credentials, so they cannot be printed.
#[derive(Clone)]
pub struct Settings {
    pub kind: String,
    /// Nested names are joined with dots.
    pub values: BTreeMap<String, String>,
    /// They come from a URL, which says less than a block and may name a prefix.
    pub are_from_url: bool,
    /// Sent only if the server turns out to be statekeep.
    pub statekeep_token: Option<String>,
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Settings {
    pub fn is_url(text: &str) -> bool {
        text.split_once("://").is_some_and(|(scheme, _)| SCHEMES.contains(&scheme))
    }

    pub fn from_url(text: &str) -> Self {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let cut = |text: &str| {
            text.split_once('/')
                .map_or((text.to_owned(), String::new()), |(a, b)| (a.into(), b.into()))
        };
        let blob = |account: &str, rest: &str| {
            let (container, key) = cut(rest);
            vec![
                ("storage_account_name", account.to_owned()),
                ("container_name", container),
                ("key", key),
            ]
        };
        let (host, path) = cut(rest);
        let url = Url::parse(text).ok();
        let decoded = url.as_ref().map_or(String::new(), |url| {
            percent_decode_str(url.path()).decode_utf8_lossy().trim_start_matches('/').into()
        });
        let origin = url.as_ref().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let sas = url.as_ref().and_then(Url::query).map(|query| ("sas_token", query.to_owned()));
        let (kind, values) = match (scheme, host.split_once(".blob."), cut(&decoded)) {
            ("s3", ..) => ("s3", vec![("bucket", host), ("key", path)]),
            ("gs" | "gcs", ..) => ("gcs", vec![("bucket", host), ("prefix", path)]),
            ("azurerm" | "az", ..) => ("azurerm", blob(&host, &path)),
            (_, Some((account, _)), _) => (
                "azurerm",
                [blob(account, &decoded), vec![("endpoint", origin)], Vec::from_iter(sas)].concat(),
            ),
            (_, _, (first, rest)) if first == EMULATED_ACCOUNT => (
                "azurerm",
                [
                    blob(&first, &rest),
                    vec![("endpoint", format!("{origin}/{first}"))],
                    Vec::from_iter(sas),
                ]
                .concat(),
            ),
            _ => ("http", vec![("address", text.to_owned())]),
        };
        let values = values.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Self { kind: kind.into(), values, are_from_url: true, statekeep_token: None }
    }

    pub(crate) fn for_cloud(&self) -> statekeep_cloud::Settings<'_> {
        statekeep_cloud::Settings(&self.values)
    }

    /// The first of these that is set. A name in capitals is a variable's.
    pub(crate) fn first(&self, names: &[&str]) -> Option<String> {
        self.for_cloud().first(names)
    }

    pub(crate) fn is_on(&self, names: &[&str]) -> bool {
        self.for_cloud().flag(names) == Some(true)
    }

    pub(crate) fn require(&self, names: &[&str]) -> Result<String> {
        let next = if self.are_from_url {
            "Put it in the URL or the environment"
        } else {
            "Set it in the block, or pass --backend-config as to `init`"
        };
        self.first(names).ok_or_else(|| {
            Layer::Config
                .fault(format!("the {} backend has no {}", self.kind, names.join(" or ")), next)
        })
    }

    /// A URL may stop at a prefix, or at the bucket.
    pub(crate) fn key(&self) -> Result<String> {
        if self.are_from_url {
            Ok(self.first(&["key"]).unwrap_or_default())
        } else {
            self.require(&["key"])
        }
    }

    /// `None` for the default one.
    pub(crate) fn workspace(&self) -> Option<String> {
        self.first(&["workspace"]).filter(|name| name != "default")
    }
}
