//! The index's tables and what they hold. A change here needs a new format version of the cache.

use forebay_fs_api::store::Object;
use redb::TableDefinition;
use serde::{Deserialize, Serialize};

use crate::ranges::Ranges;

/// An inode number. None is used twice. Each version of an object has its own, unless it was written through it.
pub type Id = u64;

/// Each [`Node`], retired or not.
pub const NODES: TableDefinition<Id, &[u8]> = TableDefinition::new("nodes");
/// What each name in a folder stands for now.
pub const NAMES: TableDefinition<(Id, &[u8]), Id> = TableDefinition::new("names");
/// The nodes that have lost their name but may still be open, with the time of that in seconds since 1970.
pub const RETIRED: TableDefinition<Id, i64> = TableDefinition::new("retired");
/// The root node of each mount, by its path and the identity of its source.
pub const ROOTS: TableDefinition<(&str, &str), Id> = TableDefinition::new("roots");
/// The inode number of each mount's path and of the folders above it. It outlives a change of source.
pub const MOUNT_PATHS: TableDefinition<&str, Id> = TableDefinition::new("mount_paths");
/// The [`Data`] of each file that has some.
pub const DATA: TableDefinition<Id, &[u8]> = TableDefinition::new("data");
/// For each cache folder, the sums of its files' disk space and of their cached bytes.
pub const USAGE: TableDefinition<u32, (u64, u64)> = TableDefinition::new("usage");
/// Each [`UploadRecord`].
pub const UPLOADS: TableDefinition<Id, &[u8]> = TableDefinition::new("uploads");
/// [`STARTS`], [`WEIGHT`] and [`CHECKPOINT`].
pub const COUNTERS: TableDefinition<&str, u64> = TableDefinition::new("counters");
/// How often the index has been opened. It is the high part of new ids, so a crash cannot lead to a reused one.
pub const STARTS: &str = "starts";
/// The sum of [`Node::weight`].
pub const WEIGHT: &str = "weight";
/// Names the last sync in the session's journal.
pub const CHECKPOINT: &str = "checkpoint";

/// A file or folder of a source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// Its own id for the root of a source.
    pub parent: Id,
    /// The root of its source.
    pub root: Id,
    pub name: String,
    /// In seconds since 1970. For a folder, when it was last seen to change.
    pub modified: i64,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    File {
        size: u64,
        version: String,
    },
    Folder {
        /// Whether the index has all the names of some listing of it, however old.
        is_listed: bool,
        /// Counts the times that names were dropped to save space, so that a listing in progress can tell.
        prunes: u32,
    },
}

/// The version of a file that no store has yet.
const UNSTORED: &str = "\0";

impl Content {
    pub fn new_file() -> Self {
        Self::File { size: 0, version: UNSTORED.into() }
    }
}

impl Node {
    /// `None` for a folder, and for a file that no store has yet.
    pub fn object(&self) -> Option<Object> {
        match &self.content {
            Content::File { size, version } if version != UNSTORED => {
                Some(Object { size: *size, version: version.clone(), modified: self.modified })
            }
            Content::File { .. } | Content::Folder { .. } => None,
        }
    }

    /// `None` for a folder.
    pub fn size(&self) -> Option<u64> {
        match self.content {
            Content::File { size, .. } => Some(size),
            Content::Folder { .. } => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        self.size().is_none()
    }

    pub fn is_listed(&self) -> bool {
        matches!(self.content, Content::Folder { is_listed: true, .. })
    }

    /// An estimate of its disk space in all tables, whose pages may be half empty.
    pub fn weight(&self) -> u64 {
        let version = match &self.content {
            Content::File { version, .. } => version.len(),
            Content::Folder { .. } => 0,
        };
        2 * (2 * self.name.len() + version + 80) as u64
    }
}

/// What the cache holds of one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Data {
    pub place: Place,
    /// The size of the whole file.
    pub size: u64,
    /// The disk space that is counted against the quota.
    pub disk_bytes: u64,
    /// The ranges that have been written. The rest of the file is undefined.
    pub ranges: Ranges,
}

/// Names a file of the cache, together with a node's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The position of its cache folder in the settings.
    pub folder: u32,
    /// Random, so that the record of an evicted file never describes its successor.
    pub nonce: u64,
}

impl Data {
    pub fn is_complete(&self) -> bool {
        self.ranges.contains(&(0..self.size))
    }
}

/// A multipart upload that has been started, and may have been neither finished nor aborted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UploadRecord {
    /// The root of its source.
    pub root: Id,
    pub path: String,
    /// The store's name for it.
    pub id: String,
}
