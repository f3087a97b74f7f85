//! Tells a pod that has just got its volume what it cannot count on.

use forebay_api::names::annotation;
use k8s_openapi::api::core::v1::PodSpec;
use rustix::mount::MountFlags;
use tonic::Status;

use super::NodePlugin;
use crate::{
    notices::{Notice, Reason},
    published::Published,
};

impl NodePlugin {
    /// The kubelet asks for a writable container mount unless the pod says otherwise, and runc 1.2
    /// and later then clear our flag there. Only a read-only file system holds against that.
    pub(super) async fn warn_if_writable(&self, published: &Published) -> Result<(), Status> {
        let Published { volume, reader, .. } = published;
        let table = self.table().await?;
        let holds = table.at(&volume.fuse.path).is_some_and(|mount| mount.fs_read_only);
        let Some(reader) = reader.as_ref().filter(|_| published.flags().contains(MountFlags::RDONLY) && !holds) else {
            return Ok(());
        };
        let stored = self.cluster.persistent_volume(published.volume_name()).await?;
        if stored.and_then(|it| it.metadata.annotations).is_some_and(|it| it.contains_key(annotation::REFUSES_WRITES)) {
            return Ok(());
        }
        let message = format!(
            "Dataset {}/{} is read-only for this pod, but its file system is mounted writable, and \
             some container runtimes lift the restriction. Set readOnly: true in the pod's \
             persistentVolumeClaim, or make the profile honour the ro in MOUNT_OPTIONS",
            volume.fuse.namespace, volume.fuse.runtime
        );
        self.cluster.create_event(reader, &Notice { reason: Reason::ReadOnlyWeak, message }).await
    }

    pub(super) async fn warn_if_beyond_repair(&self, published: &Published) -> Result<(), Status> {
        let Some(reader) = published.reader.as_ref().filter(|_| self.options.fuse_recovery) else { return Ok(()) };
        let (pod, volume) =
            tokio::try_join!(self.cluster.pod(reader), self.cluster.persistent_volume(published.volume_name()))?;
        let claim = volume.and_then(|it| it.spec?.claim_ref?.name);
        let Some((pod, claim)) = pod.and_then(|it| it.spec).zip(claim) else { return Ok(()) };

        let without = mounts_without_propagation(&pod, &claim);
        let notice = if self.table().await?.at(&published.target).is_none() {
            let message = format!(
                "Claim {claim} is published as a symbolic link, so its mounts are not repaired if the FUSE pod \
                 restarts. For that, use the publish method bindMount"
            );
            Notice { reason: Reason::NoRecovery, message }
        } else if !without.is_empty() {
            let message = format!(
                "If the FUSE pod behind claim {claim} restarts, reads fail until the container does too. \
                 Set mountPropagation: HostToContainer on {}",
                without.join(", ")
            );
            Notice { reason: Reason::NoPropagation, message }
        } else {
            return Ok(());
        };
        self.cluster.create_event(reader, &notice).await
    }
}

fn mounts_without_propagation(pod: &PodSpec, claim: &str) -> Vec<String> {
    let volumes = pod.volumes.iter().flatten();
    let volumes = volumes.filter(|it| it.persistent_volume_claim.as_ref().is_some_and(|it| it.claim_name == claim));
    let mut without = Vec::new();
    for container in pod.init_containers.iter().flatten().chain(&pod.containers) {
        for mount in container.volume_mounts.iter().flatten() {
            let follows = matches!(mount.mount_propagation.as_deref(), Some("HostToContainer" | "Bidirectional"));
            if !follows && volumes.clone().any(|it| it.name == mount.name) {
                without.push(format!("{} in container {}", mount.mount_path, container.name));
            }
        }
    }
    without
}
