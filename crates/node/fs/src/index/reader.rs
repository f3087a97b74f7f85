//! Queries of the index.

use std::ops::Bound;

use redb::{ReadTransaction, ReadableTable, TableDefinition};
use serde::de::DeserializeOwned;

use super::records::{DATA, Data, Id, NAMES, NODES, Node, RETIRED, UPLOADS, USAGE, UploadRecord};
use crate::error::{Error, Result};

/// One state of the index.
pub struct Reader(ReadTransaction);

impl Reader {
    pub(super) fn new(transaction: ReadTransaction) -> Self {
        Self(transaction)
    }

    /// A node that has been removed is [`Error::Stale`].
    pub fn node(&self, id: Id) -> Result<Node> {
        get(&self.0.open_table(NODES)?, id)?.ok_or(Error::Stale)
    }

    pub fn child(&self, folder: Id, name: &str) -> Result<Option<(Id, Node)>> {
        child(&self.0.open_table(NAMES)?, &self.0.open_table(NODES)?, folder, name)
    }

    /// The first `limit` entries of a folder whose names sort after `after`.
    pub fn children(&self, folder: Id, after: &str, limit: usize) -> Result<Vec<(Id, Node)>> {
        let nodes = self.0.open_table(NODES)?;
        let ids = child_ids(&self.0.open_table(NAMES)?, folder, after, limit)?;
        ids.into_iter().map(|id| Ok((id, get(&nodes, id)?.ok_or(Error::Stale)?))).collect()
    }

    pub fn child_ids(&self, folder: Id) -> Result<Vec<Id>> {
        child_ids(&self.0.open_table(NAMES)?, folder, "", usize::MAX)
    }

    pub fn uploads(&self) -> Result<Vec<(Id, UploadRecord)>> {
        self.page(UPLOADS, 0, usize::MAX)
    }

    /// The path of a node within its source.
    pub fn path(&self, node: &Node) -> Result<String> {
        let mut names = vec![node.name.clone()];
        let mut parent = node.parent;
        while parent != node.root {
            let folder = self.node(parent)?;
            if folder.parent == parent {
                // It was retired before a rename took its folder to another mount.
                return Err(Error::Stale);
            }
            parent = folder.parent;
            names.push(folder.name);
        }
        names.reverse();
        Ok(names.join("/"))
    }

    pub fn data(&self, id: Id) -> Result<Option<Data>> {
        get(&self.0.open_table(DATA)?, id)
    }

    /// The first `limit` nodes with an id over `after`.
    pub fn nodes_after(&self, after: Id, limit: usize) -> Result<Vec<(Id, Node)>> {
        self.page(NODES, after, limit)
    }

    /// The first `limit` records of data with an id over `after`.
    pub fn data_after(&self, after: Id, limit: usize) -> Result<Vec<(Id, Data)>> {
        self.page(DATA, after, limit)
    }

    /// The first `limit` retired nodes with an id over `after`, each with the time of its retirement.
    pub fn retired_after(&self, after: Id, limit: usize) -> Result<Vec<(Id, i64)>> {
        let table = self.0.open_table(RETIRED)?;
        let rows = table.range(after + 1..)?.take(limit);
        rows.map(|row| Ok(row.map(|(id, since)| (id.value(), since.value()))?)).collect()
    }

    /// Each cache folder's position, disk space and cached bytes.
    pub fn usage(&self) -> Result<Vec<(u32, (u64, u64))>> {
        let table = self.0.open_table(USAGE)?;
        let rows = table.iter()?;
        rows.map(|row| Ok(row.map(|(folder, sums)| (folder.value(), sums.value()))?)).collect()
    }

    fn page<T: DeserializeOwned>(
        &self,
        table: TableDefinition<Id, &'static [u8]>,
        after: Id,
        limit: usize,
    ) -> Result<Vec<(Id, T)>> {
        let table = self.0.open_table(table)?;
        let rows = table.range(after + 1..)?.take(limit);
        rows.map(|row| {
            let (id, bytes) = row?;
            Ok((id.value(), postcard::from_bytes(bytes.value())?))
        })
        .collect()
    }
}

pub(super) fn get<T: DeserializeOwned>(table: &impl ReadableTable<Id, &'static [u8]>, id: Id) -> Result<Option<T>> {
    Ok(table.get(id)?.map(|bytes| postcard::from_bytes(bytes.value())).transpose()?)
}

pub(super) fn child(
    names: &impl ReadableTable<(Id, &'static [u8]), Id>,
    nodes: &impl ReadableTable<Id, &'static [u8]>,
    folder: Id,
    name: &str,
) -> Result<Option<(Id, Node)>> {
    let Some(id) = names.get((folder, name.as_bytes()))?.map(|id| id.value()) else { return Ok(None) };
    Ok(get(nodes, id)?.map(|node| (id, node)))
}

pub(super) fn child_ids(
    names: &impl ReadableTable<(Id, &'static [u8]), Id>,
    folder: Id,
    after: &str,
    limit: usize,
) -> Result<Vec<Id>> {
    let bounds = (Bound::Excluded((folder, after.as_bytes())), Bound::Excluded((folder + 1, &[][..])));
    names.range(bounds)?.take(limit).map(|row| Ok(row?.1.value())).collect()
}
