//! Staging starts a runtime's FUSE pod on this node; unstaging applies its clean policy.

use std::{path::Path, time::Duration};

use forebay_api::grant::{Grant, READ_LABEL, SHARED_WITH};
use forebay_api::names::{ANY_MOUNT_TYPE, annotation};
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::ResourceExt;
use tokio::time::timeout;
use tonic::Status;
use tracing::{debug, info, warn};

use super::{NodePlugin, outdated::clean_policy};
use crate::{
    mount::MountError,
    mount_flags,
    proto::{StageRequest, UnstageRequest},
    volume::{Fuse, Volume, required},
};

/// A dead mount fails at once, so one that takes longer than this is not dead.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

impl NodePlugin {
    pub async fn stage(&self, request: StageRequest) -> Result<(), Status> {
        let staging_path = required("staging_target_path", &request.staging_target_path)?;
        let volume = self.admit(&request.volume_id, &request.volume_context).await?;
        mount_flags::restrictions(&volume.id, request.volume_capability.as_ref(), false)?;
        let _call = self.calls.try_lock(Path::new(staging_path))?;

        if let Some(mount) = self.table().await?.at(&volume.fuse.path) {
            let source = self.source(&volume, Some(mount.id));
            if timeout(PROBE_TIMEOUT, self.mounter.probe(&source)).await == Ok(Err(MountError::Dead)) {
                // Publishing tries again, and reports a failure to the pod.
                let detached = self.mounter.detach_if_dead(&source).await;
                debug!(volume = volume.id, ?detached, "found a dead mount");
            }
        }
        // If that has to wait, publishing does it.
        self.ensure_fuse_pod(&volume).await?;
        self.stagings.lock().await.insert(staging_path.into(), volume.fuse);
        Ok(())
    }

    /// Sets the node labels that schedule the FUSE pod here, and returns whether they are set.
    ///
    /// They stay unset while a stopped FUSE pod still exists. Its mount can outlive it, and would be mistaken for the
    /// new pod's once the label is back. This costs no time: a DaemonSet starts no replacement before the old pod is
    /// gone.
    pub(super) async fn ensure_fuse_pod(&self, volume: &Volume) -> Result<bool, Status> {
        let fuse = &volume.fuse;
        let _fuse = self.fuses.wait_for(&fuse.path).await;
        let labels = self.cluster.node_labels().await?;
        let is_set = |key| labels.get(key).is_some_and(|value| value == "true");
        let requested = is_set(&fuse.label);
        let visited = is_set(&fuse.visited_label());

        // Before the labels, so that no crash leaves a mount that nobody will clear.
        self.staged.record(fuse)?;
        self.protect_mount(fuse)?;
        if volume.mount_type == ANY_MOUNT_TYPE && self.table().await?.at(&fuse.path).is_none() {
            let created = self.source(volume, None).create_mount_point();
            created.map_err(|error| Status::internal(format!("PersistentVolume {}: {error}", volume.id)))?;
        }
        if requested && visited {
            return Ok(true);
        }
        if !requested {
            if !self.cluster.fuse_pods(fuse).await?.is_empty() {
                return Ok(false);
            }
            self.detach_leftovers(fuse).await?;
        }
        // The runtime's deletion removes the volume before the labels; later ones would stay permanently.
        let id = &volume.id;
        let Some(stored) = self.cluster.persistent_volume(id).await? else {
            return Err(Status::not_found(format!(
                "PersistentVolume {id} is gone; create its Dataset and runtime again"
            )));
        };
        // The runtime's deletion does not wait for such a volume.
        if Grant::from_label(stored.metadata.labels.as_ref(), READ_LABEL) == Some(Grant::Denied) {
            return Err(Status::permission_denied(format!(
                "PersistentVolume {id}: its Dataset's owner has withdrawn it from the annotation {SHARED_WITH}"
            )));
        }
        self.cluster.add_labels(fuse).await?;
        info!(volume = volume.id, label = fuse.label, "asked for the FUSE pod");
        Ok(true)
    }

    pub async fn unstage(&self, request: UnstageRequest) -> Result<(), Status> {
        let id = required("volume_id", &request.volume_id)?;
        let staging_path = required("staging_target_path", &request.staging_target_path)?;
        let _call = self.calls.try_lock(Path::new(staging_path))?;

        let Some(fuse) = self.staged_fuse(id, Path::new(staging_path)).await? else { return Ok(()) };
        let _fuse = self.fuses.wait_for(&fuse.path).await;
        // Without a volume, the runtime is being deleted, and that removes the labels.
        if let Some(pv) = self.runtime_pv(&fuse).await?
            && self.policy_stops_fuse(&pv, &fuse).await?
        {
            self.require_unpublished(id).await?;
            // When several volumes share a FUSE pod, the last to be unstaged stops it.
            let is_shared =
                self.stagings.lock().await.iter().any(|(path, other)| *other == fuse && path != staging_path);
            if !is_shared && !self.is_in_use(&fuse).await? {
                self.cluster.remove_fuse_label(&fuse).await?;
                info!(volume = id, label = fuse.label, "dismissed the FUSE pod");
            }
        }
        self.stagings.lock().await.remove(Path::new(staging_path));
        Ok(())
    }

    /// From memory if possible: a referring Dataset's volume may be deleted before it is unstaged.
    async fn staged_fuse(&self, id: &str, staging_path: &Path) -> Result<Option<Fuse>, Status> {
        if let Some(fuse) = self.stagings.lock().await.get(staging_path) {
            return Ok(Some(fuse.clone()));
        }
        let attributes = self.cluster.persistent_volume(id).await?.and_then(|pv| pv.spec?.csi?.volume_attributes);
        // What cannot be parsed was never staged.
        Ok(attributes.and_then(|found| self.parse(id, &found).ok()).map(|volume| volume.fuse))
    }

    async fn policy_stops_fuse(&self, pv: &PersistentVolume, fuse: &Fuse) -> Result<bool, Status> {
        match clean_policy(pv) {
            "OnDemand" => Ok(true),
            "OnFuseChanged" => {
                let current = pv.annotations().get(annotation::FUSE_REVISION);
                let is_outdated = |pod: &Pod| pod.annotations().get(annotation::FUSE_REVISION) != current;
                Ok(current.is_some() && self.cluster.fuse_pods(fuse).await?.iter().any(is_outdated))
            }
            "" | "OnRuntimeDeleted" => Ok(false),
            policy => {
                warn!(volume = pv.name_any(), policy, "unknown clean policy; keeping the FUSE pod");
                Ok(false)
            }
        }
    }

    /// The kubelet unstages only after the last unpublish, unless it lost track in a restart.
    async fn require_unpublished(&self, id: &str) -> Result<(), Status> {
        let target = Path::new("volumes/kubernetes.io~csi").join(id).join("mount");
        let table = self.table().await?;
        match table.within(&self.options.kubelet_root).find(|mount| mount.path.ends_with(&target)) {
            Some(mount) => Err(Status::failed_precondition(format!(
                "PersistentVolume {id} is still mounted at {}; its FUSE pod stays until that pod is gone",
                mount.path.display()
            ))),
            None => Ok(()),
        }
    }
}
