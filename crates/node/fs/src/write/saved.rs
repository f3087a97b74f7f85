//! A draft in the session's state: a snapshot, the ranges that have been staged since, and the parts that are sent.
//!
//! Bytes are staged before they are recorded, and their record is removed before they are.

use std::ops::Range;
use std::sync::Arc;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::Writes;
use super::draft::{Draft, Part};
use super::records::{Saved, SavedObject};
use super::upload::SavedUpload;
use crate::error::Error;
use crate::index::Place;
use crate::ranges::Ranges;
use crate::state::{Kind, Record};

/// A new snapshot is due after this many ranges, and as many more as it has itself.
const MIN_RANGES_PER_SNAPSHOT: usize = 64;

#[derive(Serialize, Deserialize)]
struct Snapshot {
    place: Place,
    staged: Ranges,
    base: Option<SavedObject>,
    base_length: u64,
    changed: Ranges,
    size: u64,
    modified: i64,
    is_dirty: bool,
    is_only_emptied: bool,
    is_unlinked: bool,
    upload: Option<SavedUpload>,
    commit_token: Option<String>,
    sync_error: Option<(i32, String)>,
    failure: Option<(i32, String)>,
}

/// The range, and the time of the write. One that was fetched from the base has none.
type StagedRange = (Range<u64>, Option<i64>);
/// The upload's token, and the part's number, tag and range.
type SentPart = (String, u32, String, Range<u64>);

impl Draft {
    /// Call it after a change of any field, before the change is acknowledged.
    pub fn save(&mut self) {
        self.save_without(&(0..0));
    }

    /// Saves it as it will be once a range has left the staged file.
    pub fn save_without(&mut self, range: &Range<u64>) {
        let mut staged = self.staged.ranges().clone();
        staged.remove(range);
        let saved_error = |error: &Error| (error.errno().raw_os_error(), error.to_string());
        let snapshot = Snapshot {
            place: self.staged.place(),
            staged,
            base: self.base.clone().map(Into::into),
            base_length: self.base_length,
            changed: self.changed.clone(),
            size: self.size,
            modified: self.modified,
            is_dirty: self.is_dirty,
            is_only_emptied: self.is_only_emptied,
            is_unlinked: self.is_unlinked,
            upload: self.upload.get().map(|upload| upload.saved()),
            commit_token: self.commit_token.clone(),
            sync_error: self.sync_error.as_ref().map(saved_error),
            failure: self.failure.as_ref().map(saved_error),
        };
        self.saved.has_upload = snapshot.upload.is_some();
        self.saved.snapshot = Some(self.saved.state.insert(Kind::Draft, self.saved.id, &snapshot));
        self.saved.ranges.clear();
    }

    /// Saves a range that has just been staged. Its cost does not grow with the file.
    pub fn save_staged(&mut self, range: Range<u64>, is_written: bool) {
        if self.saved.ranges.len() > MIN_RANGES_PER_SNAPSHOT + self.changed.count() + self.staged.ranges().count() {
            return self.save();
        }
        let staged: StagedRange = (range, is_written.then_some(self.modified));
        self.saved.ranges.push(self.saved.state.insert(Kind::StagedRange, self.saved.id, &staged));
    }

    pub fn record_sent(&mut self, number: u32, tag: String, range: Range<u64>) {
        if !self.saved.has_upload {
            self.save();
        }
        let token = self.upload.get().map(|upload| upload.token().to_owned()).unwrap_or_default();
        let part: SentPart = (token, number, tag.clone(), range.clone());
        let record = self.saved.state.insert(Kind::SentPart, self.saved.id, &part);
        self.parts.insert(number, Part::Sent { tag, range, _record: record });
    }

    /// A predecessor's draft. `None` if bytes that only its staged file had are gone.
    pub fn restore(writes: &Writes, record: &Record, ranges: Vec<Record>, parts: Vec<Record>) -> Option<Self> {
        let id = record.key;
        let mut snapshot: Snapshot = record.value()?;
        for staged in ranges.iter().filter(|staged| staged.sequence > record.sequence) {
            let (range, written): StagedRange = staged.value()?;
            snapshot.staged.insert(range.clone());
            if let Some(modified) = written {
                snapshot.size = snapshot.size.max(range.end);
                snapshot.changed.insert(range);
                snapshot = Snapshot {
                    modified,
                    is_dirty: true,
                    is_only_emptied: false,
                    commit_token: None,
                    sync_error: None,
                    ..snapshot
                };
            }
        }
        let cache = &writes.tree.cache;
        let staged = match cache.restore_staged(id, snapshot.place, snapshot.staged) {
            Some(staged) => staged,
            None if snapshot.changed.is_empty() => cache.stage(id, false).ok()?,
            None => return None,
        };
        let restored_error = |(errno, message)| Error::Earlier(Errno::from_raw_os_error(errno), message);
        let upload = snapshot.upload.and_then(|upload| writes.uploads.restore(upload));
        let is_of_upload = |token: &str| upload.as_ref().is_some_and(|upload| upload.token() == token);
        let part = |record: Record| {
            let (_, number, tag, range) = record.value().filter(|(token, ..): &SentPart| is_of_upload(token))?;
            Some((number, Part::Sent { tag, range, _record: record }))
        };
        let mut draft = Self {
            saved: Saved::new(writes.tree.state.clone(), id),
            staged,
            base: snapshot.base.map(Into::into),
            base_length: snapshot.base_length,
            changed: snapshot.changed,
            size: snapshot.size,
            modified: snapshot.modified,
            is_dirty: snapshot.is_dirty,
            is_only_emptied: snapshot.is_only_emptied,
            // An unlink that was cut short is replayed, and may fail.
            is_unlinked: snapshot.is_unlinked && !writes.tree.has_name(id),
            parts: parts.into_iter().filter_map(part).collect(),
            upload: Arc::new(OnceCell::new_with(upload)),
            part_error: None,
            commit_token: snapshot.commit_token,
            sync_error: snapshot.sync_error.map(restored_error),
            failure: snapshot.failure.map(restored_error),
        };
        draft.save();
        Some(draft)
    }
}
