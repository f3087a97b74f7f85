//! The index's changes since its last sync, in the session's state, so that a successor knows the kernel's ids.
//!
//! Each sync stores a random checkpoint in the index and in the journal. A successor applies what follows the
//! checkpoint of the index that it finds. An index whose checkpoint the journal lacks is not this session's.

use std::collections::VecDeque;
use std::sync::Arc;

use redb::{ReadableTable, WriteTransaction};
use serde::{Deserialize, Serialize};

use super::records::{
    CHECKPOINT, COUNTERS, DATA, MOUNT_PATHS, NAMES, NODES, RETIRED, ROOTS, STARTS, UPLOADS, USAGE, WEIGHT,
};
use super::{Content, Id, Node};
use crate::error::Result;
use crate::state::{Kind, Record, State};

/// The checkpoint of an empty index.
pub(super) const EMPTY: u64 = 0;

/// The new value of one row, or `None` if it is removed. Applying a run of changes twice does no harm.
#[derive(Serialize, Deserialize)]
pub(super) enum Change {
    Node(Id, Option<Vec<u8>>),
    Name(Id, String, Option<Id>),
    Retired(Id, Option<i64>),
    Root(String, String, Option<Id>),
    MountPath(String, Id),
    Upload(Id, Option<Vec<u8>>),
    Data(Id, Option<Vec<u8>>),
    Usage(u32, (u64, u64)),
    Weight(u64),
    /// Some nodes that the kernel holds are left out.
    Incomplete,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Entry {
    Checkpoint(u64),
    Transaction(Vec<Change>),
    /// Rows that the index has already, for one that is rebuilt.
    Export(Vec<Change>),
}

pub(super) struct Journal {
    state: Arc<State>,
    records: VecDeque<Record>,
    pub bytes: u64,
    /// It holds an export, so nothing is removed from it.
    pub is_kept: bool,
}

impl Journal {
    pub fn inherit(state: &Arc<State>) -> Self {
        let records: VecDeque<_> = state.inherit(Kind::Journal).into();
        let bytes = records.iter().map(weight).sum();
        Self { state: state.clone(), records, bytes, is_kept: false }
    }

    /// Returns the entry's sequence number.
    pub fn push(&mut self, entry: &Entry) -> u64 {
        let record = self.state.insert(Kind::Journal, matches!(entry, Entry::Checkpoint(_)).into(), entry);
        let sequence = record.sequence;
        self.bytes += weight(&record);
        self.records.push_back(record);
        sequence
    }

    /// Removes the entries before a sequence number, oldest first, so that a kill leaves no gap.
    pub fn remove_before(&mut self, sequence: u64) {
        while !self.is_kept && self.records.front().is_some_and(|record| record.sequence < sequence) {
            self.bytes -= self.records.pop_front().map_or(0, |record| weight(&record));
        }
    }

    fn position(&self, checkpoint: u64) -> Option<usize> {
        let is_it = |record: &Record| matches!(record.value(), Some(Entry::Checkpoint(found)) if found == checkpoint);
        self.records.iter().rposition(|record| record.key == 1 && is_it(record))
    }

    pub fn has(&self, checkpoint: u64) -> bool {
        self.position(checkpoint).is_some()
    }

    /// Applies all that follows a checkpoint. Returns whether the index then has every node that the kernel holds.
    pub fn replay(&self, checkpoint: u64, transaction: &WriteTransaction) -> Result<bool> {
        let Some(position) = self.position(checkpoint) else { return Ok(false) };
        let mut is_complete = true;
        for record in self.records.range(position..) {
            match record.value() {
                Some(Entry::Transaction(changes)) => is_complete &= apply(changes, checkpoint == EMPTY, transaction)?,
                Some(Entry::Export(changes)) if checkpoint == EMPTY => {
                    is_complete &= apply(changes, true, transaction)?
                }
                Some(Entry::Checkpoint(_) | Entry::Export(_)) => {}
                None => is_complete = false,
            }
        }
        if checkpoint == EMPTY {
            let mut weight = 0;
            for row in transaction.open_table(NODES)?.iter()? {
                weight += postcard::from_bytes::<Node>(row?.1.value())?.weight();
            }
            transaction.open_table(COUNTERS)?.insert(WEIGHT, weight)?;
        }
        Ok(is_complete)
    }
}

/// A start that fails leaves the journal to the next one.
impl Drop for Journal {
    fn drop(&mut self) {
        std::mem::forget(std::mem::take(&mut self.records));
    }
}

/// About the memory that a record takes.
fn weight(record: &Record) -> u64 {
    (record.bytes().len() as u64 + 24).next_power_of_two() + 64
}

/// An index that the last release wrote has none, and is told from an empty one by its starts.
pub(super) fn checkpoint_of(transaction: &WriteTransaction) -> Result<u64> {
    let counters = transaction.open_table(COUNTERS)?;
    let found = counters.get(CHECKPOINT)?.or(counters.get(STARTS)?);
    Ok(found.map_or(EMPTY, |checkpoint| checkpoint.value()))
}

/// An index that is rebuilt from nothing has only some names of each folder, and no data.
fn apply(changes: Vec<Change>, is_rebuilding: bool, transaction: &WriteTransaction) -> Result<bool> {
    macro_rules! set {
        ($table:expr, $key:expr, $value:expr) => {
            match $value {
                Some(value) => drop($table.insert($key, value)?),
                None => drop($table.remove($key)?),
            }
        };
    }
    let mut nodes = transaction.open_table(NODES)?;
    let mut names = transaction.open_table(NAMES)?;
    let mut data = transaction.open_table(DATA)?;
    let mut is_complete = true;
    for change in changes {
        match change {
            Change::Node(id, Some(node)) if is_rebuilding => {
                let mut node: Node = postcard::from_bytes(&node)?;
                if let Content::Folder { is_listed, .. } = &mut node.content {
                    *is_listed = false;
                }
                nodes.insert(id, postcard::to_stdvec(&node)?.as_slice())?;
            }
            Change::Data(..) | Change::Usage(..) if is_rebuilding => {}
            Change::Node(id, node) => set!(nodes, id, node.as_deref()),
            Change::Name(folder, name, id) => set!(names, (folder, name.as_bytes()), id),
            Change::Retired(id, since) => set!(transaction.open_table(RETIRED)?, id, since),
            Change::Root(path, identity, id) => set!(transaction.open_table(ROOTS)?, (&*path, &*identity), id),
            Change::MountPath(path, id) => drop(transaction.open_table(MOUNT_PATHS)?.insert(&*path, id)?),
            Change::Upload(id, upload) => set!(transaction.open_table(UPLOADS)?, id, upload.as_deref()),
            Change::Data(id, record) => set!(data, id, record.as_deref()),
            Change::Usage(folder, sums) => drop(transaction.open_table(USAGE)?.insert(folder, sums)?),
            Change::Weight(weight) => drop(transaction.open_table(COUNTERS)?.insert(WEIGHT, weight)?),
            Change::Incomplete => is_complete = false,
        }
    }
    Ok(is_complete)
}
