//! How to set the evicted values again without Terraform. It holds names, and never a value.

use std::collections::{BTreeSet, HashSet};

use statekeep_formats::entry::Entry;
use statekeep_formats::tree::Node;
use statekeep_scan::mask::Masker;
use statekeep_scan::{Hit, Scan};

use crate::output::one_line;

const INTRODUCTION: &str = "\
# Setting the evicted secrets again

Terraform no longer knows these values, so it will not put them back if one is lost or its container is
made anew. Rehearse these steps outside production now: a procedure that has never run is a guess.

For each secret, put the value in the file named, with mode 0600, then run the command and delete the file.
A new value is a rotation, so whatever uses the old one must get it too.
";

/// `None` if none of them has put a value anywhere.
pub fn write(evicted: &[&Entry], state: &[Entry], masker: &Masker) -> Option<String> {
    // Each name lands in Markdown, so it must not be able to end a code span or block.
    let safe = |name: &str| one_line(&masker.name(name)).replace('`', "'");
    let attributes: Vec<(&Entry, Node)> =
        evicted.iter().filter_map(|entry| Some((*entry, entry.attributes().ok()?))).collect();
    let mut text = String::from(INTRODUCTION);
    let mut number = 0;
    for (entry, own) in &attributes {
        let file = format!("value-{}", number + 1);
        let Some(command) = command(entry, own, state, &file) else { continue };
        let command: Vec<String> = command.iter().map(|word| safe(word)).collect();
        number += 1;
        text += &format!("\n## `{}`\n\n", safe(&entry.address));
        let value = ["secret_string", "value", "secret_data", "data_json", "content"]
            .iter()
            .find_map(|name| own.text_at(name))
            .unwrap_or_default();
        match serde_json::from_str::<Node>(value)
            .ok()
            .or(own.get("data").cloned())
            .filter(|keys| !keys.members().is_empty())
        {
            Some(keys) => {
                text += &format!("`{file}` is a JSON object with these keys:\n\n");
                for (key, value) in keys.members() {
                    text += &format!(
                        "- `{}`: {}\n",
                        safe(key),
                        origin(value.text().unwrap_or_default(), &attributes, masker)
                    );
                }
            }
            None => {
                text += &format!(
                    "`{file}` holds the value alone, with no newline: {}\n",
                    origin(value, &attributes, masker)
                )
            }
        }
        let line = shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default();
        text += &format!("\n```sh\n{line}\n```\n");
    }
    (number > 0).then_some(text)
}

fn is_generator(entry: &Entry) -> bool {
    entry.resource_type.starts_with("random_") || entry.resource_type == "tls_private_key"
}

/// The evicted instances that made a secret of which the state shows no other copy.
pub fn sole_holders<'e>(evicted: &[&Entry], state: &'e [Entry], scan: &Scan) -> BTreeSet<&'e str> {
    let (made, copies): (Vec<_>, Vec<_>) =
        scan.hits.iter().partition(|hit| is_generator(&state[hit.entry]));
    let copies: HashSet<_> = copies.iter().map(|hit| hit.secret.trim()).collect();
    let address = |hit: &Hit| &*state[hit.entry].address;
    let evicted: HashSet<&str> = evicted.iter().map(|entry| &*entry.address).collect();
    let mut holders: BTreeSet<&str> =
        made.iter().map(|hit| address(hit)).filter(|it| evicted.contains(it)).collect();
    for hit in made.iter().filter(|hit| copies.contains(hit.secret.trim())) {
        holders.remove(address(hit));
    }
    holders
}

fn origin(value: &str, evicted: &[(&Entry, Node)], masker: &Masker) -> String {
    let made_it = |(entry, own): &&(&Entry, Node)| {
        is_generator(entry)
            && own.members().iter().any(|(_, made)| {
                !value.is_empty() && made.text().map(str::trim) == Some(value.trim())
            })
    };
    match evicted.iter().find(made_it) {
        Some((entry, own)) => match own.get("length") {
            Some(Node::Scalar(length)) => {
                format!("generate it; it was a {} of length {length}", entry.resource_type)
            }
            _ => format!("generate it; it was a {}", entry.resource_type),
        },
        None if masker.is_secret(value) => "get it from whoever issued it".into(),
        None => "a setting; see the removed code in version control".into(),
    }
}

/// `None` for a resource that only made a value, and put it nowhere.
fn command(entry: &Entry, own: &Node, state: &[Entry], file: &str) -> Option<Vec<String>> {
    let at = |name| own.text_at(name).unwrap_or_default().to_owned();
    let last_segment = |name| at(name).rsplit('/').next().unwrap_or_default().to_owned();
    let (template, names) = match entry.resource_type.as_str() {
        "aws_secretsmanager_secret_version" => {
            let kind = if at("secret_string").is_empty() {
                "--secret-binary fileb://FILE"
            } else {
                "--secret-string file://FILE"
            };
            (
                format!("aws secretsmanager put-secret-value --secret-id ? {kind}"),
                vec![container_name(&at("secret_id"), state)],
            )
        }
        "aws_ssm_parameter" => (
            "aws ssm put-parameter --overwrite --name ? --type ? --value file://FILE".into(),
            vec![at("name"), at("type")],
        ),
        "azurerm_key_vault_secret" => (
            "az keyvault secret set --vault-name ? --name ? --file FILE".into(),
            vec![last_segment("key_vault_id"), at("name")],
        ),
        "google_secret_manager_secret_version"
        | "google_secret_manager_regional_secret_version" => {
            ("gcloud secrets versions add ? --data-file FILE".into(), vec![at("secret")])
        }
        "kubernetes_secret" | "kubernetes_secret_v1" => {
            let (namespace, name) = own.text_at("id")?.split_once('/')?;
            let script = r#"jq "{stringData: .}" "$2" | kubectl --namespace "$0" patch secret "$1" --patch-file /dev/stdin"#;
            ("sh -c ? ? ? FILE".into(), [script, namespace, name].map(String::from).into())
        }
        "vault_kv_secret_v2" => {
            ("vault kv put -mount ? ? @FILE".into(), vec![at("mount"), at("name")])
        }
        "vault_kv_secret" | "vault_generic_secret" => {
            ("vault kv put ? @FILE".into(), vec![at("path")])
        }
        "local_sensitive_file" => ("install -m 600 FILE ?".into(), vec![at("filename")]),
        _ => return None,
    };
    let mut names = names.into_iter();
    Some(
        template
            .split(' ')
            .map(|word| {
                if word == "?" {
                    names.next().unwrap_or_default()
                } else {
                    word.replace("FILE", file)
                }
            })
            .collect(),
    )
}

/// A secret's ARN changes when its container is made anew, and its name does not.
fn container_name(arn: &str, state: &[Entry]) -> String {
    let containers =
        state.iter().filter(|entry| entry.resource_type == "aws_secretsmanager_secret");
    let container = containers
        .filter_map(|entry| entry.attributes().ok())
        .find(|it| it.text_at("arn") == Some(arn));
    container.as_ref().and_then(|container| container.text_at("name")).unwrap_or(arn).into()
}
