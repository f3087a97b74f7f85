//! The work that is done at intervals. Each kind has its own task, so a slow disk delays no refresh.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use crate::error::{Result, blocking};
use crate::fuse::Components;

/// Starts the tasks, which end with the file system.
pub fn start(components: &Arc<Components>, runtime: &Handle) {
    let every = |millis: u64, work: fn(&Components) -> Result<()>| {
        let components = Arc::downgrade(components);
        runtime.spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_millis(millis)).await;
                let Some(components) = components.upgrade() else { return };
                let cache = components.tree.cache.clone();
                if let Err(error) = blocking(move || work(&components)).await {
                    cache.record_failure(error);
                }
            }
        });
    };
    every(200, |components| {
        components.tree.refresh();
        Ok(())
    });
    every(1000, |components| components.tree.cache.flush());
    every(1000, |components| {
        let tree = &components.tree;
        let cache = &components.tree.cache;
        components.reader.release_idle();
        components.loads.cancel_abandoned();
        cache.trim()?;
        components.writes.trim();
        tree.local.lock().forget_old(tree.tuning.timeout());
        tree.metrics.write_problem.set(components.writes.problem().is_some().into());
        cache.check_disks();
        tree.metrics.cache_problem.set(cache.problem().is_some().into());
        tree.metrics.source_problem.set(tree.source_problem().is_some().into());
        Ok(())
    });
    every(1000, |components| {
        components.opens.backings.close_unused();
        Ok(())
    });
    every(5000, |components| {
        tokio::spawn(components.writes.uploads.clone().abort_all(false));
        Ok(())
    });
    every(2000, |components| {
        let tree = &components.tree;
        tree.sweep()?;
        // The quota has been cut.
        if !tree.index.is_within(101) {
            tree.prune()?;
        }
        tree.index.compact()
    });
}
