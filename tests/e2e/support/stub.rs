//! A small HTTP server on loopback, whose answers a test gives.

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse};
use tokio::runtime::Runtime;

pub struct Request {
    pub method: Method,
    /// With its query, and percent signs decoded.
    pub target: String,
    pub authorization: String,
    pub headers: HeaderMap,
    pub body: String,
}

pub type Answer = (u16, Vec<(&'static str, String)>, String);

pub struct Stub {
    pub url: String,
    _runtime: Runtime,
}

impl Stub {
    pub fn start(answer: impl Fn(Request) -> Answer + Send + Sync + 'static) -> Self {
        let answer = Arc::new(answer);
        let handle = move |method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let target =
                percent_encoding::percent_decode_str(&uri.to_string()).decode_utf8_lossy().into();
            let authorization =
                headers.get("authorization").map_or("", |it| it.to_str().unwrap()).into();
            let (status, headers, body) = answer(Request {
                method,
                target,
                authorization,
                headers,
                body: String::from_utf8_lossy(&body).into(),
            });
            (StatusCode::from_u16(status).unwrap(), AppendHeaders(headers), body).into_response()
        };
        Self::serve(axum::Router::new().fallback(handle))
    }

    pub fn serve(routes: axum::Router) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(async { axum::serve(listener, routes).await });
        Self { url, _runtime: runtime }
    }
}
