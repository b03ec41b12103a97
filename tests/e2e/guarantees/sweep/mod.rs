//! Secrets are planted everywhere, and then every route, page and command is called under every
//! role. They are found from the API's description, the pages' links and `--help`, so a new one is
//! covered with no change here. A secret may show only where the audit log says that it was downloaded.

mod calls;
mod planted;

use std::collections::BTreeSet;

use statekeep_api::Role;

use self::planted::Planted;
use crate::console::crawl;
use crate::support::*;

with_tools!(no_route_page_or_command_shows_a_secret_outside_a_download);

const DOWNLOADS: [&str; 5] =
    ["state.read", "outputs.read", "outputs.sensitive", "quarantine.read", "plan.download"];

struct Sweep {
    planted: Planted,
    callers: Vec<Caller>,
    /// The secrets that downloads have shown, so that the search is known to work.
    downloaded: BTreeSet<String>,
}

impl Sweep {
    fn new() -> Self {
        let mut planted = Planted::new();
        let token =
            |role: &Role| planted.team.server.token(&format!("only-{role}"), &format!("{role}:**"));
        let callers = Role::ALL.iter().map(token).chain([planted.team.admin.clone()]).collect();
        planted.save();
        Self { planted, callers, downloaded: BTreeSet::new() }
    }

    /// Fails if what the latest call has given holds a secret, and was no download.
    #[track_caller]
    fn judge(&mut self, call: &str, given: &str) {
        let found: Vec<&String> =
            self.planted.secrets.iter().filter(|it| given.contains(*it)).collect();
        if found.is_empty() {
            return;
        }
        let events =
            self.planted.team.admin.send("GET", "/api/v1/audit/events?limit=20", "").is(200).json();
        let last = events["events"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["actor"] != "statekeep")
            .unwrap();
        let is_download =
            DOWNLOADS.contains(&last["action"].as_str().unwrap()) && last["outcome"] == "ok";
        assert!(is_download, "{call} shows {found:?}:\n{given}");
        self.downloaded.extend(found.into_iter().cloned());
        // So that this download cannot excuse a later call, which may add no event.
        self.planted.team.admin.send("POST", "/api/v1/runs/finish", r#"{"exit_code":0}"#).is(400);
    }

    fn routes(&mut self) {
        let admin = self.planted.team.admin.clone();
        let description = admin.send("GET", "/api/v1/openapi.json", "").is(200).json();
        for (route, calls) in calls::of_routes(&description, &self.planted) {
            let mut has_answered = false;
            for caller in self.callers.clone() {
                for (method, address, body) in &calls {
                    let reply = caller.send(method, address, body);
                    has_answered |= reply.status == 200;
                    self.judge(&format!("{method} {address}"), &reply.body);
                }
            }
            match route.strip_prefix("GET /api/v1") {
                Some(_) => assert!(
                    has_answered,
                    "{route} never answered; give `Planted::samples` what it needs"
                ),
                None => self.planted.reset(),
            }
        }
    }

    fn pages(&mut self) {
        let mut visited = BTreeSet::new();
        for caller in self.callers.clone() {
            for (address, page) in crawl(&mut Browser::signed_in(&caller)) {
                assert_free_of(&page, &self.planted.secrets);
                visited.insert(address.split('?').next().unwrap().to_owned());
            }
        }
        for page in
            ["review", "run", "state/diff", "state/restore", "state/accept", "state/secrets"]
        {
            assert!(visited.contains(&format!("/ui/{page}")), "{page} is not among {visited:?}");
        }
    }

    fn commands(&mut self) {
        let mut masked = 0;
        for lines in calls::of_commands(&self.planted) {
            for caller in self.callers.clone() {
                for line in &lines {
                    let folder = tempfile::tempdir().unwrap();
                    let Finished { stdout, stderr, .. } =
                        finish(caller.command(line).current_dir(&folder));
                    masked += usize::from(stdout.contains("(masked)"));
                    self.judge(line, &(stdout + &stderr));
                }
            }
            self.planted.reset();
        }
        assert!(masked > 10, "the commands did not reach what was planted");
    }
}

fn no_route_page_or_command_shows_a_secret_outside_a_download() {
    let mut sweep = Sweep::new();
    sweep.pages();
    sweep.routes();
    sweep.commands();
    assert_eq!(sweep.downloaded, sweep.planted.secrets.iter().cloned().collect());
    assert_free_of(&sweep.planted.team.server.log(), &sweep.planted.secrets);
}
