//! Keeping the tree fresh in the background.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;

use super::{BACKGROUND_LISTINGS, Tree};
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
        for folder in due.expired {
            self.kernel.invalidate_later(self.inode(folder), Vec::new());
        }
        for source in self.layout().sources.values() {
            source.check_in_background();
            let generation = source.generation();
            if self.generations.lock().insert(source.root, generation).unwrap_or(0) != generation {
                tokio::spawn(self.clone().list_known_folders(source.root));
            }
        }
    }

    /// After a new commit, so that the kernel keeps no name of the old one.
    async fn list_known_folders(self: Arc<Self>, root: Id) -> Result<()> {
        let since = Instant::now();
        let tree = self.clone();
        let folders = blocking(move || {
            let mut folders = std::collections::BTreeSet::from([root]);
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
