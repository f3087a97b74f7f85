//! Runs the client for as long as the pod lives.

use rustix::mount::{UnmountFlags, unmount};
use rustix::process::{Pid, Signal};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;
use tokio::sync::mpsc;

use super::client::Client;
use super::log::message;
use super::monitor::{LogState, Monitor};
use super::setup;
use crate::error::Result;
use crate::host::Host;
use crate::plan::{Plan, SIDECAR_VARIABLE, read_plan};

/// From 1.3 on. Such a client also hands its mount to a new process on SIGHUP, where older ones end.
const CHECK_STORAGE: &str = "--check-storage";
const METRICS: &str = "--metrics=";

pub(crate) async fn run(host: &Host, shutdown: impl Future<Output = ()>) -> Result {
    let mut plan = read_plan()?;
    let is_sidecar = std::env::var_os(SIDECAR_VARIABLE).is_some();
    // The pod's ports are the user's.
    for flag in plan.flags.iter_mut().filter(|flag| is_sidecar && flag.starts_with(METRICS)) {
        *flag = format!("{METRICS}127.0.0.1:0");
    }
    let mut shutdown = std::pin::pin!(shutdown);
    let client = Client::new(plan.volume.clone(), &host.command)?;
    let (mut child, stored_key, can_restart) = tokio::select! {
        started = start(&client, &plan, host) => started?,
        () = &mut shutdown => return Ok(()),
    };
    let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let monitor = Monitor { plan: &plan, client: &client, pid, can_restart, log_state: LogState::default() };
    let mut lines = lines_of(&mut child);
    let mut last = String::new();
    let mut is_stopping = false;
    let mut monitoring = std::pin::pin!(monitor.run(stored_key));
    loop {
        tokio::select! {
            line = lines.recv() => {
                let Some(line) = line.map(|line| client.relay(&line)) else { break };
                monitor.log_state.record(&line);
                if last.is_empty() || ["<FATAL>", "<ERROR>"].iter().any(|level| line.contains(level)) {
                    last = message(&line).into();
                }
            }
            Err(failure) = &mut monitoring, if !is_stopping => return Err(failure),
            () = &mut shutdown, if !is_stopping => {
                is_stopping = true;
                if is_sidecar {
                    // The readers have ended, and `close` has stored their files. But the kubelet keeps binds of the
                    // mount until the pod is gone, for which the client would wait 30 seconds.
                    let _ = unmount(plan.mount_point.as_str(), UnmountFlags::FORCE | UnmountFlags::DETACH);
                }
                monitor.signal(Signal::TERM);
            }
        }
    }
    let ended = child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
    if is_stopping { Ok(()) } else { Err(format!("JuiceFS ended ({ended}): {last}")) }
}

/// Also returns the id of the key that the volume stores, and whether the client is of 1.3 or later.
async fn start(client: &Client, plan: &Plan, host: &Host) -> Result<(Child, Option<String>, bool)> {
    let mut help = client.command(&["mount", "--help"]);
    let (stored, help) = tokio::join!(setup::prepare(client, plan, host), client.run(&mut help, ""));
    let stored = stored?;
    let help = help.unwrap_or_default();
    let is_recent = help.contains(CHECK_STORAGE) && !client.volume.is_enterprise();

    let mut command = client.command(&["mount"]);
    // The check writes an object, which a read-only Dataset's credentials may not allow.
    command.args((is_recent && !plan.read_only).then_some(CHECK_STORAGE));
    command.args(&stored.flags).args(plan.flags_for(&help)).args([&client.address, &plan.mount_point]);
    // A stale mount of a killed client could hang this one, or be mistaken for its mount.
    while unmount(plan.mount_point.as_str(), UnmountFlags::DETACH).is_ok() {}
    Ok((client.start(&mut command)?, stored.key, is_recent))
}

/// Ends when the client and the processes that it started have.
fn lines_of(child: &mut Child) -> mpsc::Receiver<Vec<u8>> {
    type Stream = Box<dyn tokio::io::AsyncRead + Send + Unpin>;
    let (sender, receiver) = mpsc::channel(256);
    let streams = [
        child.stdout.take().map(|stdout| Box::new(stdout) as Stream),
        child.stderr.take().map(|stderr| Box::new(stderr) as Stream),
    ];
    for stream in streams.into_iter().flatten() {
        let sender = sender.clone();
        let mut lines = BufReader::new(stream).split(b'\n');
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_segment().await {
                let _ = sender.send(line).await;
            }
        });
    }
    receiver
}
