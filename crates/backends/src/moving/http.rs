//! Any http backend. Only GitLab's has a history that can be asked for.

use async_trait::async_trait;
use bytes::Bytes;
use http::Method;
use reqwest::Url;
use statekeep_formats::state::Header;

use super::{Found, Lock, Revision, Source, lock_record, locked, quoted, script};
use crate::Result;
use crate::fault::Layer;
use crate::plain::{Plain, accept, read};
use crate::web::{Reply, parse_url};

/// GitLab lists no versions, so each serial is asked for.
const MOST_SERIALS: i64 = 100_000;

pub struct Http(pub Plain);

impl Http {
    fn is_gitlab(&self) -> bool {
        let path = self.0.url.path();
        path.contains("/api/v4/projects/") && path.contains("/terraform/state/")
    }

    fn name(&self) -> String {
        self.0.url.origin().ascii_serialization() + self.0.url.path()
    }

    fn below(&self, route: &str) -> Url {
        let mut url = self.0.url.clone();
        url.set_path(&format!("{}/{route}", self.0.url.path()));
        url
    }

    /// `verb` is `lock` or `unlock`. `None` if the backend has no address for it.
    async fn send(&self, verb: &str, record: String) -> Result<Option<Reply>> {
        let setting = |name: &str| {
            let name = format!("{verb}_{name}");
            self.0.settings.first(&[&name, &format!("TF_HTTP_{}", name.to_uppercase())])
        };
        let (url, usual) = match (setting("address"), self.is_gitlab()) {
            (given, true) => (
                given
                    .map_or(Ok(self.below("lock")), |url| parse_url(&url, "the lock's address"))?,
                if verb == "lock" { "POST".into() } else { "DELETE".into() },
            ),
            (Some(url), false) => (parse_url(&url, "the lock's address")?, verb.to_uppercase()),
            (None, false) => return Ok(None),
        };
        let method = Method::from_bytes(setting("method").unwrap_or(usual).as_bytes());
        let method = method.map_err(|_| {
            Layer::Config.fault(format!("`{verb}_method` is no HTTP method"), "Correct it")
        })?;
        let request =
            self.0.web.request(method, url).header("content-type", "application/json").body(record);
        self.0.web.send(self.0.signed_in(request)).await.map(Some)
    }
}

#[async_trait(?Send)]
impl Source for Http {
    async fn states(&self) -> Result<Vec<Found>> {
        let mut state = Found { name: self.name(), ..Found::default() };
        state.revisions = self.revisions(&state).await?;
        Ok(Vec::from_iter(Some(state).filter(|state| !state.revisions.is_empty())))
    }

    async fn revisions(&self, _: &Found) -> Result<Vec<Revision>> {
        let Some(current) = read(&self.0).await? else { return Ok(Vec::new()) };
        let Some(header) = Header::read(&current.body).ok().filter(|_| self.is_gitlab()) else {
            return Ok(vec![Revision { name: self.name(), ..Revision::default() }]);
        };
        let revision = |serial: i64| Revision {
            name: format!("{}/versions/{serial}", self.name()),
            mark: Some(format!("{}@{serial}", header.lineage)),
            handle: if serial == header.serial {
                String::new()
            } else {
                format!("versions/{serial}")
            },
            ..Revision::default()
        };
        Ok(((header.serial - MOST_SERIALS).max(0)..=header.serial).map(revision).collect())
    }

    async fn read(&self, _: &Found, revision: &Revision, _: Option<u64>) -> Result<Option<Bytes>> {
        let reply = match revision.handle.is_empty() {
            true => read(&self.0).await?,
            false => accept(self.0.get(self.below(&revision.handle), None).await?)?,
        };
        Ok(reply.map(|reply| reply.body))
    }

    /// With an id of its own, since a server may refuse one that has been used.
    async fn lock(&self, _: &Found, id: &str) -> Result<Lock> {
        let record = lock_record(&format!("{id}-{}", statekeep_api::Time::now().micros()), "");
        match self.send("lock", record.clone()).await? {
            None => Ok(Lock::None),
            Some(reply) if [409, 423].contains(&reply.status) => Err(locked(&reply.json())),
            Some(reply) if reply.status == 200 => Ok(Lock::Named(record)),
            Some(reply) => Err(Layer::Permission.fault(
                format!("the lock is answered with {}", reply.status),
                "Check `lock_address`, `lock_method` and the right to lock, or pass --no-lock",
            )),
        }
    }

    async fn unlock(&self, _: &Found, lock: Lock) -> Result<()> {
        let Lock::Named(record) = lock else { return Ok(()) };
        match self.send("unlock", record).await? {
            Some(reply) if reply.status == 200 => Ok(()),
            _ => Err(Layer::Lock
                .fault("the lock is not released", "Check `unlock_address`, and force-unlock it")),
        }
    }

    fn retirement(&self, _: &[&Found]) -> Vec<String> {
        let curl = "curl --fail --user \"$TF_HTTP_USERNAME:$TF_HTTP_PASSWORD\"";
        let body = [
            format!("{curl} --request DELETE \"$1\" &&"),
            format!(
                "{curl} --header {} --data-binary @moved.tfstate \"$1\"",
                quoted("Content-Type: application/json")
            ),
        ];
        script(&body, [self.name()].into_iter())
    }
}
