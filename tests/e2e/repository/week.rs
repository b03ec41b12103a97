//! `examples/team`, run by the steps of its GitHub workflow. GitHub's token service and `gh` are mocks.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Repository, example};
use crate::support::*;

with_tools!(the_pipelines_are_well_formed, a_teams_week);

const WORKFLOW: &str = "team/.github/workflows/infrastructure.yml";
const GH: &str = "gh() { cat > \"$RUNNER_TEMP/comment\"; }\n";

fn yaml(name: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(example(name)).unwrap()).unwrap()
}

fn the_pipelines_are_well_formed() {
    finish(
        isolated(tool("pipelines/bin/actionlint"))
            .arg("-shellcheck")
            .arg(tool("pipelines/bin/shellcheck"))
            .arg(example(WORKFLOW)),
    )
    .ok();
    // The others cannot be run here, so they are held to the commands that are.
    for name in ["team/.gitlab-ci.yml", "team/azure-pipelines.yml", WORKFLOW] {
        let all = yaml(name).to_string();
        for command in [
            "plan --changed-since",
            "approve",
            "apply --all --env prod --wait --timeout 1h",
            "drift --all",
        ] {
            assert_has(&all, &format!("statekeep {command}"));
        }
    }
}

struct Office {
    server: Server,
    github: Issuer,
    /// An approver, who can also plan.
    person: Caller,
    repository: Repository,
    temporary: tempfile::TempDir,
}

impl Office {
    fn open() -> Self {
        let github = Issuer::start(platforms::github());
        let people = Issuer::start(platforms::entra_person());
        let config = std::fs::read_to_string(example("team/server.hcl"))
            .unwrap()
            .replace("https://token.actions.githubusercontent.com", &github.url);
        let staff =
            grant("staff", "people", "groups = \"platform\"", "[\"approve\", \"audit\"]", "")
                .replace("prod/**", "**");
        let server = Server::with_config(
            Db::Postgres,
            &(config + &people.block("people", "audience = \"statekeep\"") + &staff),
        );
        let person = Caller::new(&server.url, &people.token(json!({"exp": now() + 3600})));
        person.cli("whoami").ok();
        let repository = Repository::with(Client::OpenTofu, &Caller::new(&server.url, ""), &[]);
        Self { server, github, person, repository, temporary: tempfile::tempdir().unwrap() }
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.temporary.path().join(name)).unwrap_or_default()
    }

    /// Runs a job's steps in a fresh clone, and calls `meanwhile` for as long as they take.
    fn job(&self, name: &str, event: &str, meanwhile: impl Fn()) -> Finished {
        let workflow = yaml(WORKFLOW);
        let runner = self.repository.fresh();
        let job = &workflow["jobs"][name];
        let mut last = None;
        let subject =
            job["environment"].as_str().map_or(event.into(), |it| format!("environment:{it}"));
        let claims = json!({"event_name": event, "environment": job["environment"], "sub": format!("repo:acme/infra:{subject}")});
        self.github.inside().claims = changed(&platforms::github(), claims);
        for step in job["steps"].as_array().unwrap().iter().filter(|step| step["run"].is_string()) {
            let plans = self
                .read("output")
                .lines()
                .last()
                .map(|line| line.replace("plans=", ""))
                .unwrap_or_default();
            let evaluate = |(name, value): (&String, &Value)| {
                let value = match text(value) {
                    it if it.contains("vars.STATEKEEP_URL") => self.server.url.clone(),
                    it if it.contains("outputs.plans") => plans.clone(),
                    it => it.replace(['$', '{', '}', ' '], ""),
                };
                (name.clone(), value)
            };
            let variables: BTreeMap<_, _> = [&workflow["env"], &step["env"]]
                .iter()
                .flat_map(|it| it.as_object())
                .flatten()
                .map(evaluate)
                .collect();
            let mut command =
                runner.command(&runner.root.caller, &(GH.to_owned() + &text(&step["run"])));
            command
                .envs(variables)
                .env("GITHUB_BASE_REF", "main")
                .env("RUNNER_TEMP", self.temporary.path());
            command.env("GITHUB_OUTPUT", self.temporary.path().join("output"));
            command
                .env("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}/github", self.github.url))
                .env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", JOB_SECRET);
            let mut running = Running::start(&mut command);
            wait_for("a step to end", || {
                meanwhile();
                running.has_ended()
            });
            last = Some(running.finish().ok());
        }
        last.unwrap()
    }

    /// Takes a change from its branch to production, and returns the posted review and the apply's report.
    fn pull_request(
        &self,
        change: impl FnOnce(&Repository),
        meanwhile: impl Fn(),
    ) -> (String, Finished) {
        self.repository.sh("git checkout --quiet -B change").ok();
        change(&self.repository);
        self.repository.commit();
        self.job("plan", "pull_request", || ());
        self.job("approve", "pull_request", || ());
        self.repository.sh("git checkout --quiet main && date +%N >> NOTES.md && git add NOTES.md && git commit --quiet --message other && git merge --quiet --no-edit change").ok();
        (self.read("comment"), self.job("apply", "push", meanwhile))
    }

    fn approve_what_waits(&self) {
        std::thread::sleep(std::time::Duration::from_millis(500));
        for id in each(&self.person.json("review")["plans"], "id").as_array().unwrap() {
            self.person.cli(&format!("approve {}", text(id)));
        }
    }
}

fn a_teams_week() {
    let office = Office::open();
    let admin = office.server.admin();

    // Nothing exists yet, so only the network can be planned before the merge.
    let start = |repository: &Repository| {
        repository.root.copy(&example("team"));
        repository.sh("tofu -chdir=stacks/app init -backend=false").ok();
    };
    let (review, _) = office.pull_request(start, || office.approve_what_waits());
    assert!(review.contains("`prod/network`") && !review.contains("`prod/app`"), "{review}");
    assert_eq!(admin.json("runs list")["runs"].as_array().unwrap().len(), 6);

    // All three stacks change, and no output that another reads: every plan of the pull request holds.
    let touch_all = |repository: &Repository| {
        repository.edit("stacks/network/main.tf", "\"platform\"", "\"core\"");
        repository.edit("stacks/database/main.tf", "\"small\"", "\"large\"");
        repository.edit("stacks/app/src/index.html", "one", "two");
    };
    let (review, applied) = office.pull_request(touch_all, || ());
    for part in [
        "**replace** `module.service.terraform_data.release`",
        "`build/app.zip`",
        "runs local-exec",
        "Next: `statekeep approve ",
    ] {
        assert_has(&review, part);
    }
    assert!(!review.contains("large") && !applied.stderr.contains("Planning"));
    let runs = admin.json("runs list --limit 6")["runs"].clone();
    let order = [
        "prod/app",
        "prod/database",
        "prod/network",
        "staging/app",
        "staging/database",
        "staging/network",
    ];
    assert_eq!(
        (each(&runs, "path"), each(&runs, "verdict")),
        (json!(order), json!(vec!["complete"; 6]))
    );
    let record = admin.json(&format!("runs show {}", text(&runs[0]["id"])));
    assert_eq!(
        json!([record["plan"]["approvals"][0]["delegated"], record["plan"]["checkout"]["dirty"]]),
        json!([true, false])
    );

    let rename_and_import = |repository: &Repository| {
        repository.edit("stacks/network/main.tf", "terraform_data.vpc", "terraform_data.main");
        repository.edit("stacks/network/main.tf", "\"vpc\"", "\"main\"");
        let blocks = "moved {\n from = terraform_data.vpc\n to = terraform_data.main\n}\n\
                      import {\n to = terraform_data.gateway\n id = \"gw-1\"\n}\nresource \"terraform_data\" \"gateway\" {}\n";
        repository.root.write("stacks/network/more.tf", blocks);
    };
    let (review, applied) = office.pull_request(rename_and_import, || ());
    assert!(review.contains("1 to import, 1 to move") && !review.contains("prod/app"), "{review}");
    applied.says("prod/network: applied").says("prod/app: unchanged");

    // A replica is handed to another team: it leaves the state, and then the code.
    let operator = office.server.token("operator", "plan:** apply:**");
    for path in ["staging/database", "prod/database"] {
        let id =
            text(&operator.json(&format!("state edit {path} rm terraform_data.replica[1]"))["id"]);
        office.person.cli(&format!("approve {id}")).ok();
        operator.cli(&format!("apply {id}")).ok();
    }
    let (review, applied) = office
        .pull_request(|it| it.edit("stacks/database/main.tf", "count = 2", "count = 1"), || ());
    assert_has(&review, "No changes");
    applied.says("prod/app: unchanged");

    office.job("drift", "schedule", || ());
    assert_eq!(each(&admin.json("state list")["states"], "drift"), json!(vec!["clean"; 6]));
    assert_eq!(admin.json("audit list --outcome denied")["events"], json!([]));
}
