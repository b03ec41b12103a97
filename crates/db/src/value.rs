//! The values that a query can bind.

use statekeep_api::{HoldKind, Provenance, StatePath, Time};

/// PostgreSQL needs the type even of a null.
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
    Flag(bool),
}

macro_rules! values {
    ($($source:ty => |$value:ident| $made:expr;)*) => {$(
        impl From<$source> for Value {
            fn from($value: $source) -> Self {
                $made
            }
        }
    )*};
}

values! {
    i64 => |number| Self::Integer(Some(number));
    Option<i64> => |number| Self::Integer(number);
    Time => |time| Self::Integer(Some(time.micros()));
    Option<Time> => |time| Self::Integer(time.map(Time::micros));
    String => |text| Self::Text(Some(text));
    &str => |text| Self::Text(Some(text.into()));
    &String => |text| Self::Text(Some(text.clone()));
    &Option<String> => |text| Self::Text(text.clone());
    Option<&str> => |text| Self::Text(text.map(String::from));
    &StatePath => |path| Self::Text(Some(path.to_string()));
    &Provenance => |provenance| Self::Text(serde_json::to_string(provenance).ok());
    Vec<u8> => |bytes| Self::Bytes(Some(bytes));
    HoldKind => |kind| Self::Text(Some(kind.to_string()));
    bool => |flag| Self::Flag(flag);
}
