//! Detects pods that still have an earlier FUSE process's mount, repairs them, and reports the result.

use std::{
    collections::{BTreeMap, HashSet},
    convert::Infallible,
    future::pending,
    path::PathBuf,
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::join_all, stream, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tonic::Status;
use tracing::{debug, info, warn};

use super::NodePlugin;
use crate::{
    changes::next_change,
    events::{EventMessage, Reason},
    mount::{MountError, Source},
    published::Published,
    volume::Fuse,
};

/// A pod's start changes the mount table many times in a row.
const DEBOUNCE: Duration = Duration::from_millis(100);
const RETRY_DELAY: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CONCURRENT_PODS: usize = 8;

impl NodePlugin {
    /// Each FUSE mount is recovered independently, so that a hung one blocks no other.
    pub async fn run_recovery(&self) -> Infallible {
        if !self.options.fuse_recovery {
            return pending().await;
        }
        let mut mounts = self.mounter.changes();
        let mut pods = self.cluster.changes();
        let mut running = FuturesUnordered::new();
        let mut busy = HashSet::<PathBuf>::new();
        // A FUSE crash changes only its pod's status, not the mount table. These mounts were probed since the last pod
        // change.
        let mut probed = HashSet::<PathBuf>::new();
        loop {
            let repair_candidates =
                self.repair_candidates().await.inspect_err(|status| warn!("cannot recover: {}", status.message()));
            let has_failed = repair_candidates.is_err();
            for (fuse, needs_repair) in repair_candidates.unwrap_or_default() {
                if !busy.contains(&fuse.path) && (probed.insert(fuse.path.clone()) || needs_repair) {
                    busy.insert(fuse.path.clone());
                    running.push(self.recover_or_back_off(fuse).boxed());
                }
            }
            let mut changed = false;
            let mut is_settled = false;
            let settled_at = Instant::now() + DEBOUNCE;
            while !(changed && is_settled) {
                tokio::select! {
                    () = sleep_until(settled_at), if !is_settled => is_settled = true,
                    () = next_change(&mut mounts) => changed = true,
                    () = sleep(RETRY_DELAY), if has_failed => changed = true,
                    () = next_change(&mut pods) => {
                        probed.clear();
                        changed = true;
                    }
                    Some(path) = running.next() => changed |= busy.remove(&path),
                }
            }
        }
    }

    /// The FUSE mounts of the published volumes, each with whether that volume needs a repair.
    async fn repair_candidates(&self) -> Result<Vec<(Fuse, bool)>, Status> {
        let published = self.published.all()?;
        if published.is_empty() {
            return Ok(Vec::new());
        }
        let table = self.table().await?;
        Ok(published.iter().map(|pod| (pod.volume.fuse.clone(), pod.needs_repair(&table))).collect())
    }

    async fn recover_or_back_off(&self, fuse: Fuse) -> PathBuf {
        let recovered = self.recover_fuse(&fuse).await;
        if !recovered.inspect_err(|status| warn!("cannot recover: {}", status.message())).unwrap_or(false) {
            sleep(RETRY_DELAY).await;
        }
        fuse.path
    }

    /// Returns whether all that could be done for now is done.
    pub(super) async fn recover_fuse(&self, fuse: &Fuse) -> Result<bool, Status> {
        let table = self.table().await?;
        let Some(mount) = table.at(&fuse.path) else { return Ok(true) };
        let source = Source::whole(fuse.root(), &fuse.path, Some(mount.id));
        match timeout(PROBE_TIMEOUT, self.mounter.probe(&source)).await {
            Ok(Ok(())) => {}
            // The FUSE container may be unable to mount again until this is out of its way.
            Ok(Err(MountError::Dead)) => return Ok(self.mounter.detach_if_dead(&source).await.is_ok()),
            probed => {
                debug!(path = %fuse.path.display(), ?probed, "the FUSE mount is not back yet");
                return Ok(false);
            }
        }
        // One pod's volumes are repaired in sequence, since each repair reads all of that pod's mounts.
        let mut pods = BTreeMap::<String, Vec<Published>>::new();
        for published in self.published.all()? {
            if published.volume.fuse.path == fuse.path && published.needs_repair(&table) {
                pods.entry(published.pod_uid().to_owned()).or_default().push(published);
            }
        }
        let repairs = stream::iter(pods.into_values()).map(|volumes| self.repair_each(volumes));
        let outcomes: Vec<_> = repairs.buffer_unordered(MAX_CONCURRENT_PODS).concat().await;
        // Only now, so that no repair waits for the API server.
        join_all(outcomes.iter().map(|(published, events)| self.emit(published, events))).await;

        let table = self.table().await?;
        Ok(!self.published.all()?.iter().any(|pod| pod.volume.fuse.path == fuse.path && pod.needs_repair(&table)))
    }

    async fn repair_each(&self, volumes: Vec<Published>) -> Vec<(Published, Vec<EventMessage>)> {
        let mut outcomes = Vec::new();
        for published in volumes {
            let events = self.repair(&published.target).await;
            outcomes.push((published, events));
        }
        outcomes
    }

    async fn emit(&self, published: &Published, events: &[EventMessage]) {
        for event in events {
            match event.reason {
                Reason::Recovered => info!("{}", event.message),
                _ => warn!("{}", event.message),
            }
            let mut emitted = self.cluster.create_dataset_event(&published.volume.fuse, event).await;
            if let Some(pod_ref) = &published.pod_ref {
                emitted = emitted.and(self.cluster.create_event(pod_ref, event).await);
            }
            emitted.unwrap_or_else(|status| warn!("{}", status.message()));
        }
        if events.iter().any(|event| matches!(event.reason, Reason::Recovered | Reason::NotRecovered)) {
            self.close_repair(&published.target).await;
        }
    }
}
