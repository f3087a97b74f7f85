//! Reading and writing `/dev/fuse`.
//!
//! All threads share one descriptor: requests that were taken through a clone are lost when the clone is closed.

use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result};
use zerocopy::IntoBytes;

use super::abi::{INTERRUPT_BIT, OutHeader};

pub struct Device(OwnedFd);

impl Device {
    pub fn new(descriptor: OwnedFd) -> Self {
        Self(descriptor)
    }

    /// Waits for a request, and returns its length. `None` once the file system is unmounted.
    pub fn receive(&self, buffer: &mut [u8]) -> Result<Option<usize>> {
        loop {
            match rustix::io::read(&self.0, &mut *buffer) {
                Ok(length) => return Ok(Some(length)),
                Err(Errno::NODEV | Errno::CONNABORTED) => return Ok(None),
                // The last is for a request that was withdrawn.
                Err(Errno::INTR | Errno::AGAIN | Errno::NOENT) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns whether the kernel took the reply. It does not if the request has been withdrawn.
    pub fn reply(&self, unique: u64, parts: &[&[u8]]) -> bool {
        self.send(unique, 0, parts).inspect_err(|error| tracing::debug!(%error, "a reply was refused")).is_ok()
    }

    pub fn reply_error(&self, unique: u64, error: Errno) {
        self.send(unique, -error.raw_os_error(), &[]).ok();
    }

    /// Whether a request has been read and has no reply yet. If it was interrupted, the kernel says so again.
    pub fn is_unanswered(&self, unique: u64) -> bool {
        // This asks for the request's interrupt. The kernel gives `EINVAL` if there was none.
        self.send(unique | INTERRUPT_BIT, -Errno::AGAIN.raw_os_error(), &[]) != Err(Errno::NOENT)
    }

    /// Gives the calling thread a file table of its own, with only this descriptor. It needs Linux 5.9.
    ///
    /// The thread must use no other descriptor afterwards, and so must not log or wake a task.
    #[allow(unsafe_code, reason = "close_range has no safe wrapper")]
    pub fn close_all_others(&self) {
        let own = self.0.as_raw_fd() as u32;
        // SAFETY: both calls close only in the thread's own table, so no other thread loses a descriptor.
        unsafe {
            if libc::syscall(libc::SYS_close_range, own + 1, u32::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 && own > 0 {
                libc::syscall(libc::SYS_close_range, 0_u32, own - 1, 0_u32);
            }
        }
    }

    pub fn notify(&self, code: i32, parts: &[&[u8]]) -> Result<()> {
        self.send(0, code, parts)
    }

    fn send(&self, unique: u64, error: i32, parts: &[&[u8]]) -> Result<()> {
        let length = size_of::<OutHeader>() + parts.iter().map(|part| part.len()).sum::<usize>();
        let header = OutHeader { length: length as u32, error, unique };
        let slices: Vec<IoSlice> =
            std::iter::once(header.as_bytes()).chain(parts.iter().copied()).map(IoSlice::new).collect();
        rustix::io::writev(&self.0, &slices).map(drop)
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
