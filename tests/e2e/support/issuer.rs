//! A mock OIDC issuer on loopback. It also plays a CI system's token service and a login page.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Form, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use statekeep_seal::{random_hex, sha256_hex};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use super::signer::{Signer, encode};

pub const JOB_SECRET: &str = "the-jobs-own-secret";
pub const CLIENT_ID: &str = "6e74172b-be56-4843-9ff4-e66a39bb12e3";

type Fields = HashMap<String, String>;

pub struct Issuer {
    pub url: String,
    pub ca_pem: String,
    state: Arc<Mutex<Workings>>,
    _runtime: Runtime,
}

pub struct Workings {
    url: String,
    pub signer: Signer,
    /// Of the job that asks for a token, or the person who logs in.
    pub claims: Value,
    pub down: bool,
    /// Its token endpoint then gives more than a client will read.
    pub floods: bool,
    pub requests: Vec<String>,
    login: Fields,
}

pub fn now() -> i64 {
    statekeep_api::Time::now().micros() / 1_000_000
}

/// `changes` replace claims, and a null removes one.
pub fn changed(claims: &Value, changes: Value) -> Value {
    let mut claims = claims.as_object().unwrap().clone();
    claims.extend(changes.as_object().unwrap().clone());
    claims.retain(|_, value| !value.is_null());
    claims.into()
}

impl Workings {
    pub fn claims_with(&self, changes: Value) -> Value {
        let usual = json!({"iss": self.url, "aud": "statekeep", "jti": random_hex::<8>().unwrap(),
                           "iat": now(), "nbf": now() - 5, "exp": now() + 300});
        changed(&changed(&usual, self.claims.clone()), changes)
    }

    fn token(&self, changes: Value) -> String {
        self.signer.sign(&self.signer.header(), &self.claims_with(changes))
    }

    fn redeem(&mut self, form: &Fields) -> Result<Value, &'static str> {
        let nonce = if form["grant_type"] == "authorization_code" {
            let login = std::mem::take(&mut self.login);
            let digest = hex::decode(sha256_hex(form["code_verifier"].as_bytes())).unwrap();
            let is_same = |key: &str| login[key] == form[key];
            let is_proven = encode(digest) == login["code_challenge"]
                && login["code_challenge_method"] == "S256";
            (is_proven && is_same("redirect_uri") && is_same("client_id"))
                .then(|| json!(login["nonce"]))
                .ok_or("invalid_grant")?
        } else if self.login.insert("polled".into(), form["device_code"].clone()).is_none() {
            return Err("authorization_pending");
        } else {
            Value::Null
        };
        let id_token = self.token(json!({"aud": form["client_id"], "nonce": nonce}));
        // Some providers put the lifetime in quotes.
        Ok(json!({"expires_in": "3599", "id_token": id_token}))
    }
}

async fn answer(
    State(state): State<Arc<Mutex<Workings>>>,
    address: Uri,
    headers: HeaderMap,
    form: Result<Form<Fields>, axum::extract::rejection::FormRejection>,
) -> Response {
    let mut it = state.lock().unwrap();
    let fields = form.map(|form| form.0).unwrap_or_default();
    it.requests.push(address.path().into());
    let at = |path: &str| format!("{}{path}", it.url);
    let is_job =
        headers.get("authorization").is_some_and(|it| *it == format!("Bearer {JOB_SECRET}"));
    let reply = match address.path() {
        _ if it.down => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        "/.well-known/openid-configuration" => json!({
            "issuer": it.url, "jwks_uri": at("/keys"), "authorization_endpoint": at("/authorize"),
            "token_endpoint": at("/token"), "device_authorization_endpoint": at("/device"),
        }),
        "/keys" => json!({"keys": [{"kty": "unheard-of"}, it.signer.jwk()]}),
        "/github" if is_job => json!({"value": it.token(json!({"aud": fields["audience"]}))}),
        "/azure" if is_job && address.query() == Some("api-version=7.1") => {
            json!({"oidcToken": it.token(json!({}))})
        }
        "/authorize" => {
            let back = format!("{}?code=c&state={}", fields["redirect_uri"], fields["state"]);
            it.login = fields;
            return Redirect::to(&back).into_response();
        }
        "/device" => json!({"device_code": "d", "user_code": "WDJB-MJHT", "interval": 1,
                            "verification_uri": at("/enter"), "expires_in": 600}),
        "/token" if it.floods => json!("x".repeat(2_000_000)),
        "/token" => match it.redeem(&fields) {
            Ok(tokens) => tokens,
            Err(error) => {
                return (StatusCode::BAD_REQUEST, Json(json!({"error": error}))).into_response();
            }
        },
        _ => return StatusCode::FORBIDDEN.into_response(),
    };
    Json(reply).into_response()
}

async fn listen() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").await.unwrap()
}

impl Issuer {
    pub fn start(claims: Value) -> Self {
        Self::with_tls(claims, false)
    }

    pub fn with_tls(claims: Value, tls: bool) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(listen());
        let plain = listener.local_addr().unwrap();
        let (url, ca_pem) = match tls {
            true => {
                let (address, pem) = runtime.block_on(super::tls::tls_front(plain, None));
                (format!("https://{address}"), pem)
            }
            false => (format!("http://{plain}"), String::new()),
        };
        let signer = Signer::rsa();
        let (requests, login) = Default::default();
        let workings = Workings {
            url: url.clone(),
            signer,
            claims,
            down: false,
            floods: false,
            requests,
            login,
        };
        let state = Arc::new(Mutex::new(workings));
        let routes = Router::new().fallback(answer).with_state(state.clone());
        runtime.spawn(async { axum::serve(listener, routes).await });
        Self { url, ca_pem, state, _runtime: runtime }
    }

    pub fn inside(&self) -> MutexGuard<'_, Workings> {
        self.state.lock().unwrap()
    }

    pub fn token(&self, changes: Value) -> String {
        self.inside().token(changes)
    }

    /// An `issuer` block. `settings` must give an audience or a client id.
    pub fn block(&self, name: &str, settings: &str) -> String {
        format!("issuer \"{name}\" {{\nurl = \"{}\"\n{settings}\n}}\n", self.url)
    }
}

pub fn grant(name: &str, issuer: &str, claims: &str, roles: &str, more: &str) -> String {
    format!(
        "grant \"{name}\" {{\nissuer = \"{issuer}\"\nclaims = {{ {claims} }}\nroles = {roles}\npaths = [\"prod/**\"]\n{more}\n}}\n"
    )
}
