//! Serves the mount root that each PersistentVolume names, and keeps the node's other users out of it.
//!
//! A volume keeps the root that the operator had when it was made. That root may be impossible to create on this
//! node, so it is no volume of the plugin's pod: the plugin attaches it when a volume needs it.

use std::{collections::BTreeMap, io::ErrorKind, path::Path};

use forebay_api::inline::{InlineVolume, Purpose};
use forebay_api::names::{DEFAULT_MOUNT_ROOT, FORMER_MOUNT_ROOT, attribute, mount_root_of};
use k8s_openapi::api::apps::v1::DaemonSet;
use tonic::Status;
use tracing::warn;

use super::{NodePlugin, cannot};
use crate::{
    host::{create_private, make_private, open_folder},
    volume::{Fuse, Volume},
};

/// Any other root is the administrator's folder, and keeps its mode.
const OWN_ROOTS: [&str; 2] = [DEFAULT_MOUNT_ROOT, FORMER_MOUNT_ROOT];

impl NodePlugin {
    /// Parses a volume under the root that it names. [`Self::admit`] decides whether that root is served.
    pub(super) fn parse(&self, id: &str, attributes: &BTreeMap<String, String>) -> Result<Volume, Status> {
        let named = attributes.get(attribute::PATH).and_then(|path| mount_root_of(Path::new(path)));
        let root = named.filter(|_| self.host.is_some()).unwrap_or(&self.options.mount_root);
        Volume::parse(id, attributes, root)
    }

    /// Parses a volume, and makes its root ready. Under another root than the plugin's own, the path must be where
    /// the runtime's FUSE pods mount.
    pub(super) async fn admit(&self, id: &str, attributes: &BTreeMap<String, String>) -> Result<Volume, Status> {
        let volume = self.parse(id, attributes)?;
        let fuse = &volume.fuse;
        if fuse.root() == self.options.mount_root {
            return Ok(volume);
        }
        if !self.staged.holds(fuse) && !self.is_runtimes_path(fuse).await? {
            let Fuse { namespace, runtime, path, .. } = fuse;
            return Err(Status::failed_precondition(format!(
                "PersistentVolume {id}: spec.csi.volumeAttributes[{}] is {path:?}, but must be beneath {} \
                 or where the FUSE pods of runtime {namespace}/{runtime} mount",
                attribute::PATH,
                self.options.mount_root.display(),
            )));
        }
        self.attach_root(fuse)?;
        Ok(volume)
    }

    async fn is_runtimes_path(&self, fuse: &Fuse) -> Result<bool, Status> {
        let Some(set) = self.cluster.daemon_set(fuse).await? else { return Ok(false) };
        let pod = set.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
        if pod.into_iter().flat_map(InlineVolume::of_pod).any(|volume| volume.purpose == Purpose::Socket) {
            // The plugin mounts for these pods, where the runtime's own volume says.
            return Ok(self.runtime_pv(fuse).await?.is_some());
        }
        Ok(mounts_at(&set, fuse))
    }

    /// Takes over the mounts of an earlier run. It must end before anything reads the mount table.
    pub fn resume(&self) {
        let staged = self.staged.all().inspect_err(|status| warn!("{}", status.message()));
        for fuse in staged.unwrap_or_default() {
            let resumed = self.attach_root(&fuse).and_then(|()| self.protect_mount(&fuse));
            resumed.unwrap_or_else(|status| warn!("{}", status.message()));
        }
        let Some(host) = &self.host else { return };
        for root in OWN_ROOTS {
            match host.locate(Path::new(root)).and_then(|root| make_private(&open_folder(&root)?)) {
                Err(error) if error.kind() != ErrorKind::NotFound => warn!(root, %error, "cannot protect a mount root"),
                _ => {}
            }
        }
    }

    /// The runtime's own folder stays open, since a FUSE container that is not root starts its paths there.
    pub(super) fn protect_mount(&self, fuse: &Fuse) -> Result<(), Status> {
        let root = Some(fuse.root()).filter(|root| OWN_ROOTS.iter().any(|own| *root == Path::new(own)));
        let of_namespace = fuse.path.ancestors().nth(2);
        for folder in root.into_iter().chain(of_namespace) {
            create_private(folder).map_err(|error| cannot("protect", folder, error))?;
        }
        Ok(())
    }

    fn attach_root(&self, fuse: &Fuse) -> Result<(), Status> {
        let Some(host) = self.host.as_ref().filter(|_| fuse.root() != self.options.mount_root) else { return Ok(()) };
        host.attach(fuse.root()).map_err(|error| {
            Status::failed_precondition(format!(
                "Dataset {}/{} mounts under {}, which this node cannot provide: {error}; \
                 delete its runtime and create it again, to mount under {}",
                fuse.namespace,
                fuse.runtime,
                fuse.root().display(),
                self.options.mount_root.display(),
            ))
        })
    }
}

/// Whether the DaemonSet's pods pass their mounts to the node in the folder that holds the path.
fn mounts_at(set: &DaemonSet, fuse: &Fuse) -> bool {
    let Some(pod) = set.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()) else { return false };
    let mounts = pod.containers.iter().flat_map(|container| container.volume_mounts.iter().flatten());
    let mut shared = mounts.filter(|mount| mount.mount_propagation.as_deref() == Some("Bidirectional"));
    shared.any(|mount| {
        let volume = pod.volumes.iter().flatten().find(|volume| volume.name == mount.name);
        volume.and_then(|volume| Some(Path::new(&volume.host_path.as_ref()?.path))) == fuse.path.parent()
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{from_value, json};

    use super::*;
    use crate::{Options, cluster::MockCluster, mount::MockMounter, volume::tests::attributes};

    #[tokio::test]
    async fn a_pod_that_the_plugin_mounts_for_keeps_the_root_of_its_own_volume() {
        let node = tempfile::tempdir().unwrap();
        let [former, stray] = ["former", "stray"].map(|root| attributes(&node.path().join(root)));
        let socket = InlineVolume { dataset: "pics".into(), purpose: Purpose::Socket }.volume("socket");
        let set = json!({"spec": {"selector": {}, "template": {"spec": {"containers": [], "volumes": [socket]}}}});
        let pv = json!({"spec": {"csi": {"driver": "", "volumeHandle": "", "volumeAttributes": former}}});
        let mut cluster = MockCluster::new();
        cluster.expect_daemon_set().returning(move |_| Ok(from_value(set.clone()).unwrap()));
        cluster.expect_persistent_volume().returning(move |_| Ok(from_value(pv.clone()).unwrap()));
        let mut options = Options::new("node1");
        options.kubelet_root = node.path().join("kubelet");
        options.host_root = Some("/".into());
        let plugin = NodePlugin::new(options, Arc::new(MockMounter::new()), Arc::new(cluster));
        plugin.admit("lab-pics", &former).await.unwrap();
        assert!(plugin.admit("other", &stray).await.is_err() && !node.path().join("stray").exists());
    }
}
