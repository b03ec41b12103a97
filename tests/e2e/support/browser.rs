//! As much of a browser as signing in takes: cookies, redirects and forms.

use std::collections::BTreeMap;
use std::path::Path;

use reqwest::Url;
use reqwest::blocking::{Client, RequestBuilder};

use super::Reply;

pub struct Browser {
    http: Client,
    pub cookies: BTreeMap<String, String>,
    /// Every `Set-Cookie` so far.
    pub cookie_lines: Vec<String>,
    pub at: Url,
    pub page: String,
}

impl Browser {
    pub fn new(url: &str, certificate: Option<&Path>) -> Self {
        let trusted = certificate
            .map(|file| reqwest::Certificate::from_pem(&std::fs::read(file).unwrap()).unwrap());
        let http = Client::builder()
            .no_proxy()
            .tls_certs_only(trusted)
            .redirect(reqwest::redirect::Policy::none());
        let (cookies, cookie_lines, page) = Default::default();
        Self { http: http.build().unwrap(), cookies, cookie_lines, at: url.parse().unwrap(), page }
    }

    pub fn signed_in(caller: &super::Caller) -> Self {
        let mut browser = Self::new(&caller.url, None);
        browser.open("/ui/");
        browser.submit(&[("token", &caller.token)]).is(200);
        browser
    }

    pub fn open(&mut self, address: &str) -> Reply {
        self.at = self.at.join(address).unwrap();
        self.send(self.http.get(self.at.clone()))
    }

    /// What follows `before` on the page, up to the next quote.
    pub fn attribute(&self, before: &str) -> Option<String> {
        Some(self.page.split_once(before)?.1.split('"').next()?.replace("&amp;", "&"))
    }

    /// Posts the page's form, with its hidden proof and these fields.
    pub fn submit(&mut self, fields: &[(&str, &str)]) -> Reply {
        self.submit_from(&self.at.origin().ascii_serialization(), fields)
    }

    pub fn submit_from(&mut self, origin: &str, fields: &[(&str, &str)]) -> Reply {
        let action = self.attribute(" action=\"").unwrap_or(self.at.to_string());
        self.post_from(origin, &action, fields)
    }

    /// For a page with several forms.
    pub fn submit_to(&mut self, action: &str, fields: &[(&str, &str)]) -> Reply {
        self.post_from(&self.at.origin().ascii_serialization(), action, fields)
    }

    fn post_from(&mut self, origin: &str, action: &str, fields: &[(&str, &str)]) -> Reply {
        let proof = self.attribute("name=\"proof\" value=\"").unwrap_or_default();
        let form = BTreeMap::from_iter([("proof", proof.as_str())].iter().chain(fields).copied());
        let action = self.at.join(action).unwrap();
        self.send(self.http.post(action).header("origin", origin).form(&form))
    }

    fn send(&mut self, request: RequestBuilder) -> Reply {
        let cookies: Vec<_> =
            self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let response = request.header("cookie", cookies.join("; ")).send().unwrap();
        for line in
            response.headers().get_all("set-cookie").iter().map(|line| line.to_str().unwrap())
        {
            let (name, value) = line.split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.insert(name.into(), value.into());
            self.cookie_lines.push(line.into());
        }
        if let Some(next) = response.headers().get("location") {
            let next = self.at.join(next.to_str().unwrap()).unwrap();
            assert!(statekeep_api::web::is_loopback(&next), "a redirect to {next}");
            if next.path() == "/login" {
                // Terraform may stop listening, once it has its code, before it has answered.
                let _ = self.http.get(next).send();
                return Reply { status: response.status().as_u16(), body: String::new() };
            }
            return self.open(next.as_str());
        }
        let status = response.status().as_u16();
        self.page = response.text().unwrap();
        Reply { status, body: self.page.clone() }
    }
}
