//! Gives each text among an entry's attributes its context.

use statekeep_formats::entry::{Entry, Kind};
use statekeep_formats::tree::{Node, Step};

use super::names::Hint;
use super::{Context, Vouch, after_flag, names};
use crate::catalog::{Attribute, Catalog};

type Visit<'v, 'n> = &'v mut dyn FnMut(&[Step<'n>], &'n str, Context);

struct Walk<'w, 'n> {
    entry: &'w Entry<'w>,
    attributes: &'n Node<'n>,
    listed: &'w [Attribute],
    path: Vec<Step<'n>>,
    visit: Visit<'w, 'n>,
}

pub fn each_value<'n>(
    catalog: &Catalog,
    entry: &Entry,
    attributes: &'n Node<'n>,
    visit: Visit<'_, 'n>,
) {
    // `random_id.session_key` and `output.db_password` say what their plain attributes hold.
    let mut hint = names::hint(&entry.name);
    if entry.kind != Kind::Value && names::hint(&entry.resource_type) >= Hint::Secret {
        hint = hint.max(Hint::Secret);
    }
    let vouch = if names::is_collection(&entry.name) && entry.kind == Kind::Value {
        Vouch::Marked
    } else {
        Vouch::Nobody
    };
    let mut walk =
        Walk { entry, attributes, listed: catalog.attributes(entry), path: Vec::new(), visit };
    walk.node(attributes, Context { hint, vouch });
}

impl<'n> Walk<'_, 'n> {
    fn node(&mut self, node: &'n Node<'n>, mut context: Context) {
        match node {
            Node::Text(text) => {
                if context.vouch == Vouch::Nobody && self.entry.marks.cover(&self.path) {
                    context.vouch = Vouch::Marked;
                }
                (self.visit)(&self.path, text, context);
            }
            Node::List(items) => {
                for (index, (before, item)) in
                    [&Node::Null].into_iter().chain(items).zip(items).enumerate()
                {
                    self.path.push(Step::Index(index));
                    self.node(item, after_flag(before).unwrap_or(context));
                    self.path.pop();
                }
            }
            _ => {
                for (key, value) in node.members() {
                    self.path.push(Step::Key(key));
                    if super::may_be_credential(key) {
                        (self.visit)(&self.path, key, Context::BARE);
                    }
                    self.node(value, self.with_catalog(key, context.of_member(node, key, value)));
                    self.path.pop();
                }
            }
        }
    }

    fn with_catalog(&self, key: &str, mut context: Context) -> Context {
        // A resource's own `key` is an object's name or the like, unless its type says otherwise.
        if self.path.len() == 1 && key == "key" && self.entry.kind != Kind::Value {
            context.hint = Some(names::hint(&self.entry.resource_type))
                .filter(|hint| *hint >= Hint::Secret)
                .unwrap_or(Hint::None);
        }
        if !self.listed.iter().any(|listed| listed.is_at(&self.path)) {
            return context;
        }
        if !is_general_purpose(key) {
            return Context { vouch: Vouch::Catalog, ..context };
        }
        match self.is_a_secret_store() {
            // What such a store calls the secret says nothing against it.
            true => Context { vouch: Vouch::Catalog, hint: context.hint.max(Hint::None) },
            false => Context { vouch: Vouch::Marked, ..context },
        }
    }

    fn is_a_secret_store(&self) -> bool {
        let keys = self.path.iter().filter_map(|step| step.key());
        let says_so = |name: &str| {
            ["secret", "secure", "sensitive", "password", "api_key"]
                .iter()
                .any(|word| name.contains(word))
        };
        says_so(&self.entry.resource_type)
            || keys.into_iter().any(says_so)
            || self.attributes.text_at("type") == Some("SecureString")
    }
}

/// Providers mark these because they might hold a secret, not because they do.
fn is_general_purpose(key: &str) -> bool {
    [
        "value",
        "values",
        "content",
        "content_base64",
        "data",
        "variables",
        "parameters",
        "body",
        "headers",
        "properties",
        "settings",
        "options",
        "configuration",
        "script",
    ]
    .iter()
    .any(|general| {
        key.strip_suffix(general).is_some_and(|start| start.is_empty() || start.ends_with('_'))
    }) && names::hint(key) <= Hint::None
}
