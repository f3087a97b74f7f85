//! Space in the cache: the quotas, the disks' minimum free space, and the problems reported about them.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Cache, Folder};

/// How long a problem is reported after it was last met.
const PROBLEM_LINGERS: Duration = Duration::from_secs(60);
/// A disk this close to its minimum free space counts as full. It is the most that one write takes.
const MIN_FREE_MARGIN: u64 = 2 << 20;
/// New data stops this far below the limit, so that a few more pages of the index do not evict a whole file.
const HEADROOM: u64 = 128 << 10;

#[derive(Default)]
pub struct Problems {
    /// As of the last [`Cache::check_disks`].
    disks: Mutex<Option<String>>,
    failure: Mutex<Option<(Instant, String)>>,
}

impl Cache {
    /// The disk space that a folder's data files may take.
    pub(super) fn data_limit(&self, position: usize) -> u64 {
        let quota = self.folders[position].quota.load(Relaxed);
        let index = if position == 0 { self.index.reserved_bytes() } else { 0 };
        // For the folders themselves, and for what the index grows before it is measured again.
        let margin = (256 << 10) + (quota / 128).min(8 << 20);
        quota.saturating_sub(index + margin)
    }

    /// What may still be written to a folder. Negative if it is over its quota or its disk is too full.
    pub(super) fn room(&self, position: usize) -> i128 {
        let folder = &self.folders[position];
        let in_quota = i128::from(self.data_limit(position)) - i128::from(folder.used.load(Relaxed));
        in_quota.min(self.room_on_disk(folder))
    }

    pub(super) fn roomiest(&self) -> usize {
        (0..self.folders.len()).max_by_key(|position| self.room(*position)).unwrap_or(0)
    }

    /// Whether a folder is over its quota, or its disk is below the minimum free space.
    pub fn is_over(&self) -> bool {
        (0..self.folders.len()).any(|position| self.room(position) < 0)
    }

    fn room_on_disk(&self, folder: &Folder) -> i128 {
        let writing = i128::from(self.writing.load(Relaxed));
        match folder.disk_space(*self.min_free.lock()) {
            Ok(disk) if disk.has_inodes => i128::from(disk.free) - i128::from(disk.min_free) - writing,
            Ok(_) => -1,
            Err(_) => 0,
        }
    }

    /// Counts `bytes` as used and as being written, if there is room for them.
    pub(super) fn reserve(&self, position: usize, bytes: u64) -> bool {
        let folder = &self.folders[position];
        let limit = self.data_limit(position).saturating_sub(HEADROOM);
        if folder.used.fetch_update(Relaxed, Relaxed, |used| Some(used + bytes).filter(|sum| *sum <= limit)).is_err() {
            return false;
        }
        self.writing.fetch_add(bytes, Relaxed);
        let fits = self.room_on_disk(folder) >= 0;
        if !fits {
            self.writing.fetch_sub(bytes, Relaxed);
            self.release(position as u32, bytes);
        }
        fits
    }

    pub(super) fn release(&self, position: u32, bytes: u64) {
        if let Some(folder) = self.folders.get(position as usize) {
            folder.used.fetch_update(Relaxed, Relaxed, |used| Some(used.saturating_sub(bytes))).ok();
        }
    }

    /// A name for messages: users do not know the folder by its path inside the pod.
    pub(super) fn disk_name(&self, position: usize) -> String {
        match self.folders.len() {
            1 => "the cache's disk".into(),
            _ => format!("the disk of the cache's path {}", position + 1),
        }
    }

    /// Reports a failure for a while.
    pub fn record_failure(&self, message: impl Display) {
        let message = message.to_string();
        let old = self.problems.failure.lock().replace((Instant::now(), message.clone()));
        if old.is_none_or(|(time, old)| old != message || time.elapsed() > PROBLEM_LINGERS) {
            tracing::warn!("{message}");
        }
    }

    /// Measures the disks, and moves an in-memory index back to its disk if that has space again.
    pub fn check_disks(&self) {
        let min_free = *self.min_free.lock();
        if let (Some(_), Some(first)) = (self.index.refusal(), self.folders.first()) {
            first.restore();
            self.index.save(first.disk_space(min_free).map_or(0, |disk| disk.free));
        }
        let describe = |(position, folder): (usize, &Folder)| {
            let name = self.disk_name(position);
            match folder.disk_space(min_free) {
                Err(error) => Some(format!("cannot examine {name}: {error}")),
                Ok(disk) if !disk.has_inodes => Some(format!("{name} is short of inodes")),
                Ok(disk) if disk.free < disk.min_free.saturating_add(MIN_FREE_MARGIN) => {
                    let (unit, shift) = if disk.min_free < 10 << 30 { ("MiB", 20) } else { ("GiB", 30) };
                    Some(format!(
                        "{name} is full down to its floor of {} {unit} free, so the cache stays under its quota: free \
                         space there, or lower the option min-free-space",
                        disk.min_free >> shift
                    ))
                }
                Ok(_) => None,
            }
        };
        let refusal = self.index.refusal().map(|cause| format!("cannot write the cache's index: {cause}"));
        let problem = self.folders.iter().enumerate().find_map(describe).or(refusal);
        if std::mem::replace(&mut *self.problems.disks.lock(), problem.clone()) != problem
            && let Some(problem) = problem
        {
            tracing::warn!("{problem}");
        }
    }

    pub fn problem(&self) -> Option<String> {
        let failure = self.problems.failure.lock().clone().filter(|(time, _)| time.elapsed() < PROBLEM_LINGERS);
        self.problems.disks.lock().clone().or(failure.map(|(_, message)| message))
    }
}
