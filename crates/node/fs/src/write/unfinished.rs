//! Unfinished multipart uploads. Each is recorded in the index, so that it is aborted even after a crash.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::error::{Result, blocking};
use crate::index::{Id, UploadRecord};
use crate::source::Source;
use crate::tree::Tree;

pub struct Uploads {
    tree: Arc<Tree>,
    /// The records whose uploads are in use, or are being aborted.
    busy: Mutex<HashSet<Id>>,
}

/// An upload's record. Dropping it aborts the upload, unless that has finished.
pub struct Record {
    uploads: Arc<Uploads>,
    pub id: Id,
    pub upload: UploadRecord,
    pub source: Arc<Source>,
    has_finished: AtomicBool,
}

impl Uploads {
    pub fn new(tree: Arc<Tree>) -> Self {
        Self { tree, busy: Mutex::default() }
    }

    /// Returns once the record survives a crash.
    pub(super) async fn record(self: &Arc<Self>, source: &Arc<Source>, path: &str, id: &str) -> Result<Record> {
        let upload = UploadRecord { root: source.root, path: path.into(), id: id.into() };
        let uploads = self.clone();
        let source = source.clone();
        blocking(move || {
            let index = uploads.tree.index.clone();
            let id = index.write(|index| {
                let id = index.add_upload(&upload)?;
                uploads.busy.lock().insert(id);
                Ok(id)
            })?;
            let record = Record { uploads, id, upload, source, has_finished: AtomicBool::new(false) };
            index.sync().map(|()| record)
        })
        .await
    }

    /// Takes over the record of an upload that a predecessor was using. `None` if its mount is gone.
    pub(super) fn adopt(self: &Arc<Self>, id: Id, upload: UploadRecord) -> Option<Record> {
        let source = self.tree.source_of_root(upload.root)?;
        self.busy.lock().insert(id);
        Some(Record { uploads: self.clone(), id, upload, source, has_finished: AtomicBool::new(false) })
    }

    /// Aborts the uploads that a crash or an outage has left, and with `also_busy` those in use.
    pub async fn abort_all(self: Arc<Self>, also_busy: bool) {
        let mut records = self.tree.index.read(|index| index.uploads()).unwrap_or_default();
        records.retain(|(id, _)| self.busy.lock().insert(*id) || also_busy);
        let end = |(id, upload): (Id, UploadRecord)| {
            let source = self.tree.source_of_root(upload.root);
            if source.is_none() {
                tracing::warn!(upload.path, "an unfinished upload cannot be aborted, since its mount is gone");
            }
            self.clone().end(id, source.map(|source| (source, upload)))
        };
        futures::future::join_all(records.into_iter().map(end)).await;
    }

    /// Removes a busy record, after aborting its upload if that is given. If the abort fails, the record stays.
    async fn end(self: Arc<Self>, id: Id, upload: Option<(Arc<Source>, UploadRecord)>) {
        let result = async {
            if let Some((source, upload)) = upload {
                source.abort_upload(&upload.path, &upload.id).await?;
            }
            let index = self.tree.index.clone();
            blocking(move || index.write(|index| index.remove_upload(id))).await
        };
        if let Err(error) = result.await {
            tracing::warn!("an unfinished upload cannot be aborted yet: {error}");
        }
        self.busy.lock().remove(&id);
    }
}

impl Record {
    pub fn record_finished(&self) {
        self.has_finished.store(true, Relaxed);
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let upload = (!self.has_finished.load(Relaxed)).then(|| (self.source.clone(), self.upload.clone()));
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !self.uploads.tree.state.is_closed()
        {
            runtime.spawn(self.uploads.clone().end(self.id, upload));
        }
    }
}
