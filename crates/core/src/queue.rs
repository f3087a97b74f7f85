//! The objects that are due for a pass. Each is queued at most once.
//!
//! Objects of one namespace and name take turns. A Dataset and its runtime would otherwise race to the same write.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::watch::ObjectId;

/// An object and one of its versions.
pub(crate) type Revision = (ObjectId, u64);

#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    filled: Notify,
}

#[derive(Default)]
struct State {
    order: VecDeque<ObjectId>,
    /// Those in `order`.
    due: HashSet<ObjectId>,
    /// Each with the changes since its pass began that it is not known to have made itself.
    running: HashMap<ObjectId, HashSet<Revision>>,
    timers: HashMap<ObjectId, AbortHandle>,
}

impl State {
    fn enqueue(&mut self, id: &ObjectId) {
        if self.due.insert(id.clone()) {
            self.order.push_back(id.clone());
        }
    }

    fn may_run(&self, id: &ObjectId) -> bool {
        !self.running.keys().any(|it| it.name == id.name && it.namespace == id.namespace)
    }
}

impl Queue {
    pub fn wake(&self, id: &ObjectId) {
        self.state.lock().enqueue(id);
        self.filled.notify_one();
    }

    /// A watch often tells of a write before its reply does. So a running pass may yet [`Self::claim`] the change.
    pub fn wake_for(&self, id: &ObjectId, change: &Revision) {
        let is_running = self.state.lock().running.get_mut(id).map(|seen| seen.insert(change.clone())).is_some();
        if !is_running {
            self.wake(id);
        }
    }

    /// The running pass made this change, so that is no cause for another.
    pub fn claim(&self, id: &ObjectId, change: &Revision) {
        self.state.lock().running.get_mut(id).map(|seen| seen.remove(change));
    }

    /// Waits for an object to be due. The caller must [`Self::finish`] it. Safe to cancel.
    pub async fn next(&self) -> ObjectId {
        loop {
            if let Some(id) = self.take() {
                return id;
            }
            self.filled.notified().await;
        }
    }

    pub fn finish(self: &Arc<Self>, id: ObjectId, again_after: Option<Duration>) {
        let mut state = self.state.lock();
        if state.running.remove(&id).is_some_and(|seen| !seen.is_empty()) {
            state.enqueue(&id);
        }
        self.filled.notify_one();
        if let Some(delay) = again_after.filter(|_| !state.due.contains(&id)) {
            let (queue, due) = (self.clone(), id.clone());
            let timer = tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                queue.wake(&due);
            });
            state.timers.insert(id, timer.abort_handle());
        }
    }

    /// How many objects wait for a pass, and how many are in one.
    pub fn load(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.order.len(), state.running.len())
    }

    fn take(&self) -> Option<ObjectId> {
        let mut state = self.state.lock();
        let first = state.order.iter().position(|it| state.may_run(it))?;
        let id = state.order.remove(first)?;
        state.due.remove(&id);
        state.running.insert(id.clone(), HashSet::new());
        if let Some(timer) = state.timers.remove(&id) {
            timer.abort();
        }
        Some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(name: &str) -> ObjectId {
        ObjectId::new("Dataset", "lab", name)
    }

    #[tokio::test]
    async fn an_object_woken_while_it_runs_runs_once_more_afterwards() {
        let queue = Arc::new(Queue::default());
        for name in ["a", "a", "b"] {
            queue.wake(&id(name));
        }
        assert_eq!(queue.next().await, id("a"));
        queue.wake(&id("a"));
        queue.wake(&id("a"));
        assert_eq!(queue.take(), Some(id("b")));
        assert_eq!(queue.take(), None);
        queue.finish(id("a"), None);
        assert_eq!(queue.take(), Some(id("a")));
        queue.finish(id("a"), None);
        assert_eq!(queue.take(), None);
    }

    #[tokio::test]
    async fn a_dataset_waits_for_the_pass_of_its_runtime_and_holds_up_no_other() {
        let (queue, runtime) = (Arc::new(Queue::default()), ObjectId::new("ThinRuntime", "lab", "a"));
        let elsewhere = ObjectId::new("Dataset", "other", "a");
        for it in [&runtime, &id("a"), &elsewhere] {
            queue.wake(it);
        }
        assert_eq!([queue.take(), queue.take(), queue.take()], [Some(runtime.clone()), Some(elsewhere), None]);
        queue.finish(runtime, None);
        assert_eq!(queue.next().await, id("a"));
    }

    #[tokio::test]
    async fn only_a_change_that_a_pass_did_not_make_brings_another() {
        for (seen, runs_again) in [(&[7][..], false), (&[6, 7], true), (&[7, 8], true)] {
            let queue = Arc::new(Queue::default());
            queue.wake_for(&id("a"), &(id("b"), 5));
            assert_eq!(queue.take(), Some(id("a")));
            for version in seen {
                queue.wake_for(&id("a"), &(id("b"), *version));
            }
            queue.claim(&id("a"), &(id("b"), 7));
            queue.finish(id("a"), None);
            assert_eq!(queue.take().is_some(), runs_again, "{seen:?}");
        }
    }

    #[tokio::test]
    async fn a_delay_brings_an_object_back() {
        let queue = Arc::new(Queue::default());
        queue.wake(&id("a"));
        queue.finish(queue.next().await, Some(Duration::from_millis(1)));
        assert_eq!(queue.take(), None);
        assert_eq!(queue.next().await, id("a"));
    }
}
