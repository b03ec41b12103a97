//! One token's view of a server, over HTTP and through the command line.

use std::process::Command;
use std::sync::LazyLock;

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::{Finished, assert_has, each, finish, statekeep};

pub const PLAN: &str = "OperationTypePlan";
pub const APPLY: &str = "OperationTypeApply";

static HTTP: LazyLock<Client> = LazyLock::new(|| {
    let builder =
        Client::builder().no_proxy().no_gzip().pool_max_idle_per_host(0).tls_certs_only([]);
    builder.redirect(reqwest::redirect::Policy::none()).timeout(None).build().unwrap()
});

#[derive(Clone)]
pub struct Caller {
    pub url: String,
    pub token: String,
}

pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    pub fn to(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        Self { status: response.status().as_u16(), body: response.text().unwrap() }
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{:.500}", self.body);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert_has(&self.body, text);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub fn lock_info(id: &str, operation: &str) -> String {
    json!({"ID": id, "Operation": operation, "Info": "", "Who": "user@runner", "Version": "1.11.5",
           "Created": "2026-01-01T00:00:00.000000001Z", "Path": ""})
    .to_string()
}

impl Caller {
    /// With an empty token, it sends no credentials.
    pub fn new(url: &str, token: &str) -> Self {
        Self { url: url.into(), token: token.into() }
    }

    pub fn request(&self, method: &str, route: &str) -> RequestBuilder {
        let request = HTTP.request(method.parse().unwrap(), format!("{}{route}", self.url));
        if self.token.is_empty() { request } else { request.basic_auth("any", Some(&self.token)) }
    }

    pub fn send(&self, method: &str, route: &str, body: &str) -> Reply {
        Reply::to(self.request(method, route).body(body.to_owned()))
    }

    pub fn read(&self, path: &str) -> Reply {
        self.send("GET", &format!("/state/{path}"), "")
    }

    /// `path` may end in `?ID=…`.
    pub fn write(&self, path: &str, state: &str) -> Reply {
        self.send("POST", &format!("/state/{path}"), state)
    }

    pub fn lock(&self, path: &str, id: &str, operation: &str) -> Reply {
        self.send("LOCK", &format!("/state/{path}"), &lock_info(id, operation))
    }

    pub fn unlock(&self, path: &str, id: &str) -> Reply {
        self.send("UNLOCK", &format!("/state/{path}"), &lock_info(id, APPLY))
    }

    pub fn force_unlock(&self, path: &str) -> Reply {
        self.send("UNLOCK", &format!("/state/{path}"), "")
    }

    /// Without waiting to see whether its holder is alive.
    pub fn break_lock(&self, path: &str) {
        let id = self.lock_id(path).unwrap();
        self.cli(&format!("lock break {path} --id {id} --reason test --even-if-alive")).ok();
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = statekeep(line);
        command.env("STATEKEEP_URL", &self.url).env("STATEKEEP_TOKEN", &self.token);
        command
    }

    pub fn cli(&self, line: &str) -> Finished {
        finish(&mut self.command(line))
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.cli(&format!("{line} --format json")).ok().json()
    }

    pub fn serials(&self, path: &str) -> Value {
        each(&self.json(&format!("state history {path}"))["versions"], "serial")
    }

    pub fn quarantine_causes(&self, path: &str) -> Value {
        each(&self.json(&format!("quarantine list {path}"))["writes"], "cause")
    }

    /// The id of the lock on `path`.
    pub fn lock_id(&self, path: &str) -> Option<String> {
        let status = self.send("GET", &format!("/api/v1/states/status?path={path}"), "").is(200);
        status.json()["lock"]["id"].as_str().map(String::from)
    }
}
