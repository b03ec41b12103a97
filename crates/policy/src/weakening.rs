//! Whether one policy protects less, or removes more, than another. They are compared by what they
//! mean for each path, so blocks may be split, merged and reordered.

use std::collections::HashSet;

use humantime::format_duration;
use statekeep_api::{Glob, StatePath};

use crate::Policy;
use crate::loosened::{longer, setting};
use crate::person::Person;
use crate::retention::Keep;
use crate::samples::sample_paths;

fn removes_more(old: Option<Keep>, new: Option<Keep>) -> Vec<String> {
    let Some(new) = new else { return Vec::new() };
    let mut found = Vec::new();
    match (old.and_then(|old| old.versions), new.versions) {
        (_, None) => {}
        (None, Some(_)) => found.push("retention begins to remove old versions".into()),
        (Some(old), Some(new)) => {
            found.extend(setting("keep_versions", new.0 < old.0, [old.0, new.0]));
            found.extend(setting("keep_for", new.1 < old.1, [old.1, new.1].map(format_duration)));
        }
    }
    match (old.and_then(|old| old.deleted_for), new.deleted_for) {
        (_, None) => {}
        (None, Some(_)) => found.push("retention begins to remove deleted states".into()),
        (Some(old), Some(new)) => {
            found.extend(setting("deleted_for", new < old, [old, new].map(format_duration)))
        }
    }
    found
}

/// The globs that explain a difference at `path`, or the path where none does.
fn place<'a>(globs: impl Iterator<Item = &'a Glob>, path: &StatePath) -> String {
    let narrowest = globs.filter(|glob| glob.matches(path)).max_by_key(|glob| glob.prefix().len());
    narrowest.map_or(path.to_string(), Glob::to_string)
}

impl Policy {
    fn protected_globs(&self) -> impl Iterator<Item = &Glob> {
        self.protect.iter().map(|protection| &protection.paths)
    }

    fn retained_globs(&self) -> impl Iterator<Item = &Glob> {
        self.retention.iter().map(|retention| &retention.paths)
    }

    /// Each way in which this policy is weaker than `old`, in words.
    pub fn weaker_than(&self, old: &Self) -> Vec<String> {
        let mut found = Vec::new();
        if self.protect != old.protect {
            let globs: Vec<&Glob> = old.protected_globs().chain(self.protected_globs()).collect();
            found.extend(on_each_path(&globs, |path| {
                match (old.protects(path), self.protects(path)) {
                    (false, _) => Vec::new(),
                    (true, false) => vec!["it is no longer protected".into()],
                    (true, true) => self.rules(path).weaker_than(&old.rules(path)),
                }
            }));
        }
        if self.retention != old.retention {
            let globs: Vec<&Glob> = old.retained_globs().chain(self.retained_globs()).collect();
            found
                .extend(on_each_path(&globs, |path| removes_more(old.keep(path), self.keep(path))));
        }
        if !old.protect.is_empty() {
            found.extend(longer("max_break_glass", old.max_break_glass, self.max_break_glass));
        }
        // Unlinked, someone's login could approve the plan of their own token or job.
        if !old.protect.is_empty() {
            let needs_link = self.protect.iter().all(|protection| protection.rules.require_person);
            let renamed = old
                .issuers
                .iter()
                .filter(|old| self.issuer(&old.name).is_some_and(|new| new.person != old.person));
            found.extend(renamed.map(|it| format!("another claim of {} names a person", it.name)));
            let split = old.persons.iter().filter(|person| !self.still_links(person, needs_link));
            found.extend(
                split.map(|it| {
                    format!("the identities of {} no longer count as one person", it.name)
                }),
            );
        }
        found
    }

    /// An identity can do nothing if its issuer is gone, or if it has no link and every path needs one.
    fn still_links(&self, old: &Person, needs_link: bool) -> bool {
        let owner = |is_theirs: &dyn Fn(&Person) -> bool| self.persons.iter().position(is_theirs);
        let tokens = old.tokens.iter().map(|token| owner(&|it| it.tokens.contains(token)));
        let logins = old.identities.iter().filter(|(issuer, _)| self.issuer(issuer).is_some());
        let logins =
            logins.flat_map(|(issuer, names)| names.iter().map(move |name| (issuer, name)));
        let owners = logins.map(|(issuer, name)| owner(&|it| it.is(issuer, name))).chain(tokens);
        let owners: Vec<_> = owners.filter(|owner| owner.is_some() || !needs_link).collect();
        owners.windows(2).all(|pair| pair[0].is_some() && pair[0] == pair[1])
    }
}

fn on_each_path(globs: &[&Glob], differences: impl Fn(&StatePath) -> Vec<String>) -> Vec<String> {
    let Some(paths) = sample_paths(globs) else {
        return vec!["the blocks' globs overlap in too many ways to compare".into()];
    };
    let mut found = Vec::new();
    let mut said = HashSet::new();
    for path in paths {
        let place = place(globs.iter().copied(), &path);
        for difference in differences(&path) {
            if said.insert((place.clone(), difference.clone())) {
                let example = if place == path.as_str() {
                    String::new()
                } else {
                    format!(" (such as {path})")
                };
                found.push(format!("{place}{example}: {difference}"));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use statekeep_formats::hcl;

    use super::*;

    fn weakenings(old: &str, new: &str) -> String {
        let read = |text: &str| {
            Policy::read(&mut hcl::parse(&text.replace(';', "\n")).unwrap(), &|it| it.text())
                .unwrap()
        };
        read(new).weaker_than(&read(old)).join("\n")
    }

    /// The change from `strict` to `lax` is named, and the way back is free.
    #[track_caller]
    fn assert_weaker(strict: &str, lax: &str, expected: &str) {
        let found = weakenings(strict, lax);
        assert!(found.contains(expected), "{strict} -> {lax}: {found}");
        assert_eq!(weakenings(lax, strict), "", "{lax} -> {strict}");
    }

    #[test]
    fn each_setting_of_a_protected_path_is_compared() {
        let window = |to| format!("window {{;from = \"10:00\";to = \"{to}\";}}");
        let rule = |types, most| {
            format!(
                "auto_approve \"r\" {{;types = [{types}];actions = [\"update\"];max_changes = {most};}}"
            )
        };
        let pinned = r#"providers = [{ source = "hashicorp/aws", versions = ["6.1.*"], hashes = ["h1:a"] }]"#;
        for (strict, lax, expected) in [
            ("approvals = 2", "", "`approvals` goes from 2 to 1"),
            ("", "on_violation = \"report\"", "`on_violation`"),
            ("", "token_approvers = true", "`token_approvers`"),
            ("require_person = true", "", "`require_person`"),
            ("distinct_applier = true", "", "`distinct_applier`"),
            ("approval_ttl = \"1h\"", "", "`approval_ttl` goes from 1h to 1day"),
            ("", "plan_ttl = \"48h\"", "`plan_ttl`"),
            ("", "delete_delay = \"1d\"", "`delete_delay`"),
            ("providers = [\"hashicorp/*\"]", "", "`providers`"),
            ("providers = [\"hashicorp/aws\"]", "providers = [\"hashicorp/*\"]", "`providers`"),
            (pinned, &pinned.replace("6.1.*", "6.*"), "`providers`"),
            (pinned, &pinned.replace("\"h1:a\"", "\"h1:a\", \"h1:b\""), "`providers`"),
            (&window("11:00"), "", "`window`"),
            (&window("11:00"), &window("12:00"), "`window`"),
            ("", &rule("\"a\"", 1), "`auto_approve`"),
            (&rule("\"a\"", 1), &rule("\"a\"", 2), "`auto_approve`"),
            (&rule("\"a\"", 1), &rule("\"a\", \"b\"", 1), "`auto_approve`"),
        ] {
            let [strict, lax] = [strict, lax].map(|it| format!("protect \"prod/**\" {{;{it};}}"));
            assert_weaker(&strict, &lax, expected);
        }
    }

    #[test]
    fn paths_retention_and_persons_are_compared_by_what_they_mean() {
        let prod = "protect \"prod/**\" {}";
        let keep = |glob, setting| format!("retention \"{glob}\" {{ {setting} }}");
        let twenty = keep("**", "keep_versions = 20");
        for (strict, lax, expected) in [
            (prod, "", "prod/** (such as prod): it is no longer protected"),
            (prod, "protect \"prod/*\" {};protect \"prod\" {}", "(such as prod/x/x): it is no"),
            (
                &format!("{prod};protect \"**/db\" {{ approvals = 2 }}"),
                &format!("{prod};protect \"**/db\" {{}}"),
                "`approvals`",
            ),
            ("", &twenty, "begins to remove old versions"),
            (&twenty, &keep("**", "keep_versions = 5"), "`keep_versions` goes from 20 to 5"),
            (
                &format!("{twenty};{}", keep("prod/**", "")),
                &twenty,
                "prod/** (such as prod): retention begins",
            ),
            (&keep("**", "keep_for = \"2h\""), &keep("**", "keep_for = \"1h\""), "`keep_for`"),
            (&keep("**", ""), &keep("**", "deleted_for = \"1h\""), "remove deleted states"),
            (prod, &format!("{prod};max_break_glass = \"8h\""), "`max_break_glass`"),
            (
                &format!("{prod};person \"p\" {{ tokens = [\"a\", \"b\"] }}"),
                prod,
                "identities of p",
            ),
        ] {
            assert_weaker(strict, lax, expected);
        }
        let linked =
            |persons: &str| format!("protect \"prod/**\" {{ require_person = true }};{persons}");
        let [whole, one, other] = [
            "\"p\" { tokens = [\"a\", \"b\"] }",
            "\"p\" { tokens = [\"a\"] }",
            "\"q\" { tokens = [\"b\"] }",
        ];
        let whole = linked(&format!("person {whole}"));
        assert_weaker(&whole, &linked(&format!("person {one};person {other}")), "identities of p");
        assert_eq!(weakenings(&whole, &linked(&format!("person {one}"))), "");
        let issuer = |claim| {
            format!(
                "{prod};issuer \"i\" {{;url = \"https://i.example\";audience = \"a\";{claim};}}"
            )
        };
        assert!(
            weakenings(&issuer("person = \"login\""), &issuer("")).contains("another claim of i")
        );
        assert_eq!(weakenings(prod, "protect \"prod\" {};protect \"prod/*/**\" {}"), "");
    }
}
