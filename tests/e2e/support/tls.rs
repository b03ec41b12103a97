//! TLS in front of a plain server on loopback.

use std::net::SocketAddr;
use std::sync::Arc;

use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;

pub struct TlsFront {
    /// With its port.
    pub host: String,
    pub certificate: NamedTempFile,
    _runtime: Runtime,
}

impl TlsFront {
    pub fn before(url: &str) -> Self {
        Self::start(url, None)
    }

    /// An HTTPS proxy that answers for this one name, and refuses every other.
    pub fn as_proxy_for(name: &str, url: &str) -> Self {
        Self::start(url, Some(name.into()))
    }

    fn start(url: &str, proxied: Option<String>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let plain = url.split('/').nth(2).unwrap().parse().unwrap();
        let (address, pem) = runtime.block_on(tls_front(plain, proxied));
        let certificate = NamedTempFile::new().unwrap();
        std::fs::write(&certificate, pem).unwrap();
        Self { host: address.to_string(), certificate, _runtime: runtime }
    }

    pub fn file(&self) -> String {
        self.certificate.path().display().to_string()
    }
}

/// Returns its address and its certificate.
pub async fn tls_front(plain: SocketAddr, proxied: Option<String>) -> (SocketAddr, String) {
    let mut params =
        rcgen::CertificateParams::new([proxied.clone().unwrap_or("127.0.0.1".into())]).unwrap();
    // So that two can be trusted at once.
    params.distinguished_name.push(rcgen::DnType::CommonName, plain.to_string());
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = params.self_signed(&key).unwrap();
    let key = key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let acceptor = TlsAcceptor::from(Arc::new(
        config.with_single_cert(vec![certificate.der().clone()], key).unwrap(),
    ));
    let front = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = front.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = front.accept().await {
            let acceptor = acceptor.clone();
            let proxied = proxied.clone();
            tokio::spawn(async move {
                if let Some(name) = proxied {
                    let mut request = Vec::new();
                    while !request.ends_with(b"\r\n\r\n") {
                        request.push(stream.read_u8().await?);
                    }
                    if !request.starts_with(format!("CONNECT {name}:443 ").as_bytes()) {
                        return stream.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").await;
                    }
                    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                }
                let mut outer = acceptor.accept(stream).await?;
                let mut inner = TcpStream::connect(plain).await?;
                tokio::io::copy_bidirectional(&mut outer, &mut inner).await.map(drop)
            });
        }
    });
    (address, certificate.pem())
}
