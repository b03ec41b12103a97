//! A webhook receiver that keeps what it is sent.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;

use super::{Request, Stub};

pub struct Inbox {
    pub url: String,
    status: Arc<AtomicU16>,
    requests: Arc<Mutex<Vec<(u16, Request)>>>,
    _stub: Stub,
}

impl Inbox {
    pub fn start() -> Self {
        let status = Arc::new(AtomicU16::new(200));
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let answer = status.clone();
        let kept = requests.clone();
        let stub = Stub::start(move |request| {
            let status = answer.load(Ordering::SeqCst);
            kept.lock().unwrap().push((status, request));
            (status, Vec::new(), String::new())
        });
        Self { url: stub.url.clone(), status, requests, _stub: stub }
    }

    pub fn answer(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    /// Each with the status that it got.
    pub fn requests(&self) -> MutexGuard<'_, Vec<(u16, Request)>> {
        self.requests.lock().unwrap()
    }

    /// The bodies that it took at this route.
    pub fn bodies(&self, route: &str) -> Vec<String> {
        let requests = self.requests();
        let taken =
            requests.iter().filter(|(status, request)| *status == 200 && request.target == route);
        taken.map(|(_, request)| request.body.clone()).collect()
    }

    pub fn alerts(&self, route: &str) -> Vec<Value> {
        let alerts = |body: &String| {
            serde_json::from_str::<Value>(body).unwrap()["alerts"].as_array().unwrap().clone()
        };
        self.bodies(route).iter().flat_map(alerts).collect()
    }
}
