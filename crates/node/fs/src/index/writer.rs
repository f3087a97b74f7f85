//! Changes of the index.

use std::sync::atomic::Ordering::Relaxed;

use redb::{ReadableTable, Table, WriteTransaction};

use super::journal::Change;
use super::records::{COUNTERS, DATA, MOUNT_PATHS, NAMES, NODES, RETIRED, ROOTS, STARTS, UPLOADS, USAGE, WEIGHT};
use super::{Content, Data, Id, Index, Node, UploadRecord, now, reader};
use crate::error::{Error, Result};

/// One transaction.
pub struct Writer<'a> {
    index: &'a Index,
    transaction: &'a WriteTransaction,
    nodes: Table<'a, Id, &'static [u8]>,
    names: Table<'a, (Id, &'static [u8]), Id>,
    data: Table<'a, Id, &'static [u8]>,
    usage: Table<'a, u32, (u64, u64)>,
    retired: Table<'a, Id, i64>,
    weight: u64,
    changes: Vec<Change>,
}

/// Makes the tables of a new index, and returns the number of this start and the weight of the nodes.
///
/// The number is above `last`, that of the session's last process, even if the index is new.
pub(super) fn count_start(transaction: &WriteTransaction, last: u64) -> Result<(u64, u64)> {
    transaction.open_table(NODES)?;
    transaction.open_table(NAMES)?;
    transaction.open_table(DATA)?;
    transaction.open_table(USAGE)?;
    transaction.open_table(RETIRED)?;
    transaction.open_table(UPLOADS)?;
    let mut counters = transaction.open_table(COUNTERS)?;
    let starts = counters.get(STARTS)?.map_or(0, |starts| starts.value()).max(last) + 1;
    counters.insert(STARTS, starts)?;
    let weight = counters.get(WEIGHT)?.map_or(0, |weight| weight.value());
    Ok((starts, weight))
}

impl<'a> Writer<'a> {
    pub(super) fn new(index: &'a Index, transaction: &'a WriteTransaction) -> Result<Self> {
        Ok(Self {
            index,
            transaction,
            nodes: transaction.open_table(NODES)?,
            names: transaction.open_table(NAMES)?,
            data: transaction.open_table(DATA)?,
            usage: transaction.open_table(USAGE)?,
            retired: transaction.open_table(RETIRED)?,
            weight: index.weight.load(Relaxed),
            changes: Vec::new(),
        })
    }

    /// The new weight and the changes, if there is anything to commit.
    pub(super) fn finish(mut self) -> Result<Option<(u64, Vec<Change>)>> {
        if self.weight != self.index.weight.load(Relaxed) {
            self.transaction.open_table(COUNTERS)?.insert(WEIGHT, self.weight)?;
            self.changes.push(Change::Weight(self.weight));
        }
        Ok((!self.changes.is_empty()).then_some((self.weight, self.changes)))
    }

    /// A node that has been removed is [`Error::Stale`].
    pub fn node(&self, id: Id) -> Result<Node> {
        reader::get(&self.nodes, id)?.ok_or(Error::Stale)
    }

    pub fn child(&self, folder: Id, name: &str) -> Result<Option<(Id, Node)>> {
        reader::child(&self.names, &self.nodes, folder, name)
    }

    /// The first `limit` entries of a folder whose names sort after `after`.
    pub fn child_ids(&self, folder: Id, after: &str, limit: usize) -> Result<Vec<Id>> {
        reader::child_ids(&self.names, folder, after, limit)
    }

    /// Adds a node under its name, which must be free.
    pub fn insert(&mut self, node: &Node) -> Result<Id> {
        if !self.index.has_room_for(self.weight + node.weight()) {
            return Err(Error::IndexFull);
        }
        let id = self.index.next_id.fetch_add(1, Relaxed);
        self.add_name(id, node)?;
        self.update(id, node)?;
        Ok(id)
    }

    /// Gives a retired node a name again, which must be free.
    pub fn place(&mut self, id: Id, node: &Node) -> Result<()> {
        self.set_retired(id, None)?;
        self.add_name(id, node)?;
        self.update(id, node)
    }

    /// Writes a node's record, and leaves the names alone.
    pub fn update(&mut self, id: Id, node: &Node) -> Result<()> {
        let bytes = postcard::to_stdvec(node)?;
        let old = self.nodes.insert(id, bytes.as_slice())?;
        let old: Option<Node> = old.map(|bytes| postcard::from_bytes(bytes.value())).transpose()?;
        self.weight = (self.weight + node.weight()).saturating_sub(old.map_or(0, |old| old.weight()));
        self.changes.push(Change::Node(id, Some(bytes)));
        Ok(())
    }

    pub fn add_upload(&mut self, upload: &UploadRecord) -> Result<Id> {
        let id = self.index.next_id.fetch_add(1, Relaxed);
        let bytes = postcard::to_stdvec(upload)?;
        self.transaction.open_table(UPLOADS)?.insert(id, bytes.as_slice())?;
        self.changes.push(Change::Upload(id, Some(bytes)));
        Ok(id)
    }

    pub fn remove_upload(&mut self, id: Id) -> Result<()> {
        self.transaction.open_table(UPLOADS)?.remove(id)?;
        self.changes.push(Change::Upload(id, None));
        Ok(())
    }

    /// Frees a node's name. The node stays for those who have it open.
    pub fn retire(&mut self, id: Id, node: &Node) -> Result<()> {
        self.remove_name(id, node)?;
        self.set_retired(id, Some(now()))
    }

    /// Removes a node, but neither its children nor its data.
    pub fn remove(&mut self, id: Id) -> Result<()> {
        let node: Option<Node> = self.nodes.remove(id)?.map(|bytes| postcard::from_bytes(bytes.value())).transpose()?;
        if let Some(node) = node {
            self.remove_name(id, &node)?;
            self.weight = self.weight.saturating_sub(node.weight());
        }
        self.changes.push(Change::Node(id, None));
        self.set_retired(id, None)
    }

    fn set_retired(&mut self, id: Id, since: Option<i64>) -> Result<()> {
        match since {
            Some(since) => self.retired.insert(id, since)?,
            None => self.retired.remove(id)?,
        };
        self.changes.push(Change::Retired(id, since));
        Ok(())
    }

    fn add_name(&mut self, id: Id, node: &Node) -> Result<()> {
        self.names.insert((node.parent, node.name.as_bytes()), id)?;
        self.changes.push(Change::Name(node.parent, node.name.clone(), Some(id)));
        Ok(())
    }

    fn remove_name(&mut self, id: Id, node: &Node) -> Result<()> {
        let key = (node.parent, node.name.as_bytes());
        if self.names.get(key)?.is_some_and(|named| named.value() == id) {
            self.names.remove(key)?;
            self.changes.push(Change::Name(node.parent, node.name.clone(), None));
        }
        Ok(())
    }

    /// Sets or removes the record of a file's data. Its ranges must be synced to the disk.
    pub fn set_data(&mut self, id: Id, data: Option<&Data>) -> Result<()> {
        let bytes = data.map(postcard::to_stdvec).transpose()?;
        let old = match &bytes {
            Some(bytes) => self.data.insert(id, bytes.as_slice())?,
            None => self.data.remove(id)?,
        };
        let old: Option<Data> = old.map(|bytes| postcard::from_bytes(bytes.value())).transpose()?;
        self.change_usage(old.as_ref(), u64::saturating_sub)?;
        self.change_usage(data, u64::saturating_add)?;
        self.changes.push(Change::Data(id, bytes));
        Ok(())
    }

    fn change_usage(&mut self, data: Option<&Data>, change: fn(u64, u64) -> u64) -> Result<()> {
        let Some(data) = data else { return Ok(()) };
        let (disk, cached) = self.usage.get(data.place.folder)?.map_or((0, 0), |sums| sums.value());
        let sums = (change(disk, data.disk_bytes), change(cached, data.ranges.bytes()));
        self.usage.insert(data.place.folder, sums)?;
        self.changes.push(Change::Usage(data.place.folder, sums));
        Ok(())
    }

    /// The root nodes of these mounts, each given by its path and identity. Those of all others are retired.
    pub fn set_roots(&mut self, mounts: &[(&str, &str)]) -> Result<Vec<Id>> {
        let mut table = self.transaction.open_table(ROOTS)?;
        for row in
            table.extract_if(.., |mount, _| !mounts.iter().any(|(path, identity)| (*path, *identity) == mount))?
        {
            let (mount, root) = row?;
            let (path, identity) = mount.value();
            self.changes.push(Change::Root(path.into(), identity.into(), None));
            self.set_retired(root.value(), Some(now()))?;
        }
        let mut roots = Vec::new();
        for mount in mounts {
            let known = table.get(mount)?.map(|id| id.value());
            let id = known.unwrap_or_else(|| self.index.next_id.fetch_add(1, Relaxed));
            if known.is_none() {
                let content = Content::Folder { is_listed: false, prunes: 0 };
                let node = Node { parent: id, root: id, name: String::new(), modified: now(), content };
                self.update(id, &node)?;
                table.insert(mount, id)?;
                self.changes.push(Change::Root(mount.0.into(), mount.1.into(), Some(id)));
            }
            roots.push(id);
        }
        Ok(roots)
    }

    /// The inode number of a mount's path, or of a folder above one.
    pub fn mount_path_id(&mut self, path: &str) -> Result<Id> {
        let mut table = self.transaction.open_table(MOUNT_PATHS)?;
        if let Some(id) = table.get(path)? {
            return Ok(id.value());
        }
        let id = self.index.next_id.fetch_add(1, Relaxed);
        table.insert(path, id)?;
        self.changes.push(Change::MountPath(path.into(), id));
        Ok(id)
    }
}
