//! Runs the client for as long as the pod lives, and keeps its quota, its keys and its health current.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;
use tokio::sync::mpsc;

use super::client::{Client, message};
use super::setup::{self, Stored};
use super::{Outcome, health, keys, read_plan};
use crate::plan::Plan;

const STARTING_PACE: Duration = Duration::from_millis(50);
const PACE: Duration = Duration::from_secs(2);
/// Longer than the client's heartbeat, so that a database that stays down reads as one failure.
const FAILURE_LASTS: Duration = Duration::from_secs(30);
/// From 1.3 on. Such a client also hands its mount to a new process on SIGHUP, where older ones end.
const CHECK_STORAGE: &str = "--check-storage";
const ROOT_INODE: u64 = 1;

struct Watch {
    client: Client,
    stored: Stored,
    can_restart: bool,
    keys: [Option<String>; 2],
    quota: Option<u64>,
    is_mounted: bool,
    failure: Option<(Instant, String)>,
}

pub(super) async fn run(shutdown: impl Future<Output = ()>) -> Outcome {
    let (plan, mut shutdown) = (read_plan()?, std::pin::pin!(shutdown));
    let (mut watch, mut child) = tokio::select! {
        started = start(&plan) => started?,
        () = &mut shutdown => return Ok(()),
    };
    let (mut lines, mut last) = (lines_of(&mut child), String::new());
    let (mut is_stopping, mut next_look) = (false, tokio::time::Instant::now());
    loop {
        tokio::select! {
            line = lines.recv() => {
                let Some(line) = line.map(|it| watch.client.relay(&it)) else { break };
                if let Some(said) = health::failure_in(&line) {
                    watch.failure = Some((Instant::now(), said.into()));
                }
                if last.is_empty() || ["<FATAL>", "<ERROR>"].iter().any(|it| line.contains(it)) {
                    last = message(&line).into();
                }
            }
            () = tokio::time::sleep_until(next_look), if !is_stopping => {
                health::set(watch.look(&plan.mount_point, &child).await.err().as_deref())?;
                next_look = tokio::time::Instant::now() + if watch.is_mounted { PACE } else { STARTING_PACE };
            }
            () = &mut shutdown, if !is_stopping => {
                is_stopping = true;
                signal(&child, Signal::TERM);
            }
        }
    }
    let ended = child.wait().await.map_or_else(|error| error.to_string(), |it| it.to_string());
    if is_stopping { Ok(()) } else { Err(format!("JuiceFS ended ({ended}): {last}")) }
}

async fn start(plan: &Plan) -> Outcome<(Watch, Child)> {
    let client = Client::new(plan.volume.clone())?;
    let stored = setup::prepare(&client).await?;
    let help = client.run(&mut client.command(&["mount", "--help"]), "").await.unwrap_or_default();
    let is_recent = help.contains(CHECK_STORAGE) && !client.volume.is_enterprise();

    let mut command = client.command(&["mount"]);
    // The check writes an object, which a read-only Dataset's keys may not be allowed to.
    command.args((is_recent && !plan.read_only).then_some(CHECK_STORAGE));
    command.args(&stored.flags).args(&plan.flags).args([&client.address, &plan.mount_point]);
    // What a killed predecessor left could hang the client, or pass for its mount.
    while rustix::mount::unmount(plan.mount_point.as_str(), rustix::mount::UnmountFlags::DETACH).is_ok() {}
    let child = client.start(&mut command)?;
    let keys = keys::pair(&client.volume)?;
    Ok((Watch { client, stored, can_restart: is_recent, keys, quota: None, is_mounted: false, failure: None }, child))
}

/// Ends when the client and the processes that it started have.
fn lines_of(child: &mut Child) -> mpsc::Receiver<Vec<u8>> {
    type Stream = Box<dyn tokio::io::AsyncRead + Send + Unpin>;
    let (sender, receiver) = mpsc::channel(256);
    let streams =
        [child.stdout.take().map(|it| Box::new(it) as Stream), child.stderr.take().map(|it| Box::new(it) as Stream)];
    for stream in streams.into_iter().flatten() {
        let (sender, mut lines) = (sender.clone(), BufReader::new(stream).split(b'\n'));
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_segment().await {
                let _ = sender.send(line).await;
            }
        });
    }
    receiver
}

fn signal(child: &Child, signal: Signal) {
    if let Some(pid) = child.id().and_then(|it| Pid::from_raw(it.try_into().ok()?)) {
        // If it has just ended, the end of its output says so.
        let _ = kill_process(pid, signal);
    }
}

impl Watch {
    /// The error is why the pod is not ready.
    async fn look(&mut self, mount_point: &str, child: &Child) -> Outcome {
        if !self.is_mounted {
            let root = tokio::time::timeout(PACE, tokio::fs::metadata(mount_point)).await;
            self.is_mounted = root.is_ok_and(|it| it.is_ok_and(|it| it.ino() == ROOT_INODE));
            self.is_mounted.then_some(()).ok_or("it has not mounted yet")?;
        }
        self.follow_keys(child).await?;
        if let Some(gib) = read_plan()?.volume.quota_gib.filter(|it| Some(*it) != self.quota) {
            setup::set_quota(&self.client, gib).await?;
            self.quota = Some(gib);
        }
        self.failure.take_if(|(at, _)| at.elapsed() > FAILURE_LASTS);
        self.failure.as_ref().map_or(Ok(()), |(_, said)| Err(said.clone()))
    }

    async fn follow_keys(&mut self, child: &Child) -> Outcome {
        self.client.learn_secrets();
        let keys = keys::pair(&self.client.volume)?;
        let differs = |stored: &Stored| stored.key.is_some() && keys[0].is_some() && stored.key != keys[0];
        if differs(&self.stored) {
            self.stored.key = setup::status(&self.client).await?["AccessKey"].as_str().map(String::from);
        }
        if differs(&self.stored) {
            return Err("the volume stores another access-key than the Secret's, and uses that one; \
                put the Secret's in it with `juicefs config`, or empty its own to follow the Secret"
                .into());
        }
        // The AWS library keeps what it derives from a secret under the key's id, for a day.
        if keys != self.keys && keys[0] == self.keys[0] && self.can_restart {
            signal(child, Signal::HUP);
        }
        self.keys = keys;
        Ok(())
    }
}
