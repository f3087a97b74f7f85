//! Reading and writing the cache's files.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use forebay_fs_api::store::Object;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::buffer::{ALIGNMENT, Buffer};
use super::entries::{Entry, Shared};
use super::{Admission, Cache};
use crate::error::Result;
use crate::index::{Data, Id, Place};
use crate::ranges::{Ranges, length};

/// What a file's name and inode take on the disk.
pub(super) const FILE_OVERHEAD: u64 = 512;

/// Keeps a complete file from eviction, and its disk space counted, while the kernel reads it.
pub struct Pin {
    cache: Arc<Cache>,
    entry: Shared,
    pub place: Place,
    pub size: u64,
}

impl Cache {
    /// Reads a range up to the end of the file, if all of that is cached.
    pub fn read<'a>(&self, id: Id, range: Range<u64>, buffer: &'a mut Buffer) -> Result<Option<&'a [u8]>> {
        let found = self.inspect(id, |data| {
            let data = data?;
            let range = range.start..range.end.min(data.size);
            data.ranges.contains(&range).then(|| (data.place, range, data.is_complete()))
        })?;
        let Some((place, range, is_complete)) = found else { return Ok(None) };
        let start = range.start / ALIGNMENT as u64 * ALIGNMENT as u64;
        let requested = (range.start - start) as usize..(range.end.max(range.start) - start) as usize;
        let buffer = buffer.aligned(requested.end.next_multiple_of(ALIGNMENT));
        let read =
            |buffer: &mut [u8], flags| read_at_least(&self.open(id, place, flags)?, buffer, start, requested.end);
        // The kernel caches the reply, so the file's own pages would be in memory twice. But a file that is still being
        // fetched has them there already.
        let mut result = read(buffer, if is_complete { OFlags::DIRECT } else { OFlags::empty() });
        if result.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::INVAL)) {
            result = read(buffer, OFlags::empty());
        }
        match result {
            // A writer has taken the file meanwhile.
            Ok(()) if self.is_writable && !self.inspect(id, |data| data.is_some_and(|data| data.place == place))? => {
                Ok(None)
            }
            Ok(()) => Ok(Some(&buffer[requested])),
            Err(error) => self.remove_damaged(id, place, &error).map(|()| None),
        }
    }

    /// Records that a reader got bytes that were cached before it asked.
    pub fn count_hit(&self, id: Id, bytes: u64) {
        if bytes > 0 {
            self.policy.hit(id, bytes);
            self.metrics.hit_bytes.inc_by(bytes);
        }
    }

    /// Drops a file's data if its file on the disk is missing or has the wrong size.
    pub fn verify(&self, id: Id) -> Result<()> {
        match self.inspect(id, |data| data.map(|data| (data.place, data.size)))? {
            Some((place, size)) => self.open_checked(id, place, size, OFlags::empty()).map(drop),
            None => Ok(()),
        }
    }

    /// Opens and pins a complete file, unless pins hold half of the cache.
    pub fn pin(self: &Arc<Self>, id: Id) -> Result<Option<(Pin, File)>> {
        if !self.inspect(id, |data| data.is_some_and(Data::is_complete))? {
            return Ok(None);
        }
        let shared = self.entries.get(id)?;
        let mut entry = shared.lock();
        let Some(data) = entry.data.as_ref().filter(|data| data.is_complete()) else { return Ok(None) };
        let place = data.place;
        let size = data.size;
        if self.pinned.load(Relaxed) > self.capacity() / 2 {
            return Ok(None);
        }
        self.pinned.fetch_add(size, Relaxed);
        entry.pins += 1;
        drop(entry);
        let pin = Pin { cache: self.clone(), entry: shared, place, size };
        Ok(self.open_checked(id, place, size, OFlags::empty())?.map(|file| (pin, file)))
    }

    /// Whether a pin may outlast its file's last close. A writer would have to fetch a pinned file again.
    pub fn can_spare_pins(&self) -> bool {
        !self.is_writable && self.pinned.load(Relaxed) <= self.capacity() / 4
    }

    /// Pins a complete file that the kernel reads since a predecessor's time. Call it before the recovery.
    pub fn restore_pin(self: &Arc<Self>, id: Id, place: Place, size: u64) -> Result<Pin> {
        let shared = self.entries.get(id)?;
        let mut entry = shared.lock();
        let is_recorded = entry.data.as_ref().is_some_and(|data| data.place == place && data.is_complete());
        if !is_recorded && let Some(folder) = self.folders.get(place.folder as usize) {
            let disk_bytes = folder.space_of(size.div_ceil(folder.block_size)) + FILE_OVERHEAD;
            folder.used.fetch_add(disk_bytes, Relaxed);
            if folder.file_path(id, place.nonce).exists() {
                // It was completed after the last flush.
                self.forget_record(&mut entry);
                let mut ranges = Ranges::default();
                self.metrics.cached_bytes.inc_by(ranges.insert(0..size) as i64);
                entry.data = Some(Data { place, size, disk_bytes, ranges });
                self.entries.mark_changed(&shared, &mut entry);
            } else {
                entry.unlinked.push((place.folder, disk_bytes));
            }
        }
        self.pinned.fetch_add(size, Relaxed);
        entry.pins += 1;
        drop(entry);
        Ok(Pin { cache: self.clone(), entry: shared, place, size })
    }

    /// Drops a record that is older than the disk. The recovery removes its file, if that has no other.
    pub(super) fn forget_record(&self, entry: &mut Entry) {
        if let Some(data) = entry.data.take() {
            self.release(data.place.folder, data.disk_bytes);
            self.metrics.cached_bytes.dec_by(data.ranges.bytes() as i64);
        }
    }

    /// Writes fetched bytes of a file's version, and returns whether they are cached now.
    pub fn write(&self, id: Id, object: &Object, offset: u64, bytes: &[u8], admission: &Admission) -> Result<bool> {
        let range = offset..offset + bytes.len() as u64;
        let shared = self.entries.get(id)?;
        let Some((place, reserved)) = self.admit(&shared, object, &range, admission)? else { return Ok(false) };
        // Writing past the end of a file that was cut short would hide the cut.
        let file = self.open_checked(id, place, object.size, OFlags::WRONLY);
        let written = file.map(|file| file.map(|file| file.write_all_at(bytes, offset)));
        self.writing.fetch_sub(reserved, Relaxed);
        let mut entry = shared.lock();
        entry.writers -= 1;
        let Some(data) = entry.data.as_mut().filter(|data| data.place == place) else {
            self.release(place.folder, reserved);
            return Ok(false);
        };
        // A failed write may have taken space too.
        data.disk_bytes += reserved;
        let is_written = matches!(written, Ok(Some(Ok(()))));
        if is_written {
            self.metrics.cached_bytes.inc_by(data.ranges.insert(range) as i64);
            self.policy.touch(id);
        }
        self.entries.mark_changed(&shared, &mut entry);
        if let Some(Err(error)) = written? {
            self.record_failure(format!("cannot write to {}: {error}", self.disk_name(place.folder as usize)));
        }
        Ok(is_written)
    }

    /// Whether a node still has this version.
    pub fn is_current(&self, id: Id, object: &Object) -> bool {
        let current = || self.index.read(|index| index.node(id)).ok().and_then(|node| node.object());
        !self.is_writable || current().is_some_and(|current| current.is_same_version(object))
    }

    /// Makes room for a range, and makes its file if need be. Returns the file and the bytes reserved.
    fn admit(
        &self,
        shared: &Shared,
        object: &Object,
        range: &Range<u64>,
        admission: &Admission,
    ) -> Result<Option<(Place, u64)>> {
        let mut entry = shared.lock();
        let id = entry.id;
        let size = object.size;
        let newcomer = self.policy.miss(id, range, entry.newcomer);
        entry.newcomer = Some(newcomer);
        loop {
            if !self.is_recovered.initialized() || entry.stagings > 0 || !self.is_current(id, object) {
                return Ok(None);
            }
            let existing = entry.data.as_ref().map(|data| data.place);
            let position = existing.map_or_else(|| self.roomiest(), |place| place.folder as usize);
            let folder = &self.folders[position];
            let blocks = range.start / folder.block_size..range.end.div_ceil(folder.block_size);
            let bytes = folder.space_of(length(&blocks)) + if existing.is_none() { FILE_OVERHEAD } else { 0 };
            if self.reserve(position, bytes) {
                let place = existing.unwrap_or_else(|| Place { folder: position as u32, nonce: fastrand::u64(..) });
                if existing.is_none() {
                    if let Err(error) = folder.create_file(id, place.nonce, size) {
                        self.writing.fetch_sub(bytes, Relaxed);
                        self.release(place.folder, bytes);
                        self.record_failure(format!("cannot write to {}: {error}", self.disk_name(position)));
                        return Ok(None);
                    }
                    entry.data = Some(Data { place, size, disk_bytes: 0, ranges: Ranges::default() });
                }
                entry.writers += 1;
                return Ok(Some((place, bytes)));
            }
            drop(entry);
            if !self.evict_for(id, existing.map(|place| place.folder), admission, newcomer)? {
                return Ok(None);
            }
            entry = shared.lock();
        }
    }

    fn open(&self, id: Id, place: Place, flags: OFlags) -> io::Result<File> {
        let folder = self.folders.get(place.folder as usize).ok_or(io::ErrorKind::NotFound)?;
        let is_for_writing = flags.contains(OFlags::WRONLY);
        let path = folder.file_path(id, place.nonce);
        let open = |flags: OFlags| {
            let flags = (flags | OFlags::NOFOLLOW).bits() as i32;
            File::options().read(!is_for_writing).write(is_for_writing).custom_flags(flags).open(&path)
        };
        match open(flags | OFlags::NOATIME) {
            // Only a file's owner may ask for that.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::PERM) => open(flags),
            result => result,
        }
    }

    /// `None` if the file is damaged, which removes it.
    fn open_checked(&self, id: Id, place: Place, size: u64, flags: OFlags) -> Result<Option<File>> {
        let checked = self.open(id, place, flags).and_then(|file| match file.metadata()?.len() {
            length if length == size => Ok(file),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        });
        checked.map(Some).or_else(|error| self.remove_damaged(id, place, &error).map(|()| None))
    }
}

impl Pin {
    /// Whether the pinned file is still the cached one, and whole.
    pub fn is_intact(&self) -> Result<bool> {
        let id = self.entry.lock().id;
        Ok(self.cache.open_checked(id, self.place, self.size, OFlags::empty())?.is_some())
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.cache.pinned.fetch_sub(self.size, Relaxed);
        let mut entry = self.entry.lock();
        entry.pins -= 1;
        if entry.pins == 0 {
            for (folder, bytes) in std::mem::take(&mut entry.unlinked) {
                self.cache.release(folder, bytes);
            }
        }
    }
}

fn read_at_least(file: &File, buffer: &mut [u8], offset: u64, least: usize) -> io::Result<()> {
    let mut done = 0;
    while done < least {
        match file.read_at(&mut buffer[done..], offset + done as u64) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => done += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
