//! Writing. A changed file is staged on the node as a draft, and `fsync` and `close` return once the store has it.
//!
//! The session's state has the open files and their drafts, so a successor goes on with them. If the session ends, the
//! store has each file as it was last synced.

mod attempt;
mod changing;
mod commit;
mod draft;
mod names;
mod parts;
mod reading;
mod records;
mod rename;
mod resume;
mod saved;
mod unfinished;
mod upload;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::sync::{RwLock, Semaphore, watch};

pub use self::attempt::Handle;
use self::draft::Draft;
pub use self::unfinished::Uploads;
use crate::error::{Error, Result, blocking};
use crate::index::{Id, Node, now};
use crate::read::Reader;
use crate::source::Source;
use crate::state::{Kind, Record};
use crate::tree::Tree;

/// The most parts that are uploaded at once.
const PARTS_AT_ONCE: usize = 16;
/// How many seconds a failed write is reported, unless its file is stored meanwhile.
const FAILURE_LINGERS: i64 = 600;

/// When a write failed, in seconds since 1970, its path and why.
type Failure = (i64, String, String);

pub struct Writes {
    tree: Arc<Tree>,
    reader: Arc<Reader>,
    pub uploads: Arc<Uploads>,
    files: Mutex<HashMap<Id, Arc<OpenFile>>>,
    /// The kernel's handles. Each record has the file's id.
    opened: Mutex<HashMap<Handle, Record>>,
    /// A predecessor's progress with each request, until it is replayed.
    begun: Mutex<HashMap<u64, Record>>,
    /// Every change holds it for reading. The rename of a folder changes many paths, and holds it for writing.
    paths: RwLock<()>,
    /// Each writer's release holds it for reading.
    releases: RwLock<()>,
    part_slots: Semaphore,
    /// The parts and files that are being uploaded, whose end may free space in the cache.
    sending: watch::Sender<usize>,
    /// The last [`Failure`].
    failure: Mutex<Option<Record>>,
}

/// A file of a writable mount that is open, for reading or for writing.
struct OpenFile {
    id: Id,
    /// Held for a whole write, upload or rename.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// Changed only under the lock of [`Writes::files`].
    handles: Mutex<Handles>,
    /// From its first change on.
    draft: Mutex<Option<Draft>>,
    /// Set if its draft did not survive a restart.
    lost: OnceLock<Record>,
}

#[derive(Clone, Copy, Default)]
struct Handles {
    all: u32,
    writers: u32,
}

/// Keeps a file open.
struct Hold {
    writes: Arc<Writes>,
    file: Arc<OpenFile>,
    is_writer: bool,
}

impl Writes {
    pub fn new(tree: Arc<Tree>, reader: Arc<Reader>) -> Self {
        Self {
            uploads: Arc::new(Uploads::new(tree.clone())),
            tree,
            reader,
            files: Mutex::default(),
            opened: Mutex::default(),
            begun: Mutex::default(),
            paths: RwLock::new(()),
            releases: RwLock::new(()),
            part_slots: Semaphore::new(PARTS_AT_ONCE),
            sending: watch::Sender::new(0),
            failure: Mutex::default(),
        }
    }

    /// Opens a file as the store has it now, until [`Self::release`].
    pub async fn open(self: Arc<Self>, id: Id, handle: Handle, truncates: bool) -> Result<()> {
        if self.opened_as(handle).is_some() {
            return Ok(());
        }
        let is_unlinked = |file: Arc<OpenFile>| file.draft.lock().as_ref().is_some_and(|draft| draft.is_unlinked);
        if !self.file(id).is_some_and(is_unlinked) {
            self.tree.check_open(id).await?;
        }
        let hold = self.hold(id, handle.is_writer());
        if truncates {
            self.truncate(&hold.file, 0).await?;
            hold.file.draft.lock().iter_mut().for_each(Draft::record_emptied_by_open);
        }
        hold.keep(handle);
        Ok(())
    }

    /// The file that has this handle. A request finds its own only if it is replayed.
    fn opened_as(&self, handle: Handle) -> Option<Id> {
        self.opened.lock().get(&handle)?.value()
    }

    /// Ends an open. What the last writer leaves unsynced, as from a mapping, is uploaded now.
    pub async fn release(self: Arc<Self>, id: Id, handle: Handle) {
        let Some(file) = self.file(id).filter(|_| self.opened.lock().contains_key(&handle)) else { return };
        let hold = Hold { writes: self.clone(), file: file.clone(), is_writer: handle.is_writer() };
        let mut _locks = None;
        if handle.is_writer() {
            _locks = Some((self.releases.read().await, self.paths.read().await, file.turn.lock().await));
            if file.handles.lock().writers == 1 {
                self.commit_last(&file).await;
            }
        }
        self.opened.lock().remove(&handle);
        // Under the `turn` lock, so that one of two writers that leave together is the last.
        drop(hold);
    }

    /// Returns once the releases that have begun are over.
    pub async fn await_releases(&self) {
        drop(self.releases.write().await);
    }

    fn hold(self: &Arc<Self>, id: Id, is_writer: bool) -> Hold {
        let mut files = self.files.lock();
        let new = || OpenFile {
            id,
            turn: Default::default(),
            handles: Mutex::default(),
            draft: Mutex::default(),
            lost: OnceLock::new(),
        };
        let file = files.entry(id).or_insert_with(|| Arc::new(new())).clone();
        let mut handles = file.handles.lock();
        handles.all += 1;
        handles.writers += u32::from(is_writer);
        drop(handles);
        Hold { writes: self.clone(), file, is_writer }
    }

    fn file(&self, id: Id) -> Option<Arc<OpenFile>> {
        self.files.lock().get(&id).cloned()
    }

    fn open_file(&self, id: Id) -> Result<Arc<OpenFile>> {
        self.file(id).ok_or(Error::Refused(Errno::BADF))
    }

    pub fn open_writers(&self) -> u64 {
        self.files.lock().values().map(|file| u64::from(file.handles.lock().writers)).sum()
    }

    /// A node, its path and its source, if that may be changed.
    fn locate(&self, id: Id) -> Result<(Node, String, Arc<Source>)> {
        let (node, path) = self.tree.node_and_path(id)?;
        let source = self.tree.source(&node)?;
        if source.is_writable() { Ok((node, path, source)) } else { Err(Error::Refused(Errno::ROFS)) }
    }

    /// Runs work on a draft that may wait for the disk.
    async fn with_draft<T: Send + 'static>(
        file: &Arc<OpenFile>,
        work: impl FnOnce(&mut Draft) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = file.clone();
        blocking(move || work(file.draft.lock().as_mut().ok_or(Error::Stale)?)).await
    }

    /// Counts and reports the failure of a change at `path`, or forgets an earlier one there.
    fn record_outcome<T>(&self, source: &Source, path: &str, result: Result<T>) -> Result<T> {
        let path = format!("{}/{path}", source.mount_path.trim_end_matches('/'));
        match &result {
            Ok(_) => {
                self.failure
                    .lock()
                    .take_if(|record| record.value().is_some_and(|(_, failed, _): Failure| failed == path));
            }
            Err(Error::Refused(_)) => {}
            Err(error) => {
                tracing::warn!(path, "a write failed: {error}");
                self.tree.metrics.write_errors.inc();
                let failure: Failure = (now(), path, error.to_string());
                *self.failure.lock() = Some(self.tree.state.insert(Kind::WriteFailure, 0, &failure));
            }
        }
        result
    }

    /// Why the last write failed, if that was recent.
    pub fn problem(&self) -> Option<String> {
        let (time, path, cause): Failure = self.failure.lock().as_ref()?.value()?;
        (now() - time < FAILURE_LINGERS).then(|| format!("{cause} (writing {path})"))
    }

    /// Gives up all that has not been synced, before the process ends.
    pub async fn close(self: Arc<Self>) {
        let files: Vec<_> = self.files.lock().values().cloned().collect();
        for file in files.iter().filter(|file| self.tree.local.lock().is_dirty(file.id)) {
            self.abandon(file, &Error::Other("the engine stopped while the file was being written".into())).await;
        }
        self.uploads.clone().abort_all(true).await;
    }
}

impl Hold {
    /// Leaves the file open for the kernel, whose release ends it.
    fn keep(self, handle: Handle) {
        let record = self.writes.tree.state.insert(Kind::WriteHandle, handle.0, &self.file.id);
        self.keep_as(handle, record);
    }

    fn keep_as(self, handle: Handle, record: Record) {
        self.writes.opened.lock().insert(handle, record);
        let _files = self.writes.files.lock();
        let mut handles = self.file.handles.lock();
        handles.all += 1;
        handles.writers += u32::from(self.is_writer);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut files = self.writes.files.lock();
        let mut handles = self.file.handles.lock();
        handles.all -= 1;
        handles.writers -= u32::from(self.is_writer);
        if handles.all > 0 {
            return;
        }
        files.remove(&self.file.id);
        let draft = self.file.draft.lock().take();
        // Under the lock, so that no later draft of the file comes between.
        let to_remove = draft.and_then(Draft::into_cache);
        self.writes.tree.local.lock().set_file(self.file.id, None);
        drop((handles, files));
        drop(to_remove);
    }
}
