//! The crate's one error: a sentence for the person who owns the Dataset.

use std::{io, path::Path};

use forebay_fs_api::config::ConfigError;

/// Why a configuration was refused or a command failed. Its text holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self(format!("{} {}", error.field, error.problem))
    }
}

/// Says what was being done, and to which file, when a system call failed.
pub(crate) trait Doing<T> {
    fn doing(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error(format!("cannot {verb} {}: {}", path.display(), cause.into())))
    }
}
