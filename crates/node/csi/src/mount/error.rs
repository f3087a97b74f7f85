//! The error of every mount operation.

use std::{
    io,
    path::{Path, PathBuf},
};

use rustix::io::Errno;

/// Why a mount operation failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum MountError {
    #[error("{0} does not exist")]
    Missing(PathBuf),
    #[error("{0} is a file or a symbolic link, but must be a folder")]
    NotAFolder(PathBuf),
    #[error("the process behind the mount has ended")]
    Dead,
    #[error("the mount has just been removed")]
    Replaced,
    #[error("{0}")]
    Other(String),
}

impl MountError {
    pub fn of(action: &str, path: &Path, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        match Errno::from_io_error(&error) {
            Some(Errno::NOTCONN | Errno::CONNABORTED) => Self::Dead,
            _ => Self::Other(format!("cannot {action} {}: {error}", path.display())),
        }
    }
}
