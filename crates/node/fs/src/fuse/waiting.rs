//! The requests that wait for a store, so that a signal can end the wait.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A request goes on for this long after a signal. Most signals are harmless, and many programs expect no `EINTR`
/// from a file, so only a stalled store should give one.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Waiting(Mutex<HashMap<u64, Arc<Notify>>>);

impl Waiting {
    /// Registers a request at once. The future gives what `work` gives, or `None` if the request is interrupted.
    pub fn run<T, F: Future<Output = T>>(
        self: &Arc<Self>,
        unique: u64,
        work: F,
    ) -> impl Future<Output = Option<T>> + use<T, F> {
        let signal = self.0.lock().entry(unique).or_default().clone();
        let waiting = self.clone();
        async move {
            let interrupted = async {
                signal.notified().await;
                tokio::time::sleep(GRACE).await;
            };
            let result = tokio::select! {
                result = work => Some(result),
                () = interrupted => None,
            };
            waiting.0.lock().remove(&unique);
            result
        }
    }

    /// Says whether the request is waiting.
    pub fn interrupt(&self, unique: u64) -> bool {
        self.0.lock().get(&unique).inspect(|signal| signal.notify_one()).is_some()
    }
}
