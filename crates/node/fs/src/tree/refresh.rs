//! Keeping the tree fresh in the background.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;

use super::{BACKGROUND_LISTINGS, PAGE, Tree};
use crate::error::{Result, blocking};
use crate::index::Id;

impl Tree {
    /// Starts all that is due. Call it several times a second, on the runtime.
    pub fn refresh(self: &Arc<Self>) {
        let due = self.folders.lock().take_due(self.tuning.ttl());
        for folder in due.to_list {
            let source = self.index.read(|index| index.node(folder)).and_then(|node| self.source(&node));
            if source.is_ok_and(|source| !source.is_down()) {
                self.start_listing(folder, u64::MAX);
            }
        }
        for (folder, record) in due.expired {
            let invalidated = self.kernel.invalidate_later(self.inode(folder), Vec::new());
            tokio::spawn(async move {
                invalidated.await.ok();
                drop(record);
            });
        }
        for source in self.layout().sources.values() {
            source.check_in_background();
            let generation = source.generation();
            if self.generations.lock().insert(source.root, generation).unwrap_or(0) != generation {
                tokio::spawn(self.clone().list_known_folders(source.root));
            }
        }
    }

    /// Makes the kernel look up each file again, since it may keep its name for longer than the settings now allow.
    pub fn expire_files(&self) -> Result<()> {
        let mut after = 0;
        loop {
            let page = self.index.read(|index| index.nodes_after(after, PAGE))?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            after = *last;
            let mut folders: BTreeMap<Id, Vec<String>> = BTreeMap::new();
            for (_, node) in page.into_iter().filter(|(id, node)| !node.is_folder() && self.kernel.holds(*id)) {
                folders.entry(node.parent).or_default().push(node.name);
            }
            for (folder, names) in folders {
                self.kernel.invalidate_unless_busy(self.inode(folder), &names);
            }
        }
    }

    /// After a new commit, so that the kernel keeps no name of the old one.
    async fn list_known_folders(self: Arc<Self>, root: Id) -> Result<()> {
        let since = Instant::now();
        let tree = self.clone();
        let folders = blocking(move || {
            let mut folders = BTreeSet::from([root]);
            tree.walk(root, &mut |_, node| {
                folders.insert(node.parent);
                Ok(())
            })?;
            Ok(folders)
        });
        let tree = &self;
        let list = |folder: Id| async move {
            // One that fails is listed when it is next used.
            tree.list(folder, Some(since)).await.ok();
        };
        futures::stream::iter(folders.await?).for_each_concurrent(BACKGROUND_LISTINGS, list).await;
        Ok(())
    }
}
