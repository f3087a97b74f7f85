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
    vfs::{self, Vfs},
};

const WATCH_PERIOD: Duration = Duration::from_secs(1);
/// How long writers get to close their files after SIGTERM.
const WRITERS_GRACE: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_secs(3);

struct Served {
    vfs: Vfs,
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
            tracing::warn!(%error, "uploading the rest with a new rclone");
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
    let remotes = plan
        .sources
        .iter()
        .map(Remote::resolve)
        .collect::<Result<Vec<_>>>()?;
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
    let served = Served {
        vfs,
        target: target.to_owned(),
        guarded,
        writable,
    };
    served
        .on_mount(|target, guarded| mounts::publish(&vfs::stage(), guarded, target))
        .await?;
    tracing::info!(
        mounts = remotes.len(),
        writable,
        "mounted at {}",
        target.display()
    );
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

    async fn check(&self) -> Result<()> {
        self.keep_guards().await?;
        self.on_mount(mounts::verify).await?;
        let uploads = if self.writable {
            self.vfs.uploads().await?
        } else {
            Vec::new()
        };
        let failing = uploads
            .iter()
            .filter(|upload| upload.keeps_failing())
            .count();
        let log = self.vfs.log();
        let problem = match (log.last_upload_error(), log.misplaced_file()) {
            (Some(cause), _) if failing > 0 => Some(drain::unsent(failing, &cause).to_string()),
            (_, Some(file)) => Some(format!(
                "a file was moved to /{file}, outside every mount; delete this pod to have it \
                 uploaded under its old name"
            )),
            _ => None,
        };
        health::set(problem.as_deref());
        Ok(())
    }

    /// rclone forgets a listing that is not renewed and then gives its folders new inodes, at
    /// which the kernel drops the binds on them. These listings are local and cost no request.
    async fn keep_guards(&self) -> Result<()> {
        let above = self
            .guarded
            .iter()
            .flat_map(|f| (0..f.len()).map(|depth| &f[..depth]));
        for folder in above.collect::<BTreeSet<_>>() {
            self.vfs.relist(folder).await?;
        }
        Ok(())
    }

    /// Lets running uploads finish and writers close. It ends even if pods keep writing.
    async fn wind_down(&mut self, cache: &Cache) -> Result<()> {
        if !self.writable {
            return Ok(());
        }
        mounts::detach(&self.target)?;
        let deadline = Instant::now() + WRITERS_GRACE;
        let earlier: BTreeSet<u64> = self.vfs.uploads().await?.iter().map(|u| u.id).collect();
        let mut hurried = BTreeSet::new();
        loop {
            self.keep_guards().await?;
            let mut uploads = self.vfs.uploads().await?;
            let is_late = Instant::now() > deadline;
            let done = if uploads.is_empty() {
                is_late || cache.files(&[]).count_unsent()? == 0
            } else {
                let mut hopeful = uploads.iter().filter(|upload| !upload.keeps_failing());
                !hopeful.any(|upload| {
                    !is_late || (earlier.contains(&upload.id) && upload.is_first_try())
                })
            };
            if done {
                return Ok(());
            }
            uploads.retain(|upload| hurried.insert(upload.id));
            self.vfs.hurry(&uploads).await;
            self.vfs.pause(Duration::from_millis(250)).await?;
        }
    }
}
