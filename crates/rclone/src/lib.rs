//! The program that mounts a Dataset with rclone inside a FUSE pod.

/// Why a configuration was refused or a command failed. Its text holds no secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// What [`check`] learned about a valid configuration.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checked {
    /// Whether pods may write, so that the node may hold data that the store lacks.
    pub writable: bool,
    /// Each option that is accepted and not acted on.
    pub ignored: Vec<String>,
}

/// Validates a FUSE pod's `config.json`, with no I/O.
pub fn check(config_json: &str) -> Result<Checked, Error> {
    let config: serde_json::Value =
        serde_json::from_str(config_json).map_err(|_| Error("config.json is not JSON".into()))?;
    let mut modes = config["accessModes"].as_array().into_iter().flatten();
    Ok(Checked {
        writable: modes.any(|mode| mode.as_str().is_some_and(|m| m.starts_with("ReadWrite"))),
        ignored: Vec::new(),
    })
}

/// Serves the Dataset at `MOUNT_POINT` until `shutdown`, then uploads what is unsent.
pub async fn mount(_shutdown: impl Future<Output = ()> + Send) -> Result<(), Error> {
    Err(Error("this build cannot mount with rclone".into()))
}

/// Uploads what is unsent on this node, then removes the cache.
pub async fn sweep(_shutdown: impl Future<Output = ()> + Send) -> Result<(), Error> {
    Err(Error("this build cannot sweep an rclone cache".into()))
}

/// The FUSE pod's readiness probe.
pub fn ready() -> Result<(), Error> {
    Err(Error("this build cannot mount with rclone".into()))
}
