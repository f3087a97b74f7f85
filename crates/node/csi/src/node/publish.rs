//! Publishing gives a pod its view of the FUSE mount; unpublishing takes it away.

use std::{
    fs::{self, DirBuilder},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, symlink},
    path::{Path, PathBuf},
};

use rustix::mount::MountFlags;
use tonic::Status;
use tracing::{info, warn};

use super::{NodePlugin, cannot};
use crate::{
    events::PodRef,
    mount::{MountError, Source},
    mount_flags,
    options::PublishMethod,
    proto::{PublishRequest, UnpublishRequest},
    published::Published,
    volume::{beneath, required},
};

impl NodePlugin {
    pub async fn publish(&self, request: PublishRequest) -> Result<(), Status> {
        let context = &request.volume_context;
        let volume = self.admit(&request.volume_id, context).await?;
        let target = self.target(&request.target_path)?;
        let flags = mount_flags::restrictions(&volume.id, request.volume_capability.as_ref(), request.readonly)?;
        let publication = Published::new(volume, target, flags, PodRef::from_context(context));
        let Published { volume, target, .. } = &publication;
        let _call = self.calls.try_lock(target)?;

        // Containers that still run must not be held up, and the blocked mounts must stay.
        let is_revoked = self.published.get(target).is_some_and(|recorded| recorded.revocation.is_some());
        if is_revoked && self.table().await?.at(target).is_some() {
            return Ok(());
        }
        if self.is_published(&publication).await? {
            if self.published.get(target).is_none() {
                self.published.record(&publication)?;
            }
            // The kubelet stages only once, and a Node that is recreated has lost its labels.
            return self.ensure_fuse_pod(volume).await.map(drop);
        }
        let mut publication = publication.clone();
        publication.pvc_read_only = Some(request.readonly);
        self.publish_when_ready(&publication).await?;
        info!(volume = volume.id, target = %target.display(), "published");
        let warned = self.warn_if_unrecoverable(&publication).await;
        warned.unwrap_or_else(|status| warn!(volume = volume.id, "{}", status.message()));
        Ok(())
    }

    pub async fn unpublish(&self, request: UnpublishRequest) -> Result<(), Status> {
        let id = required("volume_id", &request.volume_id)?;
        let target = self.target(&request.target_path)?;
        let _call = self.calls.try_lock(&target)?;

        // First, since any other look at the target would enter a mount that may be dead or hung.
        let detached = self.mounter.detach(&target).await;
        detached.map_err(|error| cannot("unmount", &target, error))?;
        remove_link_or_empty_folder(&target).map_err(|error| cannot("remove", &target, error))?;
        self.published.forget(&target)?;
        self.released.send_replace(());
        info!(volume = id, target = %target.display(), "unpublished");
        Ok(())
    }

    pub(super) fn target(&self, path: &str) -> Result<PathBuf, Status> {
        let root = &self.options.kubelet_root;
        beneath(root, path).ok_or_else(|| {
            Status::invalid_argument(format!(
                "target_path {path:?} is not beneath {}; set the CSI plugin's --kubelet-root to the kubelet's --root-dir",
                root.display()
            ))
        })
    }

    async fn is_published(&self, publication: &Published) -> Result<bool, Status> {
        let Published { volume, target, .. } = publication;
        let matches = match self.table().await?.at(target) {
            Some(mount) => mount.restrictions().contains(publication.flags()),
            None => match fs::read_link(target) {
                Ok(destination) => destination == volume.fuse.path,
                Err(_) => return Ok(false),
            },
        };
        if !matches {
            let id = &volume.id;
            let target = target.display();
            return Err(Status::already_exists(format!(
                "{target} is in use, but not as PersistentVolume {id} now asks; recreate the pod"
            )));
        }
        Ok(true)
    }

    /// Puts a source that has just answered at the target. `source_flags` are the source's own flags.
    pub(super) async fn bind_or_link(
        &self,
        publication: &Published,
        source: &Source,
        source_flags: MountFlags,
    ) -> Result<(), MountError> {
        let Published { volume, target, .. } = publication;
        let flags = publication.flags();
        let failed = |error| MountError::Other(format!("cannot create {}: {error}", target.display()));

        // A link cannot take rights away, now or later, and whoever can write to the Dataset could later swap a
        // sub path for a link to the node's own files. Those volumes are bound instead.
        let wants_link = volume.wants_link || self.options.publish_method == PublishMethod::Symlink;
        let stays_read_only = publication.pvc_read_only == Some(true) && !volume.skip_mount_check;
        let may_link = publication.guest().is_none() && (!publication.is_read_only() || stays_read_only);
        if wants_link && may_link && source_flags.contains(flags) && volume.sub_path.as_os_str().is_empty() {
            return remove_link_or_empty_folder(target).and_then(|()| symlink(&source.path, target)).map_err(failed);
        }
        match DirBuilder::new().mode(0o750).create(target) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(failed(error)),
            _ => self.mounter.bind(source, target, flags).await,
        }
    }
}

/// Never recursive, so that it cannot delete data.
fn remove_link_or_empty_folder(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_symlink() => fs::remove_file(path),
        Ok(_) => fs::remove_dir(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
