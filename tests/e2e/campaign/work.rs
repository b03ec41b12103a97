//! Clients that repeat a request until it is answered, and tell the model what was acknowledged.

use std::cell::Cell;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::faults::Rig;
use super::model::Model;
use crate::support::*;

/// A request that takes longer has met a slow link.
const SLOW: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Work {
    Write,
    Apply,
    Purge,
    Rotation,
    Backup,
}

impl Work {
    /// Three writers contend for two locks.
    pub const ALL: [Self; 7] = [
        Self::Write,
        Self::Write,
        Self::Write,
        Self::Apply,
        Self::Purge,
        Self::Rotation,
        Self::Backup,
    ];

    /// Keeps the heavy kinds from crowding the others out.
    pub fn pause(self) -> Duration {
        Duration::from_millis(if self == Self::Write { 20 } else { 60 })
    }
}

/// A real client's plan for a path with no state, which fits any such path, and what its apply wrote.
pub struct Approved {
    file: Vec<u8>,
    state: String,
}

impl Approved {
    pub fn make() -> Self {
        let team = Team::start(Db::Sqlite);
        let root = team.root(Client::OpenTofu, "resource \"terraform_data\" \"a\" {}");
        let id = team.approved(&root, "");
        let file = team.download(&id);
        team.apply(&root, &id).ok();
        Self { file, state: team.admin.read(Root::PATH).body }
    }
}

pub struct Crew<'a> {
    admin: Caller,
    approver: Caller,
    model: &'a Model,
    plan: &'a Approved,
}

struct Turn<'a> {
    crew: &'a Crew<'a>,
    was_hit: Cell<bool>,
}

impl<'a> Crew<'a> {
    pub fn new(rig: &Rig, model: &'a Model, plan: &'a Approved) -> Self {
        let relayed =
            |caller: Caller| Caller::new(&format!("http://{}", rig.clients.address), &caller.token);
        Self {
            admin: relayed(rig.server.admin()),
            approver: relayed(rig.server.token("approver", "approve:**")),
            model,
            plan,
        }
    }

    /// Returns whether it has met a fault.
    pub fn once(&self, work: Work, random: &mut Rng) -> bool {
        let turn = Turn { crew: self, was_hit: Cell::new(false) };
        let is_done = match work {
            Work::Write => turn.write(random),
            Work::Apply => turn.apply(random),
            Work::Purge => turn.purge(),
            Work::Rotation => turn.rotate(random),
            Work::Backup => turn
                .expect(&self.admin, "GET", "/api/v1/backups/archive", b"")
                .map(|archive| self.model.backed_up(archive)),
        };
        is_done.inspect(|()| self.model.count(work));
        turn.was_hit.get()
    }
}

impl Turn<'_> {
    /// As a client does, it tries again after a cut connection or a 503.
    fn insist(&self, caller: &Caller, method: &str, route: &str, body: &[u8]) -> (u16, Vec<u8>) {
        let mut answer = None;
        wait_for(route, || {
            let started = Instant::now();
            let reply = caller.request(method, route).body(body.to_vec()).send();
            answer = reply
                .and_then(|reply| Ok((reply.status().as_u16(), reply.bytes()?.to_vec())))
                .ok()
                .filter(|(status, _)| *status != 503);
            self.was_hit.set(self.was_hit.get() || answer.is_none() || started.elapsed() > SLOW);
            // A backup and the end of a purge each wait for the other.
            answer
                .as_ref()
                .is_some_and(|(status, reply)| *status != 409 || !holds(reply, "\"busy\""))
        });
        answer.unwrap()
    }

    fn expect(&self, caller: &Caller, method: &str, route: &str, body: &[u8]) -> Option<Vec<u8>> {
        let (status, reply) = self.insist(caller, method, route, body);
        self.crew.model.require(status == 200, || {
            format!("{method} {route} gave {status}: {}", String::from_utf8_lossy(&reply))
        })?;
        Some(reply)
    }

    fn post(&self, route: &str, body: Value) -> Option<Value> {
        let reply = self.expect(
            &self.crew.admin,
            "POST",
            &format!("/api/v1/{route}"),
            body.to_string().as_bytes(),
        )?;
        serde_json::from_slice(&reply).ok()
    }

    fn write(&self, random: &mut Rng) -> Option<()> {
        let Crew { admin, model, .. } = self.crew;
        let path = format!("shared/{}", random.u8(..2));
        let id = statekeep_seal::random_hex::<8>().unwrap();
        let route = format!("/state/{path}");
        let lock = lock_info(&id, APPLY);
        wait_for("the lock", || self.insist(admin, "LOCK", &route, lock.as_bytes()).0 == 200);
        let serial = model.locked(&path, self.insist(admin, "GET", &route, b""));
        let state = noisy_state(serial, random.usize(..8) * 1000);
        let written = self.expect(admin, "POST", &format!("{route}?ID={id}"), state.as_bytes());
        model.unlocking(&path, written.as_ref().map(|_| state));
        self.expect(admin, "UNLOCK", &route, lock.as_bytes()).and(written).map(drop)
    }

    /// Two appliers redeem one approval, and each tries to use it.
    fn apply(&self, random: &mut Rng) -> Option<()> {
        let Crew { admin, approver, model, plan } = self.crew;
        let path = format!("prod/{}", statekeep_seal::random_hex::<8>().unwrap());
        let submitted = self.expect(
            admin,
            "POST",
            &format!("/api/v1/plans?path={path}&client=opentofu"),
            &plan.file,
        )?;
        let submitted: Value = serde_json::from_slice(&submitted).unwrap();
        self.expect(
            approver,
            "POST",
            "/api/v1/plans/approve",
            json!({"id": submitted["id"]}).to_string().as_bytes(),
        )?;
        let request = Value::from_iter(
            ["id", "path", "sha256", "client", "client_version"]
                .map(|key| (key, submitted[key].clone())),
        );
        let route = format!("/state/{path}");
        let mut uses = 0;
        for (id, credential) in
            [("a", self.post("runs", request.clone())?), ("b", self.post("runs", request)?)]
        {
            let run = Caller::new(&admin.url, &text(&credential["token"]));
            let lock = lock_info(id, APPLY);
            if self.insist(&run, "LOCK", &route, lock.as_bytes()).0 == 200 {
                uses += 1;
                // After a run that wrote nothing, only the approval stands in a second one's way.
                if random.bool()
                    && self
                        .expect(&run, "POST", &format!("{route}?ID={id}"), plan.state.as_bytes())
                        .is_some()
                {
                    model.written(&path, plan.state.clone());
                }
                self.expect(&run, "UNLOCK", &route, lock.as_bytes())?;
            }
        }
        model.require(uses < 2, || format!("the approval on {path} was used twice"))?;
        model.require(uses > 0, || format!("the approval on {path} could not be used"))
    }

    /// It starts one or joins the one under way, unless the key service is down.
    fn rotate(&self, random: &mut Rng) -> Option<()> {
        let request = json!({"reencrypt": random.bool()}).to_string();
        let (status, reply) =
            self.insist(&self.crew.admin, "POST", "/api/v1/keys/rotation", request.as_bytes());
        if holds(&reply, "key_unusable") {
            self.was_hit.set(true);
            return None;
        }
        // The one that it meant to join may just have ended.
        if holds(&reply, "\"moved\"") {
            return None;
        }
        self.crew.model.require(status == 200, || {
            format!("a rotation gave {}", String::from_utf8_lossy(&reply))
        })
    }

    fn purge(&self) -> Option<()> {
        let Crew { admin, model, .. } = self.crew;
        let path = "secret";
        let secret = format!("Pw{}", statekeep_seal::random_hex::<10>().unwrap());
        let state = state_with(
            model.next_serial(path),
            &[("aws_db_instance", json!({"password": secret}))],
        );
        self.expect(admin, "POST", "/state/secret", state.as_bytes())?;
        model.written_with(path, state, secret);
        self.post(
            "secrets/purge",
            json!({"selection": {"path": path, "retired": true}, "reason": "campaign"}),
        )?;
        self.post("secrets/prove", json!({"path": path, "retired": true})).and_then(|proof| {
            model
                .require(proof["found"] == json!([]), || format!("a purge left {}", proof["found"]))
        })
    }
}
