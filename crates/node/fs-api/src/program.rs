//! How the engine's pods run `forebay-fs`, and what its checks print.

use serde::{Deserialize, Serialize};

use crate::report::Hidden;

/// The program's name. It is beside `forebay`, in the image and in a release's archive.
pub const PROGRAM: &str = "forebay-fs";
/// Where `serve` makes the socket for `ready`, `report` and `evict`. It must be writable, and not shared with other pods.
pub const RUN_DIR: &str = "/run/forebay-fs";
/// The version of the state that an engine leaves to its successor. Pods of another version wait for idle nodes.
pub const SESSION_FORMAT: u64 = 1;
/// The port of a FUSE pod's HTTP server, which only answers `GET`.
pub const PORT: u16 = 9567;
/// The server's path for Prometheus.
pub const METRICS_PATH: &str = "/metrics";
/// The server's path for a [`crate::report::Report`]. Anybody may ask, so it names no key, and says only that a source,
/// a write or the settings have a problem. `forebay-fs report` in the pod says which.
pub const REPORT_PATH: &str = "/report";

/// What `forebay-fs check` found. As JSON it fits a container's termination message of 4 KiB.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SourceCheck {
    /// The mounts that cannot be read.
    pub failures: Vec<MountFailure>,
    /// The positions in `spec.mounts` of the mounts that hold no object.
    pub empty: Vec<usize>,
    /// The files that were counted.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// Whether counting reached the end of every source within its bounds.
    pub is_complete: bool,
    /// The keys that cannot be shown.
    pub hidden: Hidden,
}

/// Why one mount cannot be read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MountFailure {
    /// Its position in `spec.mounts`.
    pub mount: usize,
    /// The store's own cause first.
    pub message: String,
}
