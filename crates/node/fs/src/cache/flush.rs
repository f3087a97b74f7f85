//! Making the cache durable: first the data, then the records that claim it.

use std::fs::File;

use super::Cache;
use crate::error::Result;
use crate::index::Data;

/// With more files than this, their whole disks are synced at once.
const SYNCED_SINGLY: usize = 32;

impl Cache {
    /// Makes all that has been written survive a crash.
    pub fn flush(&self) -> Result<()> {
        let _flushing = self.flushing.lock();
        let mut changed = self.entries.take_changed();
        let is_on = |data: &Option<Data>, position: usize| {
            data.as_ref().is_some_and(|data| data.place.folder as usize == position)
        };
        for (position, folder) in self.folders.iter().enumerate() {
            let files = changed.iter().filter(|(_, _, data)| is_on(data, position)).count();
            if files > SYNCED_SINGLY && folder.sync().is_ok() {
                continue;
            }
            for (_, id, data) in changed.iter_mut().filter(|(_, _, data)| is_on(data, position)) {
                let Some(place) = data.as_ref().map(|data| data.place) else { continue };
                if let Err(error) = File::open(folder.file_path(*id, place.nonce)).and_then(|file| file.sync_data()) {
                    self.remove_damaged(*id, place, &error)?;
                    *data = None;
                }
            }
        }
        if !changed.is_empty() {
            self.index
                .write(|index| changed.iter().try_for_each(|(_, id, data)| index.set_data(*id, data.as_ref())))?;
        }
        drop(changed);
        self.entries.drop_idle();
        self.index.sync()
    }
}
