//! Mapping files, for the tests and for their server.

use std::fs::File;
use std::io;

use rustix::mm::{MapFlags, ProtFlags};

/// A shared mapping of a whole file.
pub struct Mapping(*mut std::ffi::c_void, usize);

#[allow(unsafe_code, reason = "mmap has no safe wrapper")]
impl Mapping {
    pub fn new(file: &File) -> io::Result<Self> {
        Self::with(file, ProtFlags::READ)
    }

    pub fn writable(file: &File) -> io::Result<Self> {
        Self::with(file, ProtFlags::READ | ProtFlags::WRITE)
    }

    fn with(file: &File, access: ProtFlags) -> io::Result<Self> {
        let length = file.metadata()?.len() as usize;
        // SAFETY: it is a new mapping, at an address of the kernel's choice.
        Ok(Self(unsafe { rustix::mm::mmap(std::ptr::null_mut(), length, access, MapFlags::SHARED, file, 0) }?, length))
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        // SAFETY: it is mapped for as long as `self` lives.
        let mapped: &mut [u8] = unsafe { std::slice::from_raw_parts_mut(self.0.cast(), self.1) };
        mapped[offset..offset + bytes.len()].copy_from_slice(bytes);
    }

    #[allow(dead_code, reason = "only the tests use it")]
    pub fn sync(&self) -> io::Result<()> {
        // SAFETY: the range is this mapping.
        Ok(unsafe { rustix::mm::msync(self.0, self.1, rustix::mm::MsyncFlags::SYNC) }?)
    }

    /// Unmaps its pages, so that the next access faults.
    #[allow(dead_code, reason = "only the server uses it")]
    pub fn release_pages(&self) -> io::Result<()> {
        // SAFETY: the range is this mapping, whose file keeps the bytes.
        Ok(unsafe { rustix::mm::madvise(self.0, self.1, rustix::mm::Advice::LinuxDontNeed) }?)
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: it is mapped for as long as `self` lives.
        unsafe { std::slice::from_raw_parts(self.0.cast(), self.1) }
    }
}

#[allow(unsafe_code, reason = "munmap has no safe wrapper")]
impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no slice of it is left.
        unsafe { rustix::mm::munmap(self.0, self.1) }.ok();
    }
}
