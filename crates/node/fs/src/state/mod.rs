//! What a successor needs to resume a session, in a memfd that outlives the process.
//!
//! The file is sparse: a header of words, a buffer for each thread's current request, and the regions of the records.
//! A change of its layout, or of what any word or record holds, needs a new [`SESSION_FORMAT`].

mod memory;
mod records;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use forebay_fs_api::program::SESSION_FORMAT;
use forebay_fs_api::settings::Settings;
use forebay_handover::device::{self, MountOptions};
use parking_lot::Mutex;
use rustix::fs::FlockOperation;
use rustix::io::Errno;
use zerocopy::IntoBytes;

use self::memory::Memory;
pub use self::memory::Span;
use self::records::{Cells, REGION_BYTES, SIZES};
pub use self::records::{Kind, Record};
use crate::error::{Error, Result};

const MAGIC: u64 = u64::from_le_bytes(*b"forebay\0");
const LENGTH: usize = (SIZES + 1) * REGION_BYTES;
/// The most threads that read requests.
pub const BUFFERS: usize = 64;
const BUFFER_BYTES: usize = 2 << 20;

/// The header's words, in order. The first two are the same in every version.
#[derive(Clone, Copy)]
pub enum Word {
    Magic,
    Version,
    IsWritable,
    HasDefaultPermissions,
    HasOverflowed,
    /// Random, so that no two sessions derive the same upload token.
    Nonce,
    /// That of the next record.
    Sequence,
    /// The high part of the last process's node ids.
    Starts,
    /// What `INIT` agreed on.
    Features,
    IsPassthroughOn,
    Opens,
    /// The number and total size of the files reported to the kernel.
    ReportedFiles,
    ReportedBytes,
    LastBackingId,
    /// The longest TTL by which the kernel may still keep a name.
    TtlMillis,
    /// A digest of the owner and modes that the kernel has for all inodes, or 0 if they are mixed.
    Ownership,
    IsHandedOver,
    /// Whether the last process served for a while after its replay.
    HasSettled,
}

pub struct State {
    memory: Arc<Memory>,
    cells: Mutex<Cells>,
    buffers: Mutex<Vec<Span>>,
    /// Whether a predecessor got far enough to issue node ids.
    pub is_resumed: bool,
    is_closed: AtomicBool,
    /// It has a lock on it.
    _file: OwnedFd,
}

/// An empty state.
pub fn new_state() -> Result<OwnedFd> {
    device::new_state().map_err(|error| failed("create", error))
}

/// Fails with [`Error::Unresumable`] unless a process with these settings can serve the session. It changes nothing.
pub fn check_resumable(state: BorrowedFd, settings: &Settings) -> Result<()> {
    let Some(mounted) = options_of(state)? else { return Ok(()) };
    if settings.is_writable && !mounted.is_writable {
        return Err(Error::Unresumable("it is mounted read-only, and the settings allow writing".into()));
    }
    let has_other_checks = match mounted.has_default_permissions {
        true => !settings.has_default_permissions(),
        false => settings.enforces_permissions,
    };
    if has_other_checks {
        return Err(Error::Unresumable("the settings change whether the kernel checks permissions".into()));
    }
    Ok(())
}

fn failed(action: &str, error: Errno) -> Error {
    Error::Other(format!("cannot {action} the session's state: {error}"))
}

/// The mount options that the settings need.
pub fn options_for(settings: &Settings) -> MountOptions {
    MountOptions { is_writable: settings.is_writable, has_default_permissions: settings.has_default_permissions() }
}

/// The mount options of the session that has this state. `None` if no process has used it yet.
fn options_of(state: BorrowedFd) -> Result<Option<MountOptions>> {
    let mut words = [0_u64; 5];
    rustix::io::pread(state, words.as_mut_bytes(), 0).map_err(|error| failed("read", error))?;
    let cause = match words {
        [0, ..] => return Ok(None),
        [MAGIC, SESSION_FORMAT, is_writable, has_default_permissions, 0] => {
            let has_default_permissions = has_default_permissions != 0;
            return Ok(Some(MountOptions { is_writable: is_writable != 0, has_default_permissions }));
        }
        [MAGIC, SESSION_FORMAT, ..] => "its state is incomplete".into(),
        [MAGIC, other, ..] => format!("its state has version {other}, and this release reads version {SESSION_FORMAT}"),
        _ => "its state is not Forebay's".into(),
    };
    Err(Error::Unresumable(cause))
}

impl State {
    /// Locks and maps a state. An empty one is set up for a mount with these options.
    pub fn open(file: OwnedFd, options: MountOptions) -> Result<Arc<Self>> {
        // Unlike `flock`, this lock belongs to the process, and not to all who hold the descriptor.
        rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive).map_err(|error| match error {
            Errno::AGAIN | Errno::ACCESS => Error::InUse("this session".into()),
            error => failed("lock", error),
        })?;
        let is_empty = options_of(file.as_fd())?.is_none();
        rustix::fs::ftruncate(&file, LENGTH as u64).map_err(|error| failed("size", error))?;
        let memory = Arc::new(Memory::map(file.as_fd(), LENGTH).map_err(|error| failed("map", error))?);
        let buffers = (1..=BUFFERS).map(|position| memory.span(position * BUFFER_BYTES, BUFFER_BYTES)).collect();
        let state = Self {
            cells: Mutex::new(Cells::load(&memory)),
            buffers: Mutex::new(buffers),
            is_resumed: memory.word(8 * Word::Starts as usize).load(Relaxed) > 0,
            memory,
            is_closed: AtomicBool::new(false),
            _file: file,
        };
        if is_empty {
            state.set(Word::Version, SESSION_FORMAT);
            state.set(Word::IsWritable, options.is_writable.into());
            state.set(Word::HasDefaultPermissions, options.has_default_permissions.into());
            state.set(Word::Nonce, fastrand::u64(..));
            state.set(Word::Magic, MAGIC);
        }
        Ok(Arc::new(state))
    }

    pub fn word(&self, word: Word) -> &AtomicU64 {
        self.memory.word(8 * word as usize)
    }

    pub fn get(&self, word: Word) -> u64 {
        self.word(word).load(Relaxed)
    }

    pub fn set(&self, word: Word, value: u64) {
        self.word(word).store(value, SeqCst);
    }

    pub fn mount_options(&self) -> MountOptions {
        MountOptions {
            is_writable: self.get(Word::IsWritable) != 0,
            has_default_permissions: self.get(Word::HasDefaultPermissions) != 0,
        }
    }

    /// The buffers for requests, with what a predecessor has left in them. Only the first call has any.
    pub fn take_buffers(&self) -> Vec<Span> {
        std::mem::take(&mut self.buffers.lock())
    }

    /// From now on dropping a record leaves it in the state, as a kill would.
    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }
}
