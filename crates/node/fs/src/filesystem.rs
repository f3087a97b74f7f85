//! The file system as a program sees it.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use forebay_fs_api::report::{Evicted, Report};
use forebay_fs_api::settings::Settings;
use prometheus_client::registry::Registry;
use tokio::runtime::Handle;

use crate::cache::{self, Cache};
use crate::error::{Error, Result};
use crate::fuse::{BackingFiles, Components, Opens, Server, Session};
use crate::index::{Id, Index};
use crate::kernel::Kernel;
use crate::kernel::device::Device;
use crate::load::Loads;
use crate::metrics::Metrics;
use crate::read::Reader;
use crate::state::{BUFFERS, State, Word, check_resumable, new_state, options_for};
use crate::tree::{Folder, Mount, ROOT, Tree};
use crate::tuning::Tuning;
use crate::write::Writes;

/// How long opening waits for the cache's recovery. After that, cached data is served while it goes on.
const RECOVERY_WAIT: Duration = Duration::from_millis(500);
/// The same for a successor, for which readers are waiting.
const RESUMED_RECOVERY_WAIT: Duration = Duration::from_millis(50);
/// How long a hand-over waits for the cache's flush. It still serves.
const FLUSH_WAIT: Duration = Duration::from_millis(400);
/// The same for the uploads that follow a last `close`. No program waits for them, and no successor may come.
const RELEASE_WAIT: Duration = Duration::from_secs(15);
/// The same, from the hand-over's start, for the invalidations in progress. One that waits for a store's answer would
/// keep the pod from ending.
const INVALIDATION_WAIT: Duration = Duration::from_secs(25);
/// How long it then waits for the requests in progress. A successor answers those that are left.
const DRAIN_WAIT: Duration = Duration::from_millis(100);
const EXPORT_TIME: Duration = Duration::from_millis(800);
/// How long closing waits for stores. The next start aborts the uploads that are left.
const CLOSING_WAIT: Duration = Duration::from_secs(5);
/// Each of the kernel's threads has a buffer, and one may be started for each time this much of the budget.
const MEMORY_PER_THREAD: u64 = 16 << 20;

/// A cache and the mounts that it serves. Its methods block, so call them off the async workers.
#[derive(Clone)]
pub struct Filesystem(Arc<Components>);

impl Filesystem {
    /// Opens the cache, or makes it. No store is asked. `runtime` must have several threads.
    pub fn open(settings: Settings, mounts: Vec<Mount>, runtime: Handle) -> Result<Self> {
        Self::resume(settings, mounts, runtime, new_state()?)
    }

    /// The same, for a session that outlives the process. An empty memfd begins one, and a used one resumes it.
    ///
    /// It fails with [`Error::InUse`] while the predecessor lives, and with [`Error::Unresumable`] if the state has
    /// another version or the settings need another mount. Call [`Self::serve`] next, with the predecessor's device.
    /// End the process without dropping the runtime, which would fail the requests in progress.
    pub fn resume(mut settings: Settings, mounts: Vec<Mount>, runtime: Handle, state: OwnedFd) -> Result<Self> {
        check_resumable(state.as_fd(), &settings)?;
        crate::tree::check_mounts(&mounts)?;
        let state = State::open(state, options_for(&settings))?;
        let mounts =
            mounts.into_iter().map(|mount| Mount { is_writable: mount.is_writable && settings.is_writable, ..mount });
        let mounts = mounts.collect();
        settings.is_writable = state.mount_options().is_writable;
        let _context = runtime.enter();
        let folders = settings.cache.iter().map(cache::Folder::open).collect::<Result<Vec<_>>>()?;
        let first = folders.first().ok_or_else(|| Error::Other("the cache needs a folder".into()))?;
        let metrics = Arc::<Metrics>::default();
        let index = Arc::new(Index::open(&first.path, settings.memory_bytes / 8, &state)?);
        let cache = Arc::new(Cache::new(folders, index.clone(), metrics.clone(), state.clone(), &settings)?);
        let kernel = Arc::<Kernel>::default();
        let tree = Arc::new(Tree::new(index, cache.clone(), kernel, Arc::<Tuning>::default(), metrics));
        let reader = Arc::new(Reader::new(tree.clone(), settings.memory_bytes / 8 * 3));
        let filesystem = Self(Arc::new(Components {
            loads: Arc::new(Loads::new(tree.clone(), reader.clone())),
            writes: Arc::new(Writes::new(tree.clone(), reader.clone())),
            opens: Arc::new(Opens::new(tree.clone(), reader.clone(), settings.passthrough)),
            waiting: Arc::default(),
            tree,
            reader,
            settings: settings.clone(),
            runtime: runtime.clone(),
            started: Instant::now(),
        }));
        filesystem.apply(settings, mounts)?;
        filesystem.0.writes.inherit();
        let (recovered, is_recovered) = mpsc::channel();
        filesystem.0.runtime.spawn_blocking(move || {
            cache.recover().unwrap_or_else(|error| cache.record_failure(error));
            recovered.send(())
        });
        is_recovered.recv_timeout(if state.is_resumed { RESUMED_RECOVERY_WAIT } else { RECOVERY_WAIT }).ok();
        filesystem.0.tree.cache.check_disks();
        crate::maintenance::start(&filesystem.0, &filesystem.0.runtime);
        Ok(filesystem)
    }

    /// Applies new mounts, and the settings that can change at run time. Open files stay open.
    pub fn apply(&self, settings: Settings, mounts: Vec<Mount>) -> Result<()> {
        self.0.tree.tuning.apply(&settings);
        self.0.tree.cache.apply(&settings);
        self.0.reader.limiter.set(settings.bytes_per_second);
        self.0.tree.set_mounts(&mounts)?;
        self.0.tree.invalidate_for_settings()
    }

    /// Mounts it as the type `fuse.forebay`, and returns once it serves.
    pub fn mount(&self, folder: &Path) -> Result<Session> {
        Session::mount(folder, self.0.tree.state.mount_options(), |descriptor| self.serve(descriptor))
    }

    /// Serves a blocking descriptor of `/dev/fuse` that somebody else has mounted with the options of [`Self::mount`].
    /// Keep `self` for as long as it does.
    pub fn serve(&self, descriptor: OwnedFd) -> Result<Session> {
        let device = Arc::new(Device::new(descriptor));
        self.start(device.clone(), device)
    }

    /// The same, for a process that cannot register passthrough files itself.
    pub fn serve_with(&self, descriptor: OwnedFd, registrar: Arc<dyn BackingFiles>) -> Result<Session> {
        self.start(Arc::new(Device::new(descriptor)), registrar)
    }

    fn start(&self, device: Arc<Device>, registrar: Arc<dyn BackingFiles>) -> Result<Session> {
        self.0.opens.backings.connect(registrar);
        let threads = ((self.0.settings.memory_bytes / MEMORY_PER_THREAD) as usize).clamp(2, BUFFERS);
        Session::start(Server::new(device, &self.0), &self.0.runtime, threads)
    }

    /// Stops serving, and leaves the session to a successor. End the process next.
    ///
    /// Unlike a kill it keeps the cache's last second, and lets readers go on in a successor whose cache is empty.
    pub fn hand_over(&self) {
        let began = Instant::now();
        self.await_releases();
        let tree = &self.0.tree;
        let (flushed, is_flushed) = mpsc::channel();
        let cache = tree.cache.clone();
        self.0.runtime.spawn_blocking(move || flushed.send(cache.flush()));
        is_flushed.recv_timeout(FLUSH_WAIT).ok();
        tree.kernel.stop_invalidating(INVALIDATION_WAIT.saturating_sub(began.elapsed()));
        tree.state.set(Word::IsHandedOver, 1);
        self.0.waiting.drain(DRAIN_WAIT);
        if let Err(error) = tree.export(Instant::now() + EXPORT_TIME) {
            tracing::warn!("a successor can resume only with this cache: {error}");
        }
    }

    /// Waits a while for the uploads that follow a last `close`, such as of a mapping.
    pub fn await_releases(&self) {
        self.0
            .runtime
            .block_on(async { tokio::time::timeout(RELEASE_WAIT, self.0.writes.await_releases()).await.ok() });
    }

    /// Its statistics and problems. The caller adds those of the stores' traffic and of the settings.
    pub fn report(&self) -> Report {
        let tree = &self.0.tree;
        let metrics = &tree.metrics;
        Report {
            uptime_millis: self.0.started.elapsed().as_millis() as u64,
            capacity_bytes: tree.cache.capacity(),
            cached_bytes: metrics.cached_bytes.get().unsigned_abs(),
            hit_bytes: metrics.hit_bytes.get(),
            miss_bytes: metrics.miss_bytes.get(),
            evicted_bytes: metrics.evicted_bytes.get(),
            errors: metrics.errors.get(),
            passthrough: metrics.passthrough.get() == 1,
            cache_problem: tree.cache.problem(),
            source_problem: tree.source_problem(),
            hidden: tree.hidden(),
            written_bytes: metrics.written_bytes.get(),
            write_errors: metrics.write_errors.get(),
            write_problem: self.0.writes.problem(),
            open_writers: self.0.writes.open_writers(),
            unconditional: tree.unconditional_mounts(),
            ..Report::default()
        }
    }

    /// Removes the cached data of a file, or of all under a folder. The names stay. No store is asked.
    pub fn evict(&self, path: &str) -> Result<Evicted> {
        let tree = &self.0.tree;
        let mut evicted = Evicted::default();
        let mut evict = |id: Id| {
            if let Some((bytes, is_open)) = tree.cache.evict(id)? {
                evicted.files += 1;
                evicted.bytes += bytes;
                evicted.open_bytes += if is_open { bytes } else { 0 };
                tree.kernel.drop_pages(id);
            }
            Ok(())
        };
        self.0.opens.backings.close_unused();
        tree.cache.flush()?;
        match self.find(path)? {
            // The records also have the data of replaced versions and removed mounts.
            Some(ROOT) => tree.cache.for_each_file(&mut evict)?,
            Some(inode) => {
                let mut queue = vec![inode];
                while let Some(inode) = queue.pop() {
                    match tree.folder(inode)? {
                        Folder::AboveMounts(children) => queue.extend(children.into_values()),
                        Folder::InSource(id, _) => evict(id).and_then(|()| tree.walk(id, &mut |id, _| evict(id)))?,
                    }
                }
            }
            None => {}
        }
        tree.cache.flush()?;
        Ok(evicted)
    }

    /// The inode at a path, if the index has one. A path outside all mounts is an error.
    fn find(&self, path: &str) -> Result<Option<Id>> {
        let mut inode = ROOT;
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            inode = match self.0.tree.folder(inode)? {
                Folder::AboveMounts(children) => *children.get(name).ok_or_else(|| Error::NotFound(path.into()))?,
                Folder::InSource(folder, _) => match self.0.tree.index.read(|index| index.child(folder, name))? {
                    Some((id, _)) => id,
                    None => return Ok(None),
                },
            };
        }
        Ok(Some(inode))
    }

    /// Adds its metrics, whose names start with `forebay_fs_`.
    pub fn register_metrics(&self, registry: &mut Registry) {
        self.0.tree.metrics.register(registry);
    }

    /// Call it before the process ends. It gives up what has not been synced, aborts its uploads, and flushes.
    pub fn close(&self) -> Result<()> {
        let writes = self.0.writes.clone();
        self.0.runtime.block_on(async { tokio::time::timeout(CLOSING_WAIT, writes.close()).await.ok() });
        self.flush()
    }

    /// Makes all that is cached survive the end of the process. It also happens every second.
    pub fn flush(&self) -> Result<()> {
        self.0.tree.cache.flush()
    }
}
