//! Changing an open file: its bytes, its size and its time.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::draft::Draft;
use super::records::Saved;
use super::{Handle, OpenFile, Writes};
use crate::error::{Error, Result, blocking};
use crate::index::{Id, Node};
use crate::tree::Folder;

impl Writes {
    /// Writes if that needs no wait, and returns whether it did. It may block on the disk.
    pub fn try_write(self: &Arc<Self>, id: Id, offset: u64, bytes: &[u8]) -> bool {
        let Some(file) = self.file(id) else { return false };
        let (Ok(_paths), Ok(_turn)) = (self.paths.try_read(), file.turn.try_lock()) else { return false };
        // An error comes again in the write that follows.
        self.stage(&file, offset, bytes).unwrap_or(false)
    }

    /// Writes, and waits for room as long as uploads may make some.
    pub async fn write(self: Arc<Self>, id: Id, offset: u64, bytes: Bytes) -> Result<()> {
        let file = self.open_file(id)?;
        let _paths = self.paths.read().await;
        let _turn = file.turn.lock().await;
        let result = self.stage_with_room(&file, offset, bytes).await;
        if let Some(error) = result.as_ref().err().filter(|error| !matches!(error, Error::Refused(_))) {
            // The program's file lacks this write, so it must not replace a good object.
            self.abandon(&file, error).await;
        }
        result
    }

    async fn stage_with_room(self: &Arc<Self>, file: &Arc<OpenFile>, offset: u64, bytes: Bytes) -> Result<()> {
        self.start_draft(file, true).await?;
        let mut has_resent = false;
        loop {
            let mut sending = self.sending.subscribe();
            let was_sending = *sending.borrow_and_update() > 0;
            let writes = self.clone();
            let staged = file.clone();
            let bytes = bytes.clone();
            let stage = move || {
                while !writes.stage(&staged, offset, &bytes)? {
                    if !writes.spill() {
                        return Ok(false);
                    }
                }
                Ok(true)
            };
            if blocking(stage).await? {
                return Ok(());
            }
            if was_sending {
                sending.changed().await.ok();
            } else if !std::mem::replace(&mut has_resent, true) {
                self.resend_parts(file);
                // The release of a file that was just closed may still be on its way.
                tokio::time::sleep(Duration::from_millis(100)).await;
            } else {
                let part_error = file.draft.lock().as_ref().and_then(|draft| draft.part_error.clone());
                let fix = self.tree.cache.problem().unwrap_or_else(|| "raise the quota".into());
                return Err(
                    part_error.unwrap_or(Error::NoRoom(format!("what is not yet uploaded fills the cache: {fix}")))
                );
            }
        }
    }

    /// Returns whether the file has a draft, and that had room.
    fn stage(self: &Arc<Self>, file: &Arc<OpenFile>, offset: u64, bytes: &[u8]) -> Result<bool> {
        let mut draft = file.draft.lock();
        let Some(draft) = draft.as_mut() else { return Ok(false) };
        if !draft.write(offset, bytes)? {
            return Ok(false);
        }
        self.publish(file.id, draft);
        for part in draft.whole_parts(&(offset..offset + bytes.len() as u64)) {
            if !draft.parts.contains_key(&part) {
                self.send_part(file, draft, part);
            }
        }
        Ok(true)
    }

    /// Frees some space that a draft can do without.
    fn spill(&self) -> bool {
        let files: Vec<_> = self.files.lock().values().cloned().collect();
        files.iter().any(|file| file.draft.lock().as_mut().is_some_and(Draft::spill))
    }

    /// Brings the drafts within a quota that has been cut.
    pub fn trim(&self) {
        while self.tree.cache.is_over() && self.spill() {}
    }

    pub(super) async fn truncate(self: &Arc<Self>, file: &Arc<OpenFile>, size: u64) -> Result<()> {
        let _paths = self.paths.read().await;
        let _turn = file.turn.lock().await;
        self.start_draft(file, size > 0).await?;
        let writes = self.clone();
        let id = file.id;
        Self::with_draft(file, move |draft| draft.truncate(size).map(|()| writes.publish(id, draft))).await
    }

    /// Sets a file's size. If the caller does not have it open, it is opened as `temporary`, and synced.
    pub async fn set_size(self: &Arc<Self>, id: Id, size: u64, temporary: Option<Handle>) -> Result<()> {
        let Some(handle) = temporary else { return self.truncate(&self.open_file(id)?, size).await };
        self.clone().open(id, handle, false).await?;
        let result = async {
            self.truncate(&self.open_file(id)?, size).await?;
            self.clone().sync(id, false).await
        }
        .await;
        self.clone().release(id, handle).await;
        result
    }

    /// Sets the time that this node shows. A store keeps only that of the upload.
    pub async fn set_modified(self: &Arc<Self>, inode: Id, modified: i64) -> Result<()> {
        let writes = self.clone();
        blocking(move || {
            let Folder::InSource(id, _) = writes.tree.folder(inode)? else { return Ok(()) };
            if let Some(file) = writes.file(id)
                && let Some(draft) = file.draft.lock().as_mut()
            {
                draft.modified = modified;
                draft.save();
                writes.publish(id, draft);
            }
            writes.tree.index.write(|index| index.update(id, &Node { modified, ..index.node(id)? }))
        })
        .await
    }

    /// Gives a file a draft if it has none. The caller holds its `turn` lock.
    pub(super) async fn start_draft(self: &Arc<Self>, file: &Arc<OpenFile>, keeps_content: bool) -> Result<()> {
        if file.draft.lock().is_some() {
            return Ok(());
        }
        file.check_not_lost()?;
        self.tree.cache.wait_for_recovery().await;
        let writes = self.clone();
        let file = file.clone();
        blocking(move || {
            let (node, ..) = writes.locate(file.id)?;
            let mut slot = file.draft.lock();
            let saved = Saved::new(writes.tree.state.clone(), file.id);
            let staged = writes.tree.cache.stage(file.id, keeps_content)?;
            let draft = slot.insert(Draft::new(saved, staged, node.object(), node.modified));
            writes.publish(file.id, draft);
            writes.reader.forget(file.id);
            Ok(())
        })
        .await
    }

    /// Lets lookups and `stat` see a draft's state.
    pub(super) fn publish(&self, id: Id, draft: &Draft) {
        self.tree.local.lock().set_file(id, Some(draft.summary()));
    }
}
