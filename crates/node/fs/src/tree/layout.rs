//! Where the mounts are in the tree, and edits of that.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use forebay_fs_api::report::is_valid_name;
use forebay_fs_api::store::Store;
use serde::{Deserialize, Serialize};

use super::Tree;
use crate::error::{Error, Result};
use crate::index::{Id, Node, now};
use crate::source::Source;
use crate::state::Kind;

/// The inode number of the file system's root.
pub const ROOT: Id = 1;

/// A source, and where it appears.
#[derive(Clone)]
pub struct Mount {
    /// `/` or `/a/b`. No mount may be inside another.
    pub path: String,
    /// Names the data, but not how to reach it. A mount keeps its cache while its path and identity stay the same.
    pub identity: String,
    /// Its client.
    pub store: Arc<dyn Store>,
    /// It takes effect only if the file system and the store are writable too.
    pub is_writable: bool,
}

#[derive(Default)]
pub(super) struct Layout {
    /// The mounts' paths and the folders above them, by inode number.
    pub paths: HashMap<Id, MountPath>,
    /// By the node of their root.
    pub sources: BTreeMap<Id, Arc<Source>>,
    /// In seconds since 1970.
    pub modified: i64,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct MountPath {
    pub parent: Id,
    /// The root of the source that is mounted here, if one is.
    pub root: Option<Id>,
    pub children: BTreeMap<String, Id>,
}

/// What a folder's inode number stands for.
pub enum Folder {
    /// A folder above the mounts, with its entries.
    AboveMounts(BTreeMap<String, Id>),
    /// A folder of a source, with its node's id. For a source's root that is not the inode number.
    InSource(Id, Node),
}

impl Tree {
    pub fn folder(&self, inode: Id) -> Result<Folder> {
        let id = match self.layout.read().paths.get(&inode) {
            Some(MountPath { root: None, children, .. }) => return Ok(Folder::AboveMounts(children.clone())),
            Some(MountPath { root: Some(root), .. }) => *root,
            None => inode,
        };
        Ok(Folder::InSource(id, self.index.read(|index| index.node(id))?))
    }

    /// The number by which the kernel knows a node.
    pub fn inode(&self, id: Id) -> Id {
        self.layout.read().sources.get(&id).map_or(id, |source| source.inode)
    }

    /// Replaces the mounts while they are in use. Call [`Self::invalidate_for_settings`] next.
    pub fn set_mounts(&self, mounts: &[Mount]) -> Result<()> {
        check_mounts(mounts)?;
        let _editing = self.editing.lock();
        let old = self.layout();
        let mut new = Layout { modified: old.modified, ..Layout::default() };
        new.paths.insert(ROOT, MountPath { parent: ROOT, ..MountPath::default() });
        self.index.write(|index| {
            let keys: Vec<(&str, &str)> = mounts.iter().map(|mount| (&*mount.path, &*mount.identity)).collect();
            for (mount, root) in mounts.iter().zip(index.set_roots(&keys)?) {
                let mut inode = ROOT;
                let mut path = String::new();
                for name in names(&mount.path) {
                    path = format!("{path}/{name}");
                    let child = index.mount_path_id(&path)?;
                    new.paths.entry(inode).or_default().children.insert(name.into(), child);
                    new.paths.entry(child).or_default().parent = inode;
                    inode = child;
                }
                new.paths.entry(inode).or_default().root = Some(root);
                let create = || Source::new(mount.path.clone(), root, inode, self.tuning.clone(), self.metrics.clone());
                let source = old.sources.get(&root).cloned().unwrap_or_else(|| Arc::new(create()));
                source.set_store(Some(mount.store.clone()));
                source.set_writable(mount.is_writable && self.cache.is_writable && mount.store.writer().is_some());
                new.sources.insert(root, source);
            }
            Ok(())
        })?;
        if new.paths != old.paths {
            new.modified = now();
        }
        let new = Arc::new(new);
        *self.layout.write() = new.clone();
        for source in old.sources.values().filter(|source| !new.sources.contains_key(&source.root)) {
            source.set_store(None);
        }
        Ok(())
    }

    /// Drops what the kernel has of mounts that have been removed or changed. The caller holds `editing`.
    pub(super) fn invalidate_old_paths(&self) -> Result<()> {
        let mut cached = self.cached_paths.lock();
        if cached.is_some() && !self.kernel.is_connected() {
            return Ok(());
        }
        let new = self.layout();
        let old: HashMap<Id, MountPath> = cached.as_ref().and_then(|record| record.value()).unwrap_or_default();
        for (inode, was) in old.iter().filter(|(inode, was)| new.paths.get(inode) != Some(was)) {
            let is_kept = |name: &String| new.paths.get(inode).is_some_and(|is| is.children.contains_key(name));
            let removed: Vec<String> = was.children.keys().filter(|name| !is_kept(name)).cloned().collect();
            // This waits for the lookups in progress, so the names below are all that the kernel can know.
            self.kernel.invalidate(*inode, &removed);
            if let Some(root) = was.root {
                self.invalidate_entries(root, *inode)?;
            }
        }
        *cached = Some(self.state.insert(Kind::Layout, 0, &new.paths));
        Ok(())
    }

    /// Drops the names that the index has of a folder from the kernel, which knows it as `inode`.
    pub(super) fn invalidate_entries(&self, folder: Id, inode: Id) -> Result<()> {
        let names = |page: &[(Id, Node)]| page.iter().map(|(_, node)| node.name.clone()).collect::<Vec<_>>();
        self.for_each_page(folder, |page| self.kernel.invalidate(inode, &names(page)))
    }
}

fn names(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !name.is_empty())
}

/// Fails if a path is invalid, or is inside another.
pub fn check_mounts(mounts: &[Mount]) -> Result<()> {
    for (position, mount) in mounts.iter().enumerate() {
        if !names(&mount.path).all(is_valid_name) {
            return Err(Error::Other(format!("{} cannot be the path of a mount", mount.path)));
        }
        let overlaps = |other: &&Mount| names(&other.path).zip(names(&mount.path)).all(|(one, other)| one == other);
        if let Some(other) = mounts[..position].iter().find(overlaps) {
            return Err(Error::Other(format!("the mounts {} and {} overlap: move one", other.path, mount.path)));
        }
    }
    Ok(())
}
