//! Listens for FUSE pods, and ends the sessions that nobody serves or needs any more.

use std::{convert::Infallible, fs, io::ErrorKind, path::Path, sync::Arc, time::Duration};

use forebay_handover::{LINGER, SOCKET};
use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use tokio::time::{sleep, timeout};
use tonic::Status;
use tracing::{info, warn};

use super::{NodePlugin, cannot};
use crate::{
    changes::next_change,
    events::{EventMessage, Reason},
    handover::{Condition, Endpoint, Session},
    mount::on_own_thread,
    volume::Fuse,
};

/// How often a session is checked while it has no server.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A pod's start changes the mount table many times in a row.
const DEBOUNCE: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// A FUSE pod's exit waits for this look-up.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const EVENT_TIMEOUT: Duration = Duration::from_secs(5);

impl NodePlugin {
    /// Serves a FUSE pod on a socket in `endpoint.dir`, also after a restart, until [`Self::stop_listening`].
    pub fn start_listening(&self, endpoint: Endpoint) -> Result<(), Status> {
        // First, so that no crash leaves a mount that nobody will clear.
        self.staged.record(&endpoint.fuse)?;
        self.protect_mount(&endpoint.fuse)?;
        self.endpoints.record(&endpoint)?;
        let dir = endpoint.dir.clone();
        self.handover.listen(endpoint).map_err(|error| cannot("listen in", &dir, error))
    }

    /// Does nothing for a directory without a socket of ours.
    pub fn stop_listening(&self, dir: &Path) -> Result<(), Status> {
        if self.endpoints.get(dir).is_none() {
            return Ok(());
        }
        self.handover.stop_listening(dir);
        match fs::remove_file(dir.join(SOCKET)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(cannot("remove the socket in", dir, error)),
            _ => self.endpoints.forget(dir),
        }
    }

    /// Listens again for the pods of an earlier run, which then return their sessions.
    pub fn resume_listening(&self) {
        let endpoints = self.endpoints.all().inspect_err(|status| warn!("{}", status.message()));
        for endpoint in endpoints.unwrap_or_default() {
            let dir = endpoint.dir.clone();
            let resumed = match dir.try_exists() {
                // The kubelet does not unpublish for a pod that was deleted while the node was down.
                Ok(false) => self.endpoints.forget(&dir),
                _ => self.handover.listen(endpoint).map_err(|error| cannot("listen in", &dir, error)),
            };
            resumed.unwrap_or_else(|status| warn!("{}", status.message()));
        }
    }

    pub async fn run_sessions(&self) -> Infallible {
        let mut changes = self.handover.changes();
        let mut mounts = self.mounter.changes();
        loop {
            let tended = join_all(self.handover.sessions().into_iter().map(|session| self.tend(session))).await;
            let is_settled = !tended.contains(&false);
            tokio::select! {
                () = next_change(&mut changes) => {}
                // A busy mount table must not multiply the API calls for an unsettled session.
                () = next_change(&mut mounts), if is_settled => {}
                () = sleep(POLL_INTERVAL), if !is_settled => {}
            }
            sleep(DEBOUNCE).await;
        }
    }

    /// Delays the plugin's exit while a session would end with it. The kubelet must be served meanwhile, since the
    /// FUSE pod's successor needs its volumes.
    pub async fn linger(&self) {
        self.handover.begin_closing();
        let mut changes = self.handover.changes();
        let is_needed = || self.handover.sessions().iter().any(|session| session.needs_plugin());
        if is_needed() {
            info!("waiting up to {} s for FUSE pods to take over their mounts", LINGER.as_secs());
        }
        let taken_over = async {
            while is_needed() {
                next_change(&mut changes).await;
            }
        };
        if timeout(LINGER, taken_over).await.is_err() {
            warn!("ending the mounts that no FUSE pod has taken over");
        }
    }

    /// Call it last. Sessions that a FUSE pod holds go on.
    pub fn close_sessions(&self) {
        self.handover.sessions().iter().for_each(|session| session.close());
    }

    /// Returns whether only a signalled change can make more work.
    async fn tend(&self, session: Arc<Session>) -> bool {
        let condition = session.condition();
        let tended = match condition {
            Condition::Settled | Condition::Starting => Ok(()),
            Condition::Leaving => {
                // No successor comes in a namespace that is being deleted, and its writers may have files to close.
                if !self.are_all_readers(&session.fuse, |deleted_at| deleted_at.is_some()).await {
                    session.allow_leaving();
                }
                Ok(())
            }
            Condition::Vacant => self.end_if_unused(&session).await,
            Condition::Overdue => self.give_up(&session, condition).await,
            Condition::Unreturned => self.give_up_unless_served(&session).await,
            Condition::Broken => end_if(&session, condition).await.map(drop),
        };
        tended.unwrap_or_else(|status| warn!("{}", status.message()));
        condition == Condition::Settled
    }

    async fn end_if_unused(&self, session: &Arc<Session>) -> Result<(), Status> {
        // A killed process cannot end while the closing of its files waits for a server.
        let is_killed =
            |deleted_at: Option<Timestamp>| deleted_at.is_some_and(|deleted_at| deleted_at <= Timestamp::now());
        if self.are_all_readers(&session.fuse, is_killed).await {
            return end_if(session, Condition::Vacant).await.map(drop);
        }
        // Whoever has the lock may be binding this mount for a new reader.
        let Ok(_fuse) = self.fuses.try_lock(&session.fuse.path) else { return Ok(()) };
        if !self.is_in_use(&session.fuse).await? {
            end_if(session, Condition::Vacant).await?;
        }
        Ok(())
    }

    /// Whether the mount has readers, and `check` holds for the end of each one's grace period. In doubt it does not.
    async fn are_all_readers(&self, fuse: &Fuse, check: impl Fn(Option<Timestamp>) -> bool) -> bool {
        let look_up = async {
            let table = self.table().await.ok()?;
            let mut readers = self.published.all().ok()?;
            readers.retain(|reader| reader.volume.fuse.path == fuse.path && reader.is_present(&table));
            for reader in &readers {
                let deleted_at = match self.cluster.pod(reader.pod_ref.as_ref()?).await.ok()? {
                    Some(pod) => pod.metadata.deletion_timestamp.map(|time| time.0),
                    None => Some(Timestamp::MIN),
                };
                check(deleted_at).then_some(())?;
            }
            Some(!readers.is_empty())
        };
        timeout(LOOKUP_TIMEOUT, look_up).await == Ok(Some(true))
    }

    async fn give_up_unless_served(&self, session: &Arc<Session>) -> Result<(), Status> {
        let Some(mount_id) = self.table().await?.at(&session.fuse.path).map(|mount| mount.id) else {
            return end_if(session, Condition::Unreturned).await.map(drop);
        };
        if timeout(PROBE_TIMEOUT, self.mounter.probe(&session.source(Some(mount_id)))).await.is_ok() {
            session.extend_if_unreturned();
            return Ok(());
        }
        self.give_up(session, Condition::Unreturned).await
    }

    async fn give_up(&self, session: &Arc<Session>, condition: Condition) -> Result<(), Status> {
        if !end_if(session, condition).await? {
            return Ok(());
        }
        let fuse = &session.fuse;
        let message = format!(
            "No FUSE pod has served Dataset {}/{} on node {} for {} s, so its readers there get errors until one does. \
             See the FUSE pod's status and log",
            fuse.namespace, fuse.runtime, self.options.node_name, self.options.handover_timeout,
        );
        warn!("{message}");
        let event = EventMessage { reason: Reason::HandOverTimedOut, message };
        // The API server must not hold up another Dataset's timeout.
        timeout(EVENT_TIMEOUT, self.cluster.create_dataset_event(fuse, &event)).await.unwrap_or(Ok(()))
    }
}

async fn end_if(session: &Arc<Session>, condition: Condition) -> Result<bool, Status> {
    let ending = session.clone();
    on_own_thread(move || ending.end_if(condition)).await.map_err(|error| cannot("unmount", &session.fuse.path, error))
}
