//! A server with a secret in every kind of place.

use md5::{Digest, Md5};
use serde_json::{Value, json};

use crate::guarantees::{reading, with_outputs};
use crate::support::*;

pub const PATHS: [&str; 3] = [Root::PATH, "dev/pushed", "dev/upstream"];

pub struct Planted {
    pub team: Team,
    pub secrets: Vec<String>,
    /// Of plans and runs.
    pub ids: Vec<String>,
}

fn random(start: &str) -> String {
    format!("{start}{}", statekeep_seal::random_hex::<8>().unwrap())
}

fn database(password: &str) -> Value {
    json!({"mode": "managed", "type": "aws_db_instance", "name": "n", "instances": [{"attributes": {"id": "db", "password": password}}]})
}

fn keyed(key: &str) -> Value {
    let instance = json!({"index_key": key, "attributes": {"id": key, "by": {key: "x"}, "note": format!("was {key}")}});
    json!({"module": format!("module.m[\"{key}\"]"), "mode": "managed", "type": "thing", "name": "n", "instances": [instance]})
}

impl Planted {
    pub fn new() -> Self {
        let team = Team::start(Db::Sqlite);
        let [retired, live, refused, hidden, handed_on, late] = [(); 6].map(|()| random("Pw"));
        // No scan takes these for secrets; only a mark does.
        let [words, rotated, pin] =
            ["plum orchard gate", "amber kettle road", "quince"].map(String::from);
        let token = format!("ghp_{}", "aB3dE5".repeat(6));
        let write = |path: &str, serial, resources, outputs: &[_]| {
            team.admin.write(path, &with_outputs(serial, resources, outputs))
        };

        // A key outlives the password that it copies, and another is a copy before it is a password.
        write("dev/pushed", 1, json!([]), &[]).is(200);
        write("dev/pushed", 2, json!([database(&retired), keyed(&retired), keyed(&late)]), &[])
            .is(200);
        write("dev/pushed", 3, json!([database(&late), keyed(&token)]), &[("plain", &late, false)])
            .is(200);
        write(
            "dev/pushed",
            4,
            json!([database(&live), keyed(&retired), keyed(&live)]),
            &[("marked", &live, true)],
        )
        .is(200);
        write("dev/pushed", 4, json!([database(&refused), keyed(&refused)]), &[]).is(409);

        let upstream = |serial, phrase: &str| {
            let outputs = [
                ("phrase", phrase, true),
                ("hidden", &*hidden, true),
                ("open", &*handed_on, false),
            ];
            team.admin
                .write(
                    "dev/upstream",
                    &with_outputs(serial, json!([database(&handed_on)]), &outputs),
                )
                .is(200);
        };
        upstream(1, &words);
        let code = reading(&team.server.url, "dev/upstream")
            + &format!(
                r#"variable "pin" {{ sensitive = true }}
                   variable "round" {{}}
                   resource "local_sensitive_file" "pin" {{
                     filename = "pin.txt"
                     content  = "pin: ${{var.pin}}"
                   }}
                   resource "terraform_data" "copies" {{
                     for_each = data.terraform_remote_state.up.outputs
                     input    = {{ header = "Check ${{each.value}}", round = var.round, pin = "pin=${{nonsensitive(var.pin)}}" }}
                   }}
                   resource "terraform_data" "keyed" {{
                     for_each = toset(values(data.terraform_remote_state.up.outputs))
                     input    = {{ (each.key) = var.round, "{token}" = var.round, sum = "${{var.round}} ${{local_sensitive_file.pin.content_md5}}" }}
                     provisioner "local-exec" {{ command = "true ${{nonsensitive(var.pin)}}" }}
                   }}"#
            );
        let root = team.root(Client::OpenTofu, &code);
        finish(&mut root.local("init -backend=false")).ok();
        let arguments = |round: u32| format!("-- -var pin={pin} -var round={round}");
        let mut ids = Vec::new();
        for round in [1, 2] {
            let id = team.approved(&root, &arguments(round));
            ids.extend([text(&team.apply(&root, &id).ok().json()["id"]), id]);
            upstream(i64::from(round) + 1, &rotated);
        }
        // A run that stores something else, so that its record names addresses.
        let run = team.credential(&team.approved(&root, &arguments(3)));
        let mut stored = team.admin.read(Root::PATH).json();
        stored["serial"] = json!(99);
        stored["resources"].as_array_mut().unwrap().push(keyed(&hidden));
        run.lock(Root::PATH, "a", APPLY).is(200);
        run.write("prod/network?ID=a", &stored.to_string()).is(200);
        run.unlock(Root::PATH, "a").is(200);
        ids.push(text(&team.status()["last_run"]["id"]));
        team.admin.cli("state restore prod/network --version 2 --reason r --yes").ok();
        team.admin.write(Root::PATH, &stored.to_string()).is(409);
        ids.push(team.approved(&root, &arguments(4)));
        ids.push(text(&team.planner.json("state edit prod/network rm terraform_data.keyed")["id"]));

        let digest = hex::encode(Md5::digest(format!("pin: {pin}")));
        let secrets = vec![
            retired, live, refused, hidden, handed_on, late, words, rotated, pin, token, digest,
        ];
        Self { team, secrets, ids }
    }

    /// The values to try for a parameter or a key of this name and type.
    pub fn samples(&self, name: &str, kind: &str) -> Vec<Value> {
        match (name, kind) {
            ("path", _) => PATHS.map(Value::from).into(),
            ("id", "string") => self.ids.iter().map(|id| json!(id)).collect(),
            ("version" | "to", "integer") => (1..=4).map(Value::from).collect(),
            ("text", _) => vec![json!(".")],
            (_, "integer") => vec![json!(1)],
            (_, "boolean") => vec![json!(true)],
            (_, "array") => vec![json!([])],
            _ => vec![json!("x")],
        }
    }

    fn copy(&mut self, from: &str, to: &str) {
        let server = &mut self.team.server;
        server.stop();
        let _ = std::fs::remove_dir_all(server.file(to));
        finish(isolated("cp").args(["-a", from, to]).current_dir(&server.folder)).ok();
        server.up();
    }

    pub fn save(&mut self) {
        self.team.admin.cli("secrets list").ok();
        self.copy("data", "saved");
    }

    /// Undoes whatever the calls since `save` have changed.
    pub fn reset(&mut self) {
        self.copy("saved", "data");
    }
}
