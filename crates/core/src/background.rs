//! Slow calls run beside the passes, so that a hung engine holds no place in the queue.

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;
use tracing::Instrument;

use crate::Pass;

/// The state of one named piece of work. Dropping it stops the work.
pub(crate) struct Job {
    key: String,
    last: Option<Finished>,
    running: Option<(JoinHandle<()>, Arc<OnceLock<Finished>>)>,
}

#[derive(Clone)]
struct Finished {
    at: Instant,
    result: Arc<dyn Any + Send + Sync>,
}

impl Drop for Job {
    fn drop(&mut self) {
        self.running.iter().for_each(|(task, _)| task.abort());
    }
}

impl Pass {
    /// The last result of `work` for this `key`, if there is one yet. The runtime gets a pass when a run ends.
    ///
    /// A new key stops the old work and forgets its result. `repeat` says how long a result lasts; `None` is for ever.
    pub(crate) fn in_background<T, F>(
        &self,
        name: &'static str,
        key: &str,
        repeat: impl Fn(&T) -> Option<Duration>,
        work: impl FnOnce(Option<&T>) -> F,
    ) -> Option<Arc<T>>
    where
        T: Send + Sync + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let mut scratch = self.scratch.lock();
        let key = format!("{}/{key}", self.reference.uid);
        scratch.jobs.retain(|other, job| *other != name || job.key == key);
        let job = scratch.jobs.entry(name).or_insert_with(|| Job { key, last: None, running: None });
        if let Some((_, slot)) = job.running.take_if(|(task, slot)| slot.get().is_some() || task.is_finished()) {
            job.last = slot.get().cloned();
        }
        let last = job.last.clone().and_then(|it| Some((it.at, it.result.downcast::<T>().ok()?)));
        let due_in = match &last {
            Some((at, result)) => repeat(result).map(|period| period.saturating_sub(at.elapsed())),
            None => Some(Duration::ZERO),
        };
        match due_in.filter(|_| job.running.is_none()) {
            Some(Duration::ZERO) => {
                let work = work(last.as_ref().map(|(_, result)| &**result));
                let slot = Arc::new(OnceLock::new());
                let (filled, queue, id) = (slot.clone(), self.cluster.queue.clone(), self.id.clone());
                let task = async move {
                    let result = Arc::new(work.await);
                    filled.get_or_init(|| Finished { at: Instant::now(), result });
                    queue.wake(&id);
                };
                job.running = Some((tokio::spawn(task.in_current_span()), slot));
            }
            Some(delay) => self.run_again_after(delay),
            None => {}
        }
        last.map(|(_, result)| result)
    }

    pub(crate) fn stop_background(&self, name: &'static str) {
        self.scratch.lock().jobs.remove(name);
    }
}
