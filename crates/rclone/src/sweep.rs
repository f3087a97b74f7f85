//! The last visit to a node: upload what is unsent, then remove the cache.

use crate::{
    cache::Cache,
    drain::drain,
    error::{Error, Result},
    pod,
};

pub(crate) async fn sweep(shutdown: impl Future<Output = ()>) -> Result<()> {
    tokio::select! {
        swept = run() => swept,
        () = shutdown => Err(Error::new("stopped early; unsent files are kept on the node")),
    }
}

async fn run() -> Result<()> {
    let cache = Cache::open(&pod::cache_dir()?).await?;
    drain(&cache).await?;
    cache.remove()
}
