//! An event that has no place in the chain yet.

use serde_json::{Map, Value};
use statekeep_api::{Event, StatePath, Time};
use statekeep_error::{Error, Kind};
use statekeep_policy::{Actor, Operation};

/// The actor of what the server does by itself. No token can take this name.
pub const SERVER: &str = "statekeep";

pub struct NewEvent(Event, Option<Actor>);

impl From<NewEvent> for Event {
    fn from(new: NewEvent) -> Self {
        new.0
    }
}

impl NewEvent {
    pub fn by_server(action: &'static str) -> Self {
        let event = Event {
            seq: 0,
            time: Time::now(),
            action: action.into(),
            outcome: "ok".into(),
            actor: SERVER.into(),
            principal: format!("system:{SERVER}"),
            source: None,
            path: None,
            version: None,
            details: Map::new(),
            prev: String::new(),
        };
        Self(event, None)
    }

    pub fn new(actor: &Actor, operation: Operation) -> Self {
        let mut event = Self::by_server(operation.rule().action);
        event.0.actor = actor.name.clone();
        event.0.principal = actor.principal.clone();
        event.0.source = actor.address();
        event.1 = Some(actor.clone());
        if let Ok(Value::Object(provenance)) = serde_json::to_value(&actor.provenance) {
            event.0.details = provenance;
        }
        event.with("session", actor.session.clone())
    }

    pub fn actor(&self) -> &str {
        &self.0.actor
    }

    pub fn path(mut self, path: &StatePath) -> Self {
        self.0.path = Some(path.clone());
        let mark = self.1.as_ref().and_then(|actor| actor.break_glass_on(path)).map(String::from);
        self.with("break_glass", mark)
    }

    pub fn version(mut self, version: Option<i64>) -> Self {
        self.0.version = version;
        self
    }

    /// Adds a detail, unless it is null.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        if !value.is_null() {
            self.0.details.insert(key.into(), value);
        }
        self
    }

    pub fn refused(mut self, error: &Error) -> Self {
        let outcome = match error.kind {
            Kind::Denied | Kind::Unauthenticated => "denied",
            Kind::Fault | Kind::Unavailable => "failed",
            _ => "refused",
        };
        self.0.outcome = outcome.into();
        self.with("code", error.code.as_str())
            .with("message", (!error.private).then_some(error.message.as_str()))
    }
}
