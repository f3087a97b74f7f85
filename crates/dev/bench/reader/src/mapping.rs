//! A file mapped for reading.

#![allow(unsafe_code, reason = "mmap has no safe wrapper")]

use std::ffi::c_void;
use std::fs::File;
use std::ptr;

use anyhow::{Result, ensure};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};

pub struct Mapping {
    address: *mut c_void,
    length: usize,
}

impl Mapping {
    pub fn new(file: &File) -> Result<Self> {
        let length = usize::try_from(rustix::fs::fstat(file)?.st_size)?;
        // SAFETY: the kernel chooses the address, so the mapping replaces nothing.
        let address = unsafe { mmap(ptr::null_mut(), length, ProtFlags::READ, MapFlags::SHARED, file, 0) }?;
        Ok(Self { address, length })
    }

    /// Makes the next access to each page fault.
    pub fn drop_pages(&self) -> Result<()> {
        // SAFETY: this is the whole mapping, whose pages come back from the file.
        Ok(unsafe { madvise(self.address, self.length, Advice::LinuxDontNeed) }?)
    }

    pub fn copy_to(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let offset = usize::try_from(offset)?;
        ensure!(offset + buffer.len() <= self.length, "the file is short");
        // SAFETY: the range is within the mapping, which no `&mut [u8]` overlaps.
        unsafe { ptr::copy_nonoverlapping(self.address.cast::<u8>().add(offset), buffer.as_mut_ptr(), buffer.len()) };
        Ok(())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows from it.
        let _ = unsafe { munmap(self.address, self.length) };
    }
}
