//! One conditional upload, with deadlines and retries. A later pass aborts what a kill left of it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use forebay_fs_api::store::{ErrorKind, StoreError};
use forebay_fs_api::write::{Target, WritableStore};
use futures::{StreamExt, TryStreamExt, stream};

use super::content::{Content, split};
use super::folder;

const SMALLEST_PART: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;
const ATTEMPTS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(250);
/// A call gets this many seconds, and one more for each of these bytes.
const DEADLINE: (u64, u64) = (30, 16 << 10);

/// Makes a call that moves this many bytes, and repeats it if the store is unavailable.
pub async fn persist<T, F>(bytes: u64, call: impl Fn() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let (deadline, mut attempt) = (Duration::from_secs(DEADLINE.0 + bytes / DEADLINE.1), 1);
    let late = |_| StoreError::new(ErrorKind::Unavailable, "the store did not answer in time");
    loop {
        match tokio::time::timeout(deadline, call()).await.map_err(late)? {
            Err(error) if error.kind == ErrorKind::Unavailable && attempt < ATTEMPTS => attempt += 1,
            outcome => return outcome,
        }
        tokio::time::sleep(PAUSE).await;
    }
}

pub async fn upload(store: &dyn WritableStore, target: &Target, content: &Content, journal: &Path) -> Result<()> {
    let length = content.length;
    if length <= SMALLEST_PART {
        return Ok(persist(length, || store.put(target, content.body(0..length))).await.map(drop)?);
    }
    let upload = &persist(0, || store.start_upload(target)).await?;
    let send = |(range, part): (std::ops::Range<u64>, u32)| {
        let body = content.body(range);
        persist(body.length, move || store.put_part(target, upload, part, body.clone()))
    };
    let outcome: Result<()> = async {
        fs::write(journal, serde_json::to_vec(&(&target.path, upload))?).context("cannot note the upload")?;
        let parts = split(0..length, SMALLEST_PART.max(length.div_ceil(MOST_PARTS))).zip(0..);
        let parts: Vec<_> = parts.map(send).collect();
        let tags: Vec<String> = stream::iter(parts).buffered(PARTS_AT_ONCE).try_collect().await?;
        persist(length, || store.finish_upload(target, upload, &tags, length)).await?;
        Ok(())
    }
    .await;
    if outcome.is_ok() || persist(0, || store.abort_upload(&target.path, upload)).await.is_ok() {
        // If it stays, the upload is only aborted once more.
        let _ = fs::remove_file(journal);
    }
    outcome
}

pub async fn abort_earlier(store: &dyn WritableStore, journal: &Path) -> Result<()> {
    let noted = folder::read(journal)?.and_then(|bytes| serde_json::from_slice::<(String, String)>(&bytes).ok());
    let Some((key, upload)) = noted else { return Ok(()) };
    match persist(0, || store.abort_upload(&key, &upload)).await {
        Err(error) if error.kind == ErrorKind::Unavailable => return Err(error.into()),
        // A key that may not abort uploads can still save the file.
        Err(error) => tracing::warn!("cannot abort an unfinished upload of {key:?}: {error}"),
        Ok(()) => {}
    }
    Ok(())
}
