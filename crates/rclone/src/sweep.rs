//! The last visit to a node: upload what is unsent, then remove the cache.

use std::fs;

use crate::{
    cache::Cache,
    drain::drain,
    error::{Error, Result},
    mounts, pod,
};

pub(crate) async fn sweep(shutdown: impl Future<Output = ()>) -> Result<()> {
    tokio::select! {
        swept = run() => swept,
        () = shutdown => Err(Error::new("stopped early; unsent files are kept on the node")),
    }
}

async fn run() -> Result<()> {
    let cache = Cache::open(&pod::cache_dir()?).await?;
    // A FUSE pod that was killed leaves a dead mount.
    let target = pod::mount_point()?;
    mounts::detach(&target)?;
    // It fails only if the folder is gone already, or holds something that is not ours.
    fs::remove_dir(&target).ok();
    drain(&cache).await?;
    cache.remove()
}
