//! The requests that wait for a store, so that a signal can end the wait and a successor can answer them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::state::Record;

/// A request goes on for this long after a signal. Most signals are harmless, and many programs expect no `EINTR`
/// from a file, so only a stalled store should give one.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Waiting(Mutex<HashMap<u64, Arc<Entry>>>);

#[derive(Default)]
struct Entry {
    signal: Notify,
    record: OnceLock<Record>,
}

/// A request that waits. Keep it until the request is answered.
pub struct Registration {
    waiting: Arc<Waiting>,
    unique: u64,
    entry: Arc<Entry>,
}

impl Waiting {
    pub fn register(self: &Arc<Self>, unique: u64) -> Registration {
        Registration { waiting: self.clone(), unique, entry: self.0.lock().entry(unique).or_default().clone() }
    }

    /// Returns whether the request is waiting.
    pub fn interrupt(&self, unique: u64) -> bool {
        self.0.lock().get(&unique).inspect(|entry| entry.signal.notify_one()).is_some()
    }

    /// If the request is waiting, keeps its record until it is answered.
    pub fn keep(&self, unique: u64, record: impl FnOnce() -> Record) {
        let entry = self.0.lock().get(&unique).cloned();
        if let Some(entry) = entry {
            entry.record.get_or_init(record);
        }
    }

    /// Blocks until no request is waiting, or the time is over.
    pub fn drain(&self, timeout: Duration) {
        let began = Instant::now();
        while !self.0.lock().is_empty() && began.elapsed() < timeout {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Registration {
    /// What `work` gives, or `None` if the request is interrupted.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let interrupted = async {
            self.entry.signal.notified().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            result = work => Some(result),
            () = interrupted => None,
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.waiting.0.lock().remove(&self.unique);
    }
}
