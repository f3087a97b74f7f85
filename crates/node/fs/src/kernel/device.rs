//! Reading and writing `/dev/fuse`.
//!
//! All threads share one descriptor: requests that were taken through a clone are lost when the clone is closed.

use std::io::IoSlice;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::ioctl::{Ioctl, IoctlOutput, Opcode, Setter, ioctl, opcode};
use zerocopy::IntoBytes;

use super::abi::{BackingMap, INTERRUPT_BIT, OutHeader};

const BACKING_OPEN: Opcode = opcode::write::<BackingMap>(229, 1);
const BACKING_CLOSE: Opcode = opcode::write::<u32>(229, 2);

/// A descriptor of `/dev/fuse`. A privileged holder can use it as the [`BackingFiles`](crate::BackingFiles) of a server.
pub struct Device(OwnedFd);

impl Device {
    /// It must be mounted.
    pub fn new(descriptor: OwnedFd) -> Self {
        Self(descriptor)
    }

    /// Waits for a request, and returns its length. `None` once the file system is unmounted.
    pub(crate) fn receive(&self, buffer: &mut [u8]) -> Result<Option<usize>> {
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
    pub(crate) fn reply(&self, unique: u64, parts: &[&[u8]]) -> bool {
        self.send(unique, 0, parts).inspect_err(|error| tracing::debug!(%error, "a reply was refused")).is_ok()
    }

    pub(crate) fn reply_error(&self, unique: u64, error: Errno) {
        self.send(unique, -error.raw_os_error(), &[]).ok();
    }

    /// Whether a request has been read and has no reply yet. If it was interrupted, the kernel says so again.
    pub(crate) fn is_unanswered(&self, unique: u64) -> bool {
        // This asks for the request's interrupt. The kernel gives `EINVAL` if there was none.
        self.send(unique | INTERRUPT_BIT, -Errno::AGAIN.raw_os_error(), &[]) != Err(Errno::NOENT)
    }

    /// Gives the calling thread a file table of its own, with only this descriptor. It needs Linux 5.9.
    ///
    /// The thread must use no other descriptor afterwards, and so must not log or wake a task.
    #[allow(unsafe_code, reason = "close_range has no safe wrapper")]
    pub(crate) fn close_all_others(&self) {
        let own = self.0.as_raw_fd() as u32;
        // SAFETY: the second call is made only once the table is the thread's own, so no other thread loses a descriptor.
        unsafe {
            if libc::syscall(libc::SYS_close_range, own + 1, u32::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 && own > 0 {
                libc::syscall(libc::SYS_close_range, 0_u32, own - 1, 0_u32);
            }
        }
    }

    pub(crate) fn notify(&self, code: i32, parts: &[&[u8]]) -> Result<()> {
        self.send(0, code, parts)
    }

    fn send(&self, unique: u64, error: i32, parts: &[&[u8]]) -> Result<()> {
        let length = size_of::<OutHeader>() + parts.iter().map(|part| part.len()).sum::<usize>();
        let header = OutHeader { length: length as u32, error, unique };
        let slices: Vec<IoSlice> =
            std::iter::once(header.as_bytes()).chain(parts.iter().copied()).map(IoSlice::new).collect();
        rustix::io::writev(&self.0, &slices).map(drop)
    }

    /// Registers a file for passthrough, and returns its id. That needs `CAP_SYS_ADMIN` on the host.
    #[allow(unsafe_code, reason = "ioctl has no safe wrapper")]
    pub(crate) fn open_backing(&self, file: BorrowedFd) -> Result<i32> {
        struct Open(BackingMap);

        // SAFETY: the number is that of this struct, which the kernel only reads.
        unsafe impl Ioctl for Open {
            type Output = i32;
            const IS_MUTATING: bool = false;

            fn opcode(&self) -> Opcode {
                BACKING_OPEN
            }

            fn as_ptr(&mut self) -> *mut std::ffi::c_void {
                (&raw mut self.0).cast()
            }

            unsafe fn output_from_ptr(id: IoctlOutput, _: *mut std::ffi::c_void) -> Result<i32> {
                Ok(id)
            }
        }

        // SAFETY: see above.
        unsafe { ioctl(&self.0, Open(BackingMap { fd: file.as_raw_fd(), ..BackingMap::default() })) }
    }

    /// Frees the id. Files that were opened with it stay readable.
    #[allow(unsafe_code, reason = "ioctl has no safe wrapper")]
    pub(crate) fn close_backing(&self, id: i32) -> Result<()> {
        // SAFETY: the number is that of a 32-bit integer, which the kernel only reads.
        unsafe { ioctl(&self.0, Setter::<BACKING_CLOSE, i32>::new(id)) }
    }
}
