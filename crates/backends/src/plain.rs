//! The http backend.

use reqwest::{RequestBuilder, Url};

use crate::Result;
use crate::fault::Layer;
use crate::settings::Settings;
use crate::web::{NetworkOptions, Reply, Web, parse_url, under};

pub struct Plain {
    pub settings: Settings,
    /// Without credentials.
    pub url: Url,
    pub web: Web,
    pub user: Option<String>,
    pub password: Option<String>,
}

impl Plain {
    pub fn open(settings: Settings, network: &NetworkOptions) -> Result<Self> {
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

/// `None` for what a client takes as no state.
pub fn accept(reply: Reply) -> Result<Option<Reply>> {
    let reply = reply.unless_a_page()?;
    let explained = reply.json()["error"]["message"]
        .as_str()
        .map(|it| format!(": {it:.400}"))
        .unwrap_or_default();
    let said = format!("the server answers {}{explained}", reply.status);
    match reply.status {
        200 => Ok(Some(reply)),
        204 | 404 => Ok(None),
        401 => Err(Layer::Identity.fault(
            said,
            "The credentials are missing, wrong or expired. More rights will not help",
        )),
        403 => Err(Layer::Permission.fault(
            said,
            "Unless the caller is on the wrong network, have it granted this state alone",
        )),
        300..400 => Err(Layer::Config.fault(
            said,
            "Use the final address: after a redirect, a client's write becomes a read",
        )),
        400 | 405 => Err(Layer::Config.fault(said, "Correct the address")),
        _ => Err(Layer::State.fault(said, "See the server's log")),
    }
}

pub async fn read(plain: &Plain) -> Result<Option<Reply>> {
    let token = statekeep(plain).await?.and(plain.settings.statekeep_token.as_deref());
    accept(plain.get(plain.url.clone(), token).await?)
}

/// The API and the state's path, if the server is statekeep. GitLab's addresses have `/state/` too.
pub async fn statekeep(plain: &Plain) -> Result<Option<(Url, &str)>> {
    let Some((base, path)) = plain.url.path().split_once("/state/") else { return Ok(None) };
    let mut api = plain.url.clone();
    api.set_path(&format!("{base}/api/v1"));
    let description = plain.web.send(plain.web.get(under(&api, "openapi.json", &[]))).await?.json();
    Ok((description["info"]["title"] == "statekeep").then_some((api, path)))
}
