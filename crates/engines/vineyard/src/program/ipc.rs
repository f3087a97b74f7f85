//! Calls vineyardd on its socket. A message is its length in 8 bytes, and then JSON.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_REPLY_BYTES: u64 = 16 << 20;

/// The server's instance id, and the `meta` of its reply to a request of this type.
pub(super) async fn call(socket: &Path, type_: &str) -> Result<(u64, Value)> {
    let call = async {
        let mut stream = UnixStream::connect(socket).await?;
        let registered = exchange(&mut stream, "register_request").await?;
        let instance = registered["instance_id"].as_u64().context("its reply has no instance id")?;
        anyhow::Ok((instance, exchange(&mut stream, type_).await?["meta"].clone()))
    };
    tokio::time::timeout(TIMEOUT, call).await.context("no answer").flatten().context("calling vineyardd")
}

async fn exchange(stream: &mut UnixStream, type_: &str) -> Result<Value> {
    let request = json!({"type": type_}).to_string();
    stream.write_u64_le(request.len() as u64).await?;
    stream.write_all(request.as_bytes()).await?;
    read_reply(stream).await
}

async fn read_reply(mut stream: impl AsyncRead + Unpin) -> Result<Value> {
    let length = stream.read_u64_le().await?;
    ensure!(length <= MAX_REPLY_BYTES, "its reply claims {length} bytes");
    let mut body = Vec::new();
    ensure!(stream.take(length).read_to_end(&mut body).await? as u64 == length, "its reply is cut short");
    let reply: Value = serde_json::from_slice(&body)?;
    ensure!(reply["code"].as_u64().unwrap_or(0) == 0, "{}", reply["message"]);
    Ok(reply)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(bytes: &[u8]) -> Result<Value> {
        tokio::runtime::Builder::new_current_thread().build()?.block_on(read_reply(bytes))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn only_a_whole_reply_with_no_error_code_is_read(text: String, code in 0..2_u64, cut: prop::sample::Index) {
            let reply = json!({"code": code, "message": text});
            let body = reply.to_string();
            let bytes = [&(body.len() as u64).to_le_bytes()[..], body.as_bytes()].concat();
            prop_assert_eq!(read(&bytes).ok(), (code == 0).then_some(reply));
            prop_assert!(read(&bytes[..cut.index(bytes.len())]).is_err());
        }
    }
}
