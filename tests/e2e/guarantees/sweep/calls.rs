//! Calls of every route and command, made up from what the product says of itself.

use serde_json::{Map, Value};

use super::planted::{PATHS, Planted};
use crate::support::*;

/// They would run until they are stopped, or look for something beyond this machine.
const NOT_RUN: [&str; 4] = ["serve", "demo", "login", "doctor"];
/// Optional, but what they choose is what could leak.
const WORTH_SETTING: [&str; 5] = ["version", "to", "text", "all", "retired"];

/// Method, address and body.
pub type Call = (String, String, String);

/// Each way to give every field one of its samples.
fn combinations(fields: Vec<(String, Vec<Value>)>) -> Vec<Map<String, Value>> {
    fields.into_iter().fold(vec![Map::new()], |all, (name, samples)| {
        let with = |(mut object, sample): (Map<_, _>, &Value)| {
            object.insert(name.clone(), sample.clone());
            object
        };
        all.iter()
            .flat_map(|object| samples.iter().map(|it| (object.clone(), it)))
            .map(with)
            .collect()
    })
}

struct Description<'a>(&'a Value, &'a Planted);

impl Description<'_> {
    fn samples(&self, name: &str, schema: &Value) -> Vec<Value> {
        if let Some(target) = schema["$ref"].as_str() {
            return self.samples(name, self.0.pointer(&target[1..]).unwrap());
        }
        if let Some(choices) = schema["oneOf"].as_array() {
            return choices
                .iter()
                .filter(|it| it["type"] != "null")
                .flat_map(|it| self.samples(name, it))
                .collect();
        }
        if let Some(words) = schema["enum"].as_array() {
            return words.clone();
        }
        let parts = schema["allOf"].as_array().cloned().unwrap_or(vec![schema.clone()]);
        let resolve = |part: Value| {
            part["$ref"]
                .as_str()
                .map_or(part.clone(), |it| self.0.pointer(&it[1..]).unwrap().clone())
        };
        let mut fields = Vec::new();
        for part in parts.into_iter().map(resolve) {
            let is_wanted = |key: &str| {
                WORTH_SETTING.contains(&key)
                    || part["required"].as_array().is_some_and(|all| all.contains(&key.into()))
            };
            let wanted = part["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| is_wanted(key));
            fields.extend(wanted.map(|(key, schema)| (key.clone(), self.samples(key, schema))));
        }
        match schema["type"].as_str().or(schema["type"][0].as_str()) {
            None | Some("object") => combinations(fields).into_iter().map(Value::Object).collect(),
            Some(kind) => self.1.samples(name, kind),
        }
    }

    fn calls(&self, method: &str, route: &str, operation: &Value) -> Vec<Call> {
        let parameters = operation["parameters"].as_array().into_iter().flatten();
        let wanted = parameters
            .filter(|it| it["required"] == true || WORTH_SETTING.contains(&&*text(&it["name"])));
        let queries = combinations(
            wanted
                .map(|it| (text(&it["name"]), self.samples(&text(&it["name"]), &it["schema"])))
                .collect(),
        );
        let schema = &operation["requestBody"]["content"]["application/json"]["schema"];
        let bodies = match schema["$ref"].is_string() {
            true => self.samples("", schema).iter().map(Value::to_string).collect(),
            false if method == "GET" => vec![String::new()],
            false => vec![state(1000)],
        };
        let plain = |(name, value): (&String, &Value)| {
            format!("{name}={}", value.to_string().trim_matches('"'))
        };
        let addresses = queries
            .iter()
            .map(|query| format!("{route}?{}", Vec::from_iter(query.iter().map(plain)).join("&")));
        addresses
            .flat_map(|address| {
                bodies.iter().map(move |body| (method.into(), address.clone(), body.clone()))
            })
            .collect()
    }
}

/// The calls of each route, by its method and pattern.
pub fn of_routes(description: &Value, planted: &Planted) -> Vec<(String, Vec<Call>)> {
    let cloud = statekeep_server::cloud_route_list()
        .into_iter()
        .map(|(method, route)| (method, format!("/api/v2{route}")));
    let calls = |(method, route): (&str, String)| {
        let calls = match description["paths"][&route].get(method.to_lowercase()) {
            Some(operation) => Description(description, planted).calls(method, &route, operation),
            None => PATHS
                .iter()
                .map(|path| (method.into(), fill(&route, path, planted), state(1000)))
                .collect(),
        };
        (format!("{method} {route}"), calls)
    };
    statekeep_server::route_list().into_iter().chain(cloud).map(calls).collect()
}

/// A route of the http backend or the cloud API, for one state.
fn fill(route: &str, path: &str, planted: &Planted) -> String {
    let (organization, name) = path.split_once('/').unwrap();
    let address = format!("/api/v2/organizations/{organization}/workspaces/{name}");
    let id = text(&planted.team.admin.send("GET", &address, "").is(200).json()["data"]["id"]);
    let parts =
        [("{*path}", path), ("{organization}", organization), ("{name}", name), ("{id}", &id)];
    parts.iter().fold(route.into(), |route, (part, value)| route.replace(part, value))
}

/// The examples in the help of `command` and of those below it.
fn examples(command: &str) -> Vec<Vec<String>> {
    let help = finish(statekeep(&format!("{command} -h")).env("COLUMNS", "1000")).ok().stdout;
    let mut below = subcommands(&help);
    assert!(!command.is_empty() || below.contains(&"state"), "{help}");
    below.retain(|name| !NOT_RUN.contains(name));
    if !below.is_empty() {
        return below.iter().flat_map(|name| examples(&format!("{command} {name}"))).collect();
    }
    let lines = help.lines().filter_map(|line| line.strip_prefix("  statekeep "));
    let local = lines.filter(|line| !line.contains("://") && !line.contains(" /"));
    vec![local.map(|line| line.split(['<', '>']).next().unwrap().into()).collect()]
}

/// Each command's examples, aimed at what was planted.
pub fn of_commands(planted: &Planted) -> Vec<Vec<String>> {
    let aim = |example: String| {
        let mut lines = vec!["--yes".to_owned()];
        for word in shlex::split(&example).expect(&example) {
            let words: Vec<String> = match &*word {
                _ if word.starts_with("prod/") => {
                    PATHS[..2].iter().map(|it| it.to_string()).collect()
                }
                _ if word.len() == 16 && word.bytes().all(|it| it.is_ascii_hexdigit()) => {
                    planted.ids.clone()
                }
                _ if word.starts_with("i-") => vec![".".into()],
                _ => vec![shlex::try_quote(&word).unwrap().into()],
            };
            lines = lines
                .iter()
                .flat_map(|line| words.iter().map(move |word| format!("{line} {word}")))
                .collect();
        }
        lines
    };
    examples("").into_iter().map(|examples| examples.into_iter().flat_map(aim).collect()).collect()
}
