//! Publishes the inline volumes of FUSE pods and sweeps: the folder of the hand-over socket, and the caches.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use forebay_api::inline::CACHE_VOLUME_PREFIX;
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::ResourceExt;
use rustix::mount::MountFlags;
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};
use tracing::{info, warn};

use super::{NodePlugin, cannot};
use crate::{
    caches::NativeCache,
    diagnosis::FusePod,
    events::{EventMessage, PodRef, Reason},
    handover::Endpoint,
    inline::{self, Role, Verified},
    proto::{PublishRequest, UnpublishRequest},
    volume::Fuse,
};

/// Just under the kubelet's two minutes. Its own retries would notice a disk as much later.
const TIMEOUT: Duration = Duration::from_secs(100);
const FIRST_REPORT_DELAY: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(3);
const CACHE_FLAGS: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);

impl NodePlugin {
    pub async fn publish_inline(&self, request: PublishRequest) -> Result<(), Status> {
        let target = self.target(&request.target_path)?;
        let pod_ref = PodRef::from_context(&request.volume_context)
            .ok_or_else(|| Status::invalid_argument("the request names no pod; set podInfoOnMount in the CSIDriver"))?;
        let name = target.parent().and_then(|folder| folder.file_name()?.to_str()).unwrap_or_default();
        let _call = self.calls.try_lock(&target)?;
        if self.table().await?.at(&target).is_some() {
            return Ok(());
        }

        let began = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            let outcome = self.try_publish_inline(&pod_ref, name, &target).await;
            self.refusals.set(&pod_ref.uid, name, outcome.as_ref().err().map(Status::message));
            let wait = match outcome {
                Err(wait) if wait.code() == Code::Unavailable && began.elapsed() < TIMEOUT => wait,
                outcome => return outcome,
            };
            if matches!(self.cluster.is_pod_gone(&pod_ref).await, Ok(true)) {
                return Err(wait);
            }
            let event = EventMessage { reason: Reason::VolumeWaiting, message: wait.message().into() };
            if began.elapsed() >= FIRST_REPORT_DELAY && self.throttle.should_emit(&pod_ref, name, &event) {
                let emitted = self.cluster.create_event(&pod_ref, &event).await;
                emitted.unwrap_or_else(|status| warn!("{}", status.message()));
            }
            sleep(pause).await;
            pause = MAX_PAUSE.min(pause * 2);
        }
    }

    async fn try_publish_inline(&self, pod_ref: &PodRef, name: &str, target: &Path) -> Result<(), Status> {
        let verified = inline::verify(&*self.cluster, &self.options, pod_ref, name).await?;
        let Verified { pod, volume, role } = &verified;
        let Some(root) = volume.cache_root() else {
            let Role::Fuse { pv, caches, .. } = role else {
                return Err(Status::permission_denied("only a FUSE pod gets the socket"));
            };
            return self.publish_socket(pod, pv, caches, target).await;
        };

        let cache = NativeCache::new(&self.options, root, &pod_ref.namespace, &volume.dataset)?;
        let fuse_pod = match role {
            Role::Fuse { daemon_set, .. } => Some((pod_ref.uid.clone(), daemon_set.clone())),
            Role::Sweep if cache.is_recorded() => None,
            // There is nothing to clear, so it gets an empty folder.
            Role::Sweep => return fs::create_dir_all(target).map_err(|error| cannot("create", target, error)),
        };
        self.host.iter().try_for_each(|host| inline::require_mounted(host, &verified))?;
        let source = cache.provide(verified.user(name), fuse_pod).await?;
        fs::create_dir_all(target).map_err(|error| cannot("create", target, error))?;
        let bound = self.mounter.bind(&source, target, CACHE_FLAGS).await;
        bound.map_err(|error| Status::internal(format!("cannot mount the cache under {root}: {error}")))?;
        info!(namespace = pod_ref.namespace, pod = pod_ref.name, root, "gave a pod its cache");
        Ok(())
    }

    async fn publish_socket(
        &self,
        pod: &Pod,
        pv: &PersistentVolume,
        caches: &[NativeCache],
        target: &Path,
    ) -> Result<(), Status> {
        let spec = pv.spec.clone().unwrap_or_default();
        let attributes = spec.csi.and_then(|source| source.volume_attributes).unwrap_or_default();
        let fuse = self.admit(&pv.name_any(), &attributes).await?.fuse;
        let read_only = spec.access_modes.iter().flatten().all(|mode| mode == "ReadOnlyMany");

        let mut caches = caches.iter().map(NativeCache::locate).collect::<Result<Vec<PathBuf>, Status>>()?;
        let of_pod = self.options.kubelet_root.join("pods").join(pod.uid().unwrap_or_default());
        for volume in pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()) {
            if volume.empty_dir.is_some() && volume.name.starts_with(CACHE_VOLUME_PREFIX) {
                caches.push(of_pod.join("volumes/kubernetes.io~empty-dir").join(&volume.name));
            }
        }
        self.start_listening(Endpoint { dir: target.into(), fuse, read_only, caches })
    }

    pub async fn unpublish_inline(&self, request: UnpublishRequest) -> Result<(), Status> {
        let target = self.target(&request.target_path)?;
        let _call = self.calls.try_lock(&target)?;
        self.stop_listening(&target)?;
        self.mounter.detach(&target).await.map_err(|error| cannot("unmount", &target, error))?;
        match fs::remove_dir(&target) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(cannot("remove", &target, error)),
            _ => Ok(()),
        }
    }

    /// The event for a reader whose FUSE pod cannot start for lack of an inline volume.
    pub(super) fn explain_refusal(&self, fuse: &Fuse, fuse_pod: &FusePod) -> Option<EventMessage> {
        let FusePod::Here(pod) = fuse_pod else { return None };
        let cause = self.refusals.of_pod(&pod.uid()?).filter(|_| pod.metadata.deletion_timestamp.is_none())?;
        let message = format!(
            "Waiting for Dataset {}/{} on node {}: FUSE pod {} cannot start: {cause}",
            fuse.namespace,
            fuse.runtime,
            self.options.node_name,
            pod.name_any()
        );
        Some(EventMessage { reason: Reason::CannotStart, message })
    }
}
