//! The volumes through which a pod's containers see a sidecar's mount.
//!
//! Each keeps its name, and becomes a memory `emptyDir` with the Dataset bound at a subdirectory. The kubelet would clear
//! an `emptyDir` on disk recursively, through any mount in it. One in memory it only unmounts.
//!
//! That fails for good while anything is mounted inside, as after a killed sidecar. So the first init container mounts
//! each mount point as a `subPath`, before anything is there. Later mounts propagate onto those binds, the kubelet
//! unmounts whatever is on them first, dead or not, and that propagates back.

use serde_json::{Value, json};

use super::{BIND_PREFIX, PREPARE_PREFIX, has_prefix};
use crate::pod::{containers, containers_mut, items, items_at, prefetch, propagation, pvc_name};

/// A separate mount, since a container's own read-only flag does not cover a mount that propagates to it later.
const READ_ONLY_DIR: &str = "forebay-ro";
const WRITABLE_DIR: &str = "forebay-rw";
const SUB_PATH_FIELDS: [&str; 2] = ["subPathExpr", "subPath"];

/// One place at which the Dataset is bound.
pub struct View {
    pub volume: String,
    pub is_read_only: bool,
}

impl View {
    pub fn dir(&self) -> &'static str {
        if self.is_read_only { READ_ONLY_DIR } else { WRITABLE_DIR }
    }
}

/// How a pod's containers use a Dataset.
#[derive(Default)]
pub struct Usage {
    pub writes: bool,
    /// Whether a container that started before the mount would lose writes, or never see it.
    pub needs_mount_at_start: bool,
}

pub fn mounts(pod: &Value) -> impl Iterator<Item = &Value> {
    containers(pod).flat_map(|container| items(&container["volumeMounts"]))
}

pub fn memory_volume(name: &str) -> Value {
    json!({"name": name, "emptyDir": {"medium": "Memory"}})
}

/// Replaces the volumes that name `pvc`.
pub fn replace(pod: &mut Value, pvc: &str, is_read_only: bool) -> Vec<View> {
    let mut views = Vec::new();
    for volume in items_at(pod, "/spec/volumes").filter(|volume| pvc_name(volume) == Some(pvc)) {
        let name = volume["name"].as_str().unwrap_or_default().to_owned();
        views.push(View { volume: name.clone(), is_read_only: true });
        if !is_read_only && volume["persistentVolumeClaim"]["readOnly"] != true {
            views.push(View { volume: name.clone(), is_read_only: false });
        }
        *volume = memory_volume(&name);
    }
    views
}

/// Call it before [`redirect_mounts`].
pub fn usage(pod: &Value, views: &[View]) -> Usage {
    let mut usage = Usage { needs_mount_at_start: prefetch::is_added(pod), ..Usage::default() };
    for view in views {
        for mount in mounts(pod).filter(|mount| mount["name"] == view.volume) {
            usage.writes |= !view.is_read_only && mount["readOnly"] != true;
            usage.needs_mount_at_start |=
                usage.writes || sub_path(mount).is_some() || propagation::obstacle(mount).is_some();
        }
    }
    usage
}

/// Points each mount of a replaced volume at its view, which the first init containers record.
pub fn redirect_mounts(pod: &mut Value, warnings: &mut Vec<String>) {
    let prepared = containers(pod).filter(|container| has_prefix(container, PREPARE_PREFIX));
    let points: Vec<Value> = prepared.flat_map(|container| items(&container["volumeMounts"])).cloned().collect();
    let has_view =
        |mount: &Value, dir| points.iter().any(|view| view["name"] == mount["name"] && view["subPath"] == dir);
    let is_ours = |container: &Value| has_prefix(container, PREPARE_PREFIX) || has_prefix(container, BIND_PREFIX);
    for container in containers_mut(pod).filter(|container| !is_ours(container)) {
        let name = container["name"].as_str().unwrap_or_default().to_owned();
        for mount in items_at(container, "/volumeMounts").filter(|mount| has_view(mount, READ_ONLY_DIR)) {
            let (field, own_path) = sub_path(mount).unwrap_or(("subPath", ""));
            if own_path.split('/').next().is_some_and(|first| [READ_ONLY_DIR, WRITABLE_DIR].contains(&first)) {
                continue;
            }
            let is_read_only = mount["readOnly"] == true || !has_view(mount, WRITABLE_DIR);
            let dir = if is_read_only { READ_ONLY_DIR } else { WRITABLE_DIR };
            let path = if own_path.is_empty() { dir.into() } else { format!("{dir}/{own_path}") };
            mount[field] = path.into();
            if is_read_only {
                mount["readOnly"] = true.into();
            }
            propagation::set_on(mount, &name, warnings);
        }
    }
}

/// The field that has it, and its text.
fn sub_path(mount: &Value) -> Option<(&'static str, &str)> {
    SUB_PATH_FIELDS.into_iter().find_map(|field| Some((field, mount[field].as_str().filter(|path| !path.is_empty())?)))
}
