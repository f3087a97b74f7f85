//! The shared mapping of a session's state. A store to it is visible to a successor at once, with no system call.

#![allow(unsafe_code, reason = "a shared mapping has no safe wrapper")]

use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};

pub struct Memory {
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: words are atomic, and all other bytes are reached through the one `Span` that covers them.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

/// A part of the mapping with one owner.
pub struct Span {
    memory: Arc<Memory>,
    offset: usize,
    length: usize,
}

impl Memory {
    pub fn map(file: BorrowedFd, length: usize) -> rustix::io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: it is a new mapping, at an address of the kernel's choice.
        let start = unsafe { mmap(ptr::null_mut(), length, access, MapFlags::SHARED, file, 0) }?;
        // SAFETY: this advice changes no content. A core dump would fill the file's holes.
        unsafe { madvise(start, length, Advice::LinuxDontDump) }.ok();
        Ok(Self { start: NonNull::new(start.cast()).ok_or(rustix::io::Errno::NOMEM)?, length })
    }

    pub fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset + 8 <= self.length);
        // SAFETY: it is aligned and within the mapping, and no `Span` covers a word.
        unsafe { AtomicU64::from_ptr(self.start.as_ptr().add(offset).cast()) }
    }

    /// The caller must own these bytes: no other `Span` and no word may overlap them.
    pub(super) fn span(self: &Arc<Self>, offset: usize, length: usize) -> Span {
        assert!(offset + length <= self.length);
        Span { memory: self.clone(), offset, length }
    }

    /// Frees whole pages that the caller owns and has no `Span` for. They then read as zeros.
    pub(super) fn discard(&self, offset: usize, length: usize) {
        assert!(offset + length <= self.length);
        // SAFETY: the range is within the mapping, and nothing refers to it.
        unsafe { madvise(self.start.as_ptr().add(offset).cast(), length, Advice::LinuxRemove) }.ok();
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: each `Span` holds a reference, so none is left.
        unsafe { munmap(self.start.as_ptr().cast(), self.length) }.ok();
    }
}

impl Span {
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: it is within the mapping, which it keeps, and it is the only owner of these bytes.
        unsafe { std::slice::from_raw_parts(self.memory.start.as_ptr().add(self.offset), self.length) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.memory.start.as_ptr().add(self.offset), self.length) }
    }
}
