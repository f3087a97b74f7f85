//! The tree of names: what each stands for, how long the kernel may cache it, and invalidating it on a change.

mod folders;
mod layout;
mod listing;
mod listing_handle;
mod local;
mod lookup;
mod readdir;
mod refresh;
mod resume;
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
pub use self::layout::{Folder, Mount, ROOT, check_mounts};
use self::local::Local;
pub use self::local::LocalFile;
pub use self::lookup::{Answer, Attributes};
pub use self::readdir::DirEntry;
use self::writable::Snapshots;
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::index::{Id, Index, Node};
use crate::kernel::Kernel;
use crate::metrics::Metrics;
use crate::source::Source;
use crate::state::{Record, State};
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
    pub state: Arc<State>,
    pub local: Mutex<Local>,
    snapshots: Mutex<Snapshots>,
    layout: RwLock<Arc<Layout>>,
    /// Held while the layout is replaced.
    editing: Mutex<()>,
    /// The mounts' paths as the kernel may have cached them.
    cached_paths: Mutex<Option<Record>>,
    folders: Mutex<Folders>,
    background: Semaphore,
    /// The generation of each source when its folders were last listed for a new commit.
    generations: Mutex<HashMap<Id, u64>>,
    /// For each folder that has hidden keys, the root of its source and those keys.
    hidden: Mutex<HashMap<Id, (Id, Hidden)>>,
    /// The sweep of retired nodes resumes after this id.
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
        let state = cache.state.clone();
        Self {
            snapshots: Mutex::new(Snapshots::inherit(&state, index.has_lost_nodes)),
            folders: Mutex::new(Folders::new(state.clone())),
            cached_paths: Mutex::new(state.inherit(crate::state::Kind::Layout).pop()),
            state,
            index,
            cache,
            kernel,
            tuning,
            metrics,
            local: Mutex::default(),
            layout: RwLock::default(),
            editing: Mutex::default(),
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

    /// The entries that the index has of a folder, by name. Each page is read when it is needed; an error ends them.
    fn pages(&self, folder: Id) -> impl Iterator<Item = Result<Vec<(Id, Node)>>> {
        let mut after = Some(String::new());
        std::iter::from_fn(move || {
            let from = after.take()?;
            let page = self.index.read(|index| index.children(folder, &from, PAGE));
            if let Ok(page) = &page {
                after = Some(page.last()?.1.name.clone());
            }
            Some(page)
        })
    }

    /// The same, one entry at a time.
    pub fn entries(&self, folder: Id) -> impl Iterator<Item = Result<(Id, Node)>> {
        self.pages(folder).flat_map(|page| match page {
            Ok(page) => page.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    fn for_each_page(&self, folder: Id, mut visit: impl FnMut(&[(Id, Node)])) -> Result<()> {
        self.pages(folder).try_for_each(|page| page.map(|page| visit(&page)))
    }

    /// Calls `visit` for each node that the index has under a folder. A folder comes after its content.
    pub fn walk(&self, folder: Id, visit: &mut dyn FnMut(Id, &Node) -> Result<()>) -> Result<()> {
        // Each open folder with its remaining entries. The top one is not visited, so it has no node.
        let mut stack = vec![(None, self.entries(folder))];
        while let Some((_, entries)) = stack.last_mut() {
            match entries.next().transpose()? {
                Some((id, node)) if node.is_folder() => stack.push((Some((id, node)), self.entries(id))),
                Some((id, node)) => visit(id, &node)?,
                None => {
                    if let Some((Some((id, node)), _)) = stack.pop() {
                        visit(id, &node)?;
                    }
                }
            }
        }
        Ok(())
    }
}
