//! A server whose clients, database and key service can each be interfered with.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::*;

/// PostgreSQL's own error for a full disk, at the first row that a change adds to the log.
const FULL_DISK: &str = "CREATE TABLE disk_is_full ();
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF EXISTS (SELECT FROM disk_is_full) THEN RAISE disk_full; END IF; RETURN NEW; END $$;
    CREATE TRIGGER disk BEFORE INSERT ON audit_events FOR EACH ROW EXECUTE FUNCTION refuse()";
const KEY_CACHE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Fault {
    Kill,
    FullDisk,
    KeyOutage,
    LostReplies,
    SlowClients,
    /// The connections end, before a statement arrives or before its answer does.
    CutDatabase,
}

impl Fault {
    pub fn on(db: Db) -> &'static [Self] {
        let all = &[
            Self::Kill,
            Self::FullDisk,
            Self::KeyOutage,
            Self::LostReplies,
            Self::SlowClients,
            Self::CutDatabase,
        ];
        // SQLite has no connection to cut.
        &all[..all.len() - usize::from(db == Db::Sqlite)]
    }
}

pub struct Rig {
    pub server: Server,
    pub clients: Link,
    keys: Link,
    /// With its own URL.
    postgres: Option<(Link, String)>,
    cuts: usize,
}

fn address_in(text: &str) -> std::net::SocketAddr {
    text.split(['/', '@', '"']).find_map(|part| part.parse().ok()).unwrap()
}

impl Rig {
    pub fn start(db: Db, vault: &Transit) -> Self {
        let mut server = Server::new(db);
        let name = statekeep_seal::random_hex::<4>().unwrap();
        let relayed = |text: &mut String| {
            let link = Link::to(address_in(text));
            *text = text.replace(&address_in(text).to_string(), &link.address.to_string());
            link
        };
        vault.create(&name);
        let mut block = vault.block(&name);
        let keys = relayed(&mut block);
        server.configure(&format!("key {block}key_cache = \"1s\"\n{}", Team::config("")));
        let postgres = match &mut server.database {
            Database::Postgres { url, .. } => {
                Some((url.clone(), relayed(url))).map(|(url, link)| (link, url))
            }
            Database::Sqlite(_) => None,
        };
        Self::up(&mut server);
        let rig =
            Self { clients: Link::to(address_in(&server.url)), server, keys, postgres, cuts: 0 };
        rig.psql(FULL_DISK);
        rig
    }

    /// A write past the limit on file size must fail, and not end the process.
    fn up(server: &mut Server) {
        server.up_with(&mut after_shell("trap '' XFSZ", &server.command()));
    }

    fn psql(&self, statement: &str) {
        if let Some((_, url)) = &self.postgres {
            finish(isolated(tool("postgresql/bin/psql")).args([url, "--command", statement])).ok();
        }
    }

    fn set_disk_full(&self, is_full: bool) {
        if self.postgres.is_some() {
            return self.psql(if is_full {
                "INSERT INTO disk_is_full DEFAULT VALUES"
            } else {
                "DELETE FROM disk_is_full"
            });
        }
        let limit = if is_full { "--fsize=20000:" } else { "--fsize=unlimited:" };
        finish(
            isolated("prlimit").args([limit, &format!("--pid={}", self.server.process().pid())]),
        )
        .ok();
    }

    pub fn suffer(&mut self, fault: Fault, time: Duration) {
        let spell = |link: &Link, weather, time| {
            link.set(weather);
            std::thread::sleep(time);
            link.set(Weather::Clear);
        };
        match fault {
            Fault::Kill => {
                self.server.down(Signal::SIGKILL);
                Self::up(&mut self.server);
            }
            Fault::FullDisk => {
                self.set_disk_full(true);
                std::thread::sleep(time);
                self.set_disk_full(false);
            }
            Fault::KeyOutage => spell(&self.keys, Weather::Down, KEY_CACHE + time),
            Fault::LostReplies => spell(&self.clients, Weather::LoseReplies, time),
            Fault::SlowClients => spell(&self.clients, Weather::Trickle, time * 2),
            Fault::CutDatabase => {
                self.cuts += 1;
                spell(
                    &self.postgres.as_ref().unwrap().0,
                    [Weather::Down, Weather::LoseReplies][self.cuts % 2],
                    time,
                );
            }
        }
    }
}
