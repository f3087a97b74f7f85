//! The life of a FUSE pod: take over the cache, mount, watch, and leave nothing unsent.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use serde_json::Map;
use tokio::time::{Instant, sleep};

use crate::{
    cache::{Cache, Recorded},
    drain::{self, drain},
    error::{Error, Result},
    health, mounts, pod,
    remote::Remote,
    renewal::Renewal,
    vfs::{self, Upload, Vfs},
};

const WATCH_PERIOD: Duration = Duration::from_secs(1);
/// How long writers get to close their files after SIGTERM.
const WRITERS_GRACE: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_secs(3);

struct Served {
    vfs: Vfs,
    renewal: Renewal,
    target: PathBuf,
    guarded: Vec<Vec<String>>,
    writable: bool,
}

pub(crate) async fn serve(shutdown: impl Future<Output = ()>) -> Result<()> {
    let mut shutdown = pin!(shutdown);
    let (target, directory) = (pod::mount_point()?, pod::cache_dir()?);
    let cache = tokio::select! {
        cache = Cache::open(&directory) => cache?,
        () = &mut shutdown => return Ok(()),
    };
    mounts::detach(&target)?;
    let started = tokio::select! {
        served = start(&cache, &target) => Some(served?),
        () = &mut shutdown => None,
    };
    if let Some(mut served) = started {
        let failure = tokio::select! {
            Err(error) = served.watch() => Some(error),
            () = &mut shutdown => None,
        };
        health::set(Some("shutting down"));
        if failure.is_none()
            && let Err(error) = served.wind_down(&cache).await
        {
            tracing::warn!(%error, "cannot wind down in order");
        }
        served.vfs.stop().await;
        // The kubelet restarts the container, which shows the crash and resumes the uploads.
        if let Some(error) = failure {
            return mounts::detach(&target).and(Err(error));
        }
    }
    let detached = mounts::detach(&target);
    while let Err(error) = drain(&cache).await {
        tracing::warn!(%error, "trying again");
        health::set(Some(&error.to_string()));
        sleep(RETRY_PAUSE).await;
    }
    detached
}

async fn start(cache: &Cache, target: &Path) -> Result<Served> {
    let plan = pod::plan()?;
    let remotes = plan.sources.iter().map(Remote::resolve).collect::<Result<Vec<_>>>()?;
    let record: Vec<Recorded> = remotes.iter().map(Recorded::of).collect();
    let carries_over = |old: &Recorded| record.iter().any(|new| old.carries_over_to(new));
    if !drain::backlog(cache)?.iter().all(carries_over) {
        drain(cache).await?;
    }
    cache.adopt(&record)?;
    cache.seal(&record)?;

    let (writable, guarded) = (plan.writable(), plan.guarded_folders());
    let mut options = Map::new();
    options.insert("ReadOnly".into(), (!writable).into());
    options.insert("CacheMaxSize".into(), pod::cache_bytes()?.into());
    for (field, id) in ["UID", "GID"].into_iter().zip(pod::owner()?) {
        options.extend(id.map(|id| (field.into(), id.into())));
    }
    let vfs = Vfs::start(cache, &[], &remotes, &plan.tuning, options).await?;
    let renewal = Renewal::start(vfs.api(), vfs.log(), remotes);
    let served = Served { vfs, renewal, target: target.to_owned(), guarded, writable };
    served.on_mount(|target, guarded| mounts::publish(&vfs::stage(), guarded, target)).await?;
    tracing::info!(mounts = record.len(), writable, "mounted at {}", target.display());
    Ok(served)
}

impl Served {
    /// Calls into the file system wait for rclone, so they get a thread of their own.
    async fn on_mount(&self, call: fn(&Path, &[Vec<String>]) -> Result<()>) -> Result<()> {
        let (target, guarded) = (self.target.clone(), self.guarded.clone());
        let done = tokio::task::spawn_blocking(move || call(&target, &guarded)).await;
        done.map_err(|cause| Error::new(cause.to_string()))?
    }

    async fn watch(&mut self) -> Result<Infallible> {
        loop {
            let checked = self.check().await;
            // If rclone has died, that is the better explanation of a failed check.
            self.vfs.pause(WATCH_PERIOD).await?;
            checked?;
        }
    }

    async fn check(&mut self) -> Result<()> {
        self.keep_guards().await?;
        self.on_mount(mounts::verify).await?;
        let uploads = if self.writable { self.vfs.uploads().await? } else { Vec::new() };
        if self.renewal.tick() {
            self.vfs.retry(&uploads).await;
        }
        let failed: Vec<&Upload> = uploads.iter().filter(|upload| upload.has_failed()).collect();
        let log = self.vfs.log();
        // A try also ends when the file is written again; only a real failure is in the log.
        let failure = log.failed_upload().filter(|f| failed.iter().any(|u| u.name == f.name));
        let problem = match (failure, log.misplaced_file()) {
            (Some(failure), _) => Some(drain::unsent(failed.len(), &failure.message).to_string()),
            (_, Some(file)) => Some(format!(
                "a file was moved to /{file}, outside every mount; delete this pod to have it \
                 uploaded under its old name"
            )),
            _ => None,
        };
        // An upload starts with a HEAD request, whose refusal gives no reason. A listing's does.
        let problems = [problem, self.renewal.problem()].into_iter().flatten().reduce(|a, b| format!("{a}; {b}"));
        health::set(problems.as_deref());
        Ok(())
    }

    /// rclone forgets a listing that is not renewed and then gives its folders new inodes, at
    /// which the kernel drops the binds on them. These listings are local and cost no request.
    async fn keep_guards(&self) -> Result<()> {
        let above = self.guarded.iter().flat_map(|f| (0..f.len()).map(|depth| &f[..depth]));
        for folder in above.collect::<BTreeSet<_>>() {
            self.vfs.relist(folder).await?;
        }
        Ok(())
    }

    async fn wind_down(&mut self, cache: &Cache) -> Result<()> {
        mounts::detach(&self.target)?;
        if self.writable {
            self.await_writers(cache).await?;
        }
        self.vfs.settle().await
    }

    /// Lets writers close their files and running uploads finish. It ends even if pods write on.
    async fn await_writers(&mut self, cache: &Cache) -> Result<()> {
        let deadline = Instant::now() + WRITERS_GRACE;
        let earlier: BTreeSet<u64> = self.vfs.uploads().await?.iter().map(|u| u.id).collect();
        loop {
            self.keep_guards().await?;
            let uploads = self.vfs.uploads().await?;
            let in_grace = Instant::now() < deadline;
            let is_awaited = |u: &Upload| !u.has_failed() && (in_grace || earlier.contains(&u.id));
            let waits = if uploads.is_empty() {
                in_grace && cache.files(&[]).count_unsent()? > 0
            } else {
                uploads.iter().any(is_awaited)
            };
            if !waits {
                return Ok(());
            }
            self.vfs.hurry(&uploads).await;
            self.vfs.pause(Duration::from_millis(250)).await?;
        }
    }
}
