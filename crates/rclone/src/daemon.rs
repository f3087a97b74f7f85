//! The rclone process, and calls to its JSON API over a private socket.

use std::{env, ffi::OsString, fs, os::unix::fs::DirBuilderExt, path::Path, process::Stdio, time::Duration};

use forebay_fs_api::source::Redactor;
use http_body_util::{BodyExt, Full};
use hyper::{Request, body::Bytes, header};
use hyper_util::rt::TokioIo;
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
use serde_json::Value as Json;
use tokio::{
    net::UnixStream,
    process::{Child, Command},
    sync::watch,
    time::{Instant, sleep},
};

use crate::{
    error::{Doing, Error, Result},
    log::{Log, gist},
    pod::scratch,
    remote::Remote,
    tuning::Tuning,
};

const SOCKET: &str = "api.sock";
const START_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Daemon {
    child: Child,
    pub api: Api,
    pub log: Log,
}

/// Makes calls, and takes secrets out of their errors.
#[derive(Clone, Default)]
pub(crate) struct Api {
    redactor: watch::Sender<Redactor>,
}

impl Daemon {
    pub(crate) async fn start(cache: &Path, remotes: &[Remote], tuning: &Tuning) -> Result<Self> {
        let (folder, socket) = (scratch(""), scratch(SOCKET));
        // The API has no password: the folder's mode is what keeps it private.
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).doing("create", &folder)?;
        if socket.exists() {
            fs::remove_file(&socket).doing("remove", &socket)?;
        }
        let mut address = OsString::from("unix://");
        address.push(&socket);

        let mut command = Command::new("rclone");
        // An empty --config keeps the configuration, and so the keys, in memory.
        command.args(["rcd", "--config=", "--rc-no-auth", "--use-json-log", "--rc-addr"]);
        command.arg(address).arg("--cache-dir").arg(cache).args(tuning.arguments());
        // Loading a large cache is one long call.
        command.args(["--rc-server-read-timeout=24h", "--rc-server-write-timeout=24h"]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
        for (name, _) in env::vars_os() {
            // These would get around the checked options, and rename the cache folder.
            if name.as_encoded_bytes().starts_with(b"RCLONE_") {
                tracing::warn!(?name, "variable not passed on; use the Dataset's or runtime's options");
                command.env_remove(name);
            }
        }
        trust(&mut command, remotes)?;
        // Makes rclone obey the modes that `Cache::seal` sets. It affects only programs that this
        // thread starts, so no await may come between it and the spawn.
        if let Err(cause) = remove_capability_from_bounding_set(CapabilitySet::DAC_OVERRIDE) {
            tracing::warn!(%cause, "files outside every mount will be reported, not refused");
        }
        let mut child = command.spawn().doing("start", Path::new("rclone"))?;

        let mut redactor = Redactor::default();
        remotes.iter().for_each(|remote| remote.hide_secrets(&mut redactor));
        let api = Api { redactor: watch::Sender::new(redactor) };
        let log = Log::follow(child.stderr.take(), api.redactor.subscribe());
        let mut daemon = Self { child, api, log };

        let deadline = Instant::now() + START_TIMEOUT;
        while UnixStream::connect(&socket).await.is_err() {
            if Instant::now() > deadline {
                return Err(Error::new("rclone did not open its socket within a minute"));
            }
            daemon.pause(Duration::from_millis(20)).await?;
        }
        Ok(daemon)
    }

    /// Sleeps, but fails as soon as rclone exits.
    pub(crate) async fn pause(&mut self, time: Duration) -> Result<()> {
        let status = tokio::select! {
            () = sleep(time) => return Ok(()),
            status = self.child.wait() => status.doing("wait for", Path::new("rclone"))?,
        };
        let last_words = self.log.last_error().await.map(|line| format!("; its last error: {line}"));
        Err(Error::new(format!("rclone ended ({status}){}", last_words.unwrap_or_default())))
    }

    /// rclone saves nothing more on a gentler signal, and would wait for the mount's users.
    pub(crate) async fn stop(mut self) {
        if let Err(cause) = self.child.kill().await {
            tracing::warn!(%cause, "cannot stop rclone");
        }
    }

    pub(crate) async fn call(&self, method: &str, input: Json) -> Result<Json> {
        self.api.call(method, input).await
    }
}

impl Api {
    /// For the log too. Call it before rclone sees the secrets.
    pub(crate) fn hide_too(&self, mount: usize, secrets: Redactor) {
        self.redactor.send_modify(|redactor| redactor.set_later(mount, secrets));
    }

    pub(crate) async fn call(&self, method: &str, input: Json) -> Result<Json> {
        let message = match post(method, &input).await {
            Ok((true, output)) => return Ok(output),
            Ok((false, output)) => output["error"].as_str().unwrap_or("no reason given").to_owned(),
            Err(cause) => format!("rclone did not answer {method}: {cause}"),
        };
        Err(Error::new(gist(&self.redactor.borrow().clean(&message))))
    }
}

async fn post(method: &str, input: &Json) -> Result<(bool, Json), Box<dyn std::error::Error + Send + Sync>> {
    let stream = TokioIo::new(UnixStream::connect(scratch(SOCKET)).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let request = Request::post(format!("/{method}"))
        .header(header::HOST, "localhost")
        .header(header::CONTENT_TYPE, "application/json")
        .body(Full::new(Bytes::from(input.to_string())))?;
    let response = sender.send_request(request).await?;
    let succeeded = response.status().is_success();
    let body = response.into_body().collect().await?.to_bytes();
    Ok((succeeded, serde_json::from_slice(&body)?))
}

/// Adds the mounts' private CAs to the public ones, which rclone's `--ca-cert` would replace.
fn trust(command: &mut Command, remotes: &[Remote]) -> Result<()> {
    let pems: Vec<&str> = remotes.iter().filter_map(|remote| remote.ca_cert.as_deref()).collect();
    if pems.is_empty() {
        return Ok(());
    }
    let folder = scratch("certs");
    fs::create_dir_all(&folder).doing("create", &folder)?;
    fs::write(folder.join("mounts.pem"), pems.join("\n")).doing("write to", &folder)?;
    let mut folders = env::var_os("SSL_CERT_DIR").unwrap_or_else(|| "/etc/ssl/certs".into());
    folders.push(":");
    folders.push(folder);
    command.env("SSL_CERT_DIR", folders);
    Ok(())
}
