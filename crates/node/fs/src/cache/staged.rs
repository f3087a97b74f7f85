//! The file that holds a changed file's bytes until the store has them.
//!
//! It counts against the quota, but the index has no record of it: it is never evicted, and a start removes it unless
//! the session has its draft.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::FallocateFlags;

use super::entries::Shared;
use super::io::FILE_OVERHEAD;
use super::{Cache, Folder};
use crate::error::{Error, Result};
use crate::index::{Data, Id, Place, is_full};
use crate::ranges::{Ranges, length};

/// The file's length runs ahead of the writes, since XFS allocates more than is asked for at a file's end.
const LENGTH_STEP: u64 = 1 << 30;

pub struct Staged {
    cache: Arc<Cache>,
    entry: Shared,
    id: Id,
    place: Place,
    file: File,
    length: u64,
    ranges: Ranges,
    /// The disk's blocks that those ranges touch.
    blocks: Ranges,
    /// What is counted against the quota. `None` once the cache has taken the file.
    disk_bytes: Option<u64>,
}

impl Cache {
    /// Starts staging a file, with what is cached of it if `keeps_cached`. Meanwhile the cache holds nothing of it.
    pub fn stage(self: &Arc<Self>, id: Id, keeps_cached: bool) -> Result<Staged> {
        self.verify(id)?;
        let shared = self.entries.get(id)?;
        let mut entry = shared.lock();
        if !keeps_cached || entry.writers > 0 || entry.pins > 0 {
            self.remove(&shared, &mut entry);
        }
        let position = entry.data.as_ref().map_or_else(|| self.roomiest(), |data| data.place.folder as usize);
        let (folder, place) = (&self.folders[position], Place { folder: position as u32, nonce: fastrand::u64(..) });
        let path = folder.file_path(id, place.nonce);
        self.protect_staged(id, place);
        let created = match &entry.data {
            // The old record must name no file before a byte changes, even after a power cut.
            Some(data) => fs::rename(folder.file_path(id, data.place.nonce), &path)
                .and_then(|()| File::open(path.parent().unwrap_or(&path))?.sync_all()),
            None => folder.create_file(id, place.nonce, 0),
        };
        let file = created.and_then(|()| File::options().read(true).write(true).open(&path)).map_err(|error| {
            folder.remove_file(id, place.nonce);
            self.disk_error(position, &error)
        })?;
        let data = entry.data.take().unwrap_or_else(|| {
            folder.used.fetch_add(FILE_OVERHEAD, Relaxed);
            Data { place, size: 0, disk_bytes: FILE_OVERHEAD, ranges: Ranges::default() }
        });
        self.metrics.cached_bytes.dec_by(data.ranges.bytes() as i64);
        self.entries.mark_changed(&shared, &mut entry);
        entry.stagings += 1;
        drop(entry);
        let blocks = blocks_of(&data.ranges, folder);
        let length = data.size;
        let ranges = data.ranges;
        let disk_bytes = Some(data.disk_bytes);
        Ok(Staged { cache: self.clone(), entry: shared, id, place, file, length, ranges, blocks, disk_bytes })
    }

    /// A predecessor's staged file, unless it is missing or has been cut. Call it before the recovery.
    pub fn restore_staged(self: &Arc<Self>, id: Id, place: Place, ranges: Ranges) -> Option<Staged> {
        let folder = self.folders.get(place.folder as usize)?;
        let file = File::options().read(true).write(true).open(folder.file_path(id, place.nonce)).ok()?;
        let length = file.metadata().ok()?.len();
        if ranges.iter().any(|range| range.end > length) {
            return None;
        }
        self.protect_staged(id, place);
        let shared = self.entries.get(id).ok()?;
        let mut entry = shared.lock();
        self.forget_record(&mut entry);
        self.entries.mark_changed(&shared, &mut entry);
        entry.stagings += 1;
        drop(entry);
        let blocks = blocks_of(&ranges, folder);
        let disk_bytes = folder.space_of(blocks.bytes()) + FILE_OVERHEAD;
        folder.used.fetch_add(disk_bytes, Relaxed);
        let disk_bytes = Some(disk_bytes);
        Some(Staged { cache: self.clone(), entry: shared, id, place, file, length, ranges, blocks, disk_bytes })
    }

    fn disk_error(&self, position: usize, error: &io::Error) -> Error {
        let message = format!("cannot use {}: {error}", self.disk_name(position));
        if is_full(error) { Error::NoRoom(message) } else { Error::Other(message) }
    }
}

/// The disk's blocks that the ranges touch.
fn blocks_of(ranges: &Ranges, folder: &Folder) -> Ranges {
    let mut blocks = Ranges::default();
    for range in ranges.iter() {
        blocks.insert(range.start / folder.block_size..range.end.div_ceil(folder.block_size));
    }
    blocks
}

impl Staged {
    pub fn place(&self) -> Place {
        self.place
    }

    /// What it holds.
    pub fn ranges(&self) -> &Ranges {
        &self.ranges
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(buffer, offset).map_err(|error| self.error(&error))
    }

    /// Returns whether there was room, after evicting what the cache can.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<bool> {
        let position = self.place.folder as usize;
        let block_size = self.folder().block_size;
        let range = offset..offset + bytes.len() as u64;
        let blocks = range.start / block_size..range.end.div_ceil(block_size);
        let needed = self.folder().space_of(self.blocks.gaps(&blocks).iter().map(length).sum());
        while needed > 0 && !self.cache.reserve(position, needed) {
            if !self.cache.evict_any(Some(self.place.folder), &|_| true)? {
                return Ok(false);
            }
        }
        self.disk_bytes = self.disk_bytes.map(|bytes| bytes + needed);
        self.blocks.insert(blocks);
        let requested = self.length.max(range.end.next_multiple_of(LENGTH_STEP));
        let written = self.set_length(requested).and_then(|()| self.file.write_all_at(bytes, offset));
        self.cache.writing.fetch_sub(needed, Relaxed);
        written.map_err(|error| self.error(&error))?;
        self.ranges.insert(range);
        Ok(true)
    }

    /// Drops all from `size` on.
    pub fn truncate(&mut self, size: u64) -> Result<()> {
        self.set_length(self.length.min(size)).map_err(|error| self.error(&error))?;
        self.ranges.remove(&(size..u64::MAX));
        self.release(size.div_ceil(self.folder().block_size)..u64::MAX);
        Ok(())
    }

    /// Whether it holds a whole block within a range.
    pub fn can_discard(&self, range: &Range<u64>) -> bool {
        let block_size = self.folder().block_size;
        self.blocks.within(&(range.start.div_ceil(block_size)..range.end / block_size)).next().is_some()
    }

    /// Drops the whole blocks within a range, and returns whether that freed any.
    pub fn discard(&mut self, range: &Range<u64>) -> bool {
        let block_size = self.folder().block_size;
        let blocks = range.start.div_ceil(block_size)..range.end / block_size;
        let bytes = blocks.start * block_size..blocks.end * block_size;
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if !self.can_discard(range) || rustix::fs::fallocate(&self.file, flags, bytes.start, length(&bytes)).is_err() {
            return false;
        }
        self.ranges.remove(&bytes);
        self.release(blocks);
        true
    }

    /// Hands it to the cache, as the data of the version that the file's node has now.
    pub fn into_cached(mut self, size: u64) {
        if self.ranges.is_empty() || self.set_length(size).is_err() {
            return;
        }
        let mut entry = self.entry.lock();
        self.cache.metrics.cached_bytes.inc_by(self.ranges.bytes() as i64);
        let ranges = std::mem::take(&mut self.ranges);
        let disk_bytes = self.disk_bytes.take().unwrap_or(0);
        entry.data = Some(Data { place: self.place, size, disk_bytes, ranges });
        self.cache.entries.mark_changed(&self.entry, &mut entry);
        self.cache.promote(self.id);
    }

    /// Fails if somebody has cut the file, since growing it again would turn the lost bytes into zeros.
    fn set_length(&mut self, length: u64) -> io::Result<()> {
        if self.file.metadata()?.len() != self.length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if length != self.length {
            self.file.set_len(length)?;
            self.length = length;
        }
        Ok(())
    }

    fn release(&mut self, blocks: Range<u64>) {
        let count = self.blocks.remove(&blocks);
        let bytes = self.folder().space_of(count).min(self.disk_bytes.unwrap_or(0));
        self.disk_bytes = self.disk_bytes.map(|counted| counted - bytes);
        self.cache.release(self.place.folder, bytes);
    }

    fn folder(&self) -> &Folder {
        &self.cache.folders[self.place.folder as usize]
    }

    fn error(&self, error: &io::Error) -> Error {
        self.cache.disk_error(self.place.folder as usize, error)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(bytes) = self.disk_bytes.filter(|_| !self.cache.state.is_closed()) {
            self.folder().remove_file(self.id, self.place.nonce);
            self.file.set_len(0).ok();
            self.cache.release(self.place.folder, bytes);
        }
        self.entry.lock().stagings -= 1;
    }
}
