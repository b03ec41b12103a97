use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use reqwest::Url;
use serde_json::Value;

use super::{Diagnosis, Status, age};
use crate::fault::Layer;
use crate::plain::{Plain, accept, statekeep};
use crate::web::{Reply, text, under};
use crate::{Result, fault, web};

impl Diagnosis {
    pub(super) async fn examine_plain(&mut self, plain: &Plain) -> Result<()> {
        let server = statekeep(plain).await?;
        let token = server.as_ref().and(plain.settings.statekeep_token.as_deref());
        if plain.password.is_some()
            && plain.user.is_none()
            && (token.is_none() || !plain.settings.are_from_url)
        {
            return Err(Layer::Identity.fault(
                "a password is set and no user name, so a client sends neither",
                "Set TF_HTTP_USERNAME, to anything for a token",
            ));
        }
        let state = match server {
            Some((api, path)) => self.examine_statekeep(plain, token, &api, path).await?,
            None => {
                let who = plain.user.as_ref().map_or(
                    "no credentials are set, and none are asked for",
                    |_| "the server accepts the credentials",
                );
                let state =
                    self.identified(who, accept(plain.get(plain.url.clone(), None).await?))?;
                self.pass(
                    Layer::Permission,
                    "it may read; writing cannot be tried without a change",
                );
                match plain.settings.first(&["lock_address", "TF_HTTP_LOCK_ADDRESS"]).is_some()
                    || plain.settings.are_from_url
                {
                    true => self.note(
                        Layer::Lock,
                        Status::Unknown,
                        "this protocol shows a lock only to someone who tries to take it",
                    ),
                    false => self.note(
                        Layer::Lock,
                        Status::Skipped,
                        "this backend takes no lock; set `lock_address`",
                    ),
                }
                state
            }
        };
        let is_damaged = |it: &&Reply| {
            !["", &BASE64_STANDARD.encode(Md5::digest(&it.body))]
                .contains(&it.header("content-md5"))
        };
        if state.as_ref().filter(is_damaged).is_some() {
            return Err(Layer::State.fault(
                "the state does not match its Content-MD5",
                "Look for a proxy that alters bodies, and at the server's storage",
            ));
        }
        self.read_state(state.as_ref().map(|it| &it.body[..]))
    }

    async fn examine_statekeep(
        &mut self,
        plain: &Plain,
        token: Option<&str>,
        api: &Url,
        path: &str,
    ) -> Result<Option<Reply>> {
        self.backend = Some("statekeep".into());
        let ask = async |route, query: &[(&str, &str)]| {
            Ok::<Value, fault::Fault>(
                accept(plain.get(under(api, route, query), token).await?)?
                    .map(|it| it.json())
                    .unwrap_or_default(),
            )
        };
        let caller = ask("whoami", &[]).await?;
        self.pass(Layer::Identity, text(&caller["name"]));
        let status = ask("states/status", &[("path", path)]).await?;
        let state = match accept(plain.get(plain.url.clone(), token).await?) {
            Err(fault) if fault.layer < Layer::Lock => return Err(fault),
            state => state,
        };
        let limit = if status["protected"] == true {
            ". The path is protected, so only approved plans change it"
        } else {
            ""
        };
        self.pass(Layer::Permission, format!("it may read{limit}"));
        if let Ok(lock) = serde_json::from_value::<statekeep_api::Lock>(status["lock"].clone()) {
            let life = if lock.alive { "it is alive" } else { "it sends no heartbeat" };
            let evidence = format!(
                "{} ({}) has held it for {}; {life}",
                lock.holder,
                lock.who,
                age(lock.acquired_at)
            );
            return Err(Layer::Lock.fault(evidence, format!("Wait for that run. If it is dead, run `statekeep lock break {path} --id {} --reason …`", lock.id)));
        }
        let holds =
            web::items(&status["holds"]).map(|hold| format!(". {}", text(&hold["message"])));
        self.pass(Layer::Lock, ["it is free".into()].into_iter().chain(holds).collect::<String>());
        state
    }
}
