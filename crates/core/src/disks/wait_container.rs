//! Adds the gate, an init container that waits for disks, to pod templates.

use std::collections::BTreeSet;
use std::path::Path;

use forebay_api::inline::{self, InlineVolume, Purpose};
use forebay_controller::{Desired, ReadContext, Result};
use k8s_openapi::api::core::v1::{PodTemplateSpec, SecurityContext, Volume, VolumeMount};
use serde_json::{from_value, json};

use super::disk::Disk;
use super::node_configs;
use crate::objects::pod_spec::{host_path, mounted};
use crate::objects::security_context::{NOBODY, restricted};
use crate::objects::workload;

/// The folder on each node in which agents leave a marker file, named by [`Disk::key`], for each mount that is in place.
pub const MARKERS: &str = inline::DISK_MARKERS;
/// The gate's folder. It sees each mount point in it, under [`Disk::key`].
pub const GATE: &str = "/gate";
/// In [`GATE`]: the node's [`MARKERS`].
pub const MARKERS_VIEW: &str = "notes";
/// In [`GATE`]: the JSON list of the disks to wait for. It is empty until the operator has looked at the node.
pub const DISK_LIST_FILE: &str = "verdict/disks";

pub(super) const GATE_CONTAINER: &str = "await-disks";
/// On a pod: the disks under its folders.
pub(crate) const DISKS: &str = "forebay.io/disks";
/// On a pod: those of them that its node is meant to have.
pub(super) const DISKS_OF_NODE: &str = inline::DISKS_OF_NODE;

/// Adds the gate to the workloads that have a folder on a NodeConfig's mount.
pub(crate) fn add<'a>(
    objects: impl Iterator<Item = &'a mut Desired>,
    image: Option<&str>,
    context: &ReadContext,
) -> Result<()> {
    let Some(image) = image else { return Ok(()) };
    let disks: BTreeSet<Disk> = node_configs::all(context).into_iter().flat_map(|config| config.disks).collect();
    objects.filter_map(workload::template_mut).try_for_each(|template| {
        let mut awaited = add_to_inline_volumes(template, &disks, &context.id().namespace);
        awaited.extend(add_to_template(template, &disks, image)?);
        if !awaited.is_empty() {
            workload::pod_annotations(template).insert(DISKS.into(), serde_json::to_string(&awaited)?);
        }
        Ok(())
    })
}

/// An inline cache needs no gate, whose host paths would need privilege: the CSI plugin waits. Returns its disks.
fn add_to_inline_volumes<'a>(
    template: &mut PodTemplateSpec,
    all: &'a BTreeSet<Disk>,
    namespace: &str,
) -> BTreeSet<&'a Disk> {
    let mut awaited = BTreeSet::new();
    for volume in template.spec.iter_mut().flat_map(|pod| pod.volumes.iter_mut().flatten()) {
        let Some(mut cache) = InlineVolume::of(volume) else { continue };
        let (Some(folder), Purpose::Cache { disks, .. }) = (cache.cache_dir(namespace), &mut cache.purpose) else {
            continue;
        };
        let under: Vec<&Disk> = all.iter().filter(|disk| Path::new(&folder).starts_with(&disk.mount_point)).collect();
        *disks = under.iter().map(|disk| disk.awaited()).collect();
        *volume = cache.volume(&volume.name);
        awaited.extend(under);
    }
    awaited
}

/// Returns the disks that the gate waits for.
fn add_to_template<'a>(
    template: &mut PodTemplateSpec,
    disks: &'a BTreeSet<Disk>,
    image: &str,
) -> Result<Vec<&'a Disk>> {
    let Some(pod) = &mut template.spec else { return Ok(Vec::new()) };
    // Only a folder that the kubelet creates can end up on the root disk unnoticed.
    let host_paths = pod.volumes.iter().flatten().filter_map(|volume| volume.host_path.as_ref());
    let created = host_paths.filter(|source| source.type_.as_deref() == Some("DirectoryOrCreate"));
    let folders: Vec<&Path> = created.map(|source| Path::new(&source.path)).collect();
    let disks: Vec<&Disk> =
        disks.iter().filter(|disk| folders.iter().any(|folder| folder.starts_with(&disk.mount_point))).collect();
    if disks.is_empty() {
        return Ok(disks);
    }

    let (list_folder, list_file) = DISK_LIST_FILE.split_once('/').unwrap_or_default();
    let list =
        json!({"path": list_file, "fieldRef": {"fieldPath": format!("metadata.annotations['{DISKS_OF_NODE}']")}});
    let list = from_value(json!({"name": "disk-verdict", "downwardAPI": {"items": [list]}}))?;
    let in_gate = |volume: Volume, folder: &str| mounted(volume, &format!("{GATE}/{folder}"), true);
    let mut mounts = vec![in_gate(list, list_folder), in_gate(host_path("disk-notes", MARKERS), MARKERS_VIEW)];
    for disk in &disks {
        let (volume, mount) = in_gate(host_path(&disk.key(), &disk.mount_point), &disk.key());
        mounts.push((volume, VolumeMount { mount_propagation: Some("HostToContainer".into()), ..mount }));
    }
    let (volumes, mounts): (Vec<Volume>, Vec<VolumeMount>) = mounts.into_iter().unzip();
    let container = from_value(json!({
        "name": GATE_CONTAINER,
        "image": image,
        "command": ["forebay", "node-agent", "await-mounts"],
        "volumeMounts": mounts,
        // With the same resources, the pod keeps its size and its QoS class.
        "resources": pod.containers.first().and_then(|main| main.resources.clone()).unwrap_or_default(),
        // Adding these two fields would restart the workers that have a gate.
        "securityContext": SecurityContext { run_as_non_root: None, seccomp_profile: None, ..restricted(NOBODY, None) },
    }))?;
    pod.init_containers.get_or_insert_default().insert(0, container);
    pod.volumes.get_or_insert_default().extend(volumes);
    Ok(disks)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn disks() -> BTreeSet<Disk> {
        [Disk::new("fast", "/mnt/fast"), Disk::new("slow", "/mnt/slow")].into()
    }

    fn gated(folder: &str) -> (Value, Value, Value) {
        let before = json!({"spec": {"containers": [{"name": "a"}], "volumes": [host_path("cache", folder)]}});
        let mut after = from_value(before.clone()).unwrap();
        let awaited = json!(add_to_template(&mut after, &disks(), "forebay:1").unwrap());
        (before, json!(after), awaited)
    }

    #[test]
    fn a_pod_is_gated_only_by_the_mounts_above_its_folders() {
        let (_, after, awaited) = gated("/mnt/fast/lab/pics");
        assert_eq!(awaited, json!([{"nodeConfig": "fast", "mountPoint": "/mnt/fast"}]));
        assert_eq!(after["spec"]["initContainers"][0]["name"], GATE_CONTAINER);
        for elsewhere in ["/mnt/faster", "/mnt", "/var/cache"] {
            let (before, after, _) = gated(elsewhere);
            assert_eq!(before, after);
        }
    }

    #[test]
    fn an_inline_cache_names_the_mounts_above_it() {
        let cache = |disks| InlineVolume {
            dataset: "pics".into(),
            purpose: Purpose::Cache { root: "/mnt/fast".into(), disks },
        };
        let mut template =
            from_value(json!({"spec": {"containers": [], "volumes": [cache(Vec::new()).volume("a")]}})).unwrap();
        let fast = Disk::new("fast", "/mnt/fast");
        assert_eq!(add_to_inline_volumes(&mut template, &disks(), "lab"), [&fast].into());
        assert_eq!(json!(template)["spec"]["volumes"], json!([cache(vec![fast.awaited()]).volume("a")]));
    }
}
