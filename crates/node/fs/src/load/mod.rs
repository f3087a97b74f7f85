//! Loads: filling the cache with whole files and folders, on a program's call.

mod fill;
mod select;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay_fs_api::load::{Call, Outcome, Progress};
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::error::{Error, Result};
use crate::index::Id;
use crate::read::Reader;
use crate::state::{Kind, Record};
use crate::tree::Tree;

/// A load whose caller is silent for this long is cancelled.
const ABANDONED: Duration = Duration::from_secs(10);
/// Any reader of the mount may call, so what callers can make it hold is bounded.
const MAX_LOADS: usize = 32;
const MAX_PATH_BYTES: usize = 1 << 20;
const DEFAULT_REQUESTS: usize = 32;
const MAX_REQUESTS: usize = 256;

pub struct Loads {
    tree: Arc<Tree>,
    reader: Arc<Reader>,
    /// By the folder that got the calls, and the caller's number.
    loads: Mutex<HashMap<(Id, u64), Load>>,
}

struct Load {
    paths: Vec<String>,
    path_bytes: usize,
    progress: Arc<Mutex<Progress>>,
    task: Option<AbortHandle>,
    last_call: Instant,
    /// The calls that have set it up, for a successor to repeat.
    calls: Vec<Record>,
}

/// A load that has started.
struct Job {
    tree: Arc<Tree>,
    reader: Arc<Reader>,
    progress: Arc<Mutex<Progress>>,
    /// Listings must be newer than this, if they are to be made afresh.
    since: Option<Instant>,
    bytes_per_second: Option<u64>,
    requests: usize,
}

impl Drop for Load {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}

impl Loads {
    pub fn new(tree: Arc<Tree>, reader: Arc<Reader>) -> Self {
        Self { tree, reader, loads: Mutex::default() }
    }

    /// Starts a predecessor's loads again. It must run on the runtime.
    pub fn inherit(&self) {
        for record in self.tree.state.inherit(Kind::LoadCall) {
            if let Some(call) = record.value() {
                self.call(record.key, call);
            }
        }
    }

    /// Answers a call on a folder. It must run on the runtime.
    pub fn call(&self, folder: Id, call: Call) -> Progress {
        let failed = |message: &str| Progress { outcome: Some(Outcome::Failed(message.into())), ..Progress::default() };
        let mut loads = self.loads.lock();
        let (Call::Add { load: number, .. } | Call::Start { load: number, .. } | Call::Poll { load: number }) = call;
        if !loads.contains_key(&(folder, number)) {
            if matches!(call, Call::Poll { .. }) {
                return failed("the load was cancelled, or the engine has restarted");
            }
            if loads.values().filter(|load| load.progress.lock().outcome.is_none()).count() >= MAX_LOADS {
                return failed("too many loads are running on this node");
            }
        }
        let load = loads.entry((folder, number)).or_insert_with(|| Load {
            paths: Vec::new(),
            path_bytes: 0,
            progress: Arc::default(),
            task: None,
            last_call: Instant::now(),
            calls: Vec::new(),
        });
        load.last_call = Instant::now();
        let is_new = load.task.is_none() && load.progress.lock().outcome.is_none();
        if is_new && !matches!(call, Call::Poll { .. }) {
            load.calls.push(self.tree.state.insert(Kind::LoadCall, folder, &call));
        }
        match call {
            Call::Add { path, .. } => {
                load.path_bytes += path.len() + 1;
                if load.path_bytes > MAX_PATH_BYTES {
                    *load.progress.lock() =
                        failed("the load's paths are longer than 1 MiB together: name their folders");
                } else {
                    load.paths.push(path);
                }
            }
            Call::Start { refresh, bytes_per_second, requests, .. } if is_new => {
                let job = Job {
                    tree: self.tree.clone(),
                    reader: self.reader.clone(),
                    progress: load.progress.clone(),
                    since: refresh.then(Instant::now),
                    bytes_per_second,
                    requests: requests.unwrap_or(DEFAULT_REQUESTS).clamp(1, MAX_REQUESTS),
                };
                load.task = Some(tokio::spawn(job.run(folder, std::mem::take(&mut load.paths))).abort_handle());
            }
            Call::Start { .. } | Call::Poll { .. } => {}
        }
        load.progress.lock().clone()
    }

    pub fn cancel_abandoned(&self) {
        self.loads.lock().retain(|_, load| load.last_call.elapsed() < ABANDONED);
    }
}

impl Job {
    async fn run(self, folder: Id, paths: Vec<String>) {
        let outcome = match self.load(folder, &paths).await {
            Ok(outcome) => outcome,
            Err(error @ Error::IndexFull) => Outcome::CacheFull(error.to_string()),
            Err(error) => Outcome::Failed(error.to_string().chars().take(1000).collect()),
        };
        self.progress.lock().outcome = Some(outcome);
    }

    async fn load(&self, folder: Id, paths: &[String]) -> Result<Outcome> {
        let selection = Arc::new(self.select(folder, paths).await?);
        self.fill(&selection).await?;
        let progress = self.progress.lock().clone();
        let name = |paths: &[String]| paths.join(", ").chars().take(1000).collect::<String>();
        Ok(if progress.files_done < progress.files_total {
            let done = progress.bytes_done >> 20;
            let total = progress.bytes_total.div_ceil(1 << 20);
            let fix = self.tree.cache.problem().unwrap_or_else(|| "raise the quota, or load less".into());
            Outcome::CacheFull(format!("only {done} of {total} MiB fit in the cache: {fix}"))
        } else if !selection.missing.is_empty() {
            Outcome::PathNotFound(format!("no such file or folder: {}", name(&selection.missing)))
        } else if progress.files_total == 0 {
            Outcome::PathNotFound(format!("there is no file under {}", name(paths)))
        } else {
            Outcome::Complete
        })
    }
}
