//! What the pod gives the launcher: its files and environment.

use std::{
    env, fs,
    path::{Path, PathBuf},
    str::FromStr,
};

use crate::{
    error::{Doing, Error, Result},
    plan::Plan,
};

const CONFIG: &str = "/etc/fluid/config/config.json";
const TERMINATION_LOG: &str = "/dev/termination-log";
/// The kubelet keeps only the end of a longer message, and the cause is at the start.
const LONGEST_MESSAGE: usize = 1024;

/// A file in the container's own scratch folder, which no other container sees.
pub(crate) fn scratch(name: &str) -> PathBuf {
    Path::new("/run/forebay-rclone").join(name)
}

pub(crate) fn config() -> Result<String> {
    fs::read_to_string(CONFIG).doing("read", Path::new(CONFIG))
}

pub(crate) fn plan() -> Result<Plan> {
    Plan::parse(&config()?)
}

pub(crate) fn mount_point() -> Result<PathBuf> {
    required("MOUNT_POINT")
}

pub(crate) fn cache_dir() -> Result<PathBuf> {
    required("FOREBAY_CACHE_DIR")
}

pub(crate) fn cache_bytes() -> Result<u64> {
    // rclone reads zero as no bound at all.
    required("FOREBAY_CACHE_BYTES").map(|bytes: u64| bytes.max(1))
}

pub(crate) fn owner() -> Result<[Option<u32>; 2]> {
    Ok([optional("FOREBAY_UID")?, optional("FOREBAY_GID")?])
}

fn optional<T: FromStr>(name: &str) -> Result<Option<T>> {
    let value = env::var(name).ok().filter(|value| !value.is_empty());
    let parsed = value.map(|value| value.parse()).transpose();
    parsed.map_err(|_| Error::new(format!("the environment variable {name} is malformed")))
}

fn required<T: FromStr>(name: &str) -> Result<T> {
    optional(name)?.ok_or_else(|| Error::new(format!("the environment variable {name} is not set")))
}

/// Leaves the error where the kubelet copies it into the pod's status.
pub(crate) fn report(error: &Error) {
    let message = error.to_string();
    let short = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
    // Outside a pod there is no such file, and none should be made.
    if Path::new(TERMINATION_LOG).exists()
        && let Err(cause) = fs::write(TERMINATION_LOG, short)
    {
        tracing::warn!(%cause, "cannot write {TERMINATION_LOG}");
    }
}
