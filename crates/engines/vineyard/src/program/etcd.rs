//! Calls etcd through its JSON gateway.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::HOST;
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;

const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// The value of a key, as a quorum has it. `address` is a host and a port.
pub(super) async fn get(address: &str, key: &str) -> Result<Option<Vec<u8>>> {
    let reply = call(address, "kv/range", json!({"key": BASE64_STANDARD.encode(key)})).await?;
    // Only etcd's own word may count as a missing key.
    ensure!(reply["header"].is_object(), "{address} is no etcd");
    Ok(reply["kvs"][0]["value"].as_str().map(|value| BASE64_STANDARD.decode(value)).transpose()?)
}

pub(super) async fn call(address: &str, method: &str, request: Value) -> Result<Value> {
    let reply = tokio::time::timeout(TIMEOUT, post(address, method, request)).await;
    reply.context("no answer").flatten().with_context(|| format!("calling etcd at {address}"))
}

async fn post(address: &str, method: &str, request: Value) -> Result<Value> {
    let stream = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    let request = http::Request::post(format!("/v3/{method}")).header(HOST, address).body(request.to_string())?;
    let exchange = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(anyhow::Error::msg)?.to_bytes();
        ensure!(head.status.is_success(), "{}: {}", head.status, String::from_utf8_lossy(&body).trim());
        Ok(serde_json::from_slice(&body)?)
    };
    tokio::select! {
        reply = exchange => reply,
        Err(error) = connection => Err(error.into()),
    }
}
