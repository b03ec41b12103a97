//! A protected path, and a token for each stage of a change to it.

use serde_json::{Value, json};

use super::{Caller, Client, Db, Finished, Reply, Root, Running, Server, Via};

pub struct Team {
    pub server: Server,
    pub admin: Caller,
    pub planner: Caller,
    pub approver: Caller,
    pub applier: Caller,
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}

impl Team {
    pub fn start(db: Db) -> Self {
        Self::with_rules(db, "")
    }

    /// `rules` go in the `protect` block.
    pub fn with_rules(db: Db, rules: &str) -> Self {
        Self::of(Server::with_config(db, &Self::config(rules)))
    }

    pub fn config(rules: &str) -> String {
        format!("protect \"prod/**\" {{\ntoken_approvers = true\n{rules}\n}}\n")
    }

    pub fn of(server: Server) -> Self {
        Self {
            admin: server.admin(),
            planner: server.token("planner", "plan:**"),
            approver: server.token("approver", "approve:**"),
            applier: server.token("applier", "apply:**"),
            server,
        }
    }

    /// It has a backend block, and is not initialised.
    pub fn root(&self, client: Client, main: &str) -> Root {
        let root = Root::bare(client, Via::Run, &self.planner, main);
        root.write("backend.tf", Root::BACKEND);
        root
    }

    /// Returns the plan's id.
    #[track_caller]
    pub fn plan(&self, root: &Root, arguments: &str) -> String {
        let line = format!("plan {} --format json {arguments}", root.path);
        text(&root.cli_as(&self.planner, &line).ok().json()["id"])
    }

    #[track_caller]
    pub fn approved(&self, root: &Root, arguments: &str) -> String {
        let id = self.plan(root, arguments);
        self.approver.cli(&format!("approve {id}")).ok();
        id
    }

    pub fn start_apply(&self, root: &Root, arguments: &str) -> Running {
        let line = format!("apply --format json {arguments}");
        Running::start(&mut root.inside(self.applier.command(&line)))
    }

    pub fn apply(&self, root: &Root, arguments: &str) -> Finished {
        self.start_apply(root, arguments).finish()
    }

    /// Takes what is in the root all the way, and returns the run.
    #[track_caller]
    pub fn change(&self, root: &Root) -> Value {
        self.apply(root, &self.approved(root, "")).ok().json()
    }

    pub fn review(&self, id: &str) -> Value {
        self.approver.json(&format!("review {id}"))
    }

    pub fn status(&self) -> Value {
        self.admin.json(&format!("state status {}", Root::PATH))
    }

    /// The file of an approved plan.
    pub fn download(&self, id: &str) -> Vec<u8> {
        let request = self.applier.request("GET", &format!("/api/v1/plans/content?id={id}"));
        request.send().unwrap().error_for_status().unwrap().bytes().unwrap().into()
    }

    pub fn upload(&self, file: &[u8]) -> Reply {
        let route = format!("/api/v1/plans?path={}&client=opentofu", Root::PATH);
        Reply::to(self.planner.request("POST", &route).body(file.to_vec()))
    }

    /// Asks for a run's credential as `apply` does, with `changes` to the request.
    pub fn redeem(&self, id: &str, changes: Value) -> Reply {
        let plan = self.review(id);
        let keys = ["id", "path", "sha256", "client", "client_version"];
        let request = json!(
            keys.map(|key| (key.into(), plan[key].clone()))
                .into_iter()
                .collect::<serde_json::Map<_, _>>()
        );
        self.applier.send("POST", "/api/v1/runs", &super::changed(&request, changes).to_string())
    }

    #[track_caller]
    pub fn credential(&self, id: &str) -> Caller {
        Caller::new(&self.server.url, &text(&self.redeem(id, json!({})).is(200).json()["token"]))
    }
}
