//! `forebay mount`: one source in a folder of this machine, with no cluster.

mod flags;
mod served;
mod variables;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flags::{LocalConfig, in_terms_of_flags};
use forebay_fs_api::arguments::MountArguments;
use forebay_fs_api::config::Config;
use forebay_fs_api::options;
use forebay_fs_api::source::Source;
use forebay_quantity::{display_exact, display_rounded};

use self::served::Served;
use crate::engine::{Engine, Prepared};
use crate::process::{Signals, blocking};
use crate::{check, logs, mount_point};

const WATCH_PERIOD: Duration = Duration::from_secs(1);

pub async fn mount(arguments: MountArguments) -> Result<()> {
    run(arguments).await.map_err(|error| anyhow!(in_terms_of_flags(&format!("{error:#}"))))
}

async fn run(arguments: MountArguments) -> Result<()> {
    let LocalConfig { config, credentials_origin } = flags::to_config(&arguments, &|name| std::env::var(name).ok())?;
    let prepared = Prepared::new(config.clone())?;
    let of_store = config.mounts.iter().filter_map(|mount| Source::parse(0, mount).ok());
    for option in of_store.flat_map(|source| source.ignored_options()).chain(options::ignored(&config)) {
        logs::warning(in_terms_of_flags(&format!("{option} has no effect")));
    }
    if !arguments.no_check {
        verify(&arguments.url, &config, &credentials_origin).await?;
    }

    let dir = mount_point::prepare(&arguments.dir)?;
    let cache = config.cache.iter().try_fold(PathBuf::new(), |_, folder| create_cache(&folder.path, &dir))?;
    let shown = cache.display().to_string();
    let follower = blocking(move || match prepared.open(None) {
        Err(forebay_fs::Error::InUse(_)) => {
            bail!("another mount uses the cache in {shown}; end it, or pass another --cache-path")
        }
        opened => Ok(opened?),
    });
    let follower = follower.await?;
    let engine = follower.engine.clone();
    follower.follow(move || Ok(config.clone()))?;

    let mut signals = Signals::listen()?;
    let mut served = Served::mount(engine.clone(), dir.clone()).await?;
    let cached = display_rounded(engine.report().cached_bytes);
    logs::progress(format!(
        "The cache is in {}, and holds {cached} of {}",
        cache.display(),
        display_exact(arguments.cache)
    ));
    let mode = if arguments.writable { "writable" } else { "read-only" };
    logs::progress(format!("Mounted {} at {}, {mode}. Ctrl-C unmounts it", arguments.url, dir.display()));
    let outcome = tokio::select! {
        () = signals.next() => {
            engine.await_writers(&mut signals).await;
            Ok(())
        }
        ended = served.ended() => ended,
        () = warn_of_hidden_keys(&engine) => Ok(()),
    };
    outcome.and(served.stop().await)?;
    let report = engine.report();
    let [hits, fetched] = [report.hit_bytes, report.store_bytes].map(display_rounded);
    logs::progress(format!("Unmounted {}. It served {hits} from the cache, and fetched {fetched}", dir.display()));
    if arguments.writable {
        logs::progress(format!("It wrote {} to the store", display_rounded(report.written_bytes)));
    }
    Ok(())
}

async fn verify(url: &str, config: &Config, credentials_origin: &str) -> Result<()> {
    logs::progress(format!("Checking {url}, with {credentials_origin}"));
    let summary = check::verify(config).await;
    if let Some(failure) = summary.failures.first() {
        bail!("{}", failure.message);
    }
    if !summary.empty.is_empty() {
        logs::warning(format!("{url} holds no object; check the address, which must name a folder"));
    }
    Ok(())
}

/// Only its owner may enter it, since it holds what the credentials give access to.
fn create_cache(cache: &Path, dir: &Path) -> Result<PathBuf> {
    let existing = cache.ancestors().find_map(|folder| folder.canonicalize().ok());
    ensure!(
        existing.is_none_or(|folder| !folder.starts_with(dir)),
        "the cache {} would be inside the mount; pass another --cache-path",
        cache.display()
    );
    let created = DirBuilder::new().recursive(true).mode(0o700).create(cache);
    created.map(|()| cache.into()).with_context(|| format!("--cache-path: cannot make {}", cache.display()))
}

/// Warns once, when a listing first finds keys that cannot be shown. It never returns.
async fn warn_of_hidden_keys(engine: &Engine) {
    loop {
        tokio::time::sleep(WATCH_PERIOD).await;
        let hidden = engine.report().hidden;
        if hidden.count > 0 {
            logs::warning(format!("some keys cannot be shown as files, such as {:?}", hidden.examples));
            return std::future::pending().await;
        }
    }
}
