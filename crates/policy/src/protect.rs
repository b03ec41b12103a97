//! `protect` blocks: what a change to a path takes.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use statekeep_api::{Glob, Provider, StatePath, Time};
use statekeep_formats::address::across_registries;
use statekeep_formats::hcl::{Attribute, Block, Error};
use statekeep_formats::lockfile::BUILT_IN;

use crate::automatic::{AutoApprove, ChangeKind};
use crate::claims::fits;
use crate::loosened::{longer, setting};
use crate::read::duration;
use crate::window::Window;
use crate::{Policy, window};

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Protection {
    pub paths: Glob,
    pub rules: Rules,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub approvals: u64,
    pub freezes: bool,
    pub token_approvers: bool,
    /// Planner and approvers must be linked to persons.
    pub require_person: bool,
    pub distinct_applier: bool,
    pub approval_ttl: Duration,
    pub plan_ttl: Duration,
    /// How long retention waits between announcing a removal and making it.
    pub delete_delay: Duration,
    /// A provider must be on each of these lists.
    allow_lists: Vec<Vec<Allowed>>,
    /// One window of each list must be open.
    windows: Vec<Vec<Window>>,
    /// One rule of each list must cover a plan.
    automatic: Vec<Vec<AutoApprove>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Allowed {
    source: String,
    /// Empty for any, as is the next.
    versions: Vec<String>,
    hashes: Vec<String>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            approvals: 1,
            freezes: true,
            token_approvers: false,
            require_person: false,
            distinct_applier: false,
            approval_ttl: DAY,
            plan_ttl: DAY,
            delete_delay: 7 * DAY,
            allow_lists: Vec::new(),
            windows: Vec::new(),
            automatic: Vec::new(),
        }
    }
}

impl Allowed {
    fn read(item: &Attribute) -> Result<Self, Error> {
        let mut allowed = Self::default();
        if !item.is_object() {
            allowed.source = item.text()?;
        }
        for member in item.members().unwrap_or_default() {
            match member.name() {
                "source" => allowed.source = member.text()?,
                "version" | "versions" => allowed.versions = member.one_or_more()?,
                "hashes" => allowed.hashes = member.one_or_more()?,
                _ => return Err(member.error("unknown key; known here: source, versions, hashes")),
            }
        }
        if allowed.versions.iter().any(|version| version.contains(['<', '>', '~', '=', ' '])) {
            return Err(item.error("write a version as \"6.2.0\" or \"6.*\", not as a constraint"));
        }
        allowed.source = match allowed.source.to_lowercase() {
            source if source.matches('/').count() == 1 => format!("registry.terraform.io/{source}"),
            source if source.matches('/').count() == 2 => across_registries(&source),
            _ => {
                return Err(item.error(
                    "write a source as \"hashicorp/aws\", \"hashicorp/*\" or \"HOST/acme/*\"",
                ));
            }
        };
        Ok(allowed)
    }

    /// Part by part, so that `*` cannot reach across a `/`.
    fn names(&self, source: &str) -> bool {
        let source = across_registries(&source.to_lowercase());
        source.matches('/').count() == 2
            && self
                .source
                .split('/')
                .zip(source.split('/'))
                .all(|(pattern, part)| fits(pattern, part))
    }

    /// Whether it admits all that `other` does. A `*` of `other` fits only a `*` here.
    fn includes(&self, other: &Self) -> bool {
        let covers = |own: &[String], theirs: &[String], fits: fn(&str, &str) -> bool| {
            own.is_empty()
                || !theirs.is_empty() && theirs.iter().all(|it| own.iter().any(|own| fits(own, it)))
        };
        self.names(&other.source)
            && covers(&self.versions, &other.versions, fits)
            && covers(&self.hashes, &other.hashes, str::eq)
    }

    /// A client runs a package that has any hash of its lock file, so each must be pinned.
    fn admits(&self, Provider { source, version, hashes }: &Provider) -> bool {
        let is_pinned = !hashes.is_empty() && hashes.iter().all(|hash| self.hashes.contains(hash));
        self.names(source)
            && (self.versions.is_empty()
                || self.versions.iter().any(|pattern| fits(pattern, version)))
            && (self.hashes.is_empty() || is_pinned)
    }
}

impl Protection {
    pub fn read(mut block: Block) -> Result<Self, Error> {
        let paths = block.take_label()?.parse().map_err(|e| block.error(format!("{e}")))?;
        let freezes = |choice: &Attribute| match choice.text()?.as_str() {
            "freeze" => Ok(true),
            "report" => Ok(false),
            _ => Err(choice.error("write \"freeze\" or \"report\"")),
        };
        let allow_list = |list: &Attribute| list.items()?.iter().map(Allowed::read).collect();
        let windows: Vec<_> =
            block.take_blocks("window").into_iter().map(Window::read).collect::<Result<_, _>>()?;
        let automatic = block
            .take_blocks("auto_approve")
            .into_iter()
            .map(AutoApprove::read)
            .collect::<Result<_, _>>()?;
        let usual = Rules::default();
        let mut flag = |name| Ok(block.take_with(name, Attribute::flag)?.unwrap_or(false));
        let rules = Rules {
            token_approvers: flag("token_approvers")?,
            require_person: flag("require_person")?,
            distinct_applier: flag("distinct_applier")?,
            approvals: block.take_with("approvals", Attribute::number)?.unwrap_or(usual.approvals),
            freezes: block.take_with("on_violation", freezes)?.unwrap_or(usual.freezes),
            approval_ttl: block.take_with("approval_ttl", duration)?.unwrap_or(usual.approval_ttl),
            plan_ttl: block.take_with("plan_ttl", duration)?.unwrap_or(usual.plan_ttl),
            delete_delay: block.take_with("delete_delay", duration)?.unwrap_or(usual.delete_delay),
            allow_lists: block.take_with("providers", allow_list)?.into_iter().collect(),
            windows: Vec::from_iter((!windows.is_empty()).then_some(windows)),
            automatic: vec![automatic],
        };
        block.finish().map(|()| Self { paths, rules })
    }
}

impl Rules {
    fn strictest(self, other: Self) -> Self {
        Self {
            approvals: self.approvals.max(other.approvals),
            freezes: self.freezes || other.freezes,
            token_approvers: self.token_approvers && other.token_approvers,
            require_person: self.require_person || other.require_person,
            distinct_applier: self.distinct_applier || other.distinct_applier,
            approval_ttl: self.approval_ttl.min(other.approval_ttl),
            plan_ttl: self.plan_ttl.min(other.plan_ttl),
            delete_delay: self.delete_delay.max(other.delete_delay),
            allow_lists: [self.allow_lists, other.allow_lists].concat(),
            windows: [self.windows, other.windows].concat(),
            automatic: [self.automatic, other.automatic].concat(),
        }
    }

    /// Each setting that is laxer here than in `old`, in words.
    pub(super) fn weaker_than(&self, old: &Self) -> Vec<String> {
        /// Each list must let a thing through, so one new list as strict as each old one is enough.
        fn is_as_strict<T>(new: &[Vec<T>], old: &[Vec<T>], includes: fn(&T, &T) -> bool) -> bool {
            let is_part = |new: &Vec<T>, old: &Vec<T>| {
                new.iter().all(|it| old.iter().any(|old| includes(old, it)))
            };
            old.iter().all(|old| new.iter().any(|new| is_part(new, old)))
        }
        let lost = |name, old: bool, new: bool| setting(name, old && !new, [old, new]);
        let unless = |is_kept: bool, words: &str| (!is_kept).then(|| words.to_owned());
        let delays = [old.delete_delay, self.delete_delay];
        let found = [
            setting("approvals", self.approvals < old.approvals, [old.approvals, self.approvals]),
            setting("on_violation", old.freezes && !self.freezes, ["freeze", "report"]),
            setting("token_approvers", self.token_approvers && !old.token_approvers, [false, true]),
            lost("require_person", old.require_person, self.require_person),
            lost("distinct_applier", old.distinct_applier, self.distinct_applier),
            longer("approval_ttl", old.approval_ttl, self.approval_ttl),
            longer("plan_ttl", old.plan_ttl, self.plan_ttl),
            setting("delete_delay", delays[1] < delays[0], delays.map(humantime::format_duration)),
            unless(
                is_as_strict(&self.allow_lists, &old.allow_lists, Allowed::includes),
                "`providers` allows more",
            ),
            unless(
                window::is_within(&self.windows, &old.windows),
                "applies may start outside the old `window`",
            ),
            unless(
                is_as_strict(&self.automatic, &old.automatic, AutoApprove::includes),
                "`auto_approve` approves more",
            ),
        ];
        found.into_iter().flatten().collect()
    }

    /// The window that is open or opens next. `None` if there are no windows; one that never comes
    /// if they never overlap.
    pub fn next_window(&self) -> Option<Range<Time>> {
        let first = window::openings(&self.windows, Time::now()).into_iter().next();
        first.or((!self.windows.is_empty()).then_some(Time::NEVER..Time::NEVER))
    }

    /// When something that lasts `life` ends: not before the next window to open has closed.
    pub fn expiry(&self, life: Duration) -> Time {
        let now = Time::now();
        let next = window::openings(&self.windows, now).into_iter().find(|span| span.start > now);
        next.map_or(now, |span| span.end).max(now.plus(life))
    }

    /// The names of the rules that approve these deeds.
    pub fn automatic_for(&self, change_kinds: &[ChangeKind]) -> Option<String> {
        let names = self
            .automatic
            .iter()
            .map(|list| Some(&*list.iter().find(|rule| rule.covers(change_kinds))?.name));
        names
            .collect::<Option<Vec<_>>>()
            .filter(|names| !names.is_empty())
            .map(|names| names.join(" and "))
    }

    /// It changes with the rules, so that what they approved no longer counts.
    pub fn automatic_principal(&self) -> serde_json::Result<String> {
        let hash = statekeep_seal::sha256_hex(&serde_json::to_vec(&self.automatic)?);
        Ok(format!("rule:{hash:.16}"))
    }

    pub fn limits_providers(&self) -> bool {
        !self.allow_lists.is_empty()
    }

    /// For a state, which has no versions or hashes.
    pub fn allows_source(&self, source: &str) -> bool {
        source == BUILT_IN
            || self.allow_lists.iter().all(|list| list.iter().any(|it| it.names(source)))
    }

    pub fn allows(&self, provider: &Provider) -> bool {
        self.allow_lists.iter().all(|list| list.iter().any(|allowed| allowed.admits(provider)))
    }
}

impl Policy {
    pub fn protects(&self, path: &StatePath) -> bool {
        self.protect.iter().any(|protection| protection.paths.matches(path))
    }

    /// Where several blocks match, the strictest setting of each holds.
    pub fn rules(&self, path: &StatePath) -> Rules {
        let matching = self.protect.iter().filter(|protection| protection.paths.matches(path));
        let rules = matching.map(|protection| protection.rules.clone()).reduce(Rules::strictest);
        rules.unwrap_or(Rules { freezes: false, token_approvers: true, ..Rules::default() })
    }
}

#[cfg(test)]
mod tests {
    use statekeep_formats::hcl;

    use super::*;

    #[test]
    fn a_provider_must_fit_every_matching_block() {
        let text = r#"
            protect "**" { providers = ["hashicorp/*", "*/dns", "tf.example/acme/*"] }
            protect "prod/**" {
              approvals = 2
              providers = [{ source = "hashicorp/aws", versions = ["6.*"], hashes = ["h1:a", "h1:b"] }]
            }"#;
        let policy = Policy::read(&mut hcl::parse(text).unwrap(), &|it| it.text()).unwrap();
        let rules = |path: &str| policy.rules(&path.parse().unwrap());
        assert_eq!((rules("dev").approvals, rules("prod/a").approvals), (1, 2));
        let aws = "registry.opentofu.org/hashicorp/aws";
        for (path, source, version, hashes, expected) in [
            ("dev", aws, "1.0.0", "", true),
            ("dev", "tf.example/acme/db", "1.0.0", "", true),
            ("dev", "tf.example/hashicorp/aws", "1.0.0", "", false),
            ("dev", "tf.example/other/dns", "1.0.0", "", false),
            ("prod/a", aws, "6.2.0", "h1:a", true),
            ("prod/a", aws, "7.0.0", "h1:a", false),
            ("prod/a", aws, "6.2.0", "h1:a h1:other", false),
            ("prod/a", aws, "6.2.0", "", false),
            ("prod/a", "tf.example/acme/db", "1.0.0", "", false),
        ] {
            let hashes = hashes.split_whitespace().map(String::from).collect();
            let provider = Provider { source: source.into(), version: version.into(), hashes };
            assert_eq!(rules(path).allows(&provider), expected, "{path} {source} {version}");
        }
    }
}
