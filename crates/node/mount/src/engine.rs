//! A running file system, kept in step with its settings and its Secrets' files.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use forebay_fs::Filesystem;
use forebay_fs_api::config::Config;
use forebay_fs_api::options::{self, Pinned};
use forebay_fs_api::report::Report;
use forebay_fs_api::settings::Settings;
use forebay_fs_api::store::Traffic;
use forebay_handover::device::MountOptions;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::logs;
use crate::process::Signals;
use crate::sources::{self, Connected, Digest};

/// The files are compared, not watched: the kubelet swaps links, and an editor renames.
const POLL_PERIOD: Duration = Duration::from_millis(500);
/// An edit that failed is tried again this often, since its cause may have been the disk.
const RETRY_PERIOD: Duration = Duration::from_secs(10);
/// How long writers get to close their files, once the process has been told to end.
const WRITERS_GRACE: Duration = Duration::from_secs(20);
const WRITERS_POLL: Duration = Duration::from_millis(50);

/// What the servers of the process share.
#[derive(Clone)]
pub struct Engine {
    pub filesystem: Filesystem,
    pub traffic: Arc<Traffic>,
    config_problem: Arc<Mutex<Option<String>>>,
    migration_problem: Arc<Mutex<Option<String>>>,
}

impl Engine {
    pub fn config_problem(&self) -> Option<String> {
        self.config_problem.lock().clone()
    }

    /// Why files that an rclone pod left on the node are not uploaded yet.
    pub fn migration_problem(&self) -> Option<String> {
        self.migration_problem.lock().clone()
    }

    pub fn set_migration_problem(&self, problem: Option<String>) {
        let previous = std::mem::replace(&mut *self.migration_problem.lock(), problem.clone());
        if let Some(problem) = problem.filter(|problem| Some(problem) != previous.as_ref()) {
            tracing::warn!("{problem}");
        }
    }

    /// Serves on until no file is open for writing, the grace is over, or another signal comes.
    pub async fn await_writers(&self, signals: &mut Signals) {
        let writers = || self.filesystem.report().open_writers;
        if writers() > 0 {
            logs::progress(format!("Waiting up to {} s for files that are open for writing", WRITERS_GRACE.as_secs()));
        }
        let closed = async {
            while writers() > 0 {
                tokio::time::sleep(WRITERS_POLL).await;
            }
        };
        tokio::select! {
            _ = tokio::time::timeout(WRITERS_GRACE, closed) => {}
            () = signals.next() => {}
        }
        if writers() > 0 {
            logs::warning("files are still open for writing; their objects stay as they were last synced");
        }
    }

    pub fn report(&self) -> Report {
        let report = self.filesystem.report();
        let write_problems = self.migration_problem().into_iter().chain(report.write_problem.clone());
        Report {
            store_bytes: self.traffic.bytes.load(Ordering::Relaxed),
            store_requests: self.traffic.requests.load(Ordering::Relaxed),
            config_problem: self.config_problem(),
            write_problem: write_problems.reduce(|first, second| format!("{first}; {second}")),
            ..report
        }
    }
}

/// Settings that are valid, with their clients.
#[derive(Clone)]
pub struct Prepared {
    config: Config,
    settings: Settings,
    mounts: Vec<Connected>,
    traffic: Arc<Traffic>,
    secrets: Digest,
}

impl Prepared {
    /// Reads the Secrets' files, and makes no request.
    pub fn new(config: Config) -> Result<Self> {
        let settings = with_pinned(options::settings(&config)?)?;
        let traffic = Arc::default();
        logs::set_level(options::log_level(&config));
        let secrets = sources::secrets_digest(&config.mounts);
        let mounts = sources::connect(&config, &[], &traffic)?;
        Ok(Self { config, settings, mounts, traffic, secrets })
    }

    pub fn mount_options(&self) -> MountOptions {
        MountOptions {
            is_writable: self.settings.is_writable,
            has_default_permissions: self.settings.has_default_permissions(),
        }
    }

    /// Takes the cache, and the session whose `state` is given. It blocks, and must be called within the runtime.
    pub fn open(self, state: Option<OwnedFd>) -> Result<Follower, forebay_fs::Error> {
        let is_writable = self.settings.is_writable && options::settings(&self.config).is_ok_and(|own| own.is_writable);
        let mounts = self.mounts.iter().map(|mount| mount.mount(is_writable)).collect();
        let filesystem = match state {
            Some(state) => Filesystem::resume(self.settings.clone(), mounts, Handle::current(), state)?,
            None => Filesystem::open(self.settings.clone(), mounts, Handle::current())?,
        };
        let engine = Engine {
            filesystem,
            traffic: self.traffic.clone(),
            config_problem: Arc::default(),
            migration_problem: Arc::default(),
        };
        Ok(Follower { engine, applied: self })
    }
}

/// In a FUSE pod, the settings that need a restart are those of the pod's own spec.
fn with_pinned(desired: Settings) -> Result<Settings> {
    let Ok(text) = std::env::var(Pinned::VARIABLE) else { return Ok(desired) };
    let pinned: Pinned = serde_json::from_str(&text).with_context(|| format!("${} is invalid", Pinned::VARIABLE))?;
    Ok(pinned.over(&desired))
}

/// Applies edits to an [`Engine`].
pub struct Follower {
    pub engine: Engine,
    applied: Prepared,
}

impl Follower {
    pub fn cache_folders(&self) -> Vec<PathBuf> {
        self.applied.settings.cache.iter().map(|folder| folder.path.clone()).collect()
    }

    /// Follows what `read` gives, on a thread of its own, until the process ends.
    pub fn follow(mut self, read: impl Fn() -> Result<Config> + Send + 'static) -> Result<()> {
        let runtime = Handle::current();
        let mut seen = (Ok(self.applied.config.clone()), self.applied.secrets);
        let mut tried = Instant::now();
        let work = move || {
            let _within = runtime.enter();
            // The pinned settings may be outdated from the start.
            self.take(&seen.0);
            loop {
                std::thread::sleep(POLL_PERIOD);
                let desired = read().map_err(|error| format!("{error:#}"));
                let secrets = sources::secrets_digest(desired.iter().flat_map(|config| &config.mounts));
                let is_due = self.engine.config_problem().is_some() && tried.elapsed() >= RETRY_PERIOD;
                let present = (desired, secrets);
                if present != seen || is_due {
                    self.take(&present.0);
                    seen = present;
                    tried = Instant::now();
                }
            }
        };
        Ok(std::thread::Builder::new().name("settings".into()).spawn(work).map(drop)?)
    }

    fn take(&mut self, desired: &Result<Config, String>) {
        let applied = desired.clone().and_then(|config| self.apply(config).map_err(|error| format!("{error:#}")));
        let problem = match applied {
            Ok(fixed) if fixed.is_empty() => None,
            Ok(fixed) => Some(format!("a change of {} takes effect only in a new FUSE pod", fixed.join(", "))),
            Err(problem) => {
                // The last valid mounts keep running, so they still need their credentials as these are renewed.
                if let Err(error) = self.apply(self.applied.config.clone()) {
                    tracing::debug!("cannot renew the last good settings: {error:#}");
                }
                Some(format!("{problem}; the last good settings stay in effect"))
            }
        };
        let previous = std::mem::replace(&mut *self.engine.config_problem.lock(), problem.clone());
        match problem {
            None => tracing::info!("the settings are in effect"),
            Some(problem) if Some(&problem) != previous.as_ref() => tracing::warn!("{problem}"),
            Some(_) => {}
        }
    }

    /// Returns the names of the settings that differ and need a restart.
    fn apply(&mut self, config: Config) -> Result<Vec<&'static str>> {
        let Prepared { settings: running, mounts: present, traffic, .. } = &self.applied;
        let desired = options::settings(&config)?;
        let settings = options::live(running, &desired);
        let secrets = sources::secrets_digest(&config.mounts);
        let mounts = sources::connect(&config, present, traffic)?;
        // A key's id and its secret are two files, and half of a new pair would fail reads.
        ensure!(secrets == sources::secrets_digest(&config.mounts), "a Secret changed while it was being read");
        if (&config, secrets) != (&self.applied.config, self.applied.secrets) {
            // Writing can be forbidden at once. Allowing it needs another mount.
            let is_writable = settings.is_writable && desired.is_writable;
            let served = mounts.iter().map(|mount| mount.mount(is_writable)).collect();
            self.engine.filesystem.apply(settings.clone(), served)?;
            logs::set_level(options::log_level(&config));
        }
        let in_effect = options::fixed(&settings);
        self.applied = Prepared { config, settings, mounts, traffic: traffic.clone(), secrets };
        let differing = options::fixed(&desired).into_iter().filter(|(name, value)| in_effect.get(name) != Some(value));
        Ok(differing.map(|(name, _)| name).collect())
    }
}
