//! `forebay sidecar`: the programs that the webhook adds to users' pods. They need no shell and no API rights.

mod binder;
mod mounts;
pub mod prefetch;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
pub use forebay_loader::portable;

const TERMINATION_LOG: &str = "/dev/termination-log";
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What an injected container runs.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Do nothing; the kubelet's subPath mounts of this container are what matters
    Prepare,
    /// Bind a FUSE sidecar's mount to where the pod's containers see it, until stopped
    Bind(binder::Options),
    /// Succeed once `bind` has bound the mount
    Ready {
        /// The directory that holds the FUSE sidecar's mount point
        dir: PathBuf,
    },
    /// Wait until `bind` has released the mount, then run a command
    AfterRelease {
        /// The directory that holds the FUSE sidecar's mount point
        dir: PathBuf,
        /// The program
        program: String,
        /// Its arguments
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Cache files on this node
    Prefetch(prefetch::Options),
    /// Wait for the status file of another prefetcher, and fail unless it reports success
    AwaitPrefetch(prefetch::Timeout),
}

impl Command {
    /// `shutdown` resolves when the container is told to stop.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let status_dir = Path::new(prefetch::STATUS_DIR);
        let outcome = match self {
            Self::Prepare => Ok(()),
            Self::Ready { dir } => return binder::ensure_ready(&dir),
            Self::AfterRelease { dir, program, args } => {
                while binder::is_in_use(&dir) {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                let error = std::process::Command::new(&program).args(args).exec();
                return Err(error).with_context(|| format!("cannot run {program}"));
            }
            Self::Bind(options) => binder::run(options, shutdown).await,
            Self::Prefetch(options) => {
                prefetch::run(options, Path::new(prefetch::DATA_DIR), status_dir, shutdown).await
            }
            Self::AwaitPrefetch(timeout) => prefetch::wait(timeout, status_dir, shutdown).await,
        };
        // Outside a pod there is no such file, and none should be made.
        if let Some(error) = outcome.as_ref().err().filter(|_| Path::new(TERMINATION_LOG).exists()) {
            let _ = std::fs::write(TERMINATION_LOG, format!("{error:#}"));
        }
        outcome
    }
}
