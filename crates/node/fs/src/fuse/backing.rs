//! The files that are registered for passthrough, and closing their ids even across a kill or an absent registrar.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use forebay_handover::device::{close_backing, open_backing};
use parking_lot::Mutex;
use rustix::io::Errno;

use crate::cache::{Cache, Pin};
use crate::index::{Id, Place};
use crate::kernel::device::Device;
use crate::state::{Kind, Record, State, Word};

/// After a failure the registrar is left alone for this long, so that a slow one delays few opens.
const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// The most ids that can have been registered with no answer between two that had one.
const MAX_UNANSWERED: u64 = 1024;
/// The most closed files that stay registered.
const MAX_IDLE: usize = 64;

/// Registers passthrough files with a session's `/dev/fuse`, which needs `CAP_SYS_ADMIN` on the host.
///
/// The calls block threads that serve requests, so they must time out quickly.
pub trait BackingFiles: Send + Sync {
    /// Returns the file's backing id.
    ///
    /// `EPERM`, `ELOOP` and `EOPNOTSUPP` turn passthrough off for the session. After any other error, such as that of
    /// a registrar that is down, the file is opened without it.
    fn register(&self, file: BorrowedFd<'_>) -> Result<i32, Errno>;

    /// Frees an id. Any error but `ENOENT` and `EINVAL` is retried.
    fn unregister(&self, id: i32) -> Result<(), Errno>;
}

impl BackingFiles for Device {
    fn register(&self, file: BorrowedFd<'_>) -> Result<i32, Errno> {
        open_backing(self.as_fd(), file)
    }

    fn unregister(&self, id: i32) -> Result<(), Errno> {
        close_backing(self.as_fd(), id)
    }
}

pub struct Backings {
    registrar: OnceLock<Arc<dyn BackingFiles>>,
    state: Arc<State>,
    failed: Mutex<Option<Instant>>,
    /// Files that were closed in the last second. A reader of ranges opens them again, and saves two calls each time.
    idle: Mutex<Vec<Backing>>,
    /// The ids that no file uses and that are still registered.
    unused: Mutex<Vec<(Record, Option<Pin>)>>,
}

/// A registered file.
pub struct Backing {
    pub id: i32,
    pub pin: Pin,
    record: Record,
}

impl Backing {
    pub fn restore(record: Record, cache: &Arc<Cache>) -> Option<Self> {
        let (inode, place, size): (Id, Place, u64) = record.value()?;
        Some(Self { id: record.key as i32, pin: cache.restore_pin(inode, place, size).ok()?, record })
    }
}

impl Backings {
    pub fn new(state: Arc<State>) -> Self {
        Self {
            registrar: OnceLock::new(),
            state,
            failed: Mutex::default(),
            idle: Mutex::default(),
            unused: Mutex::default(),
        }
    }

    pub fn connect(&self, registrar: Arc<dyn BackingFiles>) {
        self.registrar.set(registrar).ok();
    }

    /// Calls must not overlap.
    pub fn register(&self, inode: Id, pin: Pin, file: &File) -> Result<Backing, Errno> {
        let identity = (inode, pin.place, pin.size);
        if let Some(idle) = self.idle.lock().extract_if(.., |idle| idle.record.value() == Some(identity)).next() {
            return Ok(idle);
        }
        let id = self.call(|registrar| registrar.register(file.as_fd()))?;
        let record = self.state.insert(Kind::Backing, id as u64, &identity);
        // The kernel counts ids upwards. Any that it has skipped went to a call whose answer was lost.
        let first_unanswered = (self.state.get(Word::LastBackingId) + 1).max(record.key.saturating_sub(MAX_UNANSWERED));
        for unanswered in first_unanswered..record.key {
            self.close_later(self.state.insert_bytes(Kind::Backing, unanswered, &[]));
        }
        self.state.word(Word::LastBackingId).store(record.key, Relaxed);
        Ok(Backing { id, pin, record })
    }

    pub fn keep_idle(&self, backing: Backing) {
        let mut idle = self.idle.lock();
        idle.push(backing);
        let oldest = (idle.len() > MAX_IDLE).then(|| idle.remove(0));
        drop(idle);
        oldest.into_iter().for_each(|backing| self.close(backing));
    }

    pub fn close(&self, backing: Backing) {
        if !self.unregister(backing.id) {
            self.unused.lock().push((backing.record, Some(backing.pin)));
        }
    }

    pub fn close_later(&self, record: Record) {
        self.unused.lock().push((record, None));
    }

    /// Call it every second.
    pub fn close_unused(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        idle.into_iter().for_each(|backing| self.close(backing));
        let mut unused = std::mem::take(&mut *self.unused.lock());
        unused.retain(|(record, _)| !self.unregister(record.key as i32));
        self.unused.lock().extend(unused);
    }

    /// Returns whether the id is free now.
    fn unregister(&self, id: i32) -> bool {
        let is_free = |result| match result {
            Err(Errno::NOENT | Errno::INVAL) => Ok(()),
            result => result,
        };
        self.call(|registrar| is_free(registrar.unregister(id))).is_ok()
    }

    fn call<T>(&self, call: impl FnOnce(&dyn BackingFiles) -> Result<T, Errno>) -> Result<T, Errno> {
        if self.failed.lock().is_some_and(|time| time.elapsed() < RETRY_PERIOD) {
            return Err(Errno::AGAIN);
        }
        call(&**self.registrar.get().ok_or(Errno::AGAIN)?).inspect_err(|_| *self.failed.lock() = Some(Instant::now()))
    }
}
