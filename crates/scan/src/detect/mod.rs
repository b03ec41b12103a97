//! Deciding whether a value is, or holds, a secret, from the value and its surroundings alone.

mod attributes;
pub mod names;
mod patterns;
pub mod values;

use statekeep_formats::tree::Node;

pub use self::attributes::each_value;
use self::names::Hint;
use crate::decode;
use crate::decode::Budget;
use crate::finding::Rule;
use crate::placeholder::PLACEHOLDER;

/// Who says, apart from its name, that a value is secret.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Vouch {
    Nobody,
    /// People mark user names and addresses too.
    Marked,
    /// It lies inside something that is secret by design.
    Among,
    Catalog,
}

#[derive(Clone, Copy)]
pub struct Context {
    pub hint: Hint,
    pub vouch: Vouch,
}

impl Context {
    pub const BARE: Self = Self { hint: Hint::None, vouch: Vouch::Nobody };

    /// The context of one member of a map.
    fn of_member(self, map: &Node, key: &str, value: &Node) -> Self {
        let mut vouch = self.vouch.min(Vouch::Among);
        if !matches!(value, Node::Text(_) | Node::Map(_) | Node::List(_)) {
            return Self { hint: Hint::None, vouch };
        }
        let hint = if names::is_generic(key) {
            let label = map
                .members()
                .iter()
                .find(|(key, _)| names::is_label(key))
                .and_then(|(_, label)| label.text());
            label.map(names::hint).filter(|hint| *hint != Hint::None).unwrap_or(self.hint)
        } else {
            names::hint(key)
        };
        if matches!(key, "data" | "stringData") && map.text_at("kind") == Some("Secret") {
            vouch = Vouch::Among;
        } else if names::is_collection(key) {
            vouch = vouch.max(Vouch::Marked);
        }
        Self { hint, vouch }
    }
}

/// Looks at one value, through all its layers.
pub struct Inspection {
    budget: Budget,
    /// How many layers have held a placeholder, which an encoding hides from the layers above.
    purged: usize,
    pub secrets: Vec<(Rule, String)>,
}

impl Inspection {
    pub fn of(text: &str, context: Context) -> Self {
        let mut inspection = Self { budget: Budget::of(text), purged: 0, secrets: Vec::new() };
        inspection.text(text, context, 0);
        inspection
    }

    pub fn is_complete(&self) -> bool {
        !self.budget.exceeded
    }

    fn add(&mut self, rule: Rule, value: &str) {
        self.secrets.push((rule, value.into()));
    }

    fn tree(&mut self, node: &Node, context: Context, depth: usize) {
        match node {
            Node::Text(text) => self.text(text, context, depth),
            Node::List(items) => {
                for (before, item) in [&Node::Null].into_iter().chain(items).zip(items) {
                    self.tree(item, after_flag(before).unwrap_or(context), depth);
                }
            }
            _ => node.members().iter().for_each(|(key, value)| {
                if may_be_credential(key) {
                    self.text(key, Context::BARE, depth);
                }
                self.tree(value, context.of_member(node, key, value), depth)
            }),
        }
    }

    fn text(&mut self, text: &str, context: Context, depth: usize) {
        let text = text.trim();
        let before = self.secrets.len();
        let unremarkable =
            text.len() < 8 && context.hint <= Hint::None && context.vouch < Vouch::Catalog;
        if text.is_empty() || unremarkable || !self.budget.admit(text, depth) {
            return;
        }
        self.purged += usize::from(text.contains(PLACEHOLDER));
        let purged = self.purged;
        if let Some(tree) = decode::structure(text) {
            let vouch = if context.vouch >= Vouch::Among { Vouch::Among } else { Vouch::Nobody };
            self.tree(&tree, Context { hint: Hint::None, vouch }, depth + 1);
            if self.secrets.len() == before
                && self.purged == purged
                && judge(text, context) == Some(Rule::Catalog)
                && has_text(&tree)
            {
                self.add(Rule::Catalog, text);
            }
            return;
        }
        // A generated password can look like anything, `a=b` included, and counts whole.
        let single = !text.contains(char::is_whitespace)
            && !values::is_url(text)
            && !is_connection_string(text);
        let whole = judge(text, context);
        if self.encoded(text, context, depth) {
            return;
        }
        if let Some(rule) = whole.filter(|_| single) {
            let mut format = None;
            patterns::credentials(text, &mut |rule, value| {
                format = format.or((value == text).then_some(rule))
            });
            return self.add(format.unwrap_or(rule), text);
        }
        self.parts(text, context, depth);
        let whole = whole.filter(|rule| *rule != Rule::Catalog || self.purged == purged);
        if let Some(rule) = whole.filter(|_| self.secrets.len() == before) {
            self.add(rule, text);
        }
    }

    /// Looks into base64 and hex. Returns whether that settles the whole value.
    fn encoded(&mut self, text: &str, context: Context, depth: usize) -> bool {
        let before = self.secrets.len();
        let mut settled = false;
        for run in decode::encoded_runs(text, &mut self.budget) {
            let whole = run.range.len() == text.len();
            self.text(&run.text, if whole { context } else { Context::BARE }, depth + 1);
            // Otherwise it may be a password that happens to decode.
            settled |= whole
                && (self.secrets.len() > before
                    || values::is_wordy(&run.text)
                    || run.text.contains([' ', '\n'])
                    || run.text.contains(PLACEHOLDER));
        }
        let short_word = || {
            decode::decode(text, &mut Budget::of(text))
                .is_some_and(|(_, word)| values::is_wordy(&word))
        };
        settled
            || context.vouch == Vouch::Among
                && context.hint < Hint::Secret
                && text.len() < 12
                && short_word()
    }

    fn parts(&mut self, text: &str, context: Context, depth: usize) {
        let is_url = values::is_url(text);
        let unquoted = |value: &str| {
            percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned()
        };
        patterns::credentials(text, &mut |rule, value| match rule {
            Rule::UrlPassword => self.add(rule, &unquoted(value)),
            _ => self.add(rule, value),
        });
        patterns::assignments(text, &mut |hint, value| {
            let context = Context { hint, vouch: context.vouch.min(Vouch::Marked) };
            let value = if is_url { unquoted(value) } else { value.into() };
            // Not looked into for further assignments, which this very pass will reach.
            if !self.encoded(&value, context, depth) && values::fits(&value, hint) {
                self.add(Rule::SecretName, &value);
            }
        });
        // Such as JSON inside a shell line, or a URL inside a URL.
        if let Some(plain) = (text.contains("\\\"") || text.contains("\\n") || text.contains("%3"))
            .then(|| decode::unescape(text))
            .flatten()
        {
            self.text(&plain, Context::BARE, depth + 1);
        }
    }
}

/// Whether a map's key is worth looking into. Most are a provider's names.
fn may_be_credential(key: &str) -> bool {
    key.len() >= 20 && !key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

/// In an argument list, the context of what follows `--password`.
fn after_flag(before: &Node) -> Option<Context> {
    let flag = before.text()?.strip_prefix("--").filter(|flag| !flag.contains('='))?;
    Some(Context { hint: names::hint(flag), vouch: Vouch::Nobody })
}

fn has_text(tree: &Node) -> bool {
    let mut any = false;
    tree.leaves(&mut Vec::new(), &mut |_, leaf| {
        any |= leaf.text().is_some_and(|text| !text.is_empty())
    });
    any
}

fn is_connection_string(text: &str) -> bool {
    let named = |setting: &&str| {
        setting.split_once('=').is_some_and(|(name, _)| name.len() > 2 && values::is_wordy(name))
    };
    text.contains(';') && text.split(';').filter(named).count() >= 2
}

/// Whether the value as a whole is a secret.
fn judge(text: &str, Context { hint, vouch }: Context) -> Option<Rule> {
    let purged = || text.contains(PLACEHOLDER);
    let by_design = match vouch {
        Vouch::Catalog => hint != Hint::Public && !values::is_public(text) && !purged(),
        Vouch::Among => values::fits_among_secrets(text, hint) && !purged(),
        _ => false,
    };
    if by_design {
        Some(Rule::Catalog)
    } else if values::fits(text, hint)
        || hint == Hint::Secret && vouch == Vouch::Marked && values::fits(text, Hint::Token)
    {
        Some(Rule::SecretName)
    } else {
        let marked = vouch == Vouch::Marked && hint != Hint::Public;
        (marked
            && values::looks_random(text, 12)
            && !values::is_public(text)
            && !values::is_reference(text))
        .then_some(Rule::Marked)
    }
}
