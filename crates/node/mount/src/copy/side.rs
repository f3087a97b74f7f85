//! The source or the destination of a copy.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use forebay_fs_api::copy::Endpoint;
use futures::stream::BoxStream;

use super::chunk::Chunk;
use super::directory::{Directory, StagedFile};
use super::error::{Error, Result};
use super::file::{Entry, File, Found, hash, is_plain, split};
use super::selection::{Selection, Shard};
use super::store::{Prefix, Upload};

#[derive(Clone)]
pub enum Side {
    Directory(Arc<Directory>),
    Store(Arc<Prefix>),
}

/// What the source's path names.
pub enum Root {
    Directory,
    /// The side is then the file's directory.
    File(File),
    /// A store shows nothing there, but may still list files beneath it.
    Unknown,
}

impl Side {
    pub async fn source(endpoint: &Endpoint) -> Result<(Self, Root)> {
        let (Endpoint::Directory { path, .. } | Endpoint::Store { path, .. }) = endpoint;
        let side = Self::open(endpoint, path, None)?;
        if path.is_empty() {
            return Ok((side, Root::Directory));
        }
        let (directory, name) = split(path);
        let parent = Self::open(endpoint, directory, None)?;
        Ok(match (parent.lookup(name).await, &side) {
            (Ok(Found::File(file)), _) => (parent, Root::File(file)),
            (Ok(Found::Other), _) => (side, Root::Directory),
            // Credentials may be limited to the prefix, and a web server may have no index above it.
            (_, Self::Store(_)) => (side, Root::Unknown),
            (Ok(Found::Missing), _) => return Err(Error::not_found(format!("{path:?} does not exist"))),
            (Err(error), _) => return Err(error),
        })
    }

    pub fn destination(endpoint: &Endpoint, shard: Shard) -> Result<Self> {
        let (Endpoint::Directory { path, .. } | Endpoint::Store { path, .. }) = endpoint;
        let side = Self::open(endpoint, path, Some(shard))?;
        if let Self::Store(prefix) = &side {
            prefix.writer()?;
        }
        Ok(side)
    }

    fn open(endpoint: &Endpoint, root: &str, writer: Option<Shard>) -> Result<Self> {
        if !root.is_empty() && !is_plain(root) {
            return Err(Error::invalid(format!("{root:?} must be relative, with no . or .. in it")));
        }
        Ok(match endpoint {
            Endpoint::Directory { volume, .. } => Self::Directory(Arc::new(Directory::open(volume, root, writer)?)),
            Endpoint::Store { mount, trusts_any_certificate, .. } => {
                Self::Store(Arc::new(Prefix::connect(mount, root, *trusts_any_certificate)?))
            }
        })
    }

    /// Whether it is known without a listing that one side is inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Directory(one), Self::Directory(other)) => one.contains(other) || other.contains(one),
            (Self::Store(one), Self::Store(other)) => one.contains(other) || other.contains(one),
            _ => false,
        }
    }

    /// All that is beneath the root, in any order. A stream that ends with no error was complete.
    ///
    /// It fails if it comes upon the root of `other`.
    pub fn list(&self, selection: &Arc<Selection>, other: &Self) -> BoxStream<'static, Result<Entry>> {
        match (self, other) {
            (Self::Directory(this), Self::Directory(other)) => this.list(selection.clone(), Some(other.clone())),
            (Self::Directory(this), Self::Store(_)) => this.list(selection.clone(), None),
            (Self::Store(prefix), _) => prefix.list(selection.clone()),
        }
    }

    /// Unlike [`Self::lookup`], it takes one request and gets the stamp, but does not see a store's directories.
    pub async fn find(&self, path: &str) -> Result<Found> {
        match self {
            Self::Store(prefix) if prefix.writer().is_ok() => prefix.head(path).await,
            _ => self.lookup(path).await,
        }
    }

    async fn lookup(&self, path: &str) -> Result<Found> {
        match self {
            Self::Directory(directory) => directory.find(path).await,
            Self::Store(prefix) => prefix.lookup(path).await,
        }
    }

    /// A range of exactly this version.
    pub async fn read(&self, file: &File, range: Range<u64>) -> Result<Vec<Bytes>> {
        match self {
            Self::Directory(directory) => directory.read(file, range).await,
            Self::Store(prefix) => prefix.read(file, range).await,
        }
    }

    /// Names this version of a file among those of all sources.
    pub fn fingerprint(&self, file: &File) -> u128 {
        let identity = if let Self::Store(prefix) = self { prefix.identity() } else { "" };
        hash(&[identity, &file.path, &file.version, &file.size.to_string()])
    }

    /// The stamp of this side's copy of `original`.
    pub fn stamp(&self, original: &File, fingerprint: u128) -> String {
        match self {
            Self::Directory(_) => Directory::stamp(original, fingerprint),
            Self::Store(_) => Prefix::stamp(fingerprint),
        }
    }

    /// Begins a copy of `original`, which stays invisible until it is finished.
    pub async fn create(&self, original: &File, fingerprint: u128, replaced: Option<&File>) -> Result<Writer> {
        match self {
            Self::Directory(directory) => directory.create(original, fingerprint).await.map(Writer::Directory),
            Self::Store(prefix) => {
                let upload = Upload::start(prefix.clone(), original, fingerprint, replaced).await?;
                Ok(Writer::Store(Box::new(upload)))
            }
        }
    }

    pub async fn delete(&self, file: &File) -> Result<()> {
        match self {
            Self::Directory(directory) => directory.delete(file).await,
            Self::Store(prefix) => prefix.delete(file).await,
        }
    }
}

/// A copy in progress. It takes the chunks in order.
pub enum Writer {
    Directory(Arc<StagedFile>),
    Store(Box<Upload>),
}

impl Writer {
    pub async fn write(&mut self, chunk: Chunk) -> Result<()> {
        match self {
            Self::Directory(staged) => staged.write(chunk).await,
            Self::Store(upload) => upload.write(chunk),
        }
    }

    /// Verifies the copy, and gives it its name.
    pub async fn finish(&mut self) -> Result<()> {
        match self {
            Self::Directory(staged) => staged.finish().await,
            Self::Store(upload) => upload.finish().await,
        }
    }

    pub async fn abort(self) {
        match self {
            Self::Directory(staged) => staged.remove().await,
            Self::Store(upload) => upload.abort().await,
        }
    }
}
