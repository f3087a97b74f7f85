//! Reading a file that has a draft.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use forebay_fs_api::store::{ErrorKind, StoreError};
use futures::{FutureExt, StreamExt, TryStreamExt};

use super::draft::LocalRead;
use super::upload::{CHUNK_BYTES, Content};
use super::{OpenFile, Writes};
use crate::error::{Error, Result};
use crate::index::Id;
use crate::ranges::split;

/// The kernel reports a close only after it has returned, so a file may seem open for about this long.
const RELEASE_DELAY: Duration = Duration::from_millis(20);
const FETCHES_AT_ONCE: usize = 16;

impl Writes {
    pub fn has_draft(&self, id: Id) -> bool {
        self.file(id).is_some_and(|file| file.draft.lock().is_some() || file.lost.get().is_some())
    }

    /// Reads a range up to the end of the file.
    pub async fn read(self: Arc<Self>, id: Id, range: Range<u64>) -> Result<Bytes> {
        let file = self.file(id).ok_or(Error::Stale)?;
        match self.read_draft(&file, range.clone()).await {
            // Its own upload or rename may have replaced the object.
            Err(Error::Store(StoreError { kind: ErrorKind::Changed, .. })) => {
                let _paths = self.paths.read().await;
                let _turn = file.turn.lock().await;
                self.read_draft(&file, range).await
            }
            result => result,
        }
    }

    async fn read_draft(&self, file: &Arc<OpenFile>, range: Range<u64>) -> Result<Bytes> {
        let start = range.start;
        let (read, base) = Self::with_draft(file, move |draft| Ok((draft.read(&range)?, draft.base.clone()))).await?;
        let LocalRead { mut bytes, in_base } = read;
        if let (Some(first), Some(last), Some(base)) = (in_base.first(), in_base.last(), base) {
            let span = first.start..last.end;
            let (node, path) = self.tree.node_and_path(file.id)?;
            let fetched = self.tree.source(&node)?.read(&path, &base, span.clone()).await?;
            for gap in &in_base {
                bytes[(gap.start - start) as usize..(gap.end - start) as usize]
                    .copy_from_slice(&fetched[(gap.start - span.start) as usize..(gap.end - span.start) as usize]);
            }
            Self::with_draft(file, move |draft| {
                draft.keep_fetched(&base, span.start, &fetched);
                Ok(())
            })
            .await?;
        }
        Ok(bytes.into())
    }

    /// A draft's bytes, for an upload.
    pub(super) fn content(self: &Arc<Self>, file: &Arc<OpenFile>) -> Content {
        let writes = self.clone();
        let file = file.clone();
        Arc::new(move |range| {
            let writes = writes.clone();
            let file = file.clone();
            async move { writes.read_draft(&file, range).await }.boxed()
        })
    }

    /// Before a file's object goes: if others than the caller have it open, brings it to the node, where it fits.
    ///
    /// The caller holds its `turn` lock, and calls [`Self::set_unlinked`] with `false` if the object stays after all.
    pub(super) async fn preserve(self: &Arc<Self>, file: &Arc<OpenFile>) -> Result<()> {
        let is_open = || file.handles.lock().all > 1;
        if is_open() && !self.tree.cache.inspect(file.id, |data| data.is_some_and(|data| data.is_complete()))? {
            tokio::time::sleep(RELEASE_DELAY).await;
        }
        if is_open() {
            self.start_draft(file, true).await?;
        }
        self.set_unlinked(file, true);
        let missing = file.draft.lock().as_ref().map(|draft| (draft.size, draft.only_in_base(&(0..draft.size))));
        let Some((_, missing)) = missing.filter(|(size, _)| *size <= self.tree.cache.capacity() / 2) else {
            return Ok(());
        };
        let chunks: Vec<_> = missing.into_iter().flat_map(|range| split(range, CHUNK_BYTES)).collect();
        let fetched = futures::stream::iter(chunks).take_while(|_| std::future::ready(is_open())).map(Ok);
        let fetch = |range| async { self.read_draft(file, range).await.map(drop) };
        // What is missing then is an error for its readers, and no reason to keep the name.
        fetched.try_for_each_concurrent(FETCHES_AT_ONCE, fetch).await.ok();
        Ok(())
    }

    pub(super) fn set_unlinked(&self, file: &OpenFile, is_unlinked: bool) {
        if let Some(draft) = file.draft.lock().as_mut() {
            draft.is_unlinked = is_unlinked;
            draft.save();
            self.publish(file.id, draft);
        }
    }
}
