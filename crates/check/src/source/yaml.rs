//! YAML in which every value has its line.

use std::fmt;

use serde::de::{
    Deserialize, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};
use serde_saphyr::Spanned;

#[derive(Clone)]
pub struct Yaml {
    pub line: usize,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Text(String),
    List(Vec<Yaml>),
    Map(Vec<(String, Yaml)>),
}

impl Yaml {
    pub fn text(&self) -> &str {
        if let Body::Text(text) = &self.body { text } else { "" }
    }

    pub fn members(&self) -> &[(String, Yaml)] {
        if let Body::Map(members) = &self.body { members } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.members().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn text_at(&self, key: &str) -> &str {
        self.get(key).map_or("", Self::text)
    }

    /// Itself and all below it, each with the nearest key above it.
    pub fn all<'y>(&'y self, key: &'y str) -> Vec<(&'y str, &'y Self)> {
        let below = match &self.body {
            Body::Text(_) => Vec::new(),
            Body::List(items) => items.iter().flat_map(|item| item.all(key)).collect(),
            Body::Map(members) => members.iter().flat_map(|(key, value)| value.all(key)).collect(),
        };
        [vec![(key, self)], below].concat()
    }
}

struct BodyVisitor;

macro_rules! scalars {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E: Error>(self, value: $kind) -> Result<Body, E> {
            Ok(Body::Text(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for BodyVisitor {
    type Value = Body;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: Error>(self) -> Result<Body, E> {
        Ok(Body::Text(String::new()))
    }

    fn visit_none<E: Error>(self) -> Result<Body, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Body, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Body::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Body, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Body::Map)
    }

    /// A tag, such as GitLab's `!reference`.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Body, A::Error> {
        tagged.variant::<String>()?.1.newtype_variant()
    }
}

impl<'de> Deserialize<'de> for Body {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(BodyVisitor)
    }
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, defined, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self { line: defined.line() as usize, body: value })
    }
}
