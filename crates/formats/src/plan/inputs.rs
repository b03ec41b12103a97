//! The values of a plan that steer its apply and show in no change.
//!
//! An apply takes variables and data sources from the plan, as the planner set them. Where they
//! reach a provider's settings or a provisioner, they can choose a command or where credentials go.
//! They can also be part of any value that is unknown until the apply.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::Plan;
use crate::address::module_calls;
use crate::diff::RawChange;
use crate::entry::{Entry, Kind};
use crate::hcl::{Attribute, Block, Step};
use crate::not_a_state::NotAState;
use crate::{hcl, text};

/// Changes to these show on each resource.
const SHOWN_ELSEWHERE: [&str; 2] = ["default_tags", "default_labels"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum Use {
    #[strum(to_string = "a provider's settings")]
    Provider,
    #[strum(to_string = "a provisioner")]
    Provisioner,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// A variable of the root; `None` for all, where the code cannot be followed.
    Variable(Option<String>),
    /// `module` has the names of the calls, with dots and no keys.
    Data { module: String, resource_type: String, name: String, attribute: Option<String> },
}

/// A module's blocks; `None` if one of its files is JSON, or cannot be parsed.
type Code = Option<Vec<Block>>;

/// The module that it stands in, and its names.
type Reference = (String, Vec<String>);

struct Tracer<'p> {
    plan: &'p Plan,
    modules: BTreeMap<String, Code>,
}

fn references(module: &str, traversals: impl IntoIterator<Item = Vec<Step>>) -> Vec<Reference> {
    let name = |step: Step| if let Step::Name(name) = step { Some(name) } else { None };
    let names = |steps: Vec<Step>| steps.into_iter().filter_map(name).collect();
    traversals.into_iter().map(|steps| (module.into(), names(steps))).collect()
}

fn in_block(module: &str, block: &Block) -> Vec<Reference> {
    references(module, block.traversals().into_iter().map(|(_, steps)| steps))
}

fn in_attributes(module: &str, block: &Block, wanted: impl Fn(&str) -> bool) -> Vec<Reference> {
    let chosen = block.attributes().iter().filter(|attribute| wanted(attribute.name()));
    references(module, chosen.flat_map(Attribute::traversals))
}

fn child(module: &str, call: &str) -> String {
    if module.is_empty() { call.into() } else { format!("{module}.{call}") }
}

impl Tracer<'_> {
    fn blocks(&mut self, module: &str) -> Option<impl Iterator<Item = &Block>> {
        let parse = |(_, name, content): (&str, &str, &[u8])| {
            let text = text::decode(content).ok().filter(|_| !name.ends_with(".json"))?;
            hcl::parse_code(&text).ok()
        };
        let files = || self.plan.configuration_files().filter(|(key, ..)| *key == module);
        let code =
            self.modules.entry(module.into()).or_insert_with(|| files().map(parse).collect());
        Some(code.as_ref()?.iter().flat_map(Block::blocks))
    }

    /// What follows each data source's type and name where a module uses it; empty if nothing does.
    fn data_uses(&mut self, module: &str) -> Option<HashMap<(String, String), HashSet<String>>> {
        let mut uses = HashMap::<_, HashSet<String>>::new();
        let blocks = self.blocks(module)?.filter(|it| it.kind != "provider");
        for (_, names) in blocks.flat_map(|it| in_block(module, it)) {
            if let [first, resource_type, name, rest @ ..] = &names[..]
                && first == "data"
            {
                let attribute = rest.first().cloned().unwrap_or_default();
                uses.entry((resource_type.clone(), name.clone())).or_default().insert(attribute);
            }
        }
        Some(uses)
    }

    /// What the value of a reference is made of, other than a root's variable or a data source.
    fn follow(&mut self, module: &str, names: &[&str]) -> Option<Vec<Reference>> {
        let is = |kind: &'static str| move |block: &&Block| block.kind == kind;
        let labelled = |block: &Block, label: &str| block.labels.iter().eq([label]);
        Some(match names {
            ["var", name, ..] => {
                let (parent, call) = module.rsplit_once('.').unwrap_or(("", module));
                let calls =
                    self.blocks(parent)?.filter(is("module")).filter(|it| labelled(it, call));
                calls
                    .flat_map(|it| {
                        in_attributes(parent, it, |key| [*name, "for_each"].contains(&key))
                    })
                    .collect()
            }
            ["local", name, ..] => {
                let locals = self.blocks(module)?.filter(is("locals"));
                locals.flat_map(|it| in_attributes(module, it, |key| key == *name)).collect()
            }
            ["module", call, rest @ ..] => {
                let child = child(module, call);
                let is_meant = |it: &&Block| rest.first().is_none_or(|name| labelled(it, name));
                let outputs = self.blocks(&child)?.filter(is("output")).filter(is_meant);
                outputs.flat_map(|it| in_attributes(&child, it, |key| key == "value")).collect()
            }
            _ => Vec::new(),
        })
    }
}

/// The attribute in which a path of a [`RawChange`] lies.
pub fn attribute_of(path: &str) -> &str {
    path.split(['.', '[']).next().unwrap_or(path)
}

impl Plan {
    /// How this plan's data sources, which are among `own`, differ from those among `others`. Only
    /// the attributes count that the code uses outside a provider's settings.
    pub fn data_differences<'e, 'a>(
        &self,
        others: &'e [Entry<'a>],
        own: &'e [Entry<'a>],
    ) -> Result<Vec<RawChange<'e, 'a>>, NotAState> {
        let is_data = |entry: &&Entry| entry.kind == Kind::Data;
        let others: HashMap<&str, &Entry> =
            others.iter().filter(is_data).map(|it| (&*it.address, it)).collect();
        let mut tracer = Tracer { plan: self, modules: BTreeMap::new() };
        let mut uses = HashMap::new();
        let mut found = Vec::new();
        for entry in own.iter().filter(is_data) {
            let other = others.get(&*entry.address).copied();
            let mut raw = RawChange::of(&entry.address, other, Some(entry))?;
            if raw.attributes.is_empty() {
                continue;
            }
            let module = module_calls(&entry.module).join(".");
            let used = uses.entry(module).or_insert_with_key(|module| tracer.data_uses(module));
            if let Some(used) = used {
                let key = (entry.resource_type.clone(), entry.name.clone());
                let Some(names) = used.get(&key) else { continue };
                let whole = RawChange::of(&entry.address, None, Some(entry))?.attributes;
                let held: HashSet<&str> =
                    whole.keys().chain(raw.attributes.keys()).map(|it| attribute_of(it)).collect();
                // A reference that names no attribute of it may take any.
                if names.iter().all(|name| held.contains(&**name)) {
                    raw.attributes.retain(|path, _| names.contains(attribute_of(path)));
                }
            }
            found.extend(Some(raw).filter(|it| !it.attributes.is_empty()));
        }
        Ok(found)
    }

    /// `runs` says whether the provisioners of a [`Provisioner::owner`](super::config::Provisioner)
    /// will. A provider's setting that `is_credential` is left out, since it differs in each plan.
    pub fn inputs(
        &self,
        runs: impl Fn(&str) -> bool,
        is_credential: impl Fn(&str) -> bool,
    ) -> BTreeMap<Source, Use> {
        let has_uses = |content: &[u8]| {
            let words: [&[u8]; 3] = [b"provisioner", b"provider \"", b"\"provider\""];
            words.iter().any(|word| memchr::memmem::find(content, word).is_some())
        };
        let modules = self.configuration_files().filter(|(module, _, code)| {
            module.is_empty() && memchr::memmem::find(code, b"provider").is_some() || has_uses(code)
        });
        let modules: BTreeSet<&str> = modules.map(|(module, ..)| module).collect();
        let mut tracer = Tracer { plan: self, modules: BTreeMap::new() };
        let mut found = BTreeMap::new();
        let mut waiting = Vec::new();
        for module in modules {
            let Some(blocks) = tracer.blocks(module) else {
                found.insert(Source::Variable(None), Use::Provider);
                continue;
            };
            for block in blocks {
                let is_run = |inner: &&Block| ["provisioner", "connection"].contains(&&*inner.kind);
                if block.kind == "provider" {
                    let own = in_attributes(module, block, |key| {
                        !is_credential(key) && !SHOWN_ELSEWHERE.contains(&key)
                    });
                    let inner =
                        block.blocks().iter().filter(|it| !SHOWN_ELSEWHERE.contains(&&*it.kind));
                    let all = own.into_iter().chain(inner.flat_map(|it| in_block(module, it)));
                    waiting.extend(all.map(|it| (it, Use::Provider)));
                } else if block.blocks().iter().any(|it| is_run(&it))
                    && runs(&child(module, &block.labels.join(".")))
                {
                    let own = in_attributes(module, block, |key| key == "for_each");
                    let inner =
                        block.blocks().iter().filter(is_run).flat_map(|it| in_block(module, it));
                    waiting.extend(own.into_iter().chain(inner).map(|it| (it, Use::Provisioner)));
                }
            }
        }
        let mut seen = HashSet::new();
        while let Some((reference, used_in)) = waiting.pop() {
            if !seen.insert(reference.clone()) {
                continue;
            }
            let (module, names) = reference;
            let source = match &Vec::from_iter(names.iter().map(String::as_str))[..] {
                ["var", name, ..] if module.is_empty() => Source::Variable(Some(name.to_string())),
                ["data", resource_type, name, rest @ ..] => Source::Data {
                    module,
                    resource_type: resource_type.to_string(),
                    name: name.to_string(),
                    attribute: rest.first().map(|it| it.to_string()),
                },
                names => match tracer.follow(&module, names) {
                    Some(more) => {
                        waiting.extend(more.into_iter().map(|it| (it, used_in)));
                        continue;
                    }
                    None => Source::Variable(None),
                },
            };
            found.entry(source).or_insert(used_in);
        }
        found
    }
}
