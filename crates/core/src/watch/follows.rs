//! Which runtime depends on which object.
//!
//! Kinds that are not kept in memory, such as Secrets, are followed by one metadata watch a kind.
//! It runs only while something is followed, and keeps nothing of the objects that are not.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use kube::api::{ApiResource, DynamicObject, ListParams, WatchEvent, WatchParams};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::{ObjectId, Stored};
use crate::Error;
use crate::health::{Duty, Health};
use crate::queue::Queue;

const RETRY: Duration = Duration::from_secs(2);

/// The server ends a watch before this, so a longer one has lost its connection.
const LONGEST_WATCH: Duration = Duration::from_secs(310);

pub(crate) struct Follows {
    queue: Arc<Queue>,
    health: Health,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    targets: HashMap<ObjectId, Target>,
    by_follower: HashMap<ObjectId, HashSet<ObjectId>>,
    tails: HashMap<String, AbortHandle>,
}

#[derive(Default)]
struct Target {
    followers: HashSet<ObjectId>,
    /// The last live read. A change swaps in an empty one, so a read that was under way fills the old.
    last_read: Arc<LastRead>,
}

pub(crate) type LastRead = tokio::sync::OnceCell<Option<Arc<Stored>>>;

impl Follows {
    pub fn new(queue: Arc<Queue>, health: Health) -> Arc<Self> {
        Arc::new(Self { queue, health, state: Mutex::default() })
    }

    /// Also says whether `follower` is new to `target`.
    pub fn add(&self, follower: &ObjectId, target: &ObjectId) -> (Arc<LastRead>, bool) {
        let mut state = self.state.lock();
        state.by_follower.entry(follower.clone()).or_default().insert(target.clone());
        let target = state.targets.entry(target.clone()).or_default();
        (target.last_read.clone(), target.followers.insert(follower.clone()))
    }

    /// Ends those follows of `follower` that are not in `kept`.
    pub fn retain(&self, follower: &ObjectId, kept: HashSet<ObjectId>) {
        let mut state = self.state.lock();
        let before = state.by_follower.remove(follower).unwrap_or_default();
        for id in before.difference(&kept) {
            let Some(target) = state.targets.get_mut(id) else { continue };
            target.followers.remove(follower);
            if target.followers.is_empty() {
                state.targets.remove(id);
            }
            if state.tails.contains_key(&id.kind)
                && !state.targets.keys().any(|it| it.kind == id.kind)
                && let Some(tail) = state.tails.remove(&id.kind)
            {
                tail.abort();
            }
        }
        if !kept.is_empty() {
            state.by_follower.insert(follower.clone(), kept);
        }
    }

    /// Calls `wake` for each follower of `id`.
    pub fn changed(&self, id: &ObjectId, wake: impl Fn(&ObjectId)) {
        if let Some(target) = self.state.lock().targets.get_mut(id) {
            target.last_read = Arc::default();
            target.followers.iter().for_each(wake);
        }
    }

    /// Makes sure that changes to objects of this kind are noticed.
    pub fn tail(self: &Arc<Self>, client: &Client, resource: &ApiResource) {
        self.state.lock().tails.entry(resource.kind.clone()).or_insert_with(|| {
            let api = Api::all_with(client.clone(), resource);
            let (follows, kind) = (self.clone(), resource.kind.clone());
            let (action, mut duty) = (format!("watching {}", resource.plural), self.health.duty());
            let task = tokio::spawn(async move {
                loop {
                    match follows.watch(&api, &kind, &mut duty).await {
                        Ok(()) => {}
                        // A user's object may name a kind that the cluster lacks.
                        Err(kube::Error::Api(status)) if status.code == 404 => duty.succeeded(),
                        Err(error) => _ = duty.failed(Error::from_api(&action, &error)),
                    }
                    tokio::time::sleep(RETRY).await;
                }
            });
            task.abort_handle()
        });
    }

    /// Returns when events may have been missed.
    async fn watch(&self, api: &Api<DynamicObject>, kind: &str, duty: &mut Duty) -> kube::Result<()> {
        let now = api.list_metadata(&ListParams::default().limit(1)).await?;
        let mut version = now.metadata.resource_version.unwrap_or_default();
        let followed: Vec<ObjectId> = self.state.lock().targets.keys().filter(|it| it.kind == kind).cloned().collect();
        for id in &followed {
            self.changed(id, |it| self.queue.wake(it));
        }
        loop {
            let deadline = tokio::time::Instant::now() + LONGEST_WATCH;
            let mut events = std::pin::pin!(api.watch_metadata(&WatchParams::default(), &version).await?);
            duty.succeeded();
            while let Ok(event) = tokio::time::timeout_at(deadline, events.try_next()).await {
                match event? {
                    Some(WatchEvent::Added(object) | WatchEvent::Modified(object) | WatchEvent::Deleted(object)) => {
                        self.changed(&ObjectId::of(kind, &object.metadata), |it| self.queue.wake(it));
                        version = object.metadata.resource_version.unwrap_or_default();
                    }
                    Some(WatchEvent::Bookmark(mark)) => version = mark.metadata.resource_version,
                    Some(WatchEvent::Error(_)) => return Ok(()),
                    None => break,
                }
            }
        }
    }
}
