//! Taking over what a predecessor owed the kernel: refreshes of leased folders, and invalidations that it had not sent.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Folder, PAGE, ROOT, Tree};
use crate::error::{Result, blocking};
use crate::index::Id;
use crate::state::Word;

impl Tree {
    /// Brings the kernel in line with the mounts and the TTL. It blocks until the kernel has taken the invalidations.
    pub fn invalidate_for_settings(&self) -> Result<()> {
        let _editing = self.editing.lock();
        let ttl = self.tuning.ttl().as_millis() as u64;
        let longest = self.state.word(Word::TtlMillis).fetch_max(ttl, Relaxed);
        self.invalidate_old_paths()?;
        if ttl < longest && self.kernel.is_connected() {
            self.expire_files()?;
            self.state.set(Word::TtlMillis, ttl);
        }
        Ok(())
    }

    /// Call it once the kernel is connected, within the runtime's context. The work goes on in the background.
    pub fn catch_up(self: &Arc<Self>, ownership: u64) {
        let leased = self.folders.lock().inherit(Duration::from_millis(self.state.get(Word::TtlMillis)));
        // Until all inodes have been refreshed, some have the old owner and some the new.
        let has_other_owner = self.state.is_resumed && self.state.get(Word::Ownership) != ownership;
        self.state.set(Word::Ownership, if has_other_owner { 0 } else { ownership });
        let tree = self.clone();
        let invalidate = move || {
            tree.invalidate_for_settings()?;
            if has_other_owner {
                tree.expire_attributes()?;
                tree.state.set(Word::Ownership, ownership);
            }
            leased.into_iter().for_each(|folder| tree.kernel.invalidate(tree.inode(folder), &[]));
            if tree.state.is_resumed { tree.invalidate_retired() } else { Ok(()) }
        };
        let tree = self.clone();
        tokio::spawn(async move {
            let result = futures::try_join!(blocking(invalidate), tree.invalidate_unknown());
            if let Err(error) = result {
                tracing::warn!("the kernel may keep outdated names for a while: {error}");
            }
        });
    }

    fn expire_attributes(&self) -> Result<()> {
        self.layout().paths.keys().for_each(|inode| _ = self.kernel.holds(*inode));
        let mut after = 0;
        loop {
            let page = self.index.read(|index| index.nodes_after(after, PAGE))?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            after = *last;
            page.iter().for_each(|(id, _)| _ = self.kernel.holds(*id));
        }
    }

    fn invalidate_retired(&self) -> Result<()> {
        let mut after = 0;
        loop {
            let page = self.index.read(|index| index.retired_after(after, PAGE))?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            after = *last;
            for (id, _) in page.into_iter().filter(|(id, _)| self.kernel.holds(*id)) {
                let Ok(node) = self.index.read(|index| index.node(id)) else { continue };
                // Dropping the name of a folder that is in use would take the path from the processes inside.
                let named = self.index.read(|index| index.child(node.parent, &node.name))?;
                if named.is_none_or(|(named, _)| !self.kernel.holds(named)) {
                    self.kernel.invalidate(self.inode(node.parent), &[node.name]);
                }
            }
        }
    }

    /// After the loss of the index, makes the kernel look up all paths again, since its inodes are unknown here.
    async fn invalidate_unknown(self: &Arc<Self>) -> Result<()> {
        if !self.index.has_lost_nodes {
            return Ok(());
        }
        let roots: Vec<Id> = self.layout().sources.keys().copied().collect();
        if let Folder::AboveMounts(children) = self.folder(ROOT)? {
            self.kernel.invalidate_later(ROOT, children.into_keys().collect());
            return Ok(());
        }
        for root in roots {
            self.list(root, None).await?;
            let tree = self.clone();
            blocking(move || tree.invalidate_entries(root, tree.inode(root))).await?;
        }
        Ok(())
    }

    /// The nodes that a successor must know even if it gets no index.
    pub fn export(&self, deadline: std::time::Instant) -> Result<()> {
        let listed = self.snapshots.lock().ids();
        self.index.export(&|id| listed.contains(&id) || self.kernel.holds(id), deadline)
    }
}
