//! The index: names, versions and cached ranges, in one database in the first cache folder.
//!
//! It is on disk and not in memory, so a source may have any number of objects. Changes are visible at once, and
//! durable after the next [`Index::sync`]. Until then the session's journal has them.

mod export;
mod journal;
mod reader;
mod records;
mod storage;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::{Mutex, RwLock};
use redb::{CompactionMode, Database, Durability, ReadableDatabase};

use self::journal::{EMPTY, Entry, Journal, checkpoint_of};
pub use self::reader::Reader;
use self::records::{CHECKPOINT, COUNTERS};
pub use self::records::{Content, Data, Id, Node, Place, UploadRecord};
use self::storage::Storage;
pub use self::storage::is_full;
pub use self::writer::Writer;
use crate::error::{Error, Result};
use crate::state::{State, Word};

const FILE_NAME: &str = "index.redb";
/// The bits of an id that count within one start.
const SEQUENCE_BITS: u32 = 36;
/// The most that one second's changes rewrite. Their old pages stay until the next sync.
const REWRITTEN_BYTES: u64 = 32 << 20;
/// A longer journal is cut by a sync, since a successor has to replay it while readers wait.
const JOURNAL_BYTES: u64 = 4 << 20;

pub struct Index {
    /// Locked for writing only to compact it.
    database: RwLock<Database>,
    storage: Storage,
    journal: Arc<Mutex<Journal>>,
    /// Whether the kernel may hold inodes that a predecessor knew and this index lacks.
    pub has_lost_nodes: bool,
    next_id: AtomicU64,
    weight: AtomicU64,
    /// The file's disk space at the last sync.
    disk_bytes: AtomicU64,
    /// The most disk space that it may take.
    limit: AtomicU64,
    memory_bytes: u64,
    has_unsynced: AtomicBool,
    is_broken: AtomicBool,
}

impl Index {
    /// Opens the index in `folder`. One that is damaged, or is not the resumed session's, is replaced by an empty one.
    pub fn open(folder: &Path, memory_bytes: u64, state: &Arc<State>) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let open = || Storage::open(path.clone()).map_err(|error| Error::io("open", &path, error));
        let storage = open()?;
        let journal = Arc::new(Mutex::new(Journal::inherit(state)));
        let index = Self::start(storage.clone(), memory_bytes, state, &journal).or_else(|error| {
            tracing::warn!(%error, "the cache starts empty");
            storage.remove();
            Self::start(open()?, memory_bytes, state, &journal)
        })?;
        // A successor has readers waiting, and the state has all that the sync would keep.
        if !state.is_resumed {
            index.sync()?;
        }
        Ok(index)
    }

    fn start(storage: Storage, memory_bytes: u64, state: &State, journal: &Arc<Mutex<Journal>>) -> Result<Self> {
        let database =
            Database::builder().set_cache_size(memory_bytes as usize).create_with_backend(storage.clone())?;
        let mut transaction = database.begin_write()?;
        transaction.set_durability(Durability::None)?;
        let checkpoint = checkpoint_of(&transaction)?;
        if state.is_resumed && checkpoint != EMPTY && !journal.lock().has(checkpoint) {
            return Err(Error::Index("it is not the one that the session has used".into()));
        }
        let has_lost_nodes = state.is_resumed && !journal.lock().replay(checkpoint, &transaction)?;
        if !journal.lock().has(checkpoint) {
            let sequence = journal.lock().push(&Entry::Checkpoint(checkpoint));
            journal.lock().remove_before(sequence);
        }
        transaction.open_table(COUNTERS)?.insert(CHECKPOINT, checkpoint)?;
        let (starts, weight) = writer::count_start(&transaction, state.get(Word::Starts))?;
        state.set(Word::Starts, starts);
        transaction.commit()?;
        Ok(Self {
            database: RwLock::new(database),
            journal: journal.clone(),
            has_lost_nodes,
            next_id: AtomicU64::new(starts << SEQUENCE_BITS),
            weight: AtomicU64::new(weight),
            disk_bytes: AtomicU64::new(storage.disk_bytes()),
            limit: AtomicU64::new(u64::MAX),
            storage,
            memory_bytes,
            has_unsynced: AtomicBool::new(true),
            is_broken: AtomicBool::new(false),
        })
    }

    /// Reads one consistent state. It waits for no writer.
    pub fn read<T>(&self, work: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        let database = self.database.read_recursive();
        self.record_failure(database.begin_read().map_err(Error::from).and_then(|read| work(&Reader::new(read))))
    }

    /// Makes all the changes of `work`, or none.
    pub fn write<T>(&self, work: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        self.shorten_journal()?;
        let database = self.database.read_recursive();
        let result = (|| {
            let mut transaction = database.begin_write()?;
            transaction.set_durability(Durability::None)?;
            let mut writer = Writer::new(self, &transaction)?;
            let value = work(&mut writer)?;
            if let Some((weight, changes)) = writer.finish()? {
                self.journal.lock().push(&Entry::Transaction(changes));
                self.weight.store(weight, Relaxed);
                transaction.commit()?;
                self.has_unsynced.store(true, Relaxed);
            }
            Ok(value)
        })();
        self.record_failure(result)
    }

    /// Makes the changes so far survive a crash.
    pub fn sync(&self) -> Result<()> {
        if !self.has_unsynced.swap(false, Relaxed) {
            return Ok(());
        }
        let database = self.database.read_recursive();
        let result = (|| {
            let mut transaction = database.begin_write()?;
            let checkpoint = fastrand::u64(1 << 32..);
            transaction.open_table(COUNTERS)?.insert(CHECKPOINT, checkpoint)?;
            let sequence = self.journal.lock().push(&Entry::Checkpoint(checkpoint));
            // So that a start after a crash need not read the whole file.
            transaction.set_quick_repair(true);
            transaction.commit()?;
            if self.refusal().is_none() {
                self.journal.lock().remove_before(sequence);
            }
            Ok(())
        })();
        self.disk_bytes.store(self.storage.disk_bytes(), Relaxed);
        self.record_failure(result)
    }

    fn shorten_journal(&self) -> Result<()> {
        let bytes = self.journal.lock().bytes;
        if bytes > JOURNAL_BYTES && self.refusal().is_none() {
            self.sync()?;
        } else if bytes > self.memory_bytes.max(JOURNAL_BYTES) {
            // A successor then finds no checkpoint, and starts empty.
            self.journal.lock().remove_before(u64::MAX);
        }
        Ok(())
    }

    /// Every node that is made from now on has this id or a higher one.
    pub fn next_id(&self) -> Id {
        self.next_id.load(Relaxed)
    }

    /// The disk space to keep for it: what it has, or what it may have after the next sync.
    pub fn reserved_bytes(&self) -> u64 {
        self.disk_bytes.load(Relaxed).max(space_for(self.weight.load(Relaxed)))
    }

    pub fn set_limit(&self, bytes: u64) {
        self.limit.store(bytes, Relaxed);
    }

    /// Whether the nodes take at most this share of what they may.
    pub fn is_within(&self, percent: u64) -> bool {
        space_for(self.weight.load(Relaxed)) <= self.limit.load(Relaxed) / 100 * percent
    }

    fn has_room_for(&self, weight: u64) -> bool {
        space_for(weight) <= self.limit.load(Relaxed) && self.storage.unsaved_bytes() < self.memory_bytes
    }

    /// Shrinks the file if it is over its limit, as after a cut of the quota, and its content is not.
    pub fn compact(&self) -> Result<()> {
        if self.disk_bytes.load(Relaxed) > self.limit.load(Relaxed) && self.is_within(100) && self.refusal().is_none() {
            self.sync()?;
            self.database.write().compact(CompactionMode::Maximum)?;
            self.disk_bytes.store(self.storage.disk_bytes(), Relaxed);
        }
        Ok(())
    }

    /// Why changes are kept only in memory, if they are.
    pub fn refusal(&self) -> Option<String> {
        self.storage.refusal()
    }

    /// Tries the disk again after a refusal, if `free_bytes` are enough.
    pub fn save(&self, free_bytes: u64) {
        if free_bytes > 2 * self.storage.unsaved_bytes() {
            match self.storage.save() {
                // The next sync cuts the journal.
                Ok(()) => self.has_unsynced.store(true, Relaxed),
                Err(error) => tracing::debug!(%error, "the index stays in memory"),
            }
        }
    }

    /// Whether it has failed permanently. Its file is then gone, and the next start makes a new one.
    pub fn is_broken(&self) -> bool {
        self.is_broken.load(Relaxed)
    }

    fn record_failure<T>(&self, result: Result<T>) -> Result<T> {
        if let Err(error @ Error::Index(_)) = &result
            && !self.is_broken.swap(true, Relaxed)
        {
            tracing::error!(%error, "the cache is given up");
            self.storage.remove();
        }
        result
    }
}

fn space_for(weight: u64) -> u64 {
    weight + weight.min(REWRITTEN_BYTES)
}

/// In seconds since 1970.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs() as i64)
}
