//! Uploads: whole, or in parts.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use forebay_fs_api::store::{Body, Object, Target, UploadLog};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::records::SavedObject;
use super::unfinished::{Record, Uploads};
use crate::error::{Error, Result};
use crate::index::{Id, UploadRecord};
use crate::ranges::{length, split};
use crate::source::{Activity, Source, writer};

/// A body is read in pieces of this size.
pub const CHUNK_BYTES: u64 = 512 << 10;
/// How many parts have each size. A store takes 10,000, and a file's size is not known when its first parts are sent.
const PARTS: [(u32, u64); 3] = [(4000, 8 << 20), (3000, 64 << 20), (3000, 1 << 30)];
pub const MAX_FILE_BYTES: u64 = part_range(9999).end;
const COPIED_PARTS_AT_ONCE: usize = 4;

/// Gives ranges of a file.
pub type Content = Arc<dyn Fn(Range<u64>) -> BoxFuture<'static, Result<Bytes>> + Send + Sync>;

pub const fn part_range(mut part: u32) -> Range<u64> {
    let mut start = 0;
    let mut tier = 0;
    while tier + 1 < PARTS.len() && part >= PARTS[tier].0 {
        start += PARTS[tier].0 as u64 * PARTS[tier].1;
        part -= PARTS[tier].0;
        tier += 1;
    }
    start + part as u64 * PARTS[tier].1..start + (part as u64 + 1) * PARTS[tier].1
}

/// The parts that hold a range.
pub fn parts_of(range: &Range<u64>) -> Range<u32> {
    let part_at = |mut offset: u64| {
        let mut first = 0;
        for (count, size) in PARTS {
            if offset / size < u64::from(count) {
                return first + (offset / size) as u32;
            }
            first += count;
            offset -= u64::from(count) * size;
        }
        first
    };
    if range.is_empty() { 0..0 } else { part_at(range.start)..part_at(range.end - 1) + 1 }
}

pub fn target(path: String, replaces: Option<Object>) -> Target {
    Target { path, replaces, token: new_token() }
}

pub fn new_token() -> String {
    format!("{:032x}", fastrand::u128(..))
}

/// Stores the first `size` bytes of `content` in one request.
pub async fn put(source: &Source, target: &Target, content: Content, size: u64) -> Result<Object> {
    send(source, &target.path, content, 0..size, |store, body| async move { writer(&store)?.put(target, body).await })
        .await
}

/// Makes a call with a body. If reading the body fails, that is the error.
async fn send<T, F>(
    source: &Source,
    path: &str,
    content: Content,
    range: Range<u64>,
    call: impl Fn(Arc<dyn forebay_fs_api::store::Store>, Body) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T, forebay_fs_api::store::StoreError>>,
{
    let activity = Arc::new(Activity::default());
    let bytes = length(&range);
    let (failed, mut failure) = tokio::sync::mpsc::unbounded_channel();
    let seen = activity.clone();
    let open = move || {
        let content = content.clone();
        let seen = seen.clone();
        let failed = failed.clone();
        let chunks = futures::stream::iter(split(range.clone(), CHUNK_BYTES)).then(move |chunk| {
            let read = content(chunk.clone());
            // The file has been truncated meanwhile.
            async move {
                read.await
                    .and_then(|bytes| if bytes.len() as u64 == length(&chunk) { Ok(bytes) } else { Err(Error::Stale) })
            }
        });
        let report = move |error: Error| {
            failed.send(error.clone()).ok();
            std::io::Error::other(error)
        };
        chunks.inspect_ok(move |_| seen.record()).map_err(report).boxed()
    };
    let body = Body { length: bytes, open: Arc::new(open) };
    let value = tokio::select! {
        biased;
        Some(error) = failure.recv() => Err(error),
        result = source.change(path, 0, activity, |store| call(store, body.clone())) => {
            result.map_err(|error| failure.try_recv().unwrap_or(error))
        }
    }?;
    source.count_written(bytes);
    Ok(value)
}

/// A multipart upload. Dropping it aborts it, unless it has finished.
pub struct Upload {
    record: Record,
    id: String,
    source: Arc<Source>,
    target: Target,
}

/// What a successor needs to go on with an [`Upload`].
#[derive(Serialize, Deserialize)]
pub(super) struct SavedUpload {
    record: Id,
    upload: UploadRecord,
    replaces: Option<SavedObject>,
    token: String,
}

impl Uploads {
    /// `None` if its mount is gone.
    pub(super) fn restore(self: &Arc<Self>, saved: SavedUpload) -> Option<Upload> {
        let SavedUpload { record, upload, replaces, token } = saved;
        let target = Target { path: upload.path.clone(), replaces: replaces.map(Into::into), token };
        let record = self.adopt(record, upload)?;
        Some(Upload { id: record.upload.id.clone(), source: record.source.clone(), record, target })
    }

    pub async fn start(self: &Arc<Self>, source: Arc<Source>, target: Target) -> Result<Upload> {
        let requested = &target;
        let start = |store| async move { writer(&store)?.start_upload(requested).await };
        let id = source.change(&target.path, 0, Arc::default(), start).await?;
        Ok(Upload { record: self.record(&source, &target.path, &id).await?, id, source, target })
    }

    /// Copies an object within its store. `None` if the store cannot.
    pub async fn copy(
        self: &Arc<Self>,
        source: &Arc<Source>,
        path: &str,
        object: &Object,
        target: &Target,
    ) -> Result<Option<Object>> {
        let log = &CopyLog { uploads: self, source, path: &target.path, records: Mutex::default() };
        let call = |store| async move { writer(&store)?.copy(path, object, target, log).await };
        let copy = source.change(&target.path, object.size, Arc::default(), call).await?;
        if let ([only], Some(_)) = (&log.records.lock()[..], &copy) {
            only.record_finished();
        }
        Ok(copy)
    }

    /// Copies an object through this node, from any source to any other.
    pub async fn transfer(
        self: &Arc<Self>,
        (from, path, object): (&Arc<Source>, &str, &Object),
        to: &Arc<Source>,
        target: Target,
    ) -> Result<Object> {
        let origin = Arc::new((from.clone(), path.to_owned(), object.clone()));
        let content: Content = Arc::new(move |range| {
            let origin = origin.clone();
            Box::pin(async move { origin.0.read(&origin.1, &origin.2, range).await })
        });
        if object.size <= part_range(0).end {
            return put(to, &target, content, object.size).await;
        }
        let upload = self.start(to.clone(), target).await?;
        let send = |part: u32| {
            upload.put_part(part, content.clone(), part_range(part).start..part_range(part).end.min(object.size))
        };
        let tags: Vec<String> = futures::stream::iter(parts_of(&(0..object.size)))
            .map(send)
            .buffered(COPIED_PARTS_AT_ONCE)
            .try_collect()
            .await?;
        upload.finish(&tags, object.size).await
    }
}

impl Upload {
    pub fn token(&self) -> &str {
        &self.target.token
    }

    pub(super) fn saved(&self) -> SavedUpload {
        let Target { replaces, token, .. } = self.target.clone();
        SavedUpload {
            record: self.record.id,
            upload: self.record.upload.clone(),
            replaces: replaces.map(Into::into),
            token,
        }
    }

    pub async fn put_part(&self, part: u32, content: Content, range: Range<u64>) -> Result<String> {
        let call = |store, body| async move { writer(&store)?.put_part(&self.target, &self.id, part, body).await };
        send(&self.source, &self.target.path, content, range, call).await
    }

    /// `None` if the store cannot copy a part of the version that is replaced.
    pub async fn copy_part(&self, part: u32, range: Range<u64>) -> Result<Option<String>> {
        let range = &range;
        let call = |store| async move { writer(&store)?.copy_part(&self.target, &self.id, part, range.clone()).await };
        self.source.change(&self.target.path, length(range), Arc::default(), call).await
    }

    pub async fn finish(&self, tags: &[String], size: u64) -> Result<Object> {
        let call = |store| async move { writer(&store)?.finish_upload(&self.target, &self.id, tags, size).await };
        let object = self.source.change(&self.target.path, size, Arc::default(), call).await?;
        self.record.record_finished();
        Ok(object)
    }
}

struct CopyLog<'a> {
    uploads: &'a Arc<Uploads>,
    source: &'a Arc<Source>,
    path: &'a str,
    records: Mutex<Vec<Record>>,
}

#[async_trait]
impl UploadLog for CopyLog<'_> {
    async fn started(&self, upload: &str) {
        let record = self.uploads.record(self.source, self.path, upload).await;
        self.records.lock().extend(record);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_cover_a_file_with_no_gap() {
        for part in 0..10_000 {
            let range = part_range(part);
            assert_eq!(range.start, part.checked_sub(1).map_or(0, |before| part_range(before).end));
            assert_eq!(parts_of(&range), part..part + 1);
        }
        assert_eq!(MAX_FILE_BYTES >> 30, 3218);
    }
}
