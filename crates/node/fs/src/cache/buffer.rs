//! Memory for direct reads.

use rustix::mm::{Advice, madvise};

/// What direct I/O needs of offsets, lengths and buffers.
pub const ALIGNMENT: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;

/// Memory to read into. It grows as needed.
#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    /// Where its aligned part starts.
    start: usize,
}

impl Buffer {
    /// One that is a huge page, if the kernel has one. A disk fills that in one piece, and not in 256.
    #[allow(unsafe_code, reason = "madvise has no safe wrapper")]
    pub fn lasting() -> Self {
        let mut bytes = vec![0_u8; 2 * HUGE_PAGE];
        let start = bytes.as_ptr().align_offset(HUGE_PAGE);
        // SAFETY: the range is within `bytes`, and this advice changes no content.
        unsafe { madvise(bytes[start..].as_mut_ptr().cast(), HUGE_PAGE, Advice::LinuxHugepage) }.ok();
        Self { bytes, start }
    }

    pub(super) fn aligned(&mut self, length: usize) -> &mut [u8] {
        if self.bytes.len() < self.start + length {
            self.bytes = vec![0; length + ALIGNMENT];
            self.start = self.bytes.as_ptr().align_offset(ALIGNMENT);
        }
        &mut self.bytes[self.start..self.start + length]
    }
}
