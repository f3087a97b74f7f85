//! Records in the state. Each appears and disappears by one store, so a kill leaves it whole or absent.
//!
//! Cells of each size have a region of their own. A cell starts with three words: its kind and length (zero if it is
//! free), its sequence number and its key. To change a record, insert the new one and then drop the old one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::memory::{Memory, Span};
use super::{State, Word};

pub(super) const REGION_BYTES: usize = 1 << 32;
/// Cells are from 64 bytes to 256 MiB.
pub(super) const SIZES: usize = 23;
const SMALLEST_CELL: usize = 64;
const CELL_HEADER: usize = 24;
/// A cell of at least this size gives its memory back when it is freed. No page is larger.
const DISCARDED_CELL: usize = 64 << 10;
/// Where the header counts the cells of each size that have ever been used.
const USED_CELLS: usize = 2048;

/// What a record holds, and its key. The numbers are part of the state's format.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A request that awaits its reply, by its id.
    Request = 1,
    /// An entry of the index's journal.
    Journal = 2,
    /// An open file of a read-only file system, by its handle.
    ReadHandle = 3,
    /// A registered passthrough file, by its backing id.
    Backing = 4,
    /// An open file of a writable mount, by its handle.
    WriteHandle = 5,
    /// A file that is being changed, by its inode.
    Draft = 6,
    /// A range that has been staged since that record, by the inode.
    StagedRange = 7,
    /// A part that the store has, by the inode.
    SentPart = 8,
    /// How far a rename is, by its request's id.
    Rename = 9,
    /// The last write that failed.
    WriteFailure = 10,
    /// The entries of an open folder, by its handle.
    OpenFolder = 11,
    /// A folder that the kernel has cached, by its id.
    CachedFolder = 12,
    /// The mounts' paths as the kernel knows them.
    Layout = 13,
    /// A call that belongs to a load, by the folder that got it.
    LoadCall = 14,
}

#[derive(Default)]
pub(super) struct Cells {
    /// The offsets of the free cells of each size.
    free: [Vec<usize>; SIZES],
    /// The offsets of a predecessor's records, by kind, until they are taken.
    inherited: HashMap<u64, Vec<usize>>,
}

/// It is in the state until it is dropped.
pub struct Record {
    state: Arc<State>,
    pub key: u64,
    /// Later records have higher ones.
    pub sequence: u64,
    /// The cell's offset and the content. `None` if the state had no room.
    cell: Option<(usize, Span)>,
}

fn cell_offset(size: usize, position: usize) -> usize {
    (size + 1) * REGION_BYTES + position * (SMALLEST_CELL << size)
}

impl Cells {
    pub fn load(memory: &Memory) -> Self {
        let mut cells = Self::default();
        for size in 0..SIZES {
            for position in 0..memory.word(USED_CELLS + 8 * size).load(Relaxed) as usize {
                let offset = cell_offset(size, position);
                match memory.word(offset).load(Relaxed) >> 32 {
                    0 => cells.free[size].push(offset),
                    kind => cells.inherited.entry(kind).or_default().push(offset),
                }
            }
        }
        cells
    }

    fn allocate(&mut self, memory: &Memory, length: usize) -> Option<usize> {
        let size = (CELL_HEADER + length).div_ceil(SMALLEST_CELL).next_power_of_two().ilog2() as usize;
        self.free.get_mut(size)?.pop().or_else(|| {
            let has_room = |used: &u64| *used as usize <= REGION_BYTES / (SMALLEST_CELL << size);
            let used = memory.word(USED_CELLS + 8 * size);
            let position = used.fetch_update(Relaxed, Relaxed, |used| Some(used + 1).filter(has_room)).ok()?;
            Some(cell_offset(size, position as usize))
        })
    }
}

impl State {
    /// Adds a record of these parts, joined. If there is no room, serving goes on but the session cannot be resumed.
    pub fn insert_bytes(self: &Arc<Self>, kind: Kind, key: u64, parts: &[&[u8]]) -> Record {
        let length = parts.iter().map(|part| part.len()).sum();
        let sequence = self.word(Word::Sequence).fetch_add(1, Relaxed);
        let Some(offset) = self.cells.lock().allocate(&self.memory, length) else {
            if self.word(Word::HasOverflowed).swap(1, Relaxed) == 0 {
                tracing::error!("the session's state is full, so no other process can resume it");
            }
            return Record { state: self.clone(), key, sequence, cell: None };
        };
        let mut content = self.memory.span(offset + CELL_HEADER, length);
        let mut filled = 0;
        for part in parts {
            content.bytes_mut()[filled..filled + part.len()].copy_from_slice(part);
            filled += part.len();
        }
        self.memory.word(offset + 8).store(sequence, Relaxed);
        self.memory.word(offset + 16).store(key, Relaxed);
        self.memory.word(offset).store((kind as u64) << 32 | length as u64, SeqCst);
        Record { state: self.clone(), key, sequence, cell: Some((offset, content)) }
    }

    pub fn insert(self: &Arc<Self>, kind: Kind, key: u64, value: &impl Serialize) -> Record {
        self.insert_bytes(kind, key, &[&postcard::to_stdvec(value).unwrap_or_default()])
    }

    /// The records of a kind that a predecessor has left, oldest first. Only the first call has any.
    pub fn inherit(self: &Arc<Self>, kind: Kind) -> Vec<Record> {
        let offsets = self.cells.lock().inherited.remove(&(kind as u64)).unwrap_or_default();
        let record = |offset: usize| {
            let [head, sequence, key] = [0, 8, 16].map(|word| self.memory.word(offset + word).load(Relaxed));
            let content = self.memory.span(offset + CELL_HEADER, head as u32 as usize);
            Record { state: self.clone(), key, sequence, cell: Some((offset, content)) }
        };
        let mut records: Vec<_> = offsets.into_iter().map(record).collect();
        records.sort_unstable_by_key(|record| record.sequence);
        records
    }

    /// The same, but only the newest record of each key.
    pub fn inherit_latest(self: &Arc<Self>, kind: Kind) -> HashMap<u64, Record> {
        self.inherit(kind).into_iter().map(|record| (record.key, record)).collect()
    }
}

impl Record {
    pub fn bytes(&self) -> &[u8] {
        self.cell.as_ref().map_or(&[], |(_, content)| content.bytes())
    }

    pub fn value<T: DeserializeOwned>(&self) -> Option<T> {
        postcard::from_bytes(self.bytes()).ok()
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let Some((offset, _)) = self.cell.take().filter(|_| !self.state.is_closed()) else { return };
        let size = offset / REGION_BYTES - 1;
        self.state.memory.word(offset).store(0, Release);
        if SMALLEST_CELL << size >= DISCARDED_CELL {
            self.state.memory.discard(offset, SMALLEST_CELL << size);
        }
        self.state.cells.lock().free[size].push(offset);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::state::{MountOptions, new_state};

    #[test]
    fn a_successor_finds_just_the_live_records_and_the_memory_is_reused() {
        let file = std::fs::File::from(new_state().unwrap());
        let options = MountOptions { is_writable: true, has_default_permissions: false };
        let mut random = fastrand::Rng::with_seed(3);
        let mut model: Vec<(u64, Vec<u8>)> = Vec::new();
        for _ in 0..20 {
            let state = State::open(file.try_clone().unwrap().into(), options).unwrap();
            let mut records = state.inherit(Kind::Draft);
            assert!(records.iter().map(|record| (record.key, record.bytes().to_vec())).eq(model.iter().cloned()));
            for _ in 0..200 {
                if records.len() > random.usize(0..30) {
                    let position = random.usize(0..records.len());
                    records.remove(position);
                    model.remove(position);
                } else {
                    let bits = random.u32(0..18);
                    let (key, bytes) = (random.u64(..), vec![random.u8(..); random.usize(0..1 << bits)]);
                    records.push(state.insert_bytes(Kind::Draft, key, &[&bytes]));
                    model.push((key, bytes));
                }
            }
            state.close();
        }
        assert!(file.metadata().unwrap().blocks() * 512 < 4 << 20);
    }
}
