//! Reads files in parallel ranges, within one budget of memory and one of bandwidth.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{FutureExt, RemoteHandle};
use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::chunk::{Chunk, ranges};
use super::error::{Error, Result};
use super::file::File;
use super::side::Side;

const MEMORY_BYTES: u32 = 128 << 20;
const RANGES_AT_ONCE: usize = 8;

pub struct Reader {
    memory: Arc<Semaphore>,
    bytes_per_second: Option<u64>,
    /// When the reads that have been admitted will have used up their bandwidth.
    busy_until: Mutex<Instant>,
}

impl Reader {
    pub fn new(bytes_per_second: Option<u64>) -> Self {
        let memory = Arc::new(Semaphore::new(MEMORY_BYTES as usize));
        Self { memory, bytes_per_second: bytes_per_second.filter(|rate| *rate > 0), busy_until: Instant::now().into() }
    }

    /// The file's chunks in order. They get their memory in that order too, so none waits for a later one.
    pub fn chunks<'a>(&'a self, side: &'a Side, file: &'a File) -> BoxStream<'a, Result<Chunk>> {
        let start = move |range: Range<u64>| async move {
            let memory = self.admit(range.end - range.start).await;
            let side = side.clone();
            let file = file.clone();
            let read = async move { Ok(Chunk { _memory: memory?, pieces: side.read(&file, range).await? }) };
            Some(spawn(read))
        };
        stream::iter(ranges(file.size)).filter_map(start).buffered(RANGES_AT_ONCE).boxed()
    }

    /// Reads two files of one size, up to their first difference.
    pub async fn are_equal(&self, one: (&Side, &File), other: (&Side, &File)) -> Result<bool> {
        for range in ranges(one.1.size) {
            let _memory = self.admit(2 * (range.end - range.start)).await?;
            let (left, right) = futures::try_join!(one.0.read(one.1, range.clone()), other.0.read(other.1, range))?;
            if !are_same_bytes(left, right) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn admit(&self, bytes: u64) -> Result<OwnedSemaphorePermit> {
        if let Some(rate) = self.bytes_per_second {
            let due = {
                let mut busy_until = self.busy_until.lock();
                *busy_until = Instant::now().max(*busy_until) + Duration::from_secs_f64(bytes as f64 / rate as f64);
                *busy_until
            };
            tokio::time::sleep_until(due).await;
        }
        let share = u32::try_from(bytes).unwrap_or(u32::MAX).min(MEMORY_BYTES);
        self.memory.clone().acquire_many_owned(share).await.map_err(Error::transient)
    }
}

fn are_same_bytes(left: Vec<Bytes>, right: Vec<Bytes>) -> bool {
    let whole = left.concat();
    let rest = right.iter().try_fold(&whole[..], |rest, piece| rest.strip_prefix(&piece[..]));
    rest.is_some_and(<[u8]>::is_empty)
}

/// A task that is cancelled when its handle is dropped.
fn spawn(work: impl Future<Output = Result<Chunk>> + Send + 'static) -> RemoteHandle<Result<Chunk>> {
    let (task, handle) = work.remote_handle();
    tokio::spawn(task);
    handle
}
