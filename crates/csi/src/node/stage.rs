//! Staging starts a runtime's FUSE pod on this node; unstaging applies its clean policy.

use std::{path::Path, time::Duration};

use forebay_api::names::annotation;
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::ResourceExt;
use tokio::time::timeout;
use tonic::Status;
use tracing::{debug, info, warn};

use super::{NodePlugin, cannot};
use crate::{
    access,
    mount::Fault,
    rpc::messages::{StageRequest, UnstageRequest},
    volume::{Fuse, Volume, required},
};

/// A dead mount fails at once, so one that takes longer than this is not dead.
const PROBE_TIME: Duration = Duration::from_secs(1);

impl NodePlugin {
    pub async fn stage(&self, request: StageRequest) -> Result<(), Status> {
        let staging_path = required("staging_target_path", &request.staging_target_path)?;
        let volume = Volume::parse(&request.volume_id, &request.volume_context, &self.options.mount_root)?;
        access::restrictions(&volume.id, request.volume_capability.as_ref(), false)?;
        let _call = self.calls.claim(Path::new(staging_path))?;

        if let Some(mount) = self.table().await?.at(&volume.fuse.path) {
            let source = self.source(&volume, Some(mount.id));
            if timeout(PROBE_TIME, self.mounter.probe(&source)).await == Ok(Err(Fault::Dead)) {
                // Publishing tries again, and reports a failure to the pod.
                let detached = self.mounter.detach_if_dead(&source).await;
                debug!(volume = volume.id, ?detached, "found a dead mount");
            }
        }
        // If that has to wait, publishing does it.
        self.summon_fuse(&volume).await.map(drop)
    }

    /// Makes sure of the labels that bring the FUSE pod here, and says whether they are set.
    ///
    /// They are not while a dismissed pod is still here. Its mount may be alive, even after it has
    /// ended, and only while the label is off can that not be taken for its successor's. No time is
    /// lost, as a DaemonSet starts no successor before then.
    pub(super) async fn summon_fuse(&self, volume: &Volume) -> Result<bool, Status> {
        let fuse = &volume.fuse;
        let _fuse = self.fuses.wait_for(&fuse.path).await;
        let labels = self.cluster.node_labels().await?;
        let is_set = |key| labels.get(key).is_some_and(|value| value == "true");
        let (summoned, visited) = (is_set(&fuse.label), is_set(&fuse.visited_label()));

        // Before the labels, so that no crash leaves a mount that nobody will clear.
        let recorded = self.ledger.record(fuse);
        recorded.map_err(|error| cannot("write to", &self.options.ledger_folder(), error))?;
        if summoned && visited {
            return Ok(true);
        }
        if !summoned {
            if !self.cluster.fuse_pods(fuse).await?.is_empty() {
                return Ok(false);
            }
            self.detach_leftovers(fuse).await?;
        }
        // The runtime's deletion removes the volume before the labels; later ones would stay for good.
        if self.cluster.persistent_volume(&volume.id).await?.is_none() {
            let id = &volume.id;
            return Err(Status::not_found(format!(
                "PersistentVolume {id} is gone; create its Dataset and runtime again"
            )));
        }
        self.cluster.add_labels(fuse).await?;
        info!(volume = volume.id, label = fuse.label, "asked for the FUSE pod");
        Ok(true)
    }

    pub async fn unstage(&self, request: UnstageRequest) -> Result<(), Status> {
        let id = required("volume_id", &request.volume_id)?;
        let staging_path = required("staging_target_path", &request.staging_target_path)?;
        let _call = self.calls.claim(Path::new(staging_path))?;

        // Without a volume, the runtime is being deleted, and that removes the labels.
        let Some(pv) = self.cluster.persistent_volume(id).await? else {
            return Ok(());
        };
        let csi = pv.spec.as_ref().and_then(|spec| spec.csi.as_ref());
        let attributes = csi.and_then(|csi| csi.volume_attributes.as_ref());
        // What cannot be parsed was never staged.
        let Some(Ok(volume)) = attributes.map(|found| Volume::parse(id, found, &self.options.mount_root)) else {
            return Ok(());
        };

        let _fuse = self.fuses.wait_for(&volume.fuse.path).await;
        if self.policy_stops_fuse(&pv, &volume.fuse).await? {
            self.require_unpublished(id).await?;
            self.cluster.remove_fuse_label(&volume.fuse).await?;
            info!(volume = id, label = volume.fuse.label, "dismissed the FUSE pod");
        }
        Ok(())
    }

    async fn policy_stops_fuse(&self, pv: &PersistentVolume, fuse: &Fuse) -> Result<bool, Status> {
        match pv.annotations().get(annotation::CLEAN_POLICY).map(String::as_str) {
            Some("OnDemand") => Ok(true),
            Some("OnFuseChanged") => {
                let current = pv.annotations().get(annotation::FUSE_REVISION);
                let is_outdated = |pod: &Pod| pod.annotations().get(annotation::FUSE_REVISION) != current;
                Ok(current.is_some() && self.cluster.fuse_pods(fuse).await?.iter().any(is_outdated))
            }
            None | Some("" | "OnRuntimeDeleted") => Ok(false),
            Some(policy) => {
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
