//! One mount's store, with retries, a deadline and a record of its health.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use forebay_fs_api::store::{ErrorKind, Kind, Store, StoreError};
use futures::StreamExt;
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::{OnceCell, watch};

use crate::error::{Error, Result};
use crate::index::Id;
use crate::metrics::Metrics;
use crate::tuning::Tuning;

/// A store that fails for this long counts as down, and what is cached of it is served as it is.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// How long the failure of one path is reported.
const FAILURE_LINGERS: Duration = Duration::from_secs(60);
/// A wrong reply is asked for this often. An unavailable store is tried until the deadline.
const TRIES_OF_A_WRONG_REPLY: u32 = 3;

pub struct Source {
    pub mount_path: String,
    /// The node of its root in the index.
    pub root: Id,
    /// The inode number of its mount's path, by which the kernel knows the root.
    pub inode: Id,
    /// `None` once the mount is removed.
    connection: watch::Sender<Option<Arc<Connection>>>,
    tuning: Arc<Tuning>,
    metrics: Arc<Metrics>,
    health: Mutex<Health>,
    /// The commit that it was last pinned to, and when.
    commit: Mutex<Option<(String, Instant)>>,
    /// Counts the changes of commit. Listings of an earlier one are outdated.
    generation: AtomicU64,
    is_checking: AtomicBool,
}

struct Connection {
    store: Arc<dyn Store>,
    pinned: OnceCell<()>,
}

#[derive(Default)]
struct Health {
    outage: Option<Outage>,
    /// The last call that was given up: when, its path and why.
    failure: Option<(Instant, String, String)>,
}

struct Outage {
    cause: String,
    probed: Instant,
}

/// The tries of one call.
pub struct Attempts<'a> {
    source: &'a Source,
    path: &'a str,
    durations: Histogram,
    connection: watch::Receiver<Option<Arc<Connection>>>,
    /// When the call last got further.
    progress: Instant,
    /// When this try began, until it gets its first answer.
    asked: Option<Instant>,
    failures: u32,
}

impl Source {
    pub fn new(mount_path: String, root: Id, inode: Id, tuning: Arc<Tuning>, metrics: Arc<Metrics>) -> Self {
        Self {
            mount_path,
            root,
            inode,
            connection: watch::Sender::new(None),
            tuning,
            metrics,
            health: Mutex::default(),
            commit: Mutex::default(),
            generation: AtomicU64::new(0),
            is_checking: AtomicBool::new(false),
        }
    }

    /// Calls under way start again on the new store, or fail if there is none.
    pub fn set_store(&self, store: Option<Arc<dyn Store>>) {
        self.connection.send_if_modified(|connection| {
            let is_same =
                connection.as_ref().zip(store.as_ref()).is_some_and(|(old, new)| Arc::ptr_eq(&old.store, new));
            if !is_same {
                *connection = store.map(|store| Arc::new(Connection { store, pinned: OnceCell::new() }));
            }
            !is_same
        });
    }

    pub fn attempts<'a>(&'a self, operation: &'static str, path: &'a str) -> Attempts<'a> {
        Attempts {
            source: self,
            path,
            durations: self.metrics.store_duration(operation),
            connection: self.connection.subscribe(),
            progress: Instant::now(),
            asked: None,
            failures: 0,
        }
    }

    pub async fn lookup(&self, path: &str) -> Result<Option<Kind>> {
        self.attempts("lookup", path).run(|store| async move { store.lookup(path).await }).await
    }

    /// Moves a source with commits to its latest.
    pub async fn pin(&self) -> Result<()> {
        let commit = self.attempts("lookup", "").run(|store| async move { store.pin().await }).await?;
        self.note_commit(commit);
        Ok(())
    }

    fn note_commit(&self, commit: Option<String>) {
        let Some(commit) = commit else { return };
        let old = self.commit.lock().replace((commit.clone(), Instant::now()));
        if old.is_some_and(|(old, _)| old != commit) {
            tracing::info!(mount = self.mount_path, commit, "the source has a new commit");
            self.generation.fetch_add(1, Relaxed);
        }
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    pub fn is_down(&self) -> bool {
        self.health.lock().outage.is_some()
    }

    pub fn note_outage(&self, cause: String) {
        let mut health = self.health.lock();
        match &mut health.outage {
            Some(outage) => outage.cause = cause,
            None => {
                tracing::warn!(mount = self.mount_path, "{cause}");
                health.outage = Some(Outage { cause, probed: Instant::now() });
            }
        }
    }

    /// Why it cannot be read, with the store's cause first.
    pub fn problem(&self) -> Option<String> {
        let health = self.health.lock();
        let failure = health.failure.as_ref().filter(|(time, ..)| time.elapsed() < FAILURE_LINGERS);
        let cause = health.outage.as_ref().map(|outage| &outage.cause).or(failure.map(|(.., cause)| cause))?;
        Some(format!("{cause} (mount {})", self.mount_path))
    }

    /// Starts what is due: a probe of a store that is down, or a look for a new commit.
    pub fn check_in_background(self: &Arc<Self>) {
        let outage = self.health.lock().outage.as_ref().map(|outage| outage.probed.elapsed() > PATIENCE);
        let is_pin_due = || self.commit.lock().as_ref().is_some_and(|(_, time)| time.elapsed() > self.tuning.ttl() / 2);
        if !outage.unwrap_or_else(is_pin_due) || self.is_checking.swap(true, Relaxed) {
            return;
        }
        let source = self.clone();
        tokio::spawn(async move {
            if outage.is_some() {
                source.probe().await;
            } else {
                source.pin().await.ok();
            }
            source.is_checking.store(false, Relaxed);
        });
    }

    async fn probe(&self) {
        let mut attempts = self.attempts("list", "");
        let result = async {
            let store = attempts.store().await?;
            attempts.wait(async { store.list("").next().await.transpose() }).await
        }
        .await;
        let mut health = self.health.lock();
        match result {
            Ok(_) => health.outage = None,
            Err(error) => {
                // The fault is the whole store's, so it is over when the store is back.
                health.failure = None;
                health.outage = Some(Outage { cause: error.to_string(), probed: Instant::now() });
            }
        }
    }
}

impl Attempts<'_> {
    /// The store for the next try.
    pub async fn store(&mut self) -> Result<Arc<dyn Store>> {
        let connection = self.connection.borrow_and_update().clone().ok_or(Error::Stale)?;
        let source = self.source;
        let pin = || async { connection.store.pin().await.map(|commit| source.note_commit(commit)) };
        self.wait(connection.pinned.get_or_try_init(pin)).await?;
        self.asked = Some(Instant::now());
        Ok(connection.store.clone())
    }

    /// Waits for one answer of the store.
    pub async fn wait<T>(&mut self, answer: impl Future<Output = Result<T, StoreError>>) -> Result<T> {
        let timeout = self.source.tuning.timeout();
        // A first try that stalls leaves time for another connection.
        let patience = if self.failures == 0 { timeout / 4 } else { timeout };
        let unavailable = |message: String| Err(StoreError::new(ErrorKind::Unavailable, message).into());
        tokio::select! {
            biased;
            answer = answer => {
                if let Some(asked) = self.asked.take() {
                    self.durations.observe(asked.elapsed().as_secs_f64());
                }
                Ok(answer?)
            }
            _ = self.connection.changed() => unavailable("the mount was edited".into()),
            () = tokio::time::sleep_until((self.progress + patience).into()) => {
                unavailable(format!("the store sent nothing for {:.0?}", self.progress.elapsed()))
            }
        }
    }

    /// Notes that the call got further than before, which restarts its deadline.
    pub fn advance(&mut self) {
        self.progress = Instant::now();
        self.failures = 0;
    }

    pub fn succeed(self) {
        let mut health = self.source.health.lock();
        health.outage = None;
        health.failure.take_if(|(_, path, _)| path == self.path);
    }

    /// Pauses before another try, or returns the error if there should be none.
    pub async fn retry(&mut self, error: Error) -> Result<()> {
        let Error::Store(StoreError { kind, message }) = &error else { return Err(error) };
        self.failures += 1;
        let left = self.source.tuning.timeout().saturating_sub(self.progress.elapsed());
        let pause = Duration::from_millis(25 << self.failures.min(6)).mul_f64(0.5 + fastrand::f64());
        let is_final = match kind {
            ErrorKind::Changed => return Err(error),
            ErrorKind::Denied => true,
            ErrorKind::Invalid => self.failures >= TRIES_OF_A_WRONG_REPLY,
            ErrorKind::Unavailable => left <= pause,
        };
        let was_down = self.source.is_down();
        if is_final || self.progress.elapsed() > PATIENCE {
            self.source.note_outage(message.clone());
        }
        if is_final {
            if !was_down {
                self.source.health.lock().failure = Some((Instant::now(), self.path.into(), message.clone()));
            }
            return Err(error);
        }
        tokio::time::sleep(pause).await;
        Ok(())
    }

    async fn run<T, F>(mut self, call: impl Fn(Arc<dyn Store>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        loop {
            let result = match self.store().await {
                Ok(store) => self.wait(call(store)).await,
                Err(error) => Err(error),
            };
            match result {
                Ok(value) => {
                    self.succeed();
                    return Ok(value);
                }
                Err(error) => self.retry(error).await?,
            }
        }
    }
}
