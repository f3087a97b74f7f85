//! What the tests tell their server: one line of JSON each way.

use std::collections::BTreeMap;
use std::path::PathBuf;

use forebay_fs::mock::{Fault, MockObject};
use forebay_fs_api::settings::CacheFolder;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub cache: Vec<CacheFolder>,
    /// Each mount's path, and the name of its store.
    pub mounts: Vec<(String, String)>,
    /// The paths of the mounts that may be written. With none, the file system is read-only.
    pub writable: Vec<String>,
    pub min_free_bytes: u64,
    pub memory_bytes: u64,
    pub ttl_millis: u64,
    pub timeout_millis: u64,
    pub bytes_per_second: Option<u64>,
    /// `None` leaves it to the file system.
    pub passthrough: Option<bool>,
    pub uid: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    /// For the store of this name.
    Store(String, Change),
    /// Mounts a small disk, of this many bytes.
    Tmpfs(PathBuf, u64),
    Start(Config, PathBuf),
    /// The server mounts by itself, and hands the descriptor to the file system.
    StartOnDescriptor(Config, PathBuf),
    /// Serves a session, whose descriptors it has inherited. The test registers passthrough files, on that socket.
    Resume {
        config: Config,
        device: i32,
        state: i32,
        registrar: PathBuf,
    },
    HandOver,
    /// Fails unless a mapping of the file shows this object. The mapping stays for the next call, without its pages.
    CheckMapping(PathBuf, MockObject),
    /// Writes at an offset through a new mapping.
    WriteMapping(PathBuf, usize, Vec<u8>),
    Apply(Config),
    Report,
    Metrics,
    Evict(String),
    Flush,
    Close,
    /// Writes what a store holds to a folder, and answers with it.
    Save(String, PathBuf),
    /// Gives a store what has been saved to that folder.
    Restore(String, PathBuf, Saved),
}

/// What a store holds. The bytes of each version that was written are in a file, which its seed names.
#[derive(Debug, Serialize, Deserialize)]
pub struct Saved {
    pub objects: BTreeMap<String, MockObject>,
    /// The unfinished ones.
    pub uploads: Vec<String>,
    pub numbers: u64,
}

/// Each is answered with the store's counts.
#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    /// Puts or deletes objects.
    Objects(Vec<(String, Option<MockObject>)>),
    Fault(Option<Fault>),
    DelayMillis(u64),
    Commit(String),
    ChangesUntilSilence(u64),
    CannotCopy,
    /// From now on it lives in this folder, where a predecessor may have left it.
    KeepIn(PathBuf),
}
