//! The life of a FUSE pod, as two processes.
//!
//! The supervisor holds the mount's descriptors, and starts the engine again as soon as it ends. The engine serves
//! them. A [`keeper::Keeper`] makes the mount: the CSI plugin, or in a sidecar the supervisor itself.

mod backing;
mod child;
mod event;
mod keeper;
mod parent;
mod plugin;
mod restarts;
mod supervisor;
mod worker;

use std::path::PathBuf;

use forebay_handover::DEFAULT_TIMEOUT;

pub use self::parent::report_failure;
pub use self::supervisor::supervise;
pub use self::worker::run_engine;
use crate::{control, http};

/// The flags of both processes.
#[derive(clap::Args)]
pub struct Options {
    /// The Dataset's config.json
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The directory of the CSI plugin's socket. The plugin mounts, so this needs no privilege
    #[arg(long, value_name = "DIR", required_unless_present = "mount_point")]
    plugin_dir: Option<PathBuf>,
    /// Where to mount without the plugin. Any mount that is there is removed
    #[arg(long, value_name = "DIR", conflicts_with = "plugin_dir")]
    mount_point: Option<PathBuf>,
    /// How long readers wait for the engine to start before this process ends
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT.as_secs())]
    handover_timeout: u64,
    /// Where to serve /metrics and /report: IP:PORT, :PORT for all addresses, or 0 for nowhere [default: :9567]
    #[arg(long, value_name = "ADDRESS", value_parser = http::Addresses::parse)]
    listen: Option<http::Addresses>,
    #[command(flatten)]
    socket: control::Socket,
}
