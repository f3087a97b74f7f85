//! Turns a FUSE DaemonSet's pod into containers and volumes of a user's pod. It knows no engine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use forebay_api::inline::{InlineVolume, Purpose};
use forebay_api::names::{DISK_WAIT_CONTAINER, SECRET_COPY_SUFFIX};
use forebay_api::pod_spec::secret_names;
use forebay_sidecar::portable;
use k8s_openapi::api::core::v1::{Container, EmptyDirVolumeSource, Volume, VolumeMount};
use serde_json::{Value, json};

use super::Fuse;
use super::volumes::{memory_volume, mounts};
use crate::pod::{containers, items};

/// Where the binder has the volume with the FUSE container's mount point.
pub const MOUNT_DIR: &str = "/fuse";
/// Where a FUSE container has Forebay's program, if its hook needs that.
pub const PROGRAM_DIR: &str = "/forebay-sidecar";

const KEEP_CACHE: &str = "cachedir.sidecar.fluid.io/inject";
const MOUNT_VOLUME: &str = "forebay-mount";
const PROGRAM_VOLUME: &str = "forebay-program";
const MAX_NAME_BYTES: usize = 63;

pub struct Sidecar {
    /// The init containers, and last the FUSE container.
    pub containers: Vec<Value>,
    pub volumes: Vec<Value>,
    /// The volume that holds the mount point.
    pub mount_volume: String,
    /// The volume to copy Forebay's program to, if the FUSE container needs it.
    pub program_volume: Option<String>,
    /// Whether the FUSE container expects its mount point to be unmounted before it is stopped.
    pub unmounts_to_stop: bool,
}

impl Sidecar {
    pub fn new(pod: &Value, fuse: &Fuse, name: &str, index: usize, warnings: &mut Vec<String>) -> Result<Self, String> {
        let template = fuse.template.clone();
        let incomplete = || format!("the FUSE DaemonSet of Dataset {} has no container", fuse.dataset);
        let mut main = template.containers.into_iter().next().ok_or_else(incomplete)?;
        let mut init = template.init_containers.unwrap_or_default();
        // Nothing tells a user's pod which disks its node is meant to have.
        let waits_for_disks = init.iter().any(|container| container.name == DISK_WAIT_CONTAINER);
        init.retain(|container| container.name != DISK_WAIT_CONTAINER);

        let mut volumes = template.volumes.unwrap_or_default();
        let mount = take_mount_volume(&mut main, &mut volumes, &fuse.mount_path);
        volumes.retain(|volume| InlineVolume::of(volume).is_none_or(|inline| inline.purpose != Purpose::Socket));
        volumes.retain(|volume| init.iter().chain([&main]).any(|container| mounts_volume(container, volume)));
        let wants_node_cache = pod["metadata"]["labels"][KEEP_CACHE] == "true";
        let mut has_node_cache = false;
        for cache in volumes.iter_mut().filter(|volume| is_node_cache(volume, fuse)) {
            // An inline volume is for one FUSE process on a node, and needs the CSI plugin.
            if wants_node_cache && cache.host_path.is_some() && !waits_for_disks {
                has_node_cache = true;
                continue;
            }
            let empty_dir = Some(EmptyDirVolumeSource::default());
            *cache = Volume { name: cache.name.clone(), empty_dir, ..Volume::default() };
            let warning = format!("label {KEEP_CACHE}: Dataset {} cannot share its node's cache", fuse.dataset);
            if wants_node_cache && !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        volumes.iter_mut().for_each(drop_secret_copy);

        // A name that a user's container mounts counts as taken, or that container would get the engine's credentials.
        let mut taken = names(items(&pod["spec"]["volumes"]).chain(mounts(pod)));
        let mut renamed = BTreeMap::new();
        for volume in &mut volumes {
            let new = unique_name(&volume.name, index, &mut taken);
            renamed.insert(std::mem::replace(&mut volume.name, new.clone()), new);
        }
        for container in init.iter_mut().chain([&mut main]) {
            let own = container.volume_mounts.take().into_iter().flatten();
            let own = own.filter_map(|mount| Some(VolumeMount { name: renamed.get(&mount.name)?.clone(), ..mount }));
            container.volume_mounts = Some(own.collect());
        }
        let mut container_names = names(containers(pod));
        for container in &mut init {
            container.name = unique_name(&container.name, index, &mut container_names);
        }

        let mount_volume = unique_name(MOUNT_VOLUME, index, &mut taken);
        let mut volumes: Vec<Value> = volumes.iter().map(|volume| json!(volume)).collect();
        volumes.push(memory_volume(&mount_volume));
        let unmounts_to_stop = take_unmount_hook(&mut main);
        let program_volume =
            delay_pre_stop(&mut main, &mount.mount_path).then(|| unique_name(PROGRAM_VOLUME, index, &mut taken));
        let own_mounts = main.volume_mounts.get_or_insert_default();
        own_mounts.push(VolumeMount { name: mount_volume.clone(), ..mount });
        if let Some(name) = program_volume.clone() {
            volumes.push(json!({"name": name, "emptyDir": {}}));
            own_mounts.push(VolumeMount { name, mount_path: PROGRAM_DIR.into(), ..VolumeMount::default() });
        }
        main.name = name.into();
        make_sidecar(&mut main, fuse.exposes_metrics);
        (fuse.adapt)(&mut main, &fuse.mount_path, has_node_cache);
        let containers = init.iter().chain([&main]).map(|container| json!(container)).collect();
        Ok(Self { containers, volumes, mount_volume, program_volume, unmounts_to_stop })
    }

    /// The Secrets that its volumes and variables name.
    pub fn secrets(&self) -> BTreeSet<String> {
        self.containers.iter().chain(&self.volumes).flat_map(secret_names).collect()
    }
}

/// Removes the node's directory that holds the mount point, and returns the mount for the volume that takes its place.
/// A container that gets its device from the CSI plugin has none.
fn take_mount_volume(main: &mut Container, volumes: &mut Vec<Volume>, mount_path: &str) -> VolumeMount {
    let dir = Path::new(mount_path).parent().unwrap_or(Path::new("/"));
    let is_it = |volume: &mut Volume| volume.host_path.as_ref().is_some_and(|source| Path::new(&source.path) == dir);
    let former = volumes.extract_if(.., is_it).last();
    let own =
        main.volume_mounts.iter().flatten().find(|mount| former.as_ref().is_some_and(|old| old.name == mount.name));
    VolumeMount {
        mount_path: own.map_or_else(|| dir.to_string_lossy().into(), |mount| mount.mount_path.clone()),
        mount_propagation: Some("Bidirectional".into()),
        ..VolumeMount::default()
    }
}

fn mounts_volume(container: &Container, volume: &Volume) -> bool {
    container.volume_mounts.iter().flatten().any(|mount| mount.name == volume.name)
}

/// The only directories that a runtime has the kubelet create are its caches.
fn is_node_cache(volume: &Volume, fuse: &Fuse) -> bool {
    let is_created =
        volume.host_path.as_ref().is_some_and(|source| source.type_.as_deref() == Some("DirectoryOrCreate"));
    InlineVolume::of(volume).is_some() || (is_created && !fuse.users_volumes.contains(&volume.name))
}

/// The operator's copy would bring the pod whatever Secrets the Dataset names later.
fn drop_secret_copy(volume: &mut Volume) {
    if let Some(sources) = volume.projected.as_mut().and_then(|projected| projected.sources.as_mut()) {
        sources.retain(|source| source.secret.as_ref().is_none_or(|secret| !secret.name.ends_with(SECRET_COPY_SUFFIX)));
    }
}

/// The kubelet runs a sidecar's preStop hook at once, while the other containers are still ending. The binder unmounts
/// in its place, after them.
fn take_unmount_hook(main: &mut Container) -> bool {
    let Some(lifecycle) = &mut main.lifecycle else { return false };
    let unmounts = lifecycle.pre_stop.take_if(|hook| {
        let command = hook.exec.as_ref().and_then(|exec| exec.command.as_deref());
        command.and_then(<[String]>::first).is_some_and(|program| program == "umount")
    });
    unmounts.is_some()
}

/// Makes any other command of that hook wait for the binder. Returns whether there is one.
fn delay_pre_stop(main: &mut Container, mount_dir: &str) -> bool {
    let hook = main.lifecycle.as_mut().and_then(|lifecycle| lifecycle.pre_stop.as_mut());
    let Some(command) = hook.and_then(|hook| hook.exec.as_mut()?.command.as_mut()) else { return false };
    let wait = ["sidecar", "after-release", mount_dir, "--"].map(String::from);
    command.splice(0..0, portable::command(PROGRAM_DIR).into_iter().chain(wait));
    true
}

fn make_sidecar(main: &mut Container, exposes_metrics: bool) {
    main.restart_policy = Some("Always".into());
    // The binder waits for the mount. A source that fails must not take the pod out of its Services.
    main.startup_probe = None;
    main.readiness_probe = None;
    if let Some(ports) = &mut main.ports {
        ports.retain(|port| exposes_metrics || port.name.as_ref().is_none_or(|name| !name.ends_with("metrics")));
        ports.iter_mut().for_each(|port| port.host_port = None);
    }
    // The pod's own context may ask for another user.
    let context = main.security_context.get_or_insert_default();
    context.privileged = Some(true);
    context.run_as_user = Some(0);
    context.run_as_group = Some(0);
    context.run_as_non_root = Some(false);
    context.allow_privilege_escalation = None;
    context.capabilities = None;
    context.seccomp_profile = None;
}

fn names<'a>(objects: impl Iterator<Item = &'a Value>) -> BTreeSet<String> {
    objects.filter_map(|object| object["name"].as_str()).map(String::from).collect()
}

/// `NAME-INDEX` as in Fluid, and with a prefix if that is taken.
fn unique_name(name: &str, index: usize, taken: &mut BTreeSet<String>) -> String {
    let suffix = format!("-{index}");
    let candidates = (0..).map(|attempt| {
        let stem = if attempt == 0 { name.into() } else { format!("fluid{attempt}-{name}") };
        format!("{}{suffix}", &stem[..stem.floor_char_boundary(MAX_NAME_BYTES - suffix.len())])
    });
    candidates.into_iter().find(|candidate| taken.insert(candidate.clone())).unwrap_or_default()
}
