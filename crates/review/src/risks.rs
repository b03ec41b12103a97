//! What in a plan deserves a second look.

use std::collections::{BTreeSet, HashMap};

use statekeep_formats::address::{Resource, across_registries, module_calls};
use statekeep_formats::entry::{Entry, Kind};
use statekeep_formats::plan::config::Provisioner;
use statekeep_formats::plan::{Action, NotAPlan};
use statekeep_scan::mask::Masker;

use crate::ports;
use crate::sources::{Sources, Step, unreadable};

/// Words of a type's name. The first row that has one decides.
const SUBJECTS: [(&str, &str, &str); 4] = [
    (
        "logging",
        "logging or monitoring",
        "cloudtrail log logs logging diagnostic audit auditing guardduty securityhub recorder",
    ),
    (
        "identity",
        "an identity or its rights",
        "iam role roles rbac azuread identity identitystore ssoadmin cognito permission principal \
         service_account bucket_policy bucket_acl access_policy public_access organizations",
    ),
    (
        "key",
        "a key, certificate or secret store",
        "kms key keys certificate cert acm secretsmanager secret vault hsm encryption",
    ),
    (
        "network",
        "the network",
        "vpc subnet subnetwork network networking firewall security_group route router nat gateway \
         peering eip public_ip vpn endpoint route53 dns lb alb elb waf wafv2",
    ),
];

/// Not masked yet.
#[derive(Clone)]
pub struct RawRisk {
    kind: &'static str,
    address: String,
    message: String,
}

impl RawRisk {
    pub fn masked(self, masker: &Masker) -> statekeep_api::Risk {
        let address = masker.name(&self.address);
        let message = masker.name(&self.message);
        statekeep_api::Risk { kind: self.kind.into(), address, message }
    }
}

pub fn risk(kind: &'static str, address: &str, message: impl Into<String>) -> RawRisk {
    RawRisk { kind, address: address.into(), message: message.into() }
}

pub fn of_secret((address, attribute): (String, String)) -> RawRisk {
    risk("secret", &address, format!("{attribute} puts a secret into the state"))
}

fn of_subject(entry: &Entry, action: Action) -> Option<RawRisk> {
    let name = format!("_{}_", entry.resource_type);
    let is_about =
        |words: &str| words.split_whitespace().any(|word| name.contains(&format!("_{word}_")));
    let (kind, subject, _) = SUBJECTS.iter().find(|(.., words)| is_about(words))?;
    Some(risk(kind, &entry.address, format!("{action}s {subject}")))
}

fn of_provisioners(
    by_owner: &HashMap<&str, Vec<&Provisioner>>,
    entry: &Entry,
    action: Action,
) -> Vec<RawRisk> {
    let Resource { module, resource_type, name, .. } = Resource::of(entry.instance_address());
    let calls = module_calls(module);
    let prefix =
        |depth: usize| calls[..depth].iter().map(|call| format!("{call}.")).collect::<String>();
    let own = format!("{}{resource_type}.{name}", prefix(calls.len()));
    let owners = (0..=calls.len()).map(prefix).filter(|_| action == Action::Delete).chain([own]);
    let runs = |it: &&&Provisioner| {
        action == Action::Replace
            || action == if it.on_destroy { Action::Delete } else { Action::Create }
    };
    let running = owners.filter_map(|owner| by_owner.get(&*owner)).flatten().filter(runs);
    let describe = |it: &&Provisioner| {
        let when = if it.on_destroy { "as it is destroyed" } else { "once it is created" };
        risk("provisioner", &entry.address, format!("runs {} {when}; read it in the code", it.kind))
    };
    running.map(describe).collect()
}

fn of_providers(Sources { expectation, providers, history, .. }: &Sources) -> Vec<RawRisk> {
    let in_state: BTreeSet<String> =
        expectation.stored().providers.iter().map(|it| across_registries(it)).collect();
    let describe = |now: &statekeep_api::Provider| {
        let before = history.providers.iter().flatten().find(|it| it.source == now.source);
        let message = match before {
            Some(before) if before.version != now.version => {
                format!("goes from {} to {}", before.version, now.version)
            }
            Some(before) if now.hashes.iter().any(|hash| !before.hashes.contains(hash)) => {
                format!("stays at {}, but its lock entry admits other packages", now.version)
            }
            None if history.providers.is_some()
                || !in_state.contains(&across_registries(&now.source)) =>
            {
                format!("is new here, at {}", now.version)
            }
            _ => return None,
        };
        Some(risk("provider", &now.source, message))
    };
    providers.iter().filter_map(describe).collect()
}

/// Code that runs with the pipeline's rights, and that no state will show.
fn of_side_effects(Sources { plan, configuration, expectation, .. }: &Sources) -> Vec<RawRisk> {
    let unread = configuration
        .unread
        .iter()
        .map(|file| risk("provisioner", file, "cannot be parsed, so it may hold a provisioner"));
    let programs =
        expectation.refreshed().objects.keys().chain(expectation.changes().map(|it| &it.key));
    let programs: BTreeSet<_> =
        programs.filter(|key| Resource::of(&key.address).resource_type == "external").collect();
    let programs = programs.into_iter().map(|key| {
        risk("provisioner", &key.address, "runs a program, perhaps while planning already")
    });
    let actions = Some(plan.provider_actions()).filter(|count| *count > 0);
    let actions = actions.map(|count| {
        risk("provisioner", "action", format!("{count} of a provider's actions will be invoked"))
    });
    unread.chain(programs).chain(actions).collect()
}

pub fn of(sources: &Sources, steps: &[Step]) -> Result<Vec<RawRisk>, NotAPlan> {
    let mut by_owner: HashMap<&str, Vec<&Provisioner>> = HashMap::new();
    for provisioner in &sources.configuration.provisioners {
        by_owner.entry(&provisioner.owner).or_default().push(provisioner);
    }
    let mut open = Vec::new();
    let mut commands = of_side_effects(sources);
    let mut subjects = Vec::new();
    for Step { change, sides } in steps.iter().filter(|step| step.change.action != Action::Nothing)
    {
        let Some(entry) = sides.iter().flatten().find(|entry| entry.kind == Kind::Managed) else {
            continue;
        };
        let [before, after] =
            sides.each_ref().map(|side| side.as_ref().map(Entry::attributes).transpose());
        let before = before.map_err(unreadable)?;
        let after = after.map_err(unreadable)?;
        if after.is_some_and(|after| ports::opens(&entry.resource_type, before.as_ref(), &after)) {
            open.push(risk("open-port", &entry.address, "opens ports to the world"));
        }
        commands.extend(of_provisioners(&by_owner, entry, change.action));
        subjects.extend(of_subject(entry, change.action));
    }
    subjects.sort_by(|a, b| a.kind.cmp(b.kind));
    let bared = sources.expectation.bared_outputs().into_iter();
    let bared =
        bared.map(|name| risk("secret", &format!("output.{name}"), "is no longer sensitive"));
    Ok([open, commands, of_providers(sources), subjects, bared.collect()].concat())
}
