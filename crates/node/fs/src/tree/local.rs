//! What this node has done to writable mounts, which an older answer of the store must not undo.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Tree;
use super::update::{Changes, retire};
use crate::error::Result;
use crate::index::{Content, Id, Node, Writer, now};

/// An open follows its lookup well within this time.
const CHECK_HOLDS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Local {
    /// The files that are being changed.
    files: HashMap<Id, LocalFile>,
    /// When each name was last made, written, moved or removed here.
    names: HashMap<(Id, String), Instant>,
    /// The files that the kernel looks up for each open, so that the open need not ask the store again.
    checked: HashMap<Id, Instant>,
}

#[derive(Clone, Copy)]
pub struct LocalFile {
    pub size: u64,
    /// In seconds since 1970.
    pub modified: i64,
    /// Whether the store lacks some of it. It then keeps its name, whatever the store says.
    pub is_dirty: bool,
}

impl Local {
    pub fn file(&self, id: Id) -> Option<LocalFile> {
        self.files.get(&id).copied()
    }

    pub fn set_file(&mut self, id: Id, file: Option<LocalFile>) {
        match file {
            Some(file) => self.files.insert(id, file),
            None => self.files.remove(&id),
        };
    }

    pub fn is_dirty(&self, id: Id) -> bool {
        self.files.get(&id).is_some_and(|file| file.is_dirty)
    }

    pub fn record_name(&mut self, folder: Id, name: &str) {
        self.names.insert((folder, name.into()), Instant::now());
    }

    /// Whether the index is newer, for a name that stands for `current`, than what the store was asked at `asked`.
    pub(super) fn is_newer(&self, folder: Id, name: &str, current: Option<Id>, asked: Instant) -> bool {
        current.is_some_and(|id| self.is_dirty(id))
            || (!self.names.is_empty() && self.names.get(&(folder, name.into())).is_some_and(|time| *time >= asked))
    }

    pub(super) fn set_checked(&mut self, id: Id, is_checked: bool) {
        match is_checked {
            true => self.checked.insert(id, Instant::now()),
            false => self.checked.remove(&id),
        };
    }

    pub(super) fn is_checked(&self, id: Id) -> bool {
        self.checked.get(&id).is_some_and(|time| time.elapsed() < CHECK_HOLDS)
    }

    /// Drops the records that are older than any call to a store can be.
    pub fn forget_old(&mut self, timeout: Duration) {
        self.names.retain(|_, time| time.elapsed() < 2 * timeout);
        self.checked.retain(|_, time| time.elapsed() < CHECK_HOLDS);
    }
}

impl Tree {
    /// Makes a name stand for a new node, which is a file with no version if the store does not have it yet.
    pub fn add_local(&self, folder: Id, name: &str, content: &Content) -> Result<(Id, Node)> {
        self.with_room(|| {
            self.index.write(|index| {
                let root = self.free_name(index, folder, name)?;
                let node = Node { parent: folder, root, name: name.into(), modified: now(), content: content.clone() };
                let id = index.insert(&node)?;
                if !node.is_folder() && node.object().is_none() {
                    self.local.lock().set_file(id, Some(LocalFile { size: 0, modified: now(), is_dirty: true }));
                }
                Ok((id, node))
            })
        })
    }

    pub fn remove_local(&self, folder: Id, name: &str) -> Result<()> {
        self.index.write(|index| self.free_name(index, folder, name).map(drop))
    }

    /// Gives a node another name, and returns the root of the source that it is in now.
    pub fn move_local(&self, index: &mut Writer, id: Id, (folder, name): (Id, &str)) -> Result<Id> {
        let node = index.node(id)?;
        let root = self.free_name(index, folder, name)?;
        self.free_name(index, node.parent, &node.name)?;
        index.place(id, &Node { parent: folder, root, name: name.into(), ..node })?;
        Ok(root)
    }

    /// Retires what has a name, moves its folder's time, and returns the root of its source.
    fn free_name(&self, index: &mut Writer, folder: Id, name: &str) -> Result<Id> {
        self.local.lock().record_name(folder, name);
        if let Some((id, node)) = index.child(folder, name)? {
            retire(index, id, node, &mut Changes::default())?;
        }
        let node = index.node(folder)?;
        index.update(folder, &Node { modified: now(), ..node.clone() })?;
        Ok(node.root)
    }

    /// Whether a node is still what its name stands for.
    pub fn has_name(&self, id: Id) -> bool {
        let named = self.index.read(|index| index.node(id).and_then(|node| index.child(node.parent, &node.name)));
        named.is_ok_and(|named| named.is_some_and(|(named, _)| named == id))
    }

    /// Takes the name from a file whose content the store will never have, so that the next open gets the store's.
    pub fn disown(&self, id: Id) -> Result<()> {
        let node = self.index.write(|index| {
            let node = index.node(id)?;
            index.retire(id, &node)?;
            Ok(node)
        })?;
        self.kernel.invalidate_later(self.inode(node.parent), vec![node.name]);
        Ok(())
    }
}
