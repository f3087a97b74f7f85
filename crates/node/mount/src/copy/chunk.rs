//! The ranges in which files are read and written.

use std::ops::Range;

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;

const SMALLEST_CHUNK: u64 = 8 << 20;
/// A chunk is one part of an upload.
const MOST_CHUNKS: u64 = 10_000;

/// A range of a file. It counts against the budget until it is dropped.
pub struct Chunk {
    pub pieces: Vec<Bytes>,
    pub _memory: OwnedSemaphorePermit,
}

impl Chunk {
    pub fn length(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.len() as u64).sum()
    }
}

pub fn is_one_chunk(size: u64) -> bool {
    size <= SMALLEST_CHUNK
}

pub fn ranges(size: u64) -> impl Iterator<Item = Range<u64>> + Send {
    let step = SMALLEST_CHUNK.max(size.div_ceil(MOST_CHUNKS));
    (0..size.div_ceil(step)).map(move |number| number * step..size.min((number + 1) * step))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_cover_any_file_in_parts_that_a_store_takes() {
        for size in [0, 1, SMALLEST_CHUNK, SMALLEST_CHUNK + 1, SMALLEST_CHUNK * MOST_CHUNKS + 1, 5 << 40] {
            let all: Vec<_> = ranges(size).collect();
            assert_eq!(all.iter().try_fold(0, |end, range| (range.start == end).then_some(range.end)), Some(size));
            assert!(all.len() as u64 <= MOST_CHUNKS && is_one_chunk(size) == (all.len() <= 1), "{size}");
            assert!(all.iter().rev().skip(1).all(|range| range.end - range.start >= SMALLEST_CHUNK));
        }
    }
}
