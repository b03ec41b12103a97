//! State versions and outputs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use statekeep_api::{Code, StatePath};
use statekeep_error::{Error, Result};
use statekeep_policy::Actor;

use super::{At, BASE, Named, absent, data, id, locks, named_by};
use crate::app::App;
use crate::blobs::upload::Upload;
use crate::http::extract::Caller;
use crate::http::{reply, upload};
use crate::load::Share;
use crate::operations::head;
use crate::operations::states::read;

/// A request has the state twice, and its outputs again, all in base64.
const OVERHEAD: u64 = 4;

fn version(path: &StatePath, version: i64, serial: i64) -> Response {
    let attributes = json!({
        "serial": serial,
        "status": "finalized",
        "resources-processed": true,
        "hosted-state-download-url": format!("{BASE}/workspaces/{}/state", id("ws", path.as_str())),
    });
    data(
        json!({ "type": "state-versions", "id": id("sv", &format!("{path} {version}")), "attributes": attributes }),
    )
}

pub async fn current(
    State(app): State<App>,
    Caller(actor): Caller,
    At(path): At,
) -> Result<Response> {
    let current = read::current_record(&app, &actor, &path).await?;
    Ok(current.map_or_else(absent, |current| version(&path, current.version, current.serial)))
}

pub async fn download(
    State(app): State<App>,
    Caller(actor): Caller,
    At(path): At,
) -> Result<Response> {
    let gone = || {
        Error::conflict(
            Code::Moved,
            format!("{path} has no state to download; run the command again"),
        )
    };
    read::current(&app, &actor, &path).await?.map(reply::state_file).ok_or_else(gone)
}

#[derive(Deserialize)]
struct Data<T> {
    data: Attributes<T>,
}

#[derive(Deserialize)]
struct Attributes<T> {
    attributes: T,
}

/// `json-state` and `json-state-outputs` have no field here. They hold secrets in clear even when
/// OpenTofu encrypts the state, and go no further than the parser.
#[derive(Deserialize)]
struct NewVersion<'a> {
    #[serde(borrow, default)]
    state: Cow<'a, str>,
    md5: String,
    force: Option<bool>,
}

fn unwrap(body: &[u8], limit: u64, share: Arc<Share>) -> Result<Upload> {
    // The parser's own message could quote a value.
    let malformed = || {
        Error::invalid(
            Code::BadRequest,
            "the body is not a state version with `md5`, and `state` in base64",
        )
    };
    let sent =
        serde_json::from_slice::<Data<NewVersion>>(body).map_err(|_| malformed())?.data.attributes;
    if sent.state.is_empty() {
        // On these words a client sends the state inline, so no upload URL has to work without a token.
        let resend =
            Error::invalid(Code::SendInline, "param is missing or the value is empty: state");
        return Err(Error { audited: true, ..resend });
    }
    let content = BASE64_STANDARD.decode(&*sent.state).map_err(|_| malformed())?;
    if content.len() as u64 > limit {
        return Err(upload::too_large(limit, upload::STATE_ADVICE));
    }
    if !hex::encode(Md5::digest(&content)).eq_ignore_ascii_case(&sent.md5) {
        return Err(Error::invalid(
            Code::ChecksumMismatch,
            "the state does not match its `md5`, so it changed on the way; send it again",
        ));
    }
    Ok(Upload { forced: sent.force == Some(true), ..Upload::new(content, share) })
}

pub async fn create(
    State(app): State<App>,
    Caller(actor): Caller,
    At(path): At,
    request: Request,
) -> Result<(StatusCode, Response)> {
    let limit = app.max_state_size;
    let upload = async {
        let wrapped = upload::within(&app, request, limit.saturating_mul(OVERHEAD)).await?;
        let share = wrapped.share.clone();
        let body = wrapped.checked().await?;
        tokio::task::spawn_blocking(move || unwrap(&body, limit, share)).await?
    };
    let saved =
        head::write(&app, &actor, &path, locks::own(&app, &actor, &path).await?, upload).await?;
    Ok((StatusCode::CREATED, version(&path, saved.version, saved.serial)))
}

#[derive(Deserialize)]
struct Outputs<'a> {
    #[serde(borrow)]
    outputs: BTreeMap<String, Output<'a>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Output<'a> {
    #[serde(default)]
    name: String,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    #[serde(borrow, rename(serialize = "detailed-type", deserialize = "type"))]
    kind: Option<&'a RawValue>,
    #[serde(default)]
    sensitive: bool,
}

#[derive(Serialize)]
struct Shown<'a> {
    r#type: &'static str,
    id: String,
    attributes: Output<'a>,
}

fn shown<'a>(path: &StatePath, name: String, output: Output<'a>) -> Shown<'a> {
    Shown {
        r#type: "state-version-outputs",
        id: id("wsout", &format!("{path} {name}")),
        attributes: Output { name, ..output },
    }
}

/// A document with the outputs that the caller may see.
async fn visible(app: &App, actor: &Actor, path: &StatePath) -> Result<Bytes> {
    Ok(read::outputs(app, actor, path).await?.unwrap_or(Bytes::from_static(br#"{"outputs":{}}"#)))
}

fn parse(document: &[u8]) -> Result<BTreeMap<String, Output<'_>>> {
    serde_json::from_slice::<Outputs>(document)
        .map(|it| it.outputs)
        .map_err(|_| Error::fault("an outputs document does not parse"))
}

pub async fn outputs(
    State(app): State<App>,
    Caller(actor): Caller,
    At(path): At,
) -> Result<Response> {
    let document = match visible(&app, &actor, &path).await {
        // An output with no type has the client download the state, and decrypt it itself.
        Err(error) if error.code == Code::Unreadable => {
            return Ok(data([shown(&path, "in-the-state".into(), Output::default())]));
        }
        other => other?,
    };
    let listed = parse(&document)?.into_iter().map(|(name, output)| {
        shown(&path, name, Output { value: output.value.filter(|_| !output.sensitive), ..output })
    });
    Ok(data(Vec::from_iter(listed)))
}

pub async fn output(
    State(app): State<App>,
    Caller(actor): Caller,
    Named(id): Named<String>,
) -> Result<Response> {
    let named = named_by(&id, "wsout")?;
    let unknown = || Error::conflict(Code::Moved, "there is no such output; run the command again");
    let (path, name) = named
        .split_once(' ')
        .and_then(|(path, name)| Some((path.parse().ok()?, name)))
        .ok_or_else(unknown)?;
    let document = visible(&app, &actor, &path).await?;
    let (name, output) = parse(&document)?.remove_entry(name).ok_or_else(unknown)?;
    Ok(data(shown(&path, name, output)))
}
