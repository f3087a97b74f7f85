//! Answers the operator's calls to an engine's pods, as the API server and a kubelet would pass them on.

use anyhow::{Context, Result};
use forebay_core::admin::Output;
use futures::SinkExt;
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Response, header};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Message, Role};

use super::Call;
use super::proxy::{Body, whole};

/// Gets the pod's name, and a command's words or `GET` and a path.
pub type Answer = Box<dyn Fn(&str, &[&str]) -> Output + Send + Sync>;

pub(super) fn ask(answer: &Answer, call: &Call, request: &mut Parts) -> Result<Response<Body>> {
    let (pod, path) = call.rest.split_first().context("no pod")?;
    if let Some((pod, _port)) = pod.split_once(':') {
        let query = request.uri.query().map(|it| format!("?{it}")).unwrap_or_default();
        let Output { success, stdout, stderr, .. } = answer(pod, &["GET", &format!("/{}{query}", path[1..].join("/"))]);
        return Ok(Response::builder().status(if success { 200 } else { 500 }).body(whole(stdout + &stderr))?);
    }
    let words: Vec<&str> = call.query.iter().filter(|(key, _)| key == "command").map(|(_, it)| it.as_str()).collect();
    let key = request.headers.get(header::SEC_WEBSOCKET_KEY).context("no WebSocket")?;
    tokio::spawn(stream(request.extensions.remove().context("no upgrade")?, answer(pod, &words)));
    let response = Response::builder()
        .status(101)
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_PROTOCOL, "v4.channel.k8s.io")
        .header(header::SEC_WEBSOCKET_ACCEPT, derive_accept_key(key.as_bytes()));
    Ok(response.body(whole(String::new()))?)
}

/// Each message starts with the number of its channel.
async fn stream(upgrade: OnUpgrade, output: Output) -> Result<()> {
    let mut socket = WebSocketStream::from_raw_socket(TokioIo::new(upgrade.await?), Role::Server, None).await;
    let status = json!({"status": if output.success { "Success" } else { "Failure" }}).to_string();
    for (channel, text) in [(1, output.stdout), (2, output.stderr), (3, status)] {
        socket.send(Message::binary([&[channel], text.as_bytes()].concat())).await?;
    }
    Ok(socket.close(None).await?)
}
