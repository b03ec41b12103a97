//! Flags, JSON keys and the OpenAPI document, as lists of lines that may only grow.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{freeze, leaves};
use crate::support::*;

with_tools!(every_key_that_a_command_prints_is_still_there);

/// With `STATEKEEP_RECORD` set, new lines are added. Only a person can take one out.
fn assert_kept(name: &str, now: BTreeSet<String>) {
    let file = super::fixtures().join(name);
    let promised: BTreeSet<String> =
        std::fs::read_to_string(&file).unwrap().lines().map(String::from).collect();
    assert_eq!(
        Vec::from_iter(promised.difference(&now)),
        [""; 0],
        "a program may rely on these, and they are gone"
    );
    if std::env::var_os("STATEKEEP_RECORD").is_some() {
        return std::fs::write(file, String::from_iter(now.iter().map(|line| format!("{line}\n"))))
            .unwrap();
    }
    assert_eq!(
        Vec::from_iter(now.difference(&promised)),
        [""; 0],
        "these are new; STATEKEEP_RECORD=1 promises them"
    );
}

/// The usage line has what is required, so a new requirement shows as its loss.
fn flags(command: &str) -> Vec<String> {
    let help = finish(&mut statekeep(&format!("{command} -h"))).ok().stdout;
    let mut section = "";
    let mut found = Vec::new();
    for line in help.lines() {
        let entry = line
            .strip_prefix("  ")
            .filter(|entry| !entry.starts_with("     "))
            .and_then(|entry| entry.trim().split("  ").next());
        match (section, entry) {
            _ if line.starts_with("Usage: ") => {
                found.push(line.replace("Usage: statekeep", "usage:").replace(" [OPTIONS]", ""))
            }
            (_, None) if !line.starts_with(' ') => section = line,
            (_, Some(name)) if subcommands(&help).contains(&name) => {
                found.extend(flags(format!("{command} {name}").trim()))
            }
            ("Options:", Some(flag)) if flag != "-h, --help" => {
                found.push(format!("{command} {flag}").trim().into())
            }
            ("Common options:", Some(flag)) if command.is_empty() => found.push(flag.into()),
            _ => {}
        }
    }
    found
}

fn without_indices(at: &str) -> String {
    at.split('[')
        .map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()))
        .collect::<Vec<_>>()
        .join("[")
}

#[test]
fn every_command_and_flag_is_still_there() {
    assert_kept("flags.txt", flags("").into_iter().collect());
}

#[test]
fn every_route_and_schema_is_still_there() {
    let mut document =
        Server::start(Db::Sqlite).admin().send("GET", "/api/v1/openapi.json", "").json();
    // A parameter goes by its name, not by its place.
    for operation in document["paths"]
        .as_object_mut()
        .unwrap()
        .values_mut()
        .flat_map(|item| item.as_object_mut().unwrap().values_mut())
    {
        let named = |parameter: &Value| (text(&parameter["name"]), parameter.clone());
        operation["parameters"] =
            operation["parameters"].as_array().into_iter().flatten().map(named).collect();
    }
    let is_promise = |(at, value): &(String, &Value)| {
        let is_filler =
            ["description", "summary", "tags", "operationId", "name", "in", "parameters"]
                .contains(&at.rsplit('.').next().unwrap());
        !is_filler
            && !at.starts_with(".info")
            && !at.contains(".responses.default")
            && !value.is_null()
    };
    let line = |(at, value): (String, &Value)| {
        format!(
            "{} {value}",
            without_indices(&at[1..])
                .replace("components.schemas.", "")
                .replace("content.application/json.", "")
        )
    };
    assert_kept(
        "openapi.txt",
        leaves(&document, String::new()).into_iter().filter(is_promise).map(line).collect(),
    );
}

fn every_key_that_a_command_prints_is_still_there() {
    let mut server = super::server(Db::Sqlite);
    server.up();
    let (team, root) = freeze::fill(server);
    root.write("s.tfstate", &team.admin.read("dev/a").body);
    root.write(
        "extra.tf",
        "resource \"terraform_data\" \"b\" {\nprovisioner \"local-exec\" { command = \"true\" }\n}",
    );
    let mut keys = BTreeSet::new();
    let mut plan = String::new();
    let run = text(&team.admin.json("runs list")["runs"][0]["id"]);
    let commands = "plan prod/network|review PLAN|review --all|approve PLAN|apply PLAN|runs list|runs show RUN|drift prod/network|\
        state list|state status dev/a|state history dev/a|state diff dev/a|state search aws|lock list|quarantine list|\
        secrets list dev/a|secrets exposure|lock break dev/a --id held --reason r|\
        secrets purge dev/a --retired --reason r|secrets prove dev/a --retired|\
        lock confirm-plan dev/a --reason r|quarantine accept dev/a 1 --reason r|state restore dev/a --version 3 --reason r|\
        break-glass dev/a --reason r|access dev/a|whoami|token create t --grant read:a|token list|token revoke t|alerts list|\
        audit list --limit 1|audit verify|verify|backup create b|backup verify b|backup list|key status|import s.tfstate in|\
        export in out|state delete in|state undelete in|scan s.tfstate|check|doctor URL/state/dev/a";
    for command in commands.split('|') {
        let line =
            command.replace("PLAN", &plan).replace("RUN", &run).replace("URL", &team.server.url);
        let caller = if command.starts_with("approve") { &team.approver } else { &team.admin };
        let printed = root.cli_as(caller, &format!("{line} --yes --format json")).json();
        if command.starts_with("plan") {
            plan = text(&printed["id"]);
        }
        let name = Vec::from_iter(
            command
                .split(' ')
                .take_while(|word| {
                    word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
                })
                .take(2),
        );
        // An event's details are an open map.
        let found =
            leaves(&printed, String::new()).into_iter().filter(|(at, _)| !at.contains(".details."));
        keys.extend(found.map(|(at, _)| format!("{} {}", name.join(" "), without_indices(&at))));
    }
    assert_kept("keys.txt", keys);
}
