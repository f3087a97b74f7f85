//! A file that is being changed.
//!
//! Each of its bytes is in the staged file, or else in a part that has been uploaded and cannot be read back, or else
//! unchanged in the store's version, or else a zero.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use forebay_fs_api::store::Object;
use rustix::io::Errno;
use tokio::sync::OnceCell;

use super::records::Saved;
use super::upload::{MAX_FILE_BYTES, Upload, new_token, part_range, parts_of};
use crate::cache::Staged;
use crate::error::{Error, Result};
use crate::index::now;
use crate::ranges::{Ranges, intersection};
use crate::state::Record;
use crate::tree::LocalFile;

pub(super) struct Draft {
    pub saved: Saved,
    pub staged: Staged,
    /// The version that the next upload replaces.
    pub base: Option<Object>,
    /// How much of that version is left after truncations.
    pub base_length: u64,
    /// What has been written since.
    pub changed: Ranges,
    pub size: u64,
    /// In seconds since 1970.
    pub modified: i64,
    pub is_dirty: bool,
    /// Whether all that has happened to an object is that it was opened to be overwritten.
    pub is_only_emptied: bool,
    /// It has no name, so it is never uploaded.
    pub is_unlinked: bool,
    /// It is started by its first part.
    pub upload: Arc<OnceCell<Upload>>,
    pub parts: BTreeMap<u32, Part>,
    /// Why a part failed. The others that are queued then do not try.
    pub part_error: Option<Error>,
    /// The token of the upload that is under way, from before its first request until its outcome is recorded.
    pub commit_token: Option<String>,
    /// The error that a program got from the last sync, if nothing has changed since.
    pub sync_error: Option<Error>,
    /// Why it will never be uploaded.
    pub failure: Option<Error>,
}

pub(super) enum Part {
    Sending {
        is_outdated: bool,
    },
    Sent {
        tag: String,
        range: Range<u64>,
        _record: Record,
    },
    /// It failed, or has been changed since it was sent.
    Unsent,
}

/// The bytes of a range, with zeros in place of those that must be fetched from the base.
pub(super) struct LocalRead {
    pub bytes: Vec<u8>,
    pub in_base: Vec<Range<u64>>,
}

impl Draft {
    pub fn new(saved: Saved, staged: Staged, base: Option<Object>, modified: i64) -> Self {
        let size = base.as_ref().map_or(0, |base| base.size);
        let mut draft = Self {
            saved,
            staged,
            is_dirty: base.is_none(),
            base,
            base_length: size,
            changed: Ranges::default(),
            size,
            modified,
            is_only_emptied: false,
            is_unlinked: false,
            upload: Arc::default(),
            parts: BTreeMap::new(),
            part_error: None,
            commit_token: None,
            sync_error: None,
            failure: None,
        };
        draft.save();
        draft
    }

    pub fn summary(&self) -> LocalFile {
        LocalFile { size: self.size, modified: self.modified, is_dirty: self.needs_upload() }
    }

    pub fn needs_upload(&self) -> bool {
        self.is_dirty && !self.is_unlinked && self.failure.is_none()
    }

    pub fn record_emptied_by_open(&mut self) {
        self.is_only_emptied = self.size == 0 && self.base.as_ref().is_some_and(|base| base.size > 0);
        self.save();
    }

    /// Returns whether there was room.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<bool> {
        let range = offset..offset.saturating_add(bytes.len() as u64);
        self.check_change(range.end, &range)?;
        // A failed write may have changed some of the bytes.
        let has_room = self.staged.write(offset, bytes).inspect_err(|error| self.failure = Some(error.clone()))?;
        if has_room {
            self.changed.insert(range.clone());
            self.record_change(self.size.max(range.end), &range);
            self.save_staged(range, true);
        }
        Ok(has_room)
    }

    pub fn truncate(&mut self, size: u64) -> Result<()> {
        let cut_part = parts_of(&(size..size.saturating_add(1))).map(part_range).next().unwrap_or(size..size);
        self.check_change(size, &if size < self.size { cut_part.start..size } else { 0..0 })?;
        if size == self.size {
            return Ok(());
        }
        self.changed.remove(&(size..u64::MAX));
        self.base_length = self.base_length.min(size);
        self.record_change(size, &(size.min(self.size)..size.max(self.size)));
        self.save_without(&(size..u64::MAX));
        self.staged.truncate(size).inspect_err(|error| {
            self.failure = Some(error.clone());
            self.save();
        })
    }

    /// Fails unless the file may reach `end`, and the parts that hold `range` can be sent again.
    fn check_change(&self, end: u64, range: &Range<u64>) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        if end > MAX_FILE_BYTES {
            return Err(Error::Refused(Errno::FBIG));
        }
        parts_of(range)
            .filter(|part| self.parts.contains_key(part))
            .try_for_each(|part| self.check_local(&part_range(part)))
    }

    fn check_local(&self, range: &Range<u64>) -> Result<()> {
        if self.changed.within(range).all(|changed| self.staged.ranges().contains(&changed)) {
            return Ok(());
        }
        Err(Error::NoRoom("the program went back to a part that had left the full cache: raise the quota".into()))
    }

    fn record_change(&mut self, size: u64, range: &Range<u64>) {
        for (_, part) in self.parts.range_mut(parts_of(range)) {
            *part = match part {
                Part::Sending { .. } => Part::Sending { is_outdated: true },
                Part::Sent { .. } | Part::Unsent => Part::Unsent,
            };
        }
        self.size = size;
        self.modified = now();
        self.is_dirty = true;
        self.is_only_emptied = false;
        self.commit_token = None;
        self.sync_error = None;
    }

    /// Reads a range up to the end of the file.
    pub fn read(&self, range: &Range<u64>) -> Result<LocalRead> {
        let range = range.start..range.end.min(self.size).max(range.start);
        self.check_local(&range)?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        for part in self.staged.ranges().within(&range) {
            self.staged
                .read(part.start, &mut bytes[(part.start - range.start) as usize..(part.end - range.start) as usize])?;
        }
        Ok(LocalRead { bytes, in_base: self.only_in_base(&range) })
    }

    /// The parts of a range that only the store's version has.
    pub fn only_in_base(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let unchanged = self.changed.gaps(&intersection(range, &(0..self.base_length)));
        unchanged.iter().flat_map(|range| self.staged.ranges().gaps(range)).collect()
    }

    /// Keeps bytes that were fetched from `base`, as far as they are still needed and fit.
    pub fn keep_fetched(&mut self, base: &Object, offset: u64, bytes: &[u8]) {
        if self.base.as_ref() != Some(base) {
            return;
        }
        for gap in self.only_in_base(&(offset..offset + bytes.len() as u64)) {
            let fetched = &bytes[(gap.start - offset) as usize..(gap.end - offset) as usize];
            if self.staged.write(gap.start, fetched).unwrap_or(false) {
                self.save_staged(gap, false);
            }
        }
    }

    /// Whether a range is just as in the store's version.
    pub fn is_unchanged(&self, range: &Range<u64>) -> bool {
        range.end <= self.base_length && self.changed.within(range).next().is_none()
    }

    /// The parts that touch a range and are wholly written, and so may be uploaded before the file is synced.
    pub fn whole_parts(&self, range: &Range<u64>) -> Vec<u32> {
        let is_whole = |part: &u32| self.changed.contains(&part_range(*part));
        if self.needs_upload() { parts_of(range).filter(is_whole).collect() } else { Vec::new() }
    }

    /// Frees disk space that holds what the store has too, and returns whether it found any.
    pub fn spill(&mut self) -> bool {
        if self.is_unlinked {
            return false;
        }
        let unchanged = self.changed.gaps(&(0..self.base_length));
        // Programs often go back to a file's header.
        let sent = self.parts.range(1..).filter_map(|(_, part)| match part {
            Part::Sent { range, .. } => Some(range.clone()),
            Part::Sending { .. } | Part::Unsent => None,
        });
        let candidates: Vec<_> = unchanged.into_iter().chain(sent).collect();
        candidates.iter().any(|range| self.discard(range))
    }

    fn discard(&mut self, range: &Range<u64>) -> bool {
        if !self.staged.can_discard(range) {
            return false;
        }
        self.save_without(range);
        let has_freed = self.staged.discard(range);
        self.save();
        has_freed
    }

    /// Drops the multipart upload, which aborts it unless it has finished. It saves the draft first.
    pub fn drop_upload(&mut self) {
        let _upload = std::mem::take(&mut self.upload);
        self.save();
        self.parts.clear();
        self.part_error = None;
    }

    /// The token for its upload. It is the predecessor's, if that had begun it.
    pub fn begin_commit(&mut self) -> String {
        let token = self.commit_token.get_or_insert_with(new_token).clone();
        self.save();
        token
    }

    /// Records that the store has all of it, as `object`.
    pub fn record_stored(&mut self, object: Object) {
        self.base = Some(object);
        self.base_length = self.size;
        self.changed = Ranges::default();
        self.is_dirty = false;
        self.commit_token = None;
        self.sync_error = None;
        self.drop_upload();
    }

    /// Hands its bytes to the cache if they are the store's. Otherwise it returns itself.
    pub fn into_cache(self) -> Option<Self> {
        if self.is_dirty || self.is_unlinked || self.failure.is_some() {
            return Some(self);
        }
        self.staged.into_cached(self.size);
        None
    }
}
