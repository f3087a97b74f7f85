//! The file system's errors, and the errno that a reader gets for each.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use forebay_fs_api::store::{ErrorKind, StoreError};
use rustix::io::Errno;

/// A result of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A source failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The file was replaced or deleted, or its mount was removed.
    #[error("the file was replaced or deleted")]
    Stale,
    /// No mount has this path.
    #[error("{0} does not exist")]
    NotFound(String),
    /// Another process has the cache.
    #[error("another process is using the cache in {0}: stop it, or choose another folder")]
    InUse(PathBuf),
    /// The cache was written by a later release.
    #[error("the cache in {0} has format {1}, which a later release wrote: use that release, or remove the folder")]
    Format(PathBuf, u32),
    /// This process cannot serve the session. Its state and the cache are untouched, so another process still can.
    #[error("the running mount cannot be taken over, and needs mounting again: {0}")]
    Unresumable(String),
    /// A failure that a predecessor met, with its errno.
    #[error("{1}")]
    Earlier(Errno, String),
    /// The index may not grow.
    #[error("the names of the files do not fit in the cache: raise the quota, or free space on its disk")]
    IndexFull,
    /// The cache has no room for a write.
    #[error("{0}")]
    NoRoom(String),
    /// The caller's request is invalid. It is not a failure of the file system.
    #[error("{0}")]
    Refused(Errno),
    /// The index cannot be read or written.
    #[error("the cache's index failed: {0}")]
    Index(String),
    /// The settings cannot be used, or a system call failed.
    #[error("{0}")]
    Other(String),
}

impl Error {
    /// "Cannot `action` `path`", with the cause.
    pub(crate) fn io(action: &str, path: &Path, cause: impl Display) -> Self {
        Self::Other(format!("cannot {action} {}: {cause}", path.display()))
    }

    pub(crate) fn errno(&self) -> Errno {
        match self {
            Self::Stale | Self::Store(StoreError { kind: ErrorKind::Changed, .. }) => Errno::STALE,
            Self::Store(StoreError { kind: ErrorKind::Denied, .. }) => Errno::ACCESS,
            Self::NotFound(_) => Errno::NOENT,
            Self::Store(StoreError { kind: ErrorKind::TooLong, .. }) => Errno::NAMETOOLONG,
            Self::Store(StoreError { kind: ErrorKind::Unsupported, .. }) => Errno::OPNOTSUPP,
            Self::IndexFull | Self::NoRoom(_) | Self::Store(StoreError { kind: ErrorKind::Full, .. }) => Errno::NOSPC,
            Self::Refused(errno) | Self::Earlier(errno, _) => *errno,
            Self::Unresumable(_) => Errno::IO,
            Self::Store(_) | Self::InUse(_) | Self::Format(..) | Self::Index(_) | Self::Other(_) => Errno::IO,
        }
    }
}

macro_rules! index_errors {
    ($($error:ty),*) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::Index(error.to_string())
            }
        }
    )*};
}

index_errors!(
    postcard::Error,
    redb::CommitError,
    redb::CompactionError,
    redb::DatabaseError,
    redb::SetDurabilityError,
    redb::StorageError,
    redb::TableError,
    redb::TransactionError
);

/// Runs work that waits for the disk or the kernel off the async workers.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Other(error.to_string()))?
}
