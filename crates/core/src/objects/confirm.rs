//! Keeps a pass from acting on the past.
//!
//! A list may be stale, and its watch then replays what happened since. Until a store is known to
//! have caught up, the objects that a write rests on are therefore read again first.

use std::sync::Arc;

use kube::api::DynamicObject;

use crate::watch::{ObjectId, Stored};
use crate::{Error, Pass, Result};

/// Of Forebay's own objects, a status rests most on these.
pub(crate) const WORKLOADS: [&str; 2] = ["DaemonSet", "StatefulSet"];

impl Pass {
    /// The object from its store. If that may be behind, the next write checks it first.
    pub(crate) fn recall(&self, id: &ObjectId) -> Option<Arc<Stored>> {
        let kind = self.cluster.kinds.get(&id.kind)?;
        let store = kind.store.lock();
        let object = store.get(id)?;
        if (!kind.watch.only_ours || WORKLOADS.contains(&id.kind.as_str())) && !store.is_sure_of(id) {
            self.doubts.lock().entry(id.clone()).or_insert(object.version);
        }
        Some(object)
    }

    /// Fails with a conflict if an object that this pass has read is no longer as it was read.
    pub(crate) async fn confirm(&self) -> Result<()> {
        let doubts = self.doubts.lock().clone();
        for (id, version) in doubts {
            if self.read_again(&id).await?.is_none_or(|live| live.version != version) {
                return Err(Error::Conflict);
            }
            self.doubts.lock().remove(&id);
        }
        Ok(())
    }

    /// For an object of ours that a store lacks, and that must not be left behind if it exists.
    pub(crate) async fn look_for(&self, id: &ObjectId) -> Result<()> {
        let may_be_missed = self.cluster.kinds.get(&id.kind).is_some_and(|it| !it.store.lock().is_sure_of(id));
        if may_be_missed && self.cluster.get(id).is_none() {
            let live = self.fetch(id).await?.map(|it| Stored::new(&id.kind, it));
            // The watch would never tell of the end of someone else's.
            if let Some(ours) = live.filter(|it| it.is_watched() && it.owner().as_ref() == Some(&self.id)) {
                self.cluster.was_read(ours.into(), &self.id);
            }
        }
        Ok(())
    }

    async fn read_again(&self, id: &ObjectId) -> Result<Option<Arc<Stored>>> {
        let known = self.cluster.get(id);
        let is_kept = |it: &Stored| it.is_watched() || !WORKLOADS.contains(&id.kind.as_str());
        let live = self.fetch(id).await?.map(|it| Stored::new(&id.kind, it)).filter(is_kept).map(Arc::new);
        match (&live, known) {
            (Some(live), _) => self.cluster.was_read(live.clone(), &self.id),
            (None, Some(known)) => self.cluster.deleted(&known, &self.id),
            (None, None) => {}
        }
        Ok(live)
    }

    async fn fetch(&self, id: &ObjectId) -> Result<Option<DynamicObject>> {
        let live = self.cluster.api(self.resource(id)?, &id.namespace).get_opt(&id.name).await;
        live.map_err(|error| Error::from_api(format!("reading {id}"), &error))
    }
}
