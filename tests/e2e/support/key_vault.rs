//! A mock of Azure Key Vault's `wrapkey` and `unwrapkey`, and of Entra's token endpoint, written
//! from their API descriptions. It remembers what it wrapped in place of encrypting it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Answer, KeyService, Request, Stub, TlsFront, text};

const SECRET: &str = "client-secret";
const TOKEN: &str = "access-token";

struct Key {
    version: String,
    enabled: bool,
    wrapped: HashMap<String, String>,
}

pub struct KeyVault {
    _stub: Stub,
    front: TlsFront,
    keys: Arc<Mutex<HashMap<String, Key>>>,
}

fn reply(status: u16, body: Value) -> Answer {
    (status, vec![("content-type", "application/json".into())], body.to_string())
}

fn refuse(status: u16, code: &str, message: &str) -> Answer {
    reply(status, json!({"error": {"code": code, "message": message}}))
}

fn answer(keys: &mut HashMap<String, Key>, request: Request) -> Answer {
    let (route, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    if route == "/tenant/oauth2/v2.0/token" {
        return match request.body.contains(&format!("client_secret={SECRET}")) {
            true => reply(
                200,
                json!({"token_type": "Bearer", "expires_in": 3599, "ext_expires_in": 3599, "access_token": TOKEN}),
            ),
            false => {
                reply(401, json!({"error": "invalid_client", "error_description": "wrong secret"}))
            }
        };
    }
    if request.authorization != format!("Bearer {TOKEN}") {
        let (status, mut headers, body) =
            refuse(401, "Unauthorized", "Request is missing a Bearer token");
        let challenge = r#"Bearer authorization="https://login.invalid/tenant", resource="https://vault.invalid""#;
        headers.push(("www-authenticate", challenge.into()));
        return (status, headers, body);
    }
    let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
    let ["", "keys", name, version, operation] = route.split('/').collect::<Vec<_>>()[..] else {
        return refuse(404, "NotFound", "No such route");
    };
    if request.method != "POST" || !query.contains("api-version=") || body["alg"] != "RSA-OAEP-256"
    {
        return refuse(400, "BadParameter", "The request is not as the API describes");
    }
    let Some(key) = keys.get_mut(name).filter(|key| ["", &key.version].contains(&version)) else {
        return refuse(
            404,
            "KeyNotFound",
            "A key with that name or id was not found in this key vault",
        );
    };
    let value = match operation {
        _ if !key.enabled => {
            return refuse(403, "Forbidden", "The operation is not allowed on a disabled key");
        }
        "wrapkey" => {
            let wrapped = statekeep_seal::random_hex::<256>().unwrap();
            key.wrapped.insert(wrapped.clone(), text(&body["value"]));
            Some(wrapped)
        }
        _ => key.wrapped.get(&text(&body["value"])).cloned(),
    };
    let kid = format!(
        "https://{}/keys/{name}/{}",
        request.headers["host"].to_str().unwrap(),
        key.version
    );
    value.map_or_else(
        || refuse(400, "BadParameter", "The parameter is incorrect"),
        |value| reply(200, json!({"kid": kid, "value": value})),
    )
}

impl KeyVault {
    /// The only one that it accepts.
    pub const TOKEN: &str = TOKEN;
}

impl KeyService for KeyVault {
    fn start() -> Self {
        let keys = Arc::<Mutex<HashMap<_, _>>>::default();
        let shared = keys.clone();
        let stub = Stub::start(move |request| answer(&mut shared.lock().unwrap(), request));
        Self { front: TlsFront::before(&stub.url), _stub: stub, keys }
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        let identity = [
            ("AZURE_TENANT_ID", "tenant"),
            ("AZURE_CLIENT_ID", "client"),
            ("AZURE_CLIENT_SECRET", SECRET),
            ("AZURE_AUTHORITY_HOST", &format!("https://{}", self.front.host)),
        ];
        identity.map(|(name, value)| (name, value.into())).into()
    }

    fn create(&self, name: &str) {
        let key = Key {
            version: statekeep_seal::random_hex::<16>().unwrap(),
            enabled: true,
            wrapped: HashMap::new(),
        };
        self.keys.lock().unwrap().insert(name.into(), key);
    }

    fn block(&self, name: &str) -> String {
        let certificate = self.front.file();
        format!(
            "\"azure-key-vault\" {{\nurl = \"https://{}/keys/{name}\"\nca_file = \"{certificate}\"\n}}\n",
            self.front.host
        )
    }

    fn set_enabled(&self, name: &str, enabled: bool) {
        self.keys.lock().unwrap().get_mut(name).unwrap().enabled = enabled;
    }
}
