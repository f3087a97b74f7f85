//! What holds for a Dataset of any engine, step by step. A case puts its own checks between the steps.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, ensure};

use super::fixture::{Fixture, OLD_NODE, OTHER_NODE, await_eq, ensure_eq};
use super::sample::{COLD, HOT};
use super::{Upgrade, reader, release};
use crate::progress;

const FORMER_MOUNT_ROOT: &str = "/runtime-mnt";

pub struct CommonSteps<'a> {
    fixture: &'a Fixture<'a>,
    volume: String,
    fuse_pod: String,
}

impl<'a> CommonSteps<'a> {
    /// Starts a reader on [`OLD_NODE`].
    pub fn begin(fixture: &'a Fixture) -> Result<Self> {
        reader::start(fixture)?;
        Ok(Self { fixture, volume: volume(fixture)?, fuse_pod: fuse_pod(fixture)? })
    }

    /// Every step, for a case with nothing to add.
    pub fn run_all(fixture: &'a Fixture, upgrade: Upgrade) -> Result<()> {
        let steps = Self::begin(fixture)?;
        upgrade.wait()?;
        steps.serve_new_pods()?;
        steps.idle()?;
        delete(fixture)
    }

    /// New pods read beside the old FUSE pod and on the other node.
    pub fn serve_new_pods(&self) -> Result<()> {
        read_samples(self.fixture, OTHER_NODE)?;
        read_samples(self.fixture, OLD_NODE)?;
        ensure_mounted_under(self.fixture, FORMER_MOUNT_ROOT)?;
        self.fixture.await_ready()
    }

    /// The reader ends, having noticed nothing. Then no pod of the last release stays, and its node still serves.
    pub fn idle(self) -> Result<()> {
        let fixture = self.fixture;
        reader::ensure_undisturbed(fixture)?;
        ensure_eq("the FUSE pod under the reader", &fuse_pod(fixture)?, &self.fuse_pod)?;
        ensure_volumes_exist(fixture)?;
        await_eq("the autoscaler to spare the old FUSE pod", "false", || {
            fixture.fuse_pods(
                OLD_NODE,
                r"{.items[0].metadata.annotations.cluster-autoscaler\.kubernetes\.io/enable-ds-eviction}",
            )
        })?;
        fixture.kubectl.run(&["delete", "pod", reader::POD, "--timeout=120s"])?;
        await_renewal(fixture)?;
        fixture.await_ready()?;
        read_samples(fixture, OLD_NODE)?;
        ensure_mounted_under(fixture, FORMER_MOUNT_ROOT)?;
        fixture.await_ready()?;
        ensure_eq("the PVC and its volume", &volume(fixture)?, &self.volume)
    }
}

pub fn read_samples(fixture: &Fixture, node: &str) -> Result<()> {
    let script = [HOT, COLD].map(|sample| format!("sha256sum < {}\n", fixture.sample_path(sample))).concat();
    let expected = [HOT, COLD].map(|sample| sample.checksum() + "\n").concat();
    ensure_eq(&format!("a new pod's checksums on {node}"), &fixture.run(node, &script)?, &expected)
}

/// Requires that the FUSE pod on [`OLD_NODE`] mounts under this root, and that only root passes it.
pub fn ensure_mounted_under(fixture: &Fixture, root: &str) -> Result<()> {
    let node = fixture.cluster.node(OLD_NODE)?;
    let own = format!("/{}/data/", fixture.namespace);
    let mut points = node.mounts()?.into_iter().map(|mount| mount.point);
    let is_mounted = points.any(|point| point.starts_with(root) && point.to_string_lossy().contains(&own));
    ensure!(is_mounted, "the Dataset is not mounted under {root}");
    ensure_eq(&format!("the mode of {root}"), &format!("{:o}", fs::metadata(node.path(root))?.mode() & 0o777), "700")
}

/// Waits until no pod has the last release's image or settings.
pub fn await_renewal(fixture: &Fixture) -> Result<()> {
    progress::wait_for("the old FUSE pods to be replaced", || {
        let images = fixture.field("pods,daemonsets,statefulsets", "{..image}")?;
        ensure!(!images.contains(release::IMAGE), "the images are {images}");
        for type_ in ["FusesOutdated", "PodsOutdated"] {
            let outdated = fixture.condition(type_)?;
            ensure!(outdated["status"] != "True", "{outdated}");
            // With no FUSE pod left, the servers restart on the pod network.
            let servers = "--selector=app.kubernetes.io/component in (master,worker)";
            let on_host = fixture.kubectl.run(&["get", "pods,statefulsets", servers, "-o=jsonpath={..hostNetwork}"])?;
            ensure!(!on_host.contains("true"), "a server is on the host network");
            let [desired, ready] = ["{.items[*].spec.replicas}", "{.items[*].status.availableReplicas}"]
                .map(|path| fixture.field("statefulsets", path));
            ensure_eq("the ready servers", &ready?, &desired?)?;
        }
        Ok(())
    })
}

/// Deletes the Dataset, which must leave no volume, label or mount, and then the namespace.
pub fn delete(fixture: &Fixture) -> Result<()> {
    let Fixture { kubectl, namespace, .. } = fixture;
    kubectl.run(&["delete", "dataset/data", "--timeout=240s"]).with_context(|| {
        format!("the Dataset says {}", fixture.field("dataset/data", "{.status.conditions}").unwrap_or_default())
    })?;
    await_eq("the PVC to go", "", || fixture.field("pvc", "{.items[*].metadata.name}"))?;
    progress::wait_for("the volume, labels and mounts to go", || {
        let names = fixture.field("pv,nodes", "{.items[*].metadata.name} {.items[*].metadata.labels}")?;
        ensure!(!names.contains(namespace), "there are {names}");
        for node in fixture.cluster.nodes()? {
            let mut points = node.mounts()?.into_iter().map(|mount| mount.point.to_string_lossy().into_owned());
            let left = points.find(|point| point.contains(&format!("{namespace}/data")));
            ensure!(left.is_none(), "{} has {left:?}", node.name());
        }
        Ok(())
    })?;
    kubectl.run(&["delete", "namespace", namespace, "--timeout=240s"]).map(drop)
}

/// A kubelet that restarts must find all that the old FUSE pod mounts.
fn ensure_volumes_exist(fixture: &Fixture) -> Result<()> {
    for (kind, field) in [("configmap", "configMap.name"), ("secret", "secret.secretName")] {
        for name in fixture.fuse_pods(OLD_NODE, &format!("{{..volumes[*].{field}}}"))?.split_whitespace() {
            fixture.kubectl.run(&["get", kind, name]).context("a volume of the old FUSE pod has gone")?;
        }
    }
    Ok(())
}

fn volume(fixture: &Fixture) -> Result<String> {
    let identity = "{.metadata.uid} {.spec} {.status.phase}";
    let name = fixture.field("pvc/data", "{.spec.volumeName}")?;
    Ok(format!("{} {}", fixture.field("pvc/data", identity)?, fixture.field(&format!("pv/{name}"), identity)?))
}

fn fuse_pod(fixture: &Fixture) -> Result<String> {
    let identity = "{.items[0].metadata.uid} {..deletionTimestamp} {..containerStatuses[*].restartCount}";
    fixture.fuse_pods(OLD_NODE, identity)
}
