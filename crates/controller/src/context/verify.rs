//! Re-reads cached objects before a write, in case the watch is stale.
//!
//! A list may be stale, and its watch then replays old events. A cache counts as current only once its watch has
//! delivered one of the operator's own writes.

use std::sync::Arc;

use super::read::ReadContext;
use crate::error::{Cause, Error, Result};
use crate::object_id::ObjectId;
use crate::watch::CachedObject;

impl ReadContext {
    /// Fails with a conflict if an object that this reconcile read from the cache has changed. Every write calls it.
    #[crate::boxed]
    pub async fn verify_reads(&self) -> Result<()> {
        let unverified = self.unverified_reads.lock().clone();
        for (id, version) in unverified {
            if self.refresh(&id).await?.is_none_or(|live| live.version != version) {
                return Err(Error::Conflict);
            }
            self.unverified_reads.lock().remove(&id);
        }
        Ok(())
    }

    /// Fetches an owned object that a stale cache may lack, so that a cleanup does not leave it behind.
    pub async fn fetch_if_missing(&self, id: &ObjectId) -> Result<()> {
        let Some(informer) = self.cluster.informers.get(&id.kind) else { return Ok(()) };
        let is_current = informer.store.lock().is_current(id);
        if is_current || self.cluster.get(id).is_some() {
            return Ok(());
        }
        let live = self.get_live(&informer.watch.resource, id).await?;
        // The watch would never report the deletion of an object that it does not select.
        if let Some(owned) = live.filter(|object| object.is_managed() && object.is_owned_by(&self.id)) {
            self.cluster.record_read(owned, &self.id);
        }
        Ok(())
    }

    async fn refresh(&self, id: &ObjectId) -> Result<Option<Arc<CachedObject>>> {
        let Some(informer) = self.cluster.informers.get(&id.kind) else { return Ok(None) };
        let cached = self.cluster.get(id);
        let live = self.get_live(&informer.watch.resource, id).await?;
        let live = live.filter(|object| object.is_managed() || !informer.watch.is_owned_only);
        match (&live, cached) {
            (Some(live), _) => self.cluster.record_read(live.clone(), &self.id),
            (None, Some(cached)) => self.cluster.record_delete(&cached, &self.id),
            (None, None) => {}
        }
        Ok(live)
    }

    /// Asks the server whether another owner has this name. If so it fails, and requeues once that object changes.
    ///
    /// Returns the object if it is this owner's.
    pub async fn require_available(&self, id: &ObjectId) -> Result<Option<Arc<CachedObject>>> {
        let resource = self.resource(&id.kind)?;
        let live = self.get_live(resource, id).await?;
        if let Some(Err(taken)) = live.as_ref().map(|object| self.require_owned(object)) {
            self.track_after_read(resource, id);
            return Err(taken);
        }
        Ok(live)
    }

    pub(super) fn require_owned(&self, live: &CachedObject) -> Result<()> {
        if live.is_owned_by(&self.id) {
            return Ok(());
        }
        self.track(&live.id);
        let message = format!(
            "{} exists and was not made by Forebay for {}; it is left alone. Delete it, or use another name",
            live.id, self.id
        );
        Err(Error::Stalled(Cause::new("NameTaken", message).involving(&live.id.kind)))
    }
}
