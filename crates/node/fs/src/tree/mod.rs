//! The tree of names: what each stands for, how long the kernel may believe it, and telling the kernel of changes.

mod folders;
mod layout;
mod listing;
mod local;
mod lookup;
mod readdir;
mod refresh;
mod sweep;
mod update;
mod writable;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use forebay_fs_api::report::Hidden;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;

use self::folders::Folders;
use self::layout::Layout;
pub use self::layout::{Folder, Mount, ROOT};
use self::local::Local;
pub use self::local::LocalFile;
pub use self::lookup::{Answer, Attributes};
pub use self::readdir::DirEntry;
use self::writable::Snapshots;
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::fuse::Kernel;
use crate::index::{Id, Index, Node};
use crate::metrics::Metrics;
use crate::source::Source;
use crate::tuning::Tuning;

/// The most listings that run with nobody waiting for them.
const BACKGROUND_LISTINGS: usize = 16;
/// The entries that are read from the index at once.
const PAGE: usize = 1000;

pub struct Tree {
    pub index: Arc<Index>,
    pub cache: Arc<Cache>,
    pub kernel: Arc<Kernel>,
    pub tuning: Arc<Tuning>,
    pub metrics: Arc<Metrics>,
    pub local: Mutex<Local>,
    snapshots: Mutex<Snapshots>,
    layout: RwLock<Arc<Layout>>,
    /// Held while the layout is replaced.
    editing: Mutex<()>,
    folders: Mutex<Folders>,
    background: Semaphore,
    /// The generation of each source when its folders were last listed for a new commit.
    generations: Mutex<HashMap<Id, u64>>,
    /// For each folder that has hidden keys, the root of its source and those keys.
    hidden: Mutex<HashMap<Id, (Id, Hidden)>>,
    /// The sweep of retired nodes goes on after this id.
    swept: AtomicU64,
}

impl Tree {
    /// A tree with no mounts.
    pub fn new(
        index: Arc<Index>,
        cache: Arc<Cache>,
        kernel: Arc<Kernel>,
        tuning: Arc<Tuning>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            index,
            cache,
            kernel,
            tuning,
            metrics,
            local: Mutex::default(),
            snapshots: Mutex::default(),
            layout: RwLock::default(),
            editing: Mutex::default(),
            folders: Mutex::default(),
            background: Semaphore::new(BACKGROUND_LISTINGS),
            generations: Mutex::default(),
            hidden: Mutex::default(),
            swept: AtomicU64::new(0),
        }
    }

    fn layout(&self) -> Arc<Layout> {
        self.layout.read().clone()
    }

    /// The source that a node belongs to, unless its mount has been removed.
    pub fn source(&self, node: &Node) -> Result<Arc<Source>> {
        self.source_of_root(node.root).ok_or(Error::Stale)
    }

    pub fn source_of_root(&self, root: Id) -> Option<Arc<Source>> {
        self.layout.read().sources.get(&root).cloned()
    }

    /// The paths of the writable mounts whose stores have no conditional writes.
    pub fn unconditional_mounts(&self) -> Vec<String> {
        self.layout()
            .sources
            .values()
            .filter(|source| source.lacks_conditions())
            .map(|source| source.mount_path.clone())
            .collect()
    }

    pub fn has_hidden(&self, folder: Id) -> bool {
        self.hidden.lock().contains_key(&folder)
    }

    pub fn source_problem(&self) -> Option<String> {
        self.layout().sources.values().find_map(|source| source.problem())
    }

    pub fn hidden(&self) -> Hidden {
        let layout = self.layout();
        let mut hidden = self.hidden.lock();
        hidden.retain(|_, (root, _)| layout.sources.contains_key(root));
        let mut folders: Vec<_> = hidden.iter().collect();
        folders.sort_unstable_by_key(|(id, _)| **id);
        folders.into_iter().fold(Hidden::default(), |mut all, (_, (_, keys))| {
            all.merge(keys);
            all
        })
    }

    /// Calls `visit` with all entries that the index has of a folder, some at a time.
    fn for_each_page(&self, folder: Id, mut visit: impl FnMut(&[(Id, Node)])) -> Result<()> {
        let mut after = String::new();
        loop {
            let page = self.index.read(|index| index.children(folder, &after, PAGE))?;
            let Some((_, last)) = page.last() else { return Ok(()) };
            after.clone_from(&last.name);
            visit(&page);
        }
    }

    /// Calls `visit` for each node that the index has under a folder. A folder comes after its content.
    pub fn walk(&self, folder: Id, visit: &mut dyn FnMut(Id, &Node) -> Result<()>) -> Result<()> {
        // Each open folder, with its node and its entries that are still to be visited, the last first.
        let page = |folder: Id, after: &str| -> Result<Vec<(Id, Node)>> {
            Ok(self.index.read(|index| index.children(folder, after, PAGE))?.into_iter().rev().collect())
        };
        let mut stack = vec![(folder, None, page(folder, "")?)];
        while let Some((folder, _, entries)) = stack.last_mut() {
            let Some((id, node)) = entries.pop() else {
                if let Some((id, Some(node), _)) = stack.pop() {
                    visit(id, &node)?;
                }
                continue;
            };
            if entries.is_empty() {
                *entries = page(*folder, &node.name)?;
            }
            if node.is_folder() {
                stack.push((id, Some(node), page(id, "")?));
            } else {
                visit(id, &node)?;
            }
        }
        Ok(())
    }
}
