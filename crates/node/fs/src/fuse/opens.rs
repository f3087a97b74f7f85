//! Opening files, by one of the kernel's two fast paths.
//!
//! With passthrough the kernel reads a cached file by itself, but each open and close costs a request. Once an open has
//! been answered with `ENOSYS`, none costs one, but there is no passthrough on that mount any more. So large files want
//! the first, and small ones the second.
//!
//! A file's handle is the id of the request that opened it, so a replayed open or release counts once.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use forebay_fs_api::settings::Passthrough;
use parking_lot::Mutex;
use rustix::io::Errno;

use super::backing::{Backing, Backings};
use crate::cache::Pin;
use crate::error::{Error, Result};
use crate::index::Id;
use crate::kernel::abi::{FOPEN_KEEP_CACHE, FOPEN_PASSTHROUGH, OpenOut};
use crate::read::Reader;
use crate::state::{Kind, Record, Word};
use crate::tree::{Attributes, Tree};

/// Files count as small if their mean size is under this.
const SMALL_BYTES: u64 = 1 << 20;
/// The choice cannot be undone, so it waits until opens are seen to matter.
const OPENS_BEFORE_CHOICE: u64 = 64;

pub struct Opens {
    tree: Arc<Tree>,
    reader: Arc<Reader>,
    pub backings: Backings,
    wish: Passthrough,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// The kernel refuses to mix passthrough and ordinary opens on one inode.
    files: HashMap<Id, OpenFile>,
    /// Those with passthrough.
    backed: usize,
}

struct OpenFile {
    /// Each record has the inode and its backing id.
    handles: HashMap<u64, Record>,
    /// All passthrough opens of an inode share one.
    backing: Option<Backing>,
}

impl Opens {
    /// It starts with the files that were open in a predecessor.
    pub fn new(tree: Arc<Tree>, reader: Arc<Reader>, wish: Passthrough) -> Self {
        let mut table = Table::default();
        let mut registered = tree.state.inherit_latest(Kind::Backing);
        for record in tree.state.inherit(Kind::ReadHandle) {
            let Some((id, backing_id)) = record.value::<(Id, u64)>() else { continue };
            let file = table.files.entry(id).or_insert_with(|| {
                let backing = registered.remove(&backing_id).and_then(|record| Backing::restore(record, &tree.cache));
                table.backed += usize::from(backing.is_some());
                OpenFile { handles: HashMap::new(), backing }
            });
            file.handles.insert(record.key, record);
        }
        let backings = Backings::new(tree.state.clone());
        registered.into_values().for_each(|record| backings.close_later(record));
        let opens = Self { tree, reader, backings, wish, table: Mutex::new(table) };
        if opens.is_passthrough_on() {
            let is_on = wish != Passthrough::Off;
            opens.set_passthrough(is_on, if is_on { "the session has it" } else { "the settings say so" });
        }
        opens
    }

    fn is_passthrough_on(&self) -> bool {
        self.tree.state.get(Word::IsPassthroughOn) != 0
    }

    pub fn set_passthrough(&self, is_on: bool, cause: &str) {
        self.tree.state.set(Word::IsPassthroughOn, is_on.into());
        self.tree.metrics.passthrough.set(is_on.into());
        tracing::info!("passthrough is {}: {cause}", if is_on { "on" } else { "off" });
    }

    pub fn record_reported(&self, attributes: &Attributes) {
        if let Some(size) = attributes.size {
            self.tree.state.word(Word::ReportedFiles).fetch_add(1, Relaxed);
            self.tree.state.word(Word::ReportedBytes).fetch_add(size, Relaxed);
        }
    }

    /// `None` if opens should cost no request from now on.
    pub fn open(&self, id: Id, handle: u64) -> Result<Option<OpenOut>> {
        let state = &self.tree.state;
        // The disk is not touched under the lock.
        let candidate = if self.is_passthrough_on() { self.tree.cache.pin(id)? } else { None };
        let mut table = self.table.lock();
        let opens = state.word(Word::Opens).fetch_add(1, Relaxed) + 1;
        let are_small = state.get(Word::ReportedBytes) / state.get(Word::ReportedFiles).max(1) < SMALL_BYTES;
        if self.wish == Passthrough::Auto && opens > OPENS_BEFORE_CHOICE && are_small && self.is_passthrough_on() {
            self.set_passthrough(false, "the files are small");
        }
        let is_on = self.is_passthrough_on();
        if !is_on && table.backed == 0 {
            // The kernel may not report their release.
            table.files.clear();
            return Ok(None);
        }
        if !table.files.contains_key(&id) {
            let backing = candidate.filter(|_| is_on).and_then(|(pin, file)| self.register(id, pin, &file));
            table.backed += usize::from(backing.is_some());
            table.files.insert(id, OpenFile { handles: HashMap::new(), backing });
        } else if let Some(backing) = table.files.get(&id).and_then(|file| file.backing.as_ref())
            && !backing.pin.is_intact()?
        {
            // The kernel tries again, and finds the name under a new inode.
            drop(table);
            self.release(id, handle);
            return self.tree.renumber(id).and(Err(Error::Stale));
        }
        let file = table.files.get_mut(&id).ok_or(Error::Stale)?;
        let backing = file.backing.as_ref().map(|backing| (backing.id, backing.pin.size));
        let record = state.insert(Kind::ReadHandle, handle, &(id, backing.map_or(0, |(id, _)| id as u64)));
        file.handles.insert(handle, record);
        drop(table);
        let Some((backing_id, size)) = backing else {
            return Ok(Some(OpenOut { handle, flags: FOPEN_KEEP_CACHE, backing_id: 0 }));
        };
        self.reader.record_passthrough(id, size);
        Ok(Some(OpenOut { handle, flags: FOPEN_PASSTHROUGH, backing_id }))
    }

    fn register(&self, id: Id, pin: Pin, file: &File) -> Option<Backing> {
        let cause = match self.backings.register(id, pin, file) {
            Ok(backing) => return Some(backing),
            Err(Errno::PERM) => "it needs CAP_SYS_ADMIN",
            Err(Errno::LOOP | Errno::OPNOTSUPP) => "the cache is on a stacked file system, such as an overlay",
            Err(_) => return None,
        };
        self.set_passthrough(false, cause);
        None
    }

    pub fn release(&self, id: Id, handle: u64) {
        let mut table = self.table.lock();
        let Some(file) = table.files.get_mut(&id) else { return };
        file.handles.remove(&handle);
        if file.handles.is_empty()
            && let Some(backing) = table.files.remove(&id).and_then(|file| file.backing)
        {
            table.backed -= 1;
            drop(table);
            if self.tree.cache.can_spare_pins() {
                self.backings.keep_idle(backing);
            } else {
                self.backings.close(backing);
            }
        }
    }
}
