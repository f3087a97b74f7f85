//! The objects that are due for a pass. Each is queued at most once and never runs twice at a time.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::watch::ObjectId;

#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    filled: Notify,
}

#[derive(Default)]
struct State {
    order: VecDeque<ObjectId>,
    /// In `order`, or to go there when the running pass ends.
    due: HashSet<ObjectId>,
    running: HashSet<ObjectId>,
    timers: HashMap<ObjectId, AbortHandle>,
}

impl Queue {
    pub fn wake(&self, id: &ObjectId) {
        let mut state = self.state.lock();
        if state.due.insert(id.clone()) && !state.running.contains(id) {
            state.order.push_back(id.clone());
            self.filled.notify_one();
        }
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
        state.running.remove(&id);
        if state.due.contains(&id) {
            state.order.push_back(id);
            self.filled.notify_one();
        } else if let Some(delay) = again_after {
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
        let id = state.order.pop_front()?;
        state.due.remove(&id);
        state.running.insert(id.clone());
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
    async fn a_delay_brings_an_object_back() {
        let queue = Arc::new(Queue::default());
        queue.wake(&id("a"));
        queue.finish(queue.next().await, Some(Duration::from_millis(1)));
        assert_eq!(queue.take(), None);
        assert_eq!(queue.next().await, id("a"));
    }
}
