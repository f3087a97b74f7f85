//! What the file system needs of an object store.

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

use crate::write::WritableStore;

/// One source: a bucket's prefix, a web folder or a repository.
///
/// Paths are relative to the source and have no slash at either end; the root is the empty path. A call makes one
/// attempt and has no deadline: the caller retries, and drops a call that takes too long.
#[async_trait]
pub trait Store: Send + Sync {
    /// What is at `path`. A folder wins over an object of the same name.
    async fn lookup(&self, path: &str) -> Result<Option<Kind>, StoreError>;

    /// The entries of a folder, each once, asked for page by page as the stream is polled.
    ///
    /// A stream that ends with no error was complete. An object and a folder of one name are both listed.
    fn list(&self, folder: &str) -> BoxStream<'static, Result<Entry, StoreError>>;

    /// Every object of the source, named by its whole path. It gives no [`Kind::Folder`].
    fn list_all(&self) -> BoxStream<'static, Result<Entry, StoreError>>;

    /// A range of exactly this version of an object. The range is not empty, and ends within the object.
    ///
    /// No byte is given before the reply's status, range, length and version have been checked.
    async fn read(
        &self,
        path: &str,
        object: &Object,
        range: Range<u64>,
    ) -> Result<BoxStream<'static, Result<Bytes, StoreError>>, StoreError>;

    /// For a source with commits: moves to the commit that its revision names now, and returns it.
    ///
    /// All other calls stay at one commit until the next call of this. Other sources make no request.
    async fn pin(&self) -> Result<Option<String>, StoreError> {
        Ok(None)
    }

    /// The way to change the source. `None` for one that takes no writes.
    fn writer(&self) -> Option<&dyn WritableStore> {
        None
    }
}

/// One version of an object. A lookup and a listing give equal `size` and `version` for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// In bytes.
    pub size: u64,
    /// Changes whenever the content does, as an ETag or a generation.
    pub version: String,
    /// In seconds since 1970.
    pub modified: i64,
}

impl Object {
    /// Whether both have the same content.
    pub fn is_same_version(&self, other: &Self) -> bool {
        self.size == other.size && self.version == other.version
    }
}

/// What a name stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An object.
    File(Object),
    /// A prefix of other objects, or a folder's marker.
    Folder,
}

/// An item of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A name within the listed folder. The file system hides those that no file can have.
    Named(String, Kind),
    /// The path of a key that the client cannot read faithfully, such as `x//y`.
    Unusable(String),
}

/// Why a call failed. The message starts with the store's own cause, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    /// What the caller should do about it.
    pub kind: ErrorKind,
    /// For people.
    pub message: String,
}

impl StoreError {
    /// See the fields.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// The classes of [`StoreError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// The version that was asked for has been replaced or deleted.
    Changed,
    /// The store refuses the credentials.
    Denied,
    /// The store is unreachable, overloaded or failing. Another attempt may work.
    Unavailable,
    /// The reply is not what was asked for, or the bucket does not exist.
    Invalid,
    /// The bucket has reached its quota.
    Full,
    /// The store takes no key of this length.
    TooLong,
    /// The store cannot make this change.
    Unsupported,
}

/// What stores have asked for and received. All stores of a process share one.
#[derive(Debug, Default)]
pub struct Traffic {
    /// HTTP requests sent.
    pub requests: AtomicU64,
    /// Bytes of replies' bodies, listings included.
    pub bytes: AtomicU64,
}
