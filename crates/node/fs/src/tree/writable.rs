//! Names in a writable mount. Other nodes write there too, so opens, misses and listings ask the store.
//!
//! The kernel keeps no file's name, and so looks it up for each open. Only a listing lets it keep them, for a moment,
//! so that `ls -l` costs no request for each file; an open that follows asks by itself.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay_fs_api::store::Kind;
use zerocopy::{FromBytes, IntoBytes};

use super::{Answer, DirEntry, Folder, Tree};
use crate::error::{Error, Result};
use crate::index::{Id, Node};
use crate::state::{self, Record, State};

/// How long the kernel may keep the names of files that it has from a listing.
const LISTED_VALIDITY: Duration = Duration::from_secs(1);

/// The entries of each open folder as they were at its listing, by handle. A program may rename them while it reads.
pub(super) struct Snapshots(HashMap<u64, Arc<Record>>);

impl Snapshots {
    /// With an index that lacks their ids, the folders are listed again.
    pub fn inherit(state: &Arc<State>, has_lost_nodes: bool) -> Self {
        let records = state.inherit_latest(state::Kind::OpenFolder).into_iter().filter(|_| !has_lost_nodes);
        Self(records.map(|(handle, record)| (handle, Arc::new(record))).collect())
    }

    pub fn ids(&self) -> HashSet<Id> {
        self.0.values().flat_map(|snapshot| ids_of(snapshot)).copied().collect()
    }
}

fn ids_of(snapshot: &Record) -> &[Id] {
    <[Id]>::ref_from_bytes(snapshot.bytes()).unwrap_or_default()
}

impl Tree {
    /// Whether an inode is in a writable mount.
    pub fn is_writable(&self, inode: Id) -> Result<bool> {
        Ok(match self.folder(inode)? {
            Folder::AboveMounts(_) => false,
            Folder::InSource(_, node) => self.source(&node).is_ok_and(|source| source.is_writable()),
        })
    }

    /// What the kernel is told of a name that has just been checked or made.
    pub fn fresh_answer(&self, child: Option<(Id, Node)>) -> Answer {
        let found = child.map(|(id, node)| self.attributes_of(id, &node));
        let is_folder = found.is_some_and(|found| found.size.is_none());
        if let Some(file) = found.filter(|_| !is_folder) {
            self.local.lock().set_checked(file.inode, true);
        }
        Answer { found, validity: if is_folder { self.tuning.ttl() } else { Duration::ZERO } }
    }

    /// Asks the store for a name. A file that is known, and still there, costs one request.
    pub async fn check_writable(self: Arc<Self>, folder: Id, name: String) -> Result<Option<(Id, Node)>> {
        let known = self.index.read(|index| index.child(folder, &name))?;
        if let Some((id, node)) = known.filter(|(_, node)| !node.is_folder()) {
            if self.local.lock().is_dirty(id) {
                return Ok(Some((id, node)));
            }
            let asked = Instant::now();
            let (_, path) = self.node_and_path(id)?;
            if let Some(object) = self.source(&node)?.head(&path).await? {
                return self.record_name(folder, name, Some(Kind::File(object)), asked).await;
            }
        }
        self.check_name(folder, name).await
    }

    /// Fails with [`Error::Stale`] unless the file is what its name stands for now. The kernel then looks it up again.
    pub async fn check_open(self: &Arc<Self>, id: Id) -> Result<()> {
        if self.local.lock().is_checked(id) {
            return Ok(());
        }
        let node = self.index.read(|index| index.node(id))?;
        match self.clone().check_writable(node.parent, node.name).await? {
            Some((named, _)) if named == id => Ok(()),
            _ => Err(Error::Stale),
        }
    }

    /// The entries after `offset`, with how long the kernel may keep each. From the start, it lists the folder afresh.
    pub async fn readdir_writable(
        self: Arc<Self>,
        inode: Id,
        handle: u64,
        offset: u64,
        limit: usize,
    ) -> Result<Vec<DirEntry>> {
        let Folder::InSource(folder, node) = self.folder(inode)? else { return Err(Error::Stale) };
        let known = self.snapshots.lock().0.get(&handle).cloned().filter(|_| offset > 0);
        let snapshot = match known {
            Some(snapshot) => snapshot,
            None => {
                self.list(folder, Some(Instant::now())).await?;
                let ids = self.index.read(|index| index.child_ids(folder))?;
                let snapshot = Arc::new(self.state.insert_bytes(state::Kind::OpenFolder, handle, &[ids.as_bytes()]));
                if snapshot.bytes().len() != ids.as_bytes().len() {
                    return Err(Error::Other("too many large folders are open".into()));
                }
                self.snapshots.lock().0.insert(handle, snapshot.clone());
                snapshot
            }
        };
        let ids = ids_of(&snapshot);
        let mut entries = self.dots(inode, Some(&node), offset);
        let rest =
            ids.iter().zip(super::readdir::DOTS + 1..).skip(offset.saturating_sub(super::readdir::DOTS) as usize);
        self.index.read(|index| {
            for (listed, offset) in rest {
                let Ok(was) = index.node(*listed) else { continue };
                let now = if was.parent == folder { index.child(folder, &was.name)? } else { None };
                // An entry that was renamed onto another comes in its own turn.
                let Some((id, node)) = now.filter(|(id, _)| id == listed || !ids.contains(id)) else { continue };
                self.local.lock().set_checked(id, false);
                let validity =
                    if node.is_folder() { self.tuning.ttl() } else { LISTED_VALIDITY.min(self.tuning.ttl()) };
                entries.push(DirEntry { attributes: self.attributes_of(id, &node), name: node.name, offset, validity });
                if entries.len() >= limit {
                    break;
                }
            }
            Ok(())
        })?;
        Ok(entries)
    }

    pub fn close_folder(&self, handle: u64) {
        self.snapshots.lock().0.remove(&handle);
    }
}
