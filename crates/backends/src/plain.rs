//! The http backend.

use reqwest::{RequestBuilder, Url};

use crate::web::{Reply, Web, parse_url};
use crate::{Network, Result, Settings};

pub struct Plain {
    pub settings: Settings,
    /// Without credentials.
    pub url: Url,
    pub web: Web,
    pub user: Option<String>,
    pub password: Option<String>,
}

impl Plain {
    pub fn open(settings: Settings, network: &Network) -> Result<Self> {
        let mut url =
            parse_url(&settings.require(&["address", "TF_HTTP_ADDRESS"])?, "the address")?;
        let decode = |text: &str| {
            Some(percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned())
                .filter(|it| !it.is_empty())
        };
        let user = settings.first(&["username", "TF_HTTP_USERNAME"]).or(decode(url.username()));
        let password =
            settings.first(&["password", "TF_HTTP_PASSWORD"]).or(url.password().and_then(decode));
        // These fail only for a URL with no host.
        let _ = (url.set_username(""), url.set_password(None));
        let ca_pem = settings
            .first(&["client_ca_certificate_pem", "TF_HTTP_CLIENT_CA_CERTIFICATE_PEM"])
            .or(Web::ca_file(None)?);
        let web = Web::new(network, ca_pem, !settings.is_on(&["skip_cert_verification"]))?;
        Ok(Self { settings, url, web, user, password })
    }

    /// As a client does, it sends a password only with a user name.
    pub fn signed_in(&self, request: RequestBuilder) -> RequestBuilder {
        self.user
            .iter()
            .fold(request, |request, user| request.basic_auth(user, self.password.as_ref()))
    }

    pub async fn get(&self, url: Url, token: Option<&str>) -> Result<Reply> {
        let request = match token {
            Some(token) => self.web.get(url).bearer_auth(token),
            None => self.signed_in(self.web.get(url)),
        };
        self.web.send(request).await
    }
}
