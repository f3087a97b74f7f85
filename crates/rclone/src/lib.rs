//! The program that mounts a Dataset with rclone inside a FUSE pod.
//!
//! It follows Fluid's contract for a thin runtime: the mounts are in
//! `/etc/fluid/config/config.json`, and the file system must appear at `MOUNT_POINT`. The cache
//! goes in `FOREBAY_CACHE_DIR`, bounded by `FOREBAY_CACHE_BYTES`; `FOREBAY_UID` and `FOREBAY_GID`
//! optionally own the files. `rclone` and `fusermount3` must be on the `PATH`.
//!
//! rclone runs as a child and is configured through its API, so that no secret is in an argument,
//! a variable or a file of ours.

mod cache;
mod daemon;
mod drain;
mod error;
mod health;
mod log;
mod mounts;
mod plan;
mod pod;
mod probe;
mod remote;
mod renewal;
mod rescue;
mod serve;
mod source;
mod sweep;
mod tree;
mod tuning;
mod unsent;
mod vfs;

pub use error::Error;

/// What [`check`] learned about a valid configuration.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checked {
    /// Whether pods may write to some mount, so that the node may hold data that the store lacks.
    pub writable: bool,
    /// Each option that is accepted and not acted on, as in `option "x" of spec.mounts[0]`.
    pub ignored: Vec<String>,
    /// A hash of what a FUSE pod reads only when it starts. A running pod follows all other edits.
    pub fixed: String,
    /// The Secrets' files that a FUSE pod reads only when it starts.
    pub fixed_secrets: Vec<String>,
}

/// Validates a FUSE pod's `config.json`, with no I/O.
///
/// The error names the field and the fix, and quotes no option's value and no URL.
pub fn check(config_json: &str) -> Result<Checked, Error> {
    let plan = plan::Plan::parse(config_json)?;
    let (fixed, fixed_secrets) = plan.fixed();
    Ok(Checked { writable: plan.writable(), ignored: plan.ignored(), fixed, fixed_secrets })
}

/// Serves the Dataset at `MOUNT_POINT` until `shutdown`, then uploads what is unsent, however
/// long that takes.
///
/// It fails if a source cannot be listed or rclone dies. Unsent files then stay in the cache for
/// the next [`mount`] or [`sweep`].
pub async fn mount(shutdown: impl Future<Output = ()> + Send) -> Result<(), Error> {
    serve::serve(shutdown).await.inspect_err(pod::report)
}

/// Uploads what is unsent on this node, then removes the cache.
///
/// It fails, and removes nothing, while a file cannot be uploaded. With nothing unsent it needs
/// neither a valid configuration nor a store.
pub async fn sweep(shutdown: impl Future<Output = ()> + Send) -> Result<(), Error> {
    sweep::sweep(shutdown).await.inspect_err(pod::report)
}

/// The flags of `rclone mount` that stand for the default options, for the benchmarks to compare with.
#[doc(hidden)]
pub fn default_flags() -> Vec<String> {
    tuning::default_flags()
}

/// The FUSE pod's readiness probe: the mount answers, and no upload keeps failing.
pub fn ready() -> Result<(), Error> {
    health::get()
}
