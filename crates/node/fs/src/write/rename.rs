//! Renaming. A store has no rename, so all is copied first, and nothing is deleted until every copy exists.

use std::sync::Arc;
use std::time::Instant;

use forebay_fs_api::store::Object;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use super::names::Name;
use super::records::SavedObject;
use super::{Hold, Writes};
use crate::error::{Error, Result, blocking};
use crate::index::{Content, Id, Node};
use crate::source::writer;

const OBJECTS_AT_ONCE: usize = 16;
/// A folder with more entries is refused with `EXDEV`, at which `mv` copies it by itself.
const MAX_ENTRIES: usize = 100_000;

/// A file or folder that moves.
struct Moved {
    id: Id,
    /// Its path below what is renamed: empty, or with a slash before it.
    suffix: String,
    /// `None` for a folder.
    object: Option<Object>,
    is_empty_folder: bool,
    /// Its copy, once that exists.
    copy: Mutex<Option<Object>>,
}

/// A [`Moved`] once all is copied. A file has its original and its copy.
#[derive(Clone, Serialize, Deserialize)]
struct Copied {
    id: Id,
    suffix: String,
    objects: Option<(SavedObject, SavedObject)>,
}

/// How far a rename is, for a successor.
#[derive(Serialize, Deserialize)]
enum Progress {
    /// The target has been checked, and may have some copies by now.
    Copying,
    /// The first is what is renamed.
    Deleting(Vec<Copied>),
}

impl Writes {
    pub async fn rename(
        self: Arc<Self>,
        attempt: Arc<Attempt>,
        from: (Id, String),
        to: (Id, String),
        may_replace: bool,
    ) -> Result<()> {
        if let Some(Progress::Deleting(copied)) = attempt.progress() {
            let replaced = self.tree.index.read(|index| index.child(to.0, &to.1))?.map(|(id, _)| id);
            let replaced = replaced.filter(|id| copied.first().is_some_and(|renamed| renamed.id != *id));
            if let Some(file) = replaced.and_then(|id| self.file(id)) {
                self.set_unlinked(&file, true);
            }
            // At once, so that no other request finds the files at their old paths.
            self.point_at_copies(&copied, (to.0, &to.1))?;
            let _paths = self.paths.read().await;
            let from = self.name(from.0, from.1)?;
            self.record_outcome(&from.source, &from.path, self.delete_originals(&from, &copied).await)?;
            self.keep_folder(from.folder).await;
            return Ok(());
        }
        let find = || {
            let from = self.name(from.0, from.1.clone())?;
            let to = self.name(to.0, to.1.clone())?;
            let (id, node) = self.child(&from)?.ok_or(Error::Refused(Errno::NOENT))?;
            let replaced = self.child(&to)?;
            match replaced.as_ref().map(|(_, replaced)| (node.is_folder(), replaced.is_folder())) {
                Some(_) if !may_replace => Err(Error::Refused(Errno::EXIST)),
                Some((true, false)) => Err(Error::Refused(Errno::NOTDIR)),
                Some((false, true)) => Err(Error::Refused(Errno::ISDIR)),
                _ => Ok((from, to, id, node.is_folder(), replaced.map(|(replaced, _)| replaced))),
            }
        };
        let (.., is_folder, _) = find()?;
        let _paths =
            if is_folder { (None, Some(self.paths.write().await)) } else { (Some(self.paths.read().await), None) };
        // Paths may have changed during the wait.
        let (from, to, id, _, replaced) = find()?;
        let result = if is_folder {
            self.rename_folder(&attempt, &from, &to, id, replaced).await
        } else {
            self.rename_file(&attempt, &from, &to, id, replaced).await
        };
        let taken = |error: Error| {
            if !may_replace && error.errno() == Errno::STALE { Error::Refused(Errno::EXIST) } else { error }
        };
        self.record_outcome(&to.source, &to.path, result.map_err(taken))?;
        self.keep_folder(from.folder).await;
        Ok(())
    }

    async fn rename_file(
        self: &Arc<Self>,
        attempt: &Attempt,
        from: &Name,
        to: &Name,
        id: Id,
        replaced: Option<Id>,
    ) -> Result<()> {
        let Hold { file, .. } = &self.hold(id, false);
        let _turn = file.turn.lock().await;
        self.commit(file).await?;
        if replaced.is_some() && attempt.progress::<Progress>().is_none() && may_be_one_object(from, to).await? {
            return Err(Error::Refused(Errno::INVAL));
        }
        let replaced = replaced.map(|replaced| self.hold(replaced, false));
        let mut _replaced_turn = None;
        let mut replaces = None;
        if let Some(Hold { file, .. }) = &replaced {
            _replaced_turn = Some(file.turn.lock().await);
            replaces = self.tree.index.read(|index| index.node(file.id))?.object();
            self.preserve(file).await?;
        }
        let moved = [self.describe(id, String::new())?];
        attempt.record_progress(&Progress::Copying);
        let copied = self.copy(attempt, from, to, &moved[0], replaces).await;
        copied.inspect_err(|_| replaced.iter().for_each(|replaced| self.set_unlinked(&replaced.file, false)))?;
        if let Some(replaced) = &replaced {
            self.evict(replaced.file.id).await?;
        }
        self.finish_rename(attempt, from, to, &moved).await
    }

    async fn rename_folder(
        self: &Arc<Self>,
        attempt: &Attempt,
        from: &Name,
        to: &Name,
        id: Id,
        replaced: Option<Id>,
    ) -> Result<()> {
        if let Some(replaced) = replaced.filter(|_| attempt.progress::<Progress>().is_none()) {
            self.check_empty(replaced).await?;
        }
        let moved = self.find_all(id).await?;
        attempt.record_progress(&Progress::Copying);
        let failure = Mutex::new(None);
        // A copy that is in progress is awaited, since it may arrive after it was dropped.
        let pending = futures::stream::iter(&moved).take_while(|_| std::future::ready(failure.lock().is_none()));
        let failed = &failure;
        let copy = |moved| async move {
            if let Err(error) = self.copy(attempt, from, to, moved, None).await {
                *failed.lock() = Some(error);
            }
        };
        pending.for_each_concurrent(OBJECTS_AT_ONCE, copy).await;
        if let Some(error) = failure.into_inner() {
            let copies = moved.iter().filter_map(|moved| Some((moved.suffix.clone(), moved.copy.lock().clone()?)));
            self.delete_all(to, copies.collect()).await.ok();
            return Err(error);
        }
        self.finish_rename(attempt, from, to, &moved).await
    }

    /// A folder and all that is under it, afresh and synced. A folder comes before its content.
    async fn find_all(self: &Arc<Self>, folder: Id) -> Result<Vec<Moved>> {
        let mut found = vec![self.describe(folder, String::new())?];
        let mut next = 0;
        while let Some(Moved { id, suffix, object, .. }) = found.get(next) {
            if object.is_none() {
                let id = *id;
                let suffix = suffix.clone();
                self.tree.list(id, Some(Instant::now())).await?;
                let children = self.tree.index.read(|index| index.children(id, "", MAX_ENTRIES))?;
                if found.len() + children.len() > MAX_ENTRIES {
                    return Err(Error::Refused(Errno::XDEV));
                }
                found[next].is_empty_folder = children.is_empty();
                for (child, node) in children {
                    if let Some(file) = self.file(child) {
                        let _turn = file.turn.lock().await;
                        self.commit(&file).await?;
                    }
                    found.push(self.describe(child, format!("{suffix}/{}", node.name))?);
                }
            }
            next += 1;
        }
        Ok(found)
    }

    fn describe(&self, id: Id, suffix: String) -> Result<Moved> {
        let node = self.tree.index.read(|index| index.node(id))?;
        let object = if node.is_folder() { None } else { Some(node.object().ok_or(Error::Stale)?) };
        Ok(Moved { id, suffix, object, is_empty_folder: false, copy: Mutex::default() })
    }

    async fn copy(
        &self,
        attempt: &Attempt,
        from: &Name,
        to: &Name,
        moved: &Moved,
        replaces: Option<Object>,
    ) -> Result<()> {
        let path = &format!("{}{}", from.path, moved.suffix);
        let version = moved.object.as_ref().map_or("", |object| &object.version);
        let target = &attempt.target(format!("{}{}", to.path, moved.suffix), replaces, version);
        let Some(object) = &moved.object else {
            return if moved.is_empty_folder { to.source.put_folder(&target.path).await.map(drop) } else { Ok(()) };
        };
        let mut copy = None;
        if Arc::ptr_eq(&from.source, &to.source) {
            copy = self.uploads.copy(&to.source, path, object, target).await?;
        }
        if copy.is_none() {
            copy = Some(self.uploads.transfer((&from.source, path, object), &to.source, target.clone()).await?);
        }
        *moved.copy.lock() = copy;
        Ok(())
    }

    /// Points the nodes, with their cached data and open files, at the copies. Then deletes the originals.
    async fn finish_rename(self: &Arc<Self>, attempt: &Attempt, from: &Name, to: &Name, moved: &[Moved]) -> Result<()> {
        let copied = |moved: &Moved| {
            let objects = moved.object.clone().zip(moved.copy.lock().clone());
            let objects = objects.map(|(original, copy)| (original.into(), copy.into()));
            Copied { id: moved.id, suffix: moved.suffix.clone(), objects }
        };
        let copied: Vec<_> = moved.iter().map(copied).collect();
        attempt.record_progress(&Progress::Deleting(copied.clone()));
        let writes = self.clone();
        let folder = to.folder;
        let name = to.name.clone();
        let copied = blocking(move || writes.point_at_copies(&copied, (folder, &name)).map(|()| copied)).await?;
        self.delete_originals(from, &copied).await
    }

    async fn delete_originals(&self, from: &Name, copied: &[Copied]) -> Result<()> {
        let original = |copied: &Copied| Some((copied.suffix.clone(), copied.objects.clone()?.0.into()));
        let originals = copied.iter().filter_map(original).collect();
        let deleted = async {
            self.delete_all(from, originals).await?;
            for folder in copied.iter().rev().filter(|copied| copied.objects.is_none()) {
                from.source.delete_folder(&format!("{}{}", from.path, folder.suffix)).await?;
            }
            Ok(())
        };
        // After an error the kernel keeps the old name for the moved node, while both names exist.
        deleted.await.inspect_err(|_| {
            drop(self.tree.kernel.invalidate_later(self.tree.inode(from.folder), vec![from.name.clone()]))
        })
    }

    /// The first node is the one that is renamed. It skips what an earlier attempt has done.
    fn point_at_copies(&self, copied: &[Copied], to: (Id, &str)) -> Result<()> {
        let objects = |copied: &Copied| -> Option<(Object, Object)> {
            copied.objects.clone().map(|(original, copy)| (original.into(), copy.into()))
        };
        self.tree.index.write(|index| {
            let Some(first) = copied.first() else { return Ok(()) };
            if index.child(to.0, to.1)?.is_some_and(|(named, _)| named == first.id) {
                return Ok(());
            }
            let root = self.tree.move_local(index, first.id, to)?;
            for copied in copied {
                let mut node = match index.node(copied.id) {
                    // A successor with a new index has only the nodes that are in use.
                    Err(Error::Stale) => continue,
                    node => Node { root, ..node? },
                };
                if let Some((_, copy)) = objects(copied) {
                    node.content = Content::File { size: copy.size, version: copy.version };
                }
                self.tree.local.lock().record_name(node.parent, &node.name);
                index.update(copied.id, &node)?;
            }
            Ok(())
        })?;
        for copied in copied {
            self.reader.forget(copied.id);
            if let (Some(file), Some((original, copy))) = (self.file(copied.id), objects(copied))
                && let Some(draft) = file.draft.lock().as_mut()
                && draft.base.as_ref().is_some_and(|base| base.is_same_version(&original))
            {
                draft.base = Some(copy);
                draft.save();
            }
        }
        Ok(())
    }

    /// Deletes just these versions. One that somebody has replaced meanwhile is theirs, and stays.
    async fn delete_all(&self, under: &Name, objects: Vec<(String, Object)>) -> Result<()> {
        let delete = |(suffix, object): (String, Object)| async move {
            let path = &format!("{}{suffix}", under.path);
            let object = &object;
            let call = |store| async move { writer(&store)?.delete(path, Some(object)).await };
            match under.source.change(path, 0, Arc::default(), call).await {
                Err(error) if error.errno() != Errno::STALE => Err(error),
                _ => Ok(()),
            }
        };
        futures::stream::iter(objects).map(Ok).try_for_each_concurrent(OBJECTS_AT_ONCE, delete).await
    }
}

/// Two mounts can show the same key. Copying it onto itself may keep its version, and the original's deletion would then
/// take the only copy.
async fn may_be_one_object(from: &Name, to: &Name) -> Result<bool> {
    let one = format!("/{}", from.path);
    let other = format!("/{}", to.path);
    if Arc::ptr_eq(&from.source, &to.source) || !(one.ends_with(&other) || other.ends_with(&one)) {
        return Ok(false);
    }
    let (one, other) = futures::try_join!(from.source.head(&from.path), to.source.head(&to.path))?;
    Ok(one.is_some() && one == other)
}
