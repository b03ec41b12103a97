//! A value as a plan promises it or a state records it, and whether the one fits the other.
//!
//! Unlike [`crate::tree::Node`], it keeps every digit of a number and what is known of an unknown.

use std::collections::BTreeMap;

use rmpv::Value as Packed;
use serde_json::value::RawValue;

const MAX_DEPTH: usize = 128;
/// The msgpack extension of an unknown value that comes with hints.
const REFINED: i8 = 12;

#[derive(Clone, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    /// In decimal.
    Number(String),
    Float(f64),
    Text(String),
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
    Unknown {
        is_null: Option<bool>,
        prefix: Option<String>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    Exact,
    /// As the legacy SDK has it: null, `""`, 0, false and an empty collection are all the same.
    Loose,
    /// For an object whose creation failed: null stands for anything.
    Partial,
}

const ANYTHING: Value = Value::Unknown { is_null: None, prefix: None };

impl Value {
    /// `None` past the limit on nesting.
    pub fn from_json(text: &str) -> Option<Self> {
        Self::json_within(text.trim(), MAX_DEPTH)
    }

    fn json_within(text: &str, depth: usize) -> Option<Self> {
        let inner = |raw: &RawValue| Self::json_within(raw.get(), depth.checked_sub(1)?);
        Some(match text.as_bytes().first()? {
            b'n' => Self::Null,
            b't' | b'f' => Self::Bool(text == "true"),
            b'"' => Self::Text(serde_json::from_str(text).ok()?),
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                Self::List(items.into_iter().map(inner).collect::<Option<_>>()?)
            }
            b'{' => {
                let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
                let member = |(key, raw)| Some((key, inner(raw)?));
                Self::Map(members.into_iter().map(member).collect::<Option<_>>()?)
            }
            _ => Self::Number(plain_decimal(text).into()),
        })
    }

    pub fn from_msgpack(bytes: &[u8]) -> Option<Self> {
        Self::unpacked(unpack(bytes)?)
    }

    fn unpacked(packed: Packed) -> Option<Self> {
        Some(match packed {
            Packed::Nil => Self::Null,
            Packed::Boolean(flag) => Self::Bool(flag),
            Packed::Integer(number) => Self::Number(number.to_string()),
            Packed::F32(number) => Self::Float(number.into()),
            Packed::F64(number) => Self::Float(number),
            Packed::String(text) => Self::Text(text.into_str()?),
            Packed::Binary(_) => return None,
            Packed::Ext(REFINED, hints) => {
                let hints = unpack(&hints)?;
                let hint = |key| hints.as_map()?.iter().find(|(it, _)| it.as_u64() == Some(key));
                Self::Unknown {
                    is_null: hint(1).and_then(|(_, flag)| flag.as_bool()),
                    prefix: hint(2).and_then(|(_, text)| text.as_str()).map(String::from),
                }
            }
            Packed::Ext(..) => ANYTHING,
            Packed::Array(mut items) => match &items[..] {
                [Packed::Binary(kind), _] => {
                    let kind = Self::from_json(str::from_utf8(kind).ok()?)?;
                    Self::typed(kind, Self::unpacked(items.pop()?)?)
                }
                _ => Self::List(items.into_iter().map(Self::unpacked).collect::<Option<_>>()?),
            },
            Packed::Map(members) => {
                let member = |(key, value): (Packed, _)| {
                    Some((key.as_str()?.into(), Self::unpacked(value)?))
                };
                Self::Map(members.into_iter().map(member).collect::<Option<_>>()?)
            }
        })
    }

    /// A value of dynamic type, as a state spells it. Its type is settled only when it is.
    pub fn typed(kind: Self, value: Self) -> Self {
        let kind = if value.is_known() { kind } else { ANYTHING };
        Self::Map([("type".into(), kind), ("value".into(), value)].into())
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        if let Self::Map(members) = self { members.get(key) } else { None }
    }

    pub fn is_known(&self) -> bool {
        match self {
            Self::Unknown { .. } => false,
            Self::List(items) => items.iter().all(Self::is_known),
            Self::Map(members) => members.values().all(Self::is_known),
            _ => true,
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Null | Self::Bool(false) => true,
            Self::Number(digits) => digits == "0",
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Map(members) => members.is_empty(),
            _ => false,
        }
    }

    /// Whether `actual`, from a state, is what this planned value allows.
    pub fn admits(&self, actual: &Self, strictness: Strictness) -> bool {
        let both_empty = || strictness == Strictness::Loose && self.is_empty() && actual.is_empty();
        let admits = |planned: &Self, actual| planned.admits(actual, strictness);
        match (self, actual) {
            (_, Self::Null) if strictness == Strictness::Partial => true,
            _ if both_empty() => true,
            (Self::Unknown { is_null, .. }, Self::Null) => *is_null != Some(false),
            (Self::Unknown { is_null: Some(true), .. }, _) => false,
            (Self::Unknown { prefix: Some(start), .. }, Self::Text(text)) => {
                text.starts_with(start)
            }
            (Self::Unknown { prefix, .. }, _) => prefix.is_none(),
            (Self::Float(number), Self::Number(digits)) => digits.parse() == Ok(*number),
            // A number that fits no machine type is packed as text.
            (Self::Text(text), Self::Number(digits)) => {
                text.parse::<i64>().is_err() && plain_decimal(text) == digits
            }
            // A typed null, or a typed unknown that turns out null, may lose its type.
            (Self::Map(members), Self::Null) => {
                members.len() == 2
                    && members.contains_key("type")
                    && members.get("value").is_some_and(|value| admits(value, actual))
            }
            (Self::Map(planned), Self::Map(actual)) => {
                let absent = Self::Null;
                (strictness != Strictness::Exact || planned.keys().eq(actual.keys()))
                    && planned
                        .iter()
                        .all(|(key, it)| it.admits(actual.get(key).unwrap_or(&absent), strictness))
                    && actual.iter().all(|(key, it)| planned.contains_key(key) || it.is_empty())
            }
            (Self::List(planned), Self::List(actual)) => {
                planned.len() == actual.len()
                    && planned.iter().zip(actual).all(|(a, b)| admits(a, b))
                    || !self.is_known() && admits_as_set(planned, actual, strictness)
            }
            _ => self == actual,
        }
    }

    /// What a state would hold for a known value, for comparing it in bulk.
    fn outline(&self, text: &mut String) {
        match self {
            Self::Text(plain) | Self::Number(plain) => text.extend([plain, "\0"]),
            Self::List(items) => items.iter().for_each(|item| item.outline(text)),
            Self::Map(members) => members.values().for_each(|member| member.outline(text)),
            _ => {}
        }
    }
}

/// A set looks like a list, but its elements move and merge as they become known.
fn admits_as_set(planned: &[Value], actual: &[Value], strictness: Strictness) -> bool {
    let outline = |value: &Value| {
        let mut text = String::new();
        value.outline(&mut text);
        text
    };
    // Pairing likes first keeps a large set with a few unknowns from costing its square.
    let matches = |these: &[Value], those: &[Value], fit: &dyn Fn(&Value, &Value) -> bool| {
        let alike: BTreeMap<String, &Value> = those.iter().map(|it| (outline(it), it)).collect();
        these.iter().all(|this| {
            alike.get(&outline(this)).is_some_and(|that| fit(this, that))
                || those.iter().any(|that| fit(this, that))
        })
    };
    actual.len() <= planned.len()
        && matches(planned, actual, &|planned, actual| planned.admits(actual, strictness))
        && matches(actual, planned, &|actual, planned| planned.admits(actual, strictness))
}

pub(crate) fn unpack(mut bytes: &[u8]) -> Option<Packed> {
    rmpv::decode::read_value_with_max_depth(&mut bytes, 2 * MAX_DEPTH).ok()
}

fn plain_decimal(digits: &str) -> &str {
    let is_fraction = digits.contains('.') && !digits.contains(['e', 'E']);
    let plain =
        if is_fraction { digits.trim_end_matches('0').trim_end_matches('.') } else { digits };
    if plain == "-0" { "0" } else { plain }
}

#[cfg(test)]
mod tests {
    use super::Strictness::*;
    use super::*;

    /// `"?"` is unknown, `"?!"` is not null, and `"?x"` starts with x.
    fn planned(json: &str) -> Value {
        fn mark(value: Value) -> Value {
            match value {
                Value::Text(text) if text == "?" => ANYTHING,
                Value::Text(text) if text == "?!" => {
                    Value::Unknown { is_null: Some(false), prefix: None }
                }
                Value::Text(text) if text == "?x" => {
                    Value::Unknown { is_null: None, prefix: Some("x".into()) }
                }
                Value::List(items) => Value::List(items.into_iter().map(mark).collect()),
                Value::Map(members) => {
                    Value::Map(members.into_iter().map(|(k, v)| (k, mark(v))).collect())
                }
                other => other,
            }
        }
        mark(Value::from_json(json).unwrap())
    }

    #[test]
    fn what_fits() {
        for (plan, state, strictness, expected) in [
            (r#"{"a":"?","b":1}"#, r#"{"a":[2],"b":1.0}"#, Exact, true),
            (r#"{"a":"?"}"#, r#"{"a":1,"b":null}"#, Exact, false),
            (r#""?!""#, "null", Exact, false),
            (r#""?x""#, r#""xy""#, Exact, true),
            (r#""?x""#, r#""yx""#, Exact, false),
            (r#""0.1""#, "0.10", Exact, true),
            (r#""5""#, "5", Exact, false),
            (r#""123456789012345678901234567890""#, "123456789012345678901234567891", Exact, false),
            ("[1,2]", "[2,1]", Exact, false),
            (r#"["b","?"]"#, r#"["a","b"]"#, Exact, true),
            (r#"["b","?"]"#, r#"["b"]"#, Exact, true),
            (r#"["b","?"]"#, r#"["a","c"]"#, Exact, false),
            (r#"["b","?"]"#, r#"["a","b","c"]"#, Exact, false),
            (r#"{"a":null,"b":[]}"#, r#"{"a":"","b":null}"#, Exact, false),
            (r#"{"a":null,"b":[]}"#, r#"{"a":"","b":null}"#, Loose, true),
            (r#"{"a":null}"#, r#"{"a":"x"}"#, Loose, false),
            (r#"{"a":1,"b":2}"#, r#"{"a":null,"b":2}"#, Partial, true),
            (r#"{"a":1,"b":2}"#, r#"{"a":null,"b":3}"#, Partial, false),
        ] {
            let fits = planned(plan).admits(&Value::from_json(state).unwrap(), strictness);
            assert_eq!(fits, expected, "{plan} and {state}");
        }
    }

    #[test]
    fn nesting_has_a_limit() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(
            Value::from_json(&nested(100)).is_some() && Value::from_json(&nested(200)).is_none()
        );
        assert!(Value::from_msgpack(&[0x91; 100_000]).is_none());
    }
}
