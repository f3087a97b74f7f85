//! Does for a FUSE sidecar what the CSI plugin does for a FUSE pod: waits for its mount, binds it for the readers, and
//! binds it again after a restart.
//!
//! Its container starts after the FUSE sidecar and before the pod's own, so the kubelet stops it between the two.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::task::spawn_blocking;

use crate::POLL_INTERVAL;
use crate::mounts::{self, Device};

/// Beside the mount point, from the first bind until the release.
const IN_USE_FILE: &str = ".forebay-in-use";
/// Beside the mount point: why it is not bound yet.
const WAITING_FILE: &str = ".forebay-waiting";
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    /// The FUSE sidecar's container, for messages
    #[arg(long, value_name = "NAME")]
    container: String,
    /// Where that container mounts
    #[arg(long, value_name = "DIR")]
    source: PathBuf,
    /// The directory of that mount to show
    #[arg(long, value_name = "PATH", default_value = "/")]
    sub_path: PathBuf,
    /// Where to bind it read-only
    #[arg(long, value_name = "DIR")]
    read_only: Vec<PathBuf>,
    /// Where to bind it as it is
    #[arg(long, value_name = "DIR")]
    writable: Vec<PathBuf>,
    /// Also unmount the source when stopped
    #[arg(long)]
    unmount_source: bool,
}

enum State {
    Bound,
    Waiting(String),
    Released,
}

struct Binder {
    options: Options,
    /// Held while binding, so that no bind follows the release.
    is_released: Mutex<bool>,
}

pub(crate) async fn run(options: Options, shutdown: impl Future<Output = ()>) -> Result<()> {
    let binder = Arc::new(Binder { options, is_released: Mutex::new(false) });
    let watcher = binder.clone();
    // A hung FUSE server blocks the thread that asks it.
    tokio::select! {
        ended = spawn_blocking(move || watcher.watch()) => ended?,
        () = shutdown => spawn_blocking(move || binder.release()).await?,
    }
}

pub(crate) fn is_in_use(dir: &Path) -> bool {
    dir.join(IN_USE_FILE).exists()
}

/// The error is the cause of the wait, which the kubelet puts in an event.
pub(crate) fn ensure_ready(dir: &Path) -> Result<()> {
    if is_in_use(dir) {
        return Ok(());
    }
    Err(anyhow!(fs::read_to_string(dir.join(WAITING_FILE)).unwrap_or_else(|_| "the mount does not answer yet".into())))
}

impl Binder {
    fn watch(&self) -> Result<()> {
        let mut bound = None;
        let mut reported = String::new();
        loop {
            match self.update(&mut bound)? {
                State::Released => return Ok(()),
                State::Bound => {
                    reported.clear();
                    std::thread::sleep(WATCH_INTERVAL);
                }
                State::Waiting(cause) => {
                    if cause != reported {
                        tracing::info!("{cause}");
                        self.write(WAITING_FILE, &cause)?;
                        reported = cause;
                    }
                    std::thread::sleep(POLL_INTERVAL);
                }
            }
        }
    }

    fn update(&self, bound: &mut Option<Device>) -> Result<State> {
        let Options { container, source, sub_path, .. } = &self.options;
        let waiting = |problem: &str| Ok(State::Waiting(format!("container {container} {problem}; see its log")));
        let Ok(Some((root, device))) = mounts::mounted_at(source) else {
            return waiting("has not mounted the Dataset");
        };
        match rustix::fs::fstatfs(&root) {
            Err(Errno::NOTCONN | Errno::CONNABORTED) => {
                // A profile's program may not mount over it. An error means that its successor was quicker.
                let _ = mounts::detach(&root);
                return waiting("has stopped serving the Dataset");
            }
            // Any other answer is from a server that runs.
            _ if *bound == Some(device) => return Ok(State::Bound),
            _ => {}
        }
        let dir = match mounts::open_beneath(root, sub_path) {
            Ok(dir) => dir,
            Err(error) => {
                // Each attempt may cost a request to the source.
                std::thread::sleep(WATCH_INTERVAL);
                let path = sub_path.display();
                return Ok(State::Waiting(format!(
                    "cannot open the directory {path} of the Dataset: {error}; create it, or correct the reference"
                )));
            }
        };

        let is_released = self.is_released.lock();
        if *is_released {
            return Ok(State::Released);
        }
        for (target, read_only) in self.targets() {
            mounts::bind(&dir, target, read_only).with_context(|| format!("cannot mount {}", target.display()))?;
        }
        self.write(IN_USE_FILE, "")?;
        tracing::info!("bound the mount of container {container}");
        *bound = Some(device);
        Ok(State::Bound)
    }

    /// The pod's own containers have ended. If this never runs, the kubelet removes the mounts, one per retry.
    fn release(&self) -> Result<()> {
        *self.is_released.lock() = true;
        for (target, read_only) in self.targets() {
            if !read_only && let Err(error) = mounts::sync(target) {
                tracing::warn!(%error, "cannot flush the Dataset's mount");
            }
            while let Ok(Some((root, _))) = mounts::mounted_at(target) {
                mounts::detach(&root).with_context(|| format!("cannot unmount {}", target.display()))?;
            }
        }
        if let (true, Ok(Some((root, _)))) = (self.options.unmount_source, mounts::mounted_at(&self.options.source)) {
            mounts::detach(&root).context("cannot unmount the FUSE sidecar's mount")?;
        }
        // It is missing if nothing was ever mounted.
        let _ = fs::remove_file(self.options.source.with_file_name(IN_USE_FILE));
        Ok(())
    }

    /// Each with whether it is read-only.
    fn targets(&self) -> impl Iterator<Item = (&Path, bool)> {
        let read_only = self.options.read_only.iter().map(|target| (target.as_path(), true));
        read_only.chain(self.options.writable.iter().map(|target| (target.as_path(), false)))
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.options.source.with_file_name(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    }
}
