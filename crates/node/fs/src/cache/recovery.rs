//! Bringing the index and the disk into agreement after a start.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::Relaxed;

use super::Cache;
use crate::error::Result;
use crate::index::{Data, Id, Place};

impl Cache {
    /// Removes files with no record and records with no file, and counts what was written but not recorded.
    ///
    /// Cached data is served meanwhile.
    pub fn recover(&self) -> Result<()> {
        let mut present = Vec::new();
        for (position, folder) in self.folders.iter().enumerate() {
            for (id, nonce) in folder.files() {
                let place = Place { folder: position as u32, nonce };
                let is_staged = self.staged_files.lock().contains(&(id, nonce));
                if is_staged || self.inspect(id, |data| data.is_some_and(|data| data.place == place))? {
                    present.push(id);
                } else {
                    folder.remove_file(id, nonce);
                }
            }
        }
        present.sort_unstable();
        self.for_each_file(&mut |id| match present.binary_search(&id) {
            Ok(_) if self.inspect(id, |data| data.is_none_or(Data::is_complete))? => Ok(()),
            Ok(_) => self.count_unrecorded(id),
            Err(_) if self.is_staged(id)? => Ok(()),
            Err(_) => self.evict(id).map(drop),
        })?;
        self.is_recovered.set(()).ok();
        *self.staged_files.lock() = Default::default();
        Ok(())
    }

    /// Keeps the recovery from removing a staged file. Call it before the file is made.
    pub(super) fn protect_staged(&self, id: Id, place: Place) {
        if !self.is_recovered.initialized() {
            self.staged_files.lock().insert((id, place.nonce));
        }
    }

    /// Whether a file's data was staged since the start, and so may be newer than the scan of the disk.
    fn is_staged(&self, id: Id) -> Result<bool> {
        let nonce = self.inspect(id, |data| data.map(|data| data.place.nonce))?;
        Ok(nonce.is_some_and(|nonce| self.staged_files.lock().contains(&(id, nonce))))
    }

    fn count_unrecorded(&self, id: Id) -> Result<()> {
        let shared = self.entries.get(id)?;
        let mut entry = shared.lock();
        let Some(data) = &mut entry.data else { return Ok(()) };
        let Some(folder) = self.folders.get(data.place.folder as usize) else { return Ok(()) };
        let on_disk = folder.file_path(id, data.place.nonce).metadata().map_or(0, |metadata| metadata.blocks() * 512);
        if on_disk > data.disk_bytes {
            folder.used.fetch_add(on_disk - data.disk_bytes, Relaxed);
            data.disk_bytes = on_disk;
            self.entries.mark_changed(&shared, &mut entry);
        }
        Ok(())
    }
}
