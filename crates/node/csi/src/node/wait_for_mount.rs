//! Waits for a usable FUSE mount, and reports the cause of the wait in events on the pod.

use std::{convert::Infallible, future::pending, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use rustix::mount::MountFlags;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};
use tonic::Status;
use tracing::warn;

use super::NodePlugin;
use crate::{
    changes::next_change,
    diagnosis::{Diagnosis, FusePod, WaitCause, targets_node},
    events::EventMessage,
    mount::{MountError, Source},
    published::Published,
    volume::Volume,
};

/// Just under the kubelet's two minutes, so that its event has our reason and not a bare timeout.
const TIMEOUT: Duration = Duration::from_secs(100);
/// A FUSE pod that starts within this time causes no event.
const FIRST_REPORT_DELAY: Duration = Duration::from_secs(3);
const MAX_REPORT_INTERVAL: Duration = Duration::from_secs(12);
/// A mount that takes longer is reported as not answering, and still awaited.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// For changes that no watch signals, such as a folder that appears inside a mount.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

impl NodePlugin {
    pub(super) async fn publish_when_ready(&self, publication: &Published) -> Result<(), Status> {
        let wait_cause = watch::Sender::new(WaitCause::NotMounted);
        let mut last_event = None;
        tokio::select! {
            biased;
            placed = self.retry_publish(publication, &wait_cause) => return placed,
            reason = self.report_while_waiting(publication, &wait_cause, &mut last_event) => return Err(reason),
            () = sleep(TIMEOUT) => {}
        }
        let unexplained = || format!("no usable mount at {} yet", publication.volume.fuse.path.display());
        Err(Status::unavailable(last_event.map_or_else(unexplained, |event| event.message)))
    }

    async fn retry_publish(
        &self,
        publication: &Published,
        wait_cause: &watch::Sender<WaitCause>,
    ) -> Result<(), Status> {
        let volume = &publication.volume;
        let mut mounts = self.mounter.changes();
        let mut pods = self.cluster.changes();
        let mut sessions = self.handover.changes();
        let mut asked_at = None;
        let mut is_requested = false;
        loop {
            while !is_requested && !self.ensure_fuse_pod(volume).await? {
                next_change(&mut pods).await;
            }
            is_requested = true;
            let found = match self.find_source(volume).await? {
                Err(found) => found,
                Ok((source, source_flags)) => {
                    let overdue_at = *asked_at.get_or_insert_with(Instant::now) + PROBE_TIMEOUT;
                    let overdue = async {
                        sleep_until(overdue_at).await;
                        wait_cause.send_replace(WaitCause::NoAnswer);
                        pending::<Infallible>().await
                    };
                    let probed = tokio::select! {
                        biased;
                        probed = self.mounter.probe(&source) => probed,
                        never = overdue => match never {},
                        // A hung mount may have been replaced. If not, the same probe is rejoined.
                        () = next_change(&mut mounts) => continue,
                    };
                    match self.try_source(publication, &source, source_flags, probed).await? {
                        Some(found) => found,
                        None => return Ok(()),
                    }
                }
            };
            asked_at = None;
            let is_unsignalled = matches!(found, WaitCause::MountError(_));
            wait_cause.send_replace(found);
            tokio::select! {
                () = next_change(&mut mounts) => {}
                () = next_change(&mut sessions) => {}
                // An outdated FUSE pod is stopped even while pods wait for it.
                () = next_change(&mut pods) => is_requested = false,
                () = sleep(POLL_INTERVAL), if is_unsignalled => {}
            }
        }
    }

    /// The source by the mount table alone, and the flags in force on all of it.
    async fn find_source(&self, volume: &Volume) -> Result<Result<(Source, MountFlags), WaitCause>, Status> {
        let table = self.table().await?;
        let mount = table.at(&volume.fuse.path);
        let each = table.within(&volume.fuse.path).map(|mount| mount.restrictions());
        let source_flags =
            each.reduce(MountFlags::intersection).filter(|_| mount.is_some()).unwrap_or(MountFlags::empty());
        Ok(match mount {
            _ if volume.skip_mount_check => Ok((self.source(volume, None), source_flags)),
            // Its next server is starting, or else that pod's status tells why not.
            _ if self.handover.is_paused(&volume.fuse.path) => Err(WaitCause::NotMounted),
            Some(mount) if mount.is_of_type(&volume.mount_type) => {
                Ok((self.source(volume, Some(mount.id)), source_flags))
            }
            Some(mount) => Err(WaitCause::WrongType(mount.fs_type.clone())),
            None => Err(WaitCause::NotMounted),
        })
    }

    /// Publishes a probed source, or says what to wait for.
    async fn try_source(
        &self,
        publication: &Published,
        source: &Source,
        source_flags: MountFlags,
        probed: Result<(), MountError>,
    ) -> Result<Option<WaitCause>, Status> {
        let volume = &publication.volume;
        let error = match probed {
            Ok(()) => {
                // Under this lock a FUSE pod is stopped, if no pod has its mount.
                let _fuse = self.fuses.wait_for(&volume.fuse.path).await;
                if !self.is_fuse_pod_stable(volume).await? {
                    return Ok(Some(WaitCause::NotMounted));
                }
                self.published.record(publication)?;
                if let Err(rejection) = self.require_access(publication).await {
                    return self.published.forget(&publication.target).and(Err(rejection));
                }
                let Err(error) = self.bind_or_link(publication, source, source_flags).await else { return Ok(None) };
                self.published.forget(&publication.target)?;
                match error {
                    MountError::Other(error) => return Err(Status::internal(error)),
                    error => error,
                }
            }
            Err(error) => error,
        };
        let error = match error {
            // The FUSE container may be unable to mount again until this is out of its way.
            MountError::Dead => self.mounter.detach_if_dead(source).await.err().unwrap_or(MountError::Dead),
            MountError::NotAFolder(_) => {
                let id = &volume.id;
                return Err(Status::failed_precondition(format!("PersistentVolume {id}: {error}")));
            }
            error => error,
        };
        Ok(Some(WaitCause::MountError(error)))
    }

    /// The mount of a FUSE pod that is stopping or gone would break under the pod that uses it.
    async fn is_fuse_pod_stable(&self, volume: &Volume) -> Result<bool, Status> {
        let is_requested = self.cluster.node_labels().await?.contains_key(&volume.fuse.label);
        if !is_requested || volume.skip_mount_check {
            return Ok(is_requested);
        }
        let pods = self.cluster.fuse_pods(&volume.fuse).await?;
        Ok(!pods.is_empty() && !pods.iter().any(is_stopping))
    }

    /// Returns only when there is no more point in waiting.
    async fn report_while_waiting(
        &self,
        publication: &Published,
        wait_cause: &watch::Sender<WaitCause>,
        last_event: &mut Option<EventMessage>,
    ) -> Status {
        let mut pause = FIRST_REPORT_DELAY;
        sleep(pause).await;
        let mut changes = self.cluster.changes();
        loop {
            if let Some(pod_ref) = &publication.pod_ref
                && matches!(self.cluster.is_pod_gone(pod_ref).await, Ok(true))
            {
                let namespace = &pod_ref.namespace;
                let name = &pod_ref.name;
                return Status::cancelled(format!("pod {namespace}/{name} was deleted while it waited"));
            }
            match self.report_wait(publication, wait_cause).await {
                Ok(event) => *last_event = Some(event),
                Err(status) if status.code() == tonic::Code::NotFound => return status,
                Err(status) => warn!(volume = publication.volume.id, "{}", status.message()),
            }
            if timeout(pause, next_change(&mut changes)).await.is_err() {
                pause = MAX_REPORT_INTERVAL.min(pause * 2);
            }
        }
    }

    async fn report_wait(
        &self,
        publication: &Published,
        wait_cause: &watch::Sender<WaitCause>,
    ) -> Result<EventMessage, Status> {
        let Published { volume, pod_ref, .. } = publication;
        let fuse_pod = self.find_fuse_pod(volume).await?;
        let diagnosis = Diagnosis {
            volume,
            node: &self.options.node_name,
            may_quote: pod_ref.as_ref().is_some_and(|pod_ref| pod_ref.namespace == volume.fuse.namespace),
        };
        let refusal = self.explain_refusal(&volume.fuse, &fuse_pod);
        let event = refusal.unwrap_or_else(|| diagnosis.explain(&fuse_pod, &wait_cause.borrow()));
        if let Some(pod_ref) = pod_ref
            && self.throttle.should_emit(pod_ref, &volume.id, &event)
        {
            self.cluster.create_event(pod_ref, &event).await?;
        }
        if let FusePod::Absent { node_labels, .. } = &fuse_pod
            && !node_labels.contains_key(&volume.fuse.label)
        {
            self.ensure_fuse_pod(volume).await?;
        }
        Ok(event)
    }

    async fn find_fuse_pod(&self, volume: &Volume) -> Result<FusePod, Status> {
        let fuse = &volume.fuse;
        if let Some(pod) = self.cluster.fuse_pods(fuse).await?.into_iter().max_by_key(is_stopping) {
            return Ok(FusePod::Here(pod.into()));
        }
        let mut unscheduled = self.cluster.unscheduled_fuse_pods(fuse).await?.into_iter();
        if let Some(pod) = unscheduled.find(|pod| targets_node(pod, &self.options.node_name)) {
            return Ok(FusePod::Unscheduled(pod.into()));
        }
        Ok(FusePod::Absent {
            daemon_set: self.cluster.daemon_set(fuse).await?.map(Box::new),
            node_labels: self.cluster.node_labels().await?,
        })
    }
}

fn is_stopping(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}
