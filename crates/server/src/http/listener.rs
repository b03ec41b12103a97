//! Accepting connections, with or without TLS, and letting them finish at shutdown.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::task::TaskTracker;

use crate::app::App;
use crate::config::{Config, Tls};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Also how long an idle connection is kept.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    url: String,
}

impl Listener {
    pub async fn bind(config: &Config) -> anyhow::Result<Self> {
        let listen = &config.listen;
        let address = tokio::net::lookup_host(listen).await.ok().and_then(|mut found| found.next());
        let address = address.with_context(|| {
            format!("cannot listen on `{listen}`; write HOST:PORT, such as 127.0.0.1:8420")
        })?;
        if !address.ip().to_canonical().is_loopback()
            && config.tls.is_none()
            && !config.behind_tls_proxy
        {
            bail!(
                "{listen} is beyond loopback, where tokens and states would travel in clear. Add a `tls` \
                 block or, if a proxy terminates TLS, say so with --behind-tls-proxy"
            );
        }
        let tls = config.tls.as_ref().map(acceptor).transpose()?;
        let socket = TcpListener::bind(address).await;
        let socket = socket.with_context(|| {
            format!("cannot listen on {listen}; choose another address with --listen")
        })?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        Ok(Self { url: format!("{scheme}://{}", socket.local_addr()?), socket, tls })
    }

    pub fn is_loopback(&self) -> bool {
        self.socket.local_addr().is_ok_and(|address| address.ip().to_canonical().is_loopback())
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub async fn serve(self, app: &App, stop: impl Future<Output = ()>) {
        let connections = GracefulShutdown::new();
        let requests = TaskTracker::new();
        let router = super::router(app, &requests);
        let mut stop = std::pin::pin!(stop);
        loop {
            let accepted = tokio::select! {
                accepted = self.socket.accept() => accepted,
                () = &mut stop => break,
            };
            match accepted {
                Ok((stream, address)) => {
                    let peer = Peer(address.ip().to_canonical());
                    tokio::spawn(greet(
                        stream,
                        peer,
                        self.tls.clone(),
                        router.clone(),
                        connections.watcher(),
                    ));
                }
                Err(error) => {
                    // Usually out of file descriptors, which passes.
                    tracing::error!(%error, "a connection could not be accepted");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self.socket);
        tracing::info!(requests = requests.len(), "stopping once the requests under way are done");
        let finished = async {
            connections.shutdown().await;
            requests.close();
            requests.wait().await;
        };
        if tokio::time::timeout(SHUTDOWN_GRACE, finished).await.is_err() {
            tracing::warn!(
                requests = requests.len(),
                "some requests did not finish; their clients will retry"
            );
        }
    }
}

fn acceptor(Tls { certificate, private_key }: &Tls) -> anyhow::Result<TlsAcceptor> {
    let chain =
        CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain
        .with_context(|| format!("cannot read the PEM certificate {}", certificate.display()))?;
    let key = PrivateKeyDer::from_pem_file(private_key);
    let key =
        key.with_context(|| format!("cannot read the PEM private key {}", private_key.display()))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let unpaired = || {
        format!(
            "{} is not a certificate for the key {}",
            certificate.display(),
            private_key.display()
        )
    };
    Ok(Arc::new(config.with_context(unpaired)?).into())
}

async fn greet(
    stream: TcpStream,
    peer: Peer,
    tls: Option<TlsAcceptor>,
    router: Router,
    watcher: Watcher,
) {
    // Only a matter of latency, so a failure is not worth refusing the connection.
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return converse(stream, peer, router, watcher).await };
    match tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
        Ok(Ok(stream)) => converse(stream, peer, router, watcher).await,
        Ok(Err(error)) => tracing::info!(source = %peer.0, %error, "a TLS handshake failed"),
        Err(_) => tracing::debug!(source = %peer.0, "a TLS handshake timed out"),
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    router: Router,
    watcher: Watcher,
) {
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(peer);
        routes.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        // A client that stops sending can still read why its upload was refused.
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    if let Err(error) = watcher.watch(connection).await {
        tracing::debug!(source = %peer.0, %error, "a connection ended badly");
    }
}
