//! Warns a pod at publish time if its mounts could not be repaired after a FUSE restart.

use k8s_openapi::api::core::v1::PodSpec;
use tonic::Status;

use super::NodePlugin;
use crate::{
    events::{EventMessage, Reason},
    published::Published,
};

impl NodePlugin {
    pub(super) async fn warn_if_unrecoverable(&self, published: &Published) -> Result<(), Status> {
        let Some(pod_ref) = published.pod_ref.as_ref().filter(|_| self.options.fuse_recovery) else { return Ok(()) };
        let (pod, volume) =
            tokio::try_join!(self.cluster.pod(pod_ref), self.cluster.persistent_volume(published.volume_name()))?;
        let pvc = volume.and_then(|pv| pv.spec?.claim_ref?.name);
        let Some((pod, pvc)) = pod.and_then(|pod| pod.spec).zip(pvc) else { return Ok(()) };

        let without = mounts_without_propagation(&pod, &pvc);
        let event = if self.table().await?.at(&published.target).is_none() {
            let message = format!(
                "PVC {pvc} is published as a symbolic link, so its mounts are not repaired if the FUSE pod \
                 restarts. For that, use the publish method bindMount"
            );
            EventMessage { reason: Reason::NoRecovery, message }
        } else if !without.is_empty() {
            let message = format!(
                "If the FUSE pod behind PVC {pvc} restarts, reads fail until the container does too. \
                 Set mountPropagation: HostToContainer on {}",
                without.join(", ")
            );
            EventMessage { reason: Reason::NoPropagation, message }
        } else {
            return Ok(());
        };
        self.cluster.create_event(pod_ref, &event).await
    }
}

fn mounts_without_propagation(pod: &PodSpec, pvc: &str) -> Vec<String> {
    let volumes = pod.volumes.iter().flatten();
    let volumes =
        volumes.filter(|volume| volume.persistent_volume_claim.as_ref().is_some_and(|source| source.claim_name == pvc));
    let mut without = Vec::new();
    for container in pod.init_containers.iter().flatten().chain(&pod.containers) {
        for mount in container.volume_mounts.iter().flatten() {
            let propagates = matches!(mount.mount_propagation.as_deref(), Some("HostToContainer" | "Bidirectional"));
            if !propagates && volumes.clone().any(|volume| volume.name == mount.name) {
                without.push(format!("{} in container {}", mount.mount_path, container.name));
            }
        }
    }
    without
}
