//! Runs vineyardd, and ends it once it is no longer a part of its cluster.
//!
//! Left alone, a vineyardd whose etcd has lost its data goes on accepting objects that no other one ever sees.

use std::convert::Infallible;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use super::store::{FORGOTTEN, Registration};
use crate::plan::Store;

const START_INTERVAL: Duration = Duration::from_millis(200);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Of those that etcd has answered. After a quarter of that time, its peers drop a vineyardd themselves.
const MAX_CHECKS_WITHOUT_HEARTBEAT: u32 = 120;

pub(super) struct Server<'a> {
    process: Process<'a>,
    registration: Registration,
}

/// Its objects end with it, so it leaves neither a socket nor spilled files.
struct Process<'a> {
    store: &'a Store,
    child: Child,
}

impl<'a> Server<'a> {
    /// Returns once it serves. `user` is for a container whose privileges it must not have.
    pub async fn start(store: &'a Store, user: Option<u32>) -> Result<Self> {
        // It would crash on a name that does not resolve yet. The readiness probe reports the cause of the wait.
        while store.require_etcd().await.is_err() {
            sleep(START_INTERVAL).await;
        }
        remove_spilled_files(store);
        let mut command = command(store);
        if let Some(user) = user {
            command.uid(user).gid(user);
        }
        let child = command.spawn().context("cannot start vineyardd; name an image that has it on its PATH")?;
        let mut process = Process { store, child };
        loop {
            process.require_running()?;
            match store.registration().await {
                Ok(registration) => return Ok(Self { process, registration }),
                Err(_) => sleep(START_INTERVAL).await,
            }
        }
    }

    /// An etcd that does not answer is no reason to end it: that may return with its data.
    pub async fn supervise(mut self) -> Result<Infallible> {
        let mut last_heartbeat = None;
        let mut silent_checks = 0;
        loop {
            sleep(CHECK_INTERVAL).await;
            self.process.require_running()?;
            let Ok(holds) = self.registration.holds().await else { continue };
            ensure!(holds, "{FORGOTTEN}. It restarts empty; put the objects again");
            let Ok(heartbeat) = self.registration.heartbeat().await else { continue };
            silent_checks = if heartbeat == last_heartbeat { silent_checks + 1 } else { 0 };
            last_heartbeat = heartbeat;
            ensure!(
                silent_checks < MAX_CHECKS_WITHOUT_HEARTBEAT,
                "vineyardd does not reach etcd, whose address may have changed. It restarts empty; put the objects again"
            );
        }
    }
}

impl Process<'_> {
    fn require_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("vineyardd has ended ({status})"),
            None => Ok(()),
        }
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        // Either fails only if it is gone already.
        let _ = self.child.start_kill();
        let _ = fs::remove_file(&self.store.socket);
        remove_spilled_files(self.store);
    }
}

fn command(store: &Store) -> Command {
    let mut command = Command::new("vineyardd");
    command.args([
        format!("--socket={}", store.socket.display()),
        format!("--size={}", store.size),
        format!("--etcd_endpoint=http://{}", store.etcd),
        format!("--etcd_prefix={}", store.prefix),
    ]);
    // If etcd is slow to answer, it would start one of its own.
    command.args(["--etcd_cmd=/nonexistent", "--logtostderr"]);
    command.args(store.spill_dir.iter().map(|dir| format!("--spill_path={}", dir.display()))).args(&store.flags);
    command
}

fn remove_spilled_files(store: &Store) {
    for file in store.spilled_files() {
        if let Err(error) = fs::remove_file(file.path()) {
            eprintln!("cannot remove {}: {error}", file.path().display());
        }
    }
}
