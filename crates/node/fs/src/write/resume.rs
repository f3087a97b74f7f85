//! Taking over a predecessor's open files and drafts.

use std::collections::HashMap;
use std::sync::Arc;

use super::draft::Draft;
use super::{Handle, OpenFile, Writes};
use crate::error::{Error, Result};
use crate::index::Id;
use crate::state::{Kind, Record};

impl Writes {
    /// Call it before the cache's recovery, which removes the staged files that are left.
    pub fn inherit(self: &Arc<Self>) {
        let state = &self.tree.state;
        *self.begun.lock() = state.inherit_latest(Kind::Rename);
        *self.failure.lock() = state.inherit(Kind::WriteFailure).pop();
        for (handle, record) in state.inherit_latest(Kind::WriteHandle) {
            let Some(id) = record.value() else { continue };
            self.hold(id, Handle(handle).is_writer()).keep_as(Handle(handle), record);
        }
        let by_file = |kind| {
            let mut files: HashMap<Id, Vec<Record>> = HashMap::new();
            state.inherit(kind).into_iter().for_each(|record| files.entry(record.key).or_default().push(record));
            files
        };
        let mut ranges = by_file(Kind::StagedRange);
        let mut parts = by_file(Kind::SentPart);
        for (id, record) in state.inherit_latest(Kind::Draft) {
            // With no handle, its release had ended or its open is replayed.
            let Some(file) = self.file(id) else { continue };
            let parts = parts.remove(&id).unwrap_or_default();
            let Some(draft) = Draft::restore(self, &record, ranges.remove(&id).unwrap_or_default(), parts) else {
                self.lose(&file);
                continue;
            };
            self.publish(id, &draft);
            if draft.failure.is_some() {
                self.tree.disown(id).ok();
            }
            *file.draft.lock() = Some(draft);
        }
    }

    /// Repeats the uploads that were under way, before any change: the store may have completed them.
    pub fn resume_commits(self: &Arc<Self>) {
        let files: Vec<_> = self.files.lock().values().cloned().collect();
        for file in files {
            if file.draft.lock().as_ref().is_some_and(|draft| draft.commit_token.is_some())
                && let Ok(turn) = file.turn.clone().try_lock_owned()
            {
                let hold = self.hold(file.id, false);
                tokio::spawn(async move {
                    // The request that waits for it is replayed, and meets the failure itself.
                    hold.writes.commit(&hold.file).await.ok();
                    drop(turn);
                });
            }
        }
    }

    /// Fails all that is done with an open file from now on, and drops its unsynced changes.
    pub fn give_up(&self, id: Id) {
        self.file(id).iter().for_each(|file| self.lose(file));
    }

    fn lose(&self, file: &OpenFile) {
        // A successor cannot read this record either.
        file.lost.set(self.tree.state.insert_bytes(Kind::Draft, file.id, &[])).ok();
        *file.draft.lock() = None;
        self.tree.local.lock().set_file(file.id, None);
        if let Ok((node, path)) = self.tree.node_and_path(file.id)
            && let Ok(source) = self.tree.source(&node)
        {
            self.record_outcome(&source, &path, file.check_not_lost()).ok();
        }
        self.tree.disown(file.id).ok();
    }
}

impl OpenFile {
    pub(super) fn check_not_lost(&self) -> Result<()> {
        match self.lost.get() {
            Some(_) => Err(Error::Other("the file's unsynced changes were lost when the engine restarted".into())),
            None => Ok(()),
        }
    }
}
