//! A server on a thread of the test's own process, for tests that only send it requests.

use std::thread::JoinHandle;

use statekeep_server::config::Config;
use tokio::sync::oneshot;

pub struct InProcess {
    pub url: String,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl InProcess {
    pub fn start(config: Config) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let server = runtime.block_on(statekeep_server::Server::start(&config)).unwrap();
        let url = server.url().into();
        let (stop, stopped) = oneshot::channel();
        let thread =
            std::thread::spawn(move || runtime.block_on(server.run(async { _ = stopped.await })));
        Self { url, running: Some((stop, thread)) }
    }
}

impl Drop for InProcess {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            assert!(thread.join().is_ok() || std::thread::panicking(), "the server panicked");
        }
    }
}
