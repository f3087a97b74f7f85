//! The engine's process: take over the cache and the session, serve, follow edits, and leave in order.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use forebay_fs::Session;
use forebay_fs_api::program::PORT;
use forebay_handover::Descriptors;

use super::Options;
use super::backing::PluginBacking;
use super::parent::{self, Notice};
use crate::engine::{Engine, Follower, Prepared};
use crate::mount_point::Location;
use crate::process::{self, Signals, blocking};
use crate::{http, migration, sources};

/// How long a predecessor that is still ending may hold the cache.
const PREDECESSOR_WAIT: Duration = Duration::from_secs(30);
const PREDECESSOR_POLL: Duration = Duration::from_millis(10);

/// It needs no store in order to start, so cached data is served through an outage.
pub fn run_engine(options: Options) -> Result<()> {
    parent::connect()?;
    process::block_on(async {
        let mut signals = Signals::listen()?;
        let (engine, session) = tokio::select! {
            started = start(&options) => started?,
            () = signals.next() => return Ok(()),
        };
        let filesystem = engine.filesystem.clone();
        let ended = tokio::task::spawn_blocking(move || {
            session.wait();
            filesystem.await_releases();
        });
        tokio::select! {
            () = signals.next() => {}
            _ = ended => {
                let cause = engine.report().cache_problem.unwrap_or_else(|| "its connection has ended".into());
                bail!("the mount can no longer be served: {cause}");
            }
        }
        if options.plugin_dir.is_some() {
            return blocking(move || {
                engine.filesystem.hand_over();
                Ok(())
            })
            .await;
        }
        engine.await_writers(&mut signals).await;
        blocking(move || engine.filesystem.close().context("cannot record what is cached")).await
    })
}

async fn start(options: &Options) -> Result<(Engine, Session)> {
    let config = options.config.clone();
    let prepared = blocking(move || Prepared::new(sources::read_config(&config)?)).await?;
    let wanted = prepared.mount_options();
    let (start, Descriptors { device, state }) = blocking(move || parent::await_session(wanted)).await?;
    let is_new = rustix::fs::fstat(&state)?.st_size == 0;
    // The file system locks the state with `fcntl`, so closing any copy of it would release that lock.
    let state = &*Box::leak(Box::new(state));
    let follower = blocking(move || resume(&prepared, state)).await?;

    let engine = follower.engine.clone();
    http::serve(&options.listen.clone().unwrap_or_else(|| http::Addresses::all(PORT)), engine.clone()).await?;
    let config = options.config.clone();
    let caches = follower.cache_folders();
    follower.follow(move || sources::read_config(&config))?;
    let migration = tokio::spawn(migration::start(engine.clone(), options.config.clone(), caches));
    // Readers wait on a session that has begun.
    if is_new {
        migration.await?;
    }

    let filesystem = engine.filesystem.clone();
    let backing = options.plugin_dir.clone().map(PluginBacking::new);
    let session = blocking(move || match backing {
        Some(backing) => Ok(filesystem.serve_with(device, Arc::new(backing))?),
        None => Ok(filesystem.serve(device)?),
    });
    let session = session.await?;
    let location = start.mounted.map(Location::Own).or(options.plugin_dir.clone().map(Location::Plugin));
    options.socket.serve(engine.clone(), location.context("the supervisor named no mount")?)?;
    parent::tell(&Notice::Serving)?;
    Ok((engine, session))
}

fn resume(prepared: &Prepared, state: &OwnedFd) -> Result<Follower> {
    let began = Instant::now();
    loop {
        match prepared.clone().open(Some(state.try_clone()?)) {
            Err(forebay_fs::Error::InUse(_)) if began.elapsed() < PREDECESSOR_WAIT => {
                std::thread::sleep(PREDECESSOR_POLL)
            }
            Err(error @ forebay_fs::Error::Unresumable(_)) => {
                parent::tell(&Notice::Unresumable(error.to_string()))?;
                return Err(error.into());
            }
            resumed => return Ok(resumed?),
        }
    }
}
