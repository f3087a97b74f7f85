//! A file system that this process has mounted, and serves by itself.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use forebay_fs::Session;
use tokio::sync::oneshot;

use crate::engine::Engine;
use crate::mount_point::Mounted;
use crate::process::blocking;

pub struct Served {
    engine: Engine,
    session: Session,
    mounted: Mounted,
    end: oneshot::Receiver<()>,
}

impl Served {
    pub async fn mount(engine: Engine, dir: PathBuf) -> Result<Self> {
        blocking(move || {
            let session = engine.filesystem.mount(&dir)?;
            let waiter = session.clone();
            let (ended, end) = oneshot::channel::<()>();
            std::thread::Builder::new().name("session".into()).spawn(move || {
                waiter.wait();
                drop(ended);
            })?;
            Ok(Self { engine, session, mounted: Mounted::at(&dir)?, end })
        })
        .await
    }

    /// Resolves once it serves no more, and must not be awaited after that. It is no error that somebody unmounted it.
    pub async fn ended(&mut self) -> Result<()> {
        let _ = (&mut self.end).await;
        if self.mounted.ensure_in_place().is_err() {
            return Ok(());
        }
        let cause = self.engine.report().cache_problem.unwrap_or_else(|| "its connection was aborted".into());
        Err(anyhow!("the mount can no longer be served: {cause}"))
    }

    /// Unmounts, and records what is cached for the next start. Files that are still open fail when the process ends.
    pub async fn stop(self) -> Result<()> {
        blocking(move || {
            // What is there now may be a successor's.
            let unmounted = if self.mounted.ensure_in_place().is_ok() { self.session.unmount() } else { Ok(()) };
            self.engine.filesystem.close().context("cannot record what is cached")?;
            Ok(unmounted?)
        })
        .await
    }
}
