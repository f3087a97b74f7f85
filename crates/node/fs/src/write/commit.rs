//! Making a draft the store's version.

use std::sync::Arc;

use forebay_fs_api::store::{ErrorKind, Object, StoreError, Target};

use super::draft::Draft;
use super::parts::Sending;
use super::upload::{part_range, put};
use super::{OpenFile, Writes};
use crate::error::{Error, Result, blocking};
use crate::index::{Content, Id, Node};
use crate::source::Source;

impl Writes {
    /// Returns once the store has all that has been written to the file.
    ///
    /// A shell closes a copy of its descriptor before the command writes. So at a close, a file that its open has
    /// emptied waits for its release: otherwise each `>` would destroy the good object first.
    pub async fn sync(self: Arc<Self>, id: Id, is_close: bool) -> Result<()> {
        let file = self.open_file(id)?;
        let _paths = self.paths.read().await;
        let _turn = file.turn.lock().await;
        let can_wait = |draft: &Draft| draft.needs_upload() && draft.is_only_emptied && draft.sync_error.is_none();
        if is_close && file.draft.lock().as_ref().is_some_and(can_wait) {
            return Ok(());
        }
        self.commit(&file).await
    }

    /// Runs when a file's last writer releases it. It uploads nothing if the program has already seen a failure.
    pub(super) async fn commit_last(self: &Arc<Self>, file: &Arc<OpenFile>) {
        let reported = file.draft.lock().as_ref().and_then(|draft| draft.sync_error.clone());
        if let Err(error) = match reported {
            Some(error) => Err(error),
            None => self.commit(file).await,
        } {
            self.abandon(file, &error).await;
        }
    }

    /// The caller holds the file's `turn` lock.
    pub(super) async fn commit(self: &Arc<Self>, file: &Arc<OpenFile>) -> Result<()> {
        file.check_not_lost()?;
        let (size, base) = match file.draft.lock().as_ref() {
            Some(draft) if draft.needs_upload() => (draft.size, draft.base.clone()),
            draft => return draft.and_then(|draft| draft.failure.clone()).map_or(Ok(()), Err),
        };
        let _sending = Sending::new(self);
        let (_, path, source) = self.locate(file.id)?;
        let token = file.draft.lock().as_mut().map(Draft::begin_commit).ok_or(Error::Stale)?;
        let target = Target { path: path.clone(), replaces: base, token };
        let result = self.upload(file, &source, &target, size).await.map_err(|error| match error {
            Error::Store(StoreError { kind: ErrorKind::Changed, message }) => {
                StoreError::new(ErrorKind::Changed, format!("somebody else has changed the object: {message}")).into()
            }
            error => error,
        });
        match self.record_outcome(&source, &path, result) {
            Ok(object) => self.record_stored(file, object).await,
            Err(error) => {
                if let Some(draft) = file.draft.lock().as_mut() {
                    draft.sync_error = Some(error.clone());
                    draft.commit_token = None;
                    draft.save();
                }
                let is_final = file.draft.lock().as_ref().is_some_and(|draft| draft.failure.is_some());
                if is_final || matches!(error, Error::Store(StoreError { kind: ErrorKind::Changed, .. })) {
                    self.abandon(file, &error).await;
                }
                Err(error)
            }
        }
    }

    async fn upload(
        self: &Arc<Self>,
        file: &Arc<OpenFile>,
        source: &Source,
        target: &Target,
        size: u64,
    ) -> Result<Object> {
        if size <= part_range(0).end {
            file.draft.lock().iter_mut().for_each(|draft| draft.drop_upload());
            return put(source, target, self.content(file), size).await;
        }
        let tags = self.send_all_parts(file).await?;
        let upload = file.draft.lock().as_ref().map(|draft| draft.upload.clone()).ok_or(Error::Stale)?;
        let finished = upload.get().ok_or(Error::Stale)?.finish(&tags, size).await;
        // The write may have succeeded unseen, and a retry with other content could not be told apart from it.
        finished.inspect_err(|error| file.draft.lock().iter_mut().for_each(|draft| draft.failure = Some(error.clone())))
    }

    async fn record_stored(self: &Arc<Self>, file: &Arc<OpenFile>, object: Object) -> Result<()> {
        let writes = self.clone();
        let id = file.id;
        Self::with_draft(file, move |draft| {
            let content = Content::File { size: object.size, version: object.version.clone() };
            writes.tree.index.write(|index| {
                let node = Node { content, modified: draft.modified, ..index.node(id)? };
                writes.tree.local.lock().record_name(node.parent, &node.name);
                index.set_data(id, None)?;
                index.update(id, &node)
            })?;
            // Last, since a successor repeats all this until the draft is clean.
            draft.record_stored(object);
            writes.publish(id, draft);
            Ok(())
        })
        .await
    }

    /// Gives up a draft. Its writers get `error` from now on, and its name stands for what the store has.
    pub(super) async fn abandon(self: &Arc<Self>, file: &Arc<OpenFile>, error: &Error) {
        let was_reported = {
            let mut draft = file.draft.lock();
            let Some(draft) = draft.as_mut() else { return };
            draft.failure.get_or_insert(error.clone());
            let was_reported = draft.sync_error.replace(error.clone()).is_some();
            draft.drop_upload();
            self.publish(file.id, draft);
            was_reported
        };
        if !was_reported && let Ok((node, path)) = self.tree.node_and_path(file.id) {
            let report = |source: Arc<Source>| self.record_outcome(&source, &path, Err::<(), _>(error.clone()));
            self.tree.source(&node).and_then(report).ok();
        }
        let tree = self.tree.clone();
        let id = file.id;
        blocking(move || tree.disown(id)).await.ok();
    }
}
