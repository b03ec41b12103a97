//! `cloud {}` and `backend "remote"`, and logging in for them.

mod api;
mod clients;
mod login;

use crate::support::*;

struct Cloud {
    server: Server,
    front: TlsFront,
}

impl Cloud {
    fn start(db: Db, config: &str) -> Self {
        let server = Server::with_config(db, config);
        Self { front: TlsFront::before(&server.url), server }
    }

    /// `kind` is `cloud` or `backend "remote"`. The root's `path` is that of the workspace `app`.
    fn root(
        &self,
        client: Client,
        caller: &Caller,
        (kind, workspaces): (&str, &str),
        main: &str,
    ) -> Root {
        let mut root = Root::bare(client, Via::Own, caller, main);
        let host = &self.front.host;
        root.write("backend.tf", &format!("terraform {{\n{kind} {{\nhostname = \"{host}\"\norganization = \"acme\"\nworkspaces {{\n{workspaces}\n}}\n}}\n}}\n"));
        let settings = std::fs::read_to_string(root.file("client.tfrc")).unwrap();
        root.write(
            "client.tfrc",
            &format!("{settings}\ncredentials \"{host}\" {{ token = \"{}\" }}\n", caller.token),
        );
        root.variables.push(("SSL_CERT_FILE", self.front.file()));
        root.path = "acme/app".into();
        root
    }
}

const CLOUD: &str = "cloud";
const REMOTE: &str = "backend \"remote\"";
const APP: &str = "name = \"app\"";
