//! Making and removing files and folders.

use std::sync::Arc;
use std::time::Instant;

use rustix::io::Errno;

use super::attempt::Attempt;
use super::{Handle, Hold, Writes};
use crate::error::{Error, Result, blocking};
use crate::index::{Content, Id, Node};
use crate::source::{Source, writer};
use crate::tree::{Answer, Folder};

/// S3's limit on a key, which the others share. It includes the mount's prefix, so a store may refuse a shorter path.
const MAX_PATH_BYTES: usize = 1024;

/// A name in a folder of a writable mount.
pub(super) struct Name {
    pub folder: Id,
    pub name: String,
    /// Within its source.
    pub path: String,
    pub source: Arc<Source>,
}

impl Writes {
    pub(super) fn name(&self, parent: Id, name: String) -> Result<Name> {
        let Folder::InSource(folder, _) = self.tree.folder(parent)? else { return Err(Error::Refused(Errno::ROFS)) };
        let (_, path, source) = self.locate(folder)?;
        let path = if path.is_empty() { name.clone() } else { format!("{path}/{name}") };
        if path.len() > MAX_PATH_BYTES {
            return Err(Error::Refused(Errno::NAMETOOLONG));
        }
        Ok(Name { folder, name, path, source })
    }

    pub(super) fn child(&self, name: &Name) -> Result<Option<(Id, Node)>> {
        self.tree.index.read(|index| index.child(name.folder, &name.name))
    }

    async fn add(&self, name: &Name, content: Content) -> Result<(Id, Node)> {
        let tree = self.tree.clone();
        let folder = name.folder;
        let name = name.name.clone();
        blocking(move || tree.add_local(folder, &name, &content)).await
    }

    async fn remove(&self, name: &Name) -> Result<()> {
        let tree = self.tree.clone();
        let folder = name.folder;
        let removed = name.name.clone();
        blocking(move || tree.remove_local(folder, &removed)).await?;
        self.keep_folder(name.folder).await;
        Ok(())
    }

    /// Makes a file, and opens it until [`Self::release`].
    ///
    /// It is stored at its first sync. But it is stored at once if the caller must be the only one to have made it,
    /// or will not sync it.
    pub async fn create(
        self: Arc<Self>,
        attempt: Arc<Attempt>,
        (parent, name): (Id, String),
        is_exclusive: bool,
        handle: Handle,
    ) -> Result<Answer> {
        if let Some(id) = self.opened_as(handle) {
            return Ok(self.tree.fresh_answer(Some((id, self.tree.index.read(|index| index.node(id))?))));
        }
        let is_writer = handle.is_writer();
        let _paths = self.paths.read().await;
        let name = self.name(parent, name)?;
        let (id, node) = if is_exclusive || !is_writer {
            let empty: super::upload::Content = Arc::new(|_| Box::pin(async { Ok(Default::default()) }));
            let stored = super::upload::put(&name.source, &attempt.target(name.path.clone(), None, ""), empty, 0).await;
            let taken = if is_exclusive { Errno::EXIST } else { Errno::STALE };
            let stored =
                stored.map_err(|error| if error.errno() == Errno::STALE { Error::Refused(taken) } else { error });
            let version = self.record_outcome(&name.source, &name.path, stored)?.version;
            self.add(&name, Content::File { size: 0, version }).await?
        } else {
            self.add(&name, Content::new_file()).await?
        };
        let hold = self.hold(id, is_writer);
        if node.object().is_none() {
            let _turn = hold.file.turn.lock().await;
            self.record_outcome(&name.source, &name.path, self.start_draft(&hold.file, false).await)?;
        }
        hold.keep(handle);
        Ok(self.tree.fresh_answer(Some((id, node))))
    }

    /// What a removal is to remove. `None` if an earlier attempt at it has done that.
    async fn to_remove(&self, name: &Name, is_replayed: bool) -> Result<Option<Id>> {
        match self.child(name)? {
            Some((id, _)) => Ok(Some(id)),
            None if !is_replayed => Err(Error::Refused(Errno::NOENT)),
            None => {
                // The index may have lost the name.
                let found = self.tree.clone().check_name(name.folder, name.name.clone()).await?;
                if found.is_none() {
                    self.keep_folder(name.folder).await;
                }
                Ok(found.map(|(id, _)| id))
            }
        }
    }

    pub async fn unlink(self: Arc<Self>, parent: Id, name: String, is_replayed: bool) -> Result<()> {
        let _paths = self.paths.read().await;
        let name = self.name(parent, name)?;
        let Some(id) = self.to_remove(&name, is_replayed).await? else { return Ok(()) };
        let Hold { file, .. } = &self.hold(id, false);
        let _turn = file.turn.lock().await;
        self.preserve(file).await?;
        if self.tree.index.read(|index| index.node(id))?.object().is_some() {
            let path = &name.path;
            let delete = |store| async move { writer(&store)?.delete(path, None).await };
            let deleted = name.source.change(path, 0, Arc::default(), delete).await;
            self.record_outcome(&name.source, path, deleted).inspect_err(|_| self.set_unlinked(file, false))?;
        }
        self.remove(&name).await?;
        self.evict(id).await
    }

    pub(super) async fn evict(&self, id: Id) -> Result<()> {
        let cache = self.tree.cache.clone();
        blocking(move || cache.evict(id).map(drop)).await
    }

    /// A marker has no token, so a replayed request takes one that it finds for its own.
    pub async fn create_folder(self: Arc<Self>, parent: Id, name: String, is_replayed: bool) -> Result<Answer> {
        let _paths = self.paths.read().await;
        let name = self.name(parent, name)?;
        if !self.record_outcome(&name.source, &name.path, name.source.put_folder(&name.path).await)? && !is_replayed {
            return Err(Error::Refused(Errno::EXIST));
        }
        let child = self.add(&name, Content::Folder { is_listed: false, prunes: 0 }).await?;
        Ok(self.tree.fresh_answer(Some(child)))
    }

    pub async fn remove_folder(self: Arc<Self>, parent: Id, name: String, is_replayed: bool) -> Result<()> {
        let _paths = self.paths.read().await;
        let name = self.name(parent, name)?;
        let Some(id) = self.to_remove(&name, is_replayed).await? else { return Ok(()) };
        self.check_empty(id).await?;
        self.record_outcome(&name.source, &name.path, name.source.delete_folder(&name.path).await)?;
        self.remove(&name).await
    }

    /// Fails unless a folder is empty in the store, hidden keys included, and on this node.
    pub(super) async fn check_empty(&self, folder: Id) -> Result<()> {
        self.tree.list(folder, Some(Instant::now())).await?;
        let is_empty = self.tree.index.read(|index| index.children(folder, "", 1))?.is_empty();
        if is_empty && !self.tree.has_hidden(folder) { Ok(()) } else { Err(Error::Refused(Errno::NOTEMPTY)) }
    }

    /// Stores a marker for a folder that has lost its last object, since it would vanish with that.
    pub(super) async fn keep_folder(&self, folder: Id) {
        let result = async {
            let (node, path, source) = self.locate(folder)?;
            let others = self.tree.index.read(|index| index.children(folder, "", 8))?;
            let has_content = others.iter().any(|(_, other)| other.is_folder() || other.object().is_some());
            if folder != node.root && !has_content && source.lookup(&path).await?.is_none() {
                source.put_folder(&path).await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = result.await {
            tracing::warn!("a folder that has become empty is not stored: {error}");
        }
    }
}
