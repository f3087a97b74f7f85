//! The cache of objects' bytes on disk. Every call may block.
//!
//! A file's ranges are readable as soon as they are written, and recorded in the index only after they are synced.
//! Files are evicted whole, by unlinking, so an open one never changes.

mod buffer;
mod entries;
mod eviction;
mod flush;
mod folder;
mod io;
mod policy;
mod recovery;
mod space;
mod staged;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use forebay_fs_api::settings::{FreeSpace, Settings};
use parking_lot::Mutex;

pub use self::buffer::Buffer;
use self::entries::Entries;
pub use self::eviction::Admission;
pub use self::folder::{Folder, remove_cache};
pub use self::io::Pin;
use self::policy::Policy;
use self::space::Problems;
pub use self::staged::Staged;
use crate::error::Result;
use crate::index::{Data, Id, Index};
use crate::metrics::Metrics;
use crate::state::State;

pub struct Cache {
    index: Arc<Index>,
    metrics: Arc<Metrics>,
    pub state: Arc<State>,
    folders: Vec<Folder>,
    entries: Entries,
    policy: Policy,
    min_free: Mutex<FreeSpace>,
    /// Bytes that are reserved and not yet written, which the disks do not show yet.
    writing: AtomicU64,
    /// The disk space of the files that passthrough opens hold.
    pinned: AtomicU64,
    /// The search for files to evict resumes after this id.
    hand: Mutex<Id>,
    /// Held for a whole flush, so that records are written in order.
    flushing: Mutex<()>,
    /// Nothing is written until the files that a crash left behind are gone or counted.
    is_recovered: tokio::sync::SetOnce<()>,
    /// Until then, the id and nonce of each staged file that is in use.
    staged_files: Mutex<HashSet<(Id, u64)>>,
    /// Whether files are changed in place, so that a node's version can change.
    pub is_writable: bool,
    problems: Problems,
}

impl Cache {
    /// Call [`Self::recover`] next.
    pub fn new(
        folders: Vec<Folder>,
        index: Arc<Index>,
        metrics: Arc<Metrics>,
        state: Arc<State>,
        settings: &Settings,
    ) -> Result<Self> {
        for (position, (disk_bytes, cached_bytes)) in index.read(|index| index.usage())? {
            if let Some(folder) = folders.get(position as usize) {
                folder.used.store(disk_bytes, Relaxed);
            }
            metrics.cached_bytes.inc_by(cached_bytes as i64);
        }
        let cache = Self {
            entries: Entries::new(index.clone()),
            index,
            metrics,
            state,
            staged_files: Mutex::default(),
            folders,
            policy: Policy::new((settings.memory_bytes / 24).min(256 << 20)),
            min_free: Mutex::new(settings.min_free_space),
            writing: AtomicU64::new(0),
            pinned: AtomicU64::new(0),
            hand: Mutex::new(0),
            flushing: Mutex::new(()),
            is_recovered: tokio::sync::SetOnce::new(),
            is_writable: settings.is_writable,
            problems: Problems::default(),
        };
        cache.apply(settings);
        Ok(cache)
    }

    /// Applies new quotas and a new minimum free space. [`Self::trim`] enforces them.
    pub fn apply(&self, settings: &Settings) {
        for folder in &self.folders {
            let is_this = |path: &Path| folder.path.parent() == Some(path);
            if let Some(requested) = settings.cache.iter().find(|requested| is_this(&requested.path)) {
                folder.quota.store(requested.quota, Relaxed);
            }
        }
        *self.min_free.lock() = settings.min_free_space;
        self.index.set_limit(self.folders.first().map_or(0, |first| first.quota.load(Relaxed) / 4 * 3));
        self.metrics.capacity_bytes.set(self.capacity().try_into().unwrap_or(i64::MAX));
    }

    pub fn capacity(&self) -> u64 {
        self.folders.iter().map(|folder| folder.quota.load(Relaxed)).fold(0, u64::saturating_add)
    }

    /// Looks at what is cached of a file now.
    pub fn inspect<T>(&self, id: Id, look: impl FnOnce(Option<&Data>) -> T) -> Result<T> {
        self.entries.inspect(id, look)
    }

    /// Calls `visit` for each file that had data at the last flush.
    pub fn for_each_file(&self, visit: &mut dyn FnMut(Id) -> Result<()>) -> Result<()> {
        let mut after = 0;
        loop {
            let page = self.index.read(|index| index.data_after(after, 1000))?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            after = *last;
            page.into_iter().try_for_each(|(id, _)| visit(id))?;
        }
    }

    /// Makes a file the last to be evicted.
    pub fn promote(&self, id: Id) {
        self.policy.touch(id);
    }

    /// Waits until what a crash has left no longer takes uncounted space. A resumed session has little of that.
    pub async fn wait_for_recovery(&self) {
        if !self.state.is_resumed {
            self.is_recovered.wait().await;
        }
    }
}
