//! Checks a pod that asks for an inline volume against the API server.

use forebay_api::{
    inline::{CACHE_ROOTS, DEFAULT_USER, InlineVolume},
    names::{BUILT_IN_MOUNT_TYPES, CSI_DRIVER, attribute, label},
};
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{PersistentVolume, Pod},
};
use kube::ResourceExt;
use tonic::Status;

use crate::{
    Options,
    caches::NativeCache,
    cluster::{Cluster, node_selector},
    events::PodRef,
    volume::{FUSE_LABEL_PREFIX, is_label_name},
};

/// A pod that may have the volume that it asks for.
pub struct Verified {
    pub pod: Pod,
    pub volume: InlineVolume,
    pub role: Role,
}

pub enum Role {
    /// The Dataset's FUSE pod. All of its cache roots are allowed.
    Fuse { daemon_set: String, pv: Box<PersistentVolume>, caches: Vec<NativeCache> },
    /// It clears the cache of a Dataset that no longer has such pods.
    Sweep,
}

impl Verified {
    /// The user of the container that mounts the volume. OpenShift writes the one that it assigns into the pod.
    pub fn user(&self, volume: &str) -> u32 {
        let user = self.pod.spec.as_ref().and_then(|spec| {
            let mut containers = spec.containers.iter();
            let container =
                containers.find(|container| container.volume_mounts.iter().flatten().any(|mount| mount.name == volume));
            let own = container.and_then(|container| container.security_context.as_ref()?.run_as_user);
            own.or_else(|| spec.security_context.as_ref()?.run_as_user)
        });
        user.and_then(|user| u32::try_from(user).ok()).unwrap_or(DEFAULT_USER)
    }
}

/// `name` is the volume's name in the pod.
pub async fn verify(
    cluster: &dyn Cluster,
    options: &Options,
    pod_ref: &PodRef,
    name: &str,
) -> Result<Verified, Status> {
    let PodRef { namespace, name: pod_name, uid } = pod_ref;
    let is_here = |pod: &Pod| {
        pod.metadata.uid.as_ref() == Some(uid)
            && pod.spec.as_ref().is_some_and(|spec| spec.node_name.as_ref() == Some(&options.node_name))
    };
    let Some(pod) = cluster.pod(pod_ref).await?.filter(is_here) else {
        return Err(Status::not_found(format!("pod {namespace}/{pod_name} is not on this node")));
    };
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let volume = volumes.find(|volume| volume.name == name).and_then(InlineVolume::of);
    let Some(volume) = volume.filter(|volume| is_label_name(&volume.dataset)) else {
        return Err(Status::invalid_argument(format!(
            "volume {name} of pod {namespace}/{pod_name} is not one that Forebay made; use a Dataset's PVC instead"
        )));
    };

    let dataset = &volume.dataset;
    let foreign = || {
        Status::permission_denied(format!(
            "pod {namespace}/{pod_name} is not the FUSE pod of Dataset {namespace}/{dataset}, \
             so it cannot have volume {name}; use the Dataset's PVC instead"
        ))
    };
    let set = cluster.named_daemon_set(namespace, &format!("{dataset}-fuse")).await?;
    let pv = match &set {
        Some(set) => runtime_pv(cluster, set, namespace, dataset).await?,
        None => None,
    };
    if pod.labels().get(label::COMPONENT).is_some_and(|component| component == "sweep") {
        let template = set.as_ref().and_then(|set| set.spec.as_ref()?.template.spec.as_ref());
        let is_in_use = pv.is_some_and(|pv| pv.metadata.deletion_timestamp.is_none())
            && template.is_some_and(|spec| InlineVolume::of_pod(spec).next().is_some());
        if is_in_use || volume.cache_root().is_none() {
            return Err(foreign());
        }
        return Ok(Verified { pod, volume, role: Role::Sweep });
    }

    let controller = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
    let is_controller = |set: &DaemonSet| controller.is_some_and(|owner| set.metadata.uid.as_ref() == Some(&owner.uid));
    let set = set.filter(is_controller).ok_or_else(foreign)?;
    let pv = pv.ok_or_else(|| {
        Status::failed_precondition(format!(
            "Dataset {namespace}/{dataset} has no PersistentVolume of the native engine; see the Dataset's conditions"
        ))
    })?;
    let roots = pv.annotations().get(CACHE_ROOTS).and_then(|roots| serde_json::from_str::<Vec<String>>(roots).ok());
    let mut caches = Vec::new();
    for other in pod.spec.iter().flat_map(InlineVolume::of_pod).filter(|other| other.dataset == *dataset) {
        let Some(root) = other.cache_root() else { continue };
        let cache = NativeCache::new(options, root, namespace, dataset)?;
        if !roots.iter().flatten().any(|allowed| allowed == root) && !cache.is_recorded() {
            return Err(Status::permission_denied(format!(
                "cache path {root} is not allowed for Dataset {namespace}/{dataset}; name it in the runtime's \
                 spec.tieredstore, which needs host access or an entry in the chart's hostAccess.cachePaths"
            )));
        }
        caches.push(cache);
    }
    Ok(Verified { pod, volume, role: Role::Fuse { daemon_set: set.name_any(), pv: pv.into(), caches } })
}

/// The DaemonSet only suggests the volume's name. The volume itself must say that it is this Dataset's.
async fn runtime_pv(
    cluster: &dyn Cluster,
    set: &DaemonSet,
    namespace: &str,
    dataset: &str,
) -> Result<Option<PersistentVolume>, Status> {
    let keys = node_selector(set).into_iter().flat_map(|selector| selector.keys());
    let mut names: Vec<String> = keys.filter_map(|key| Some(key.strip_prefix(FUSE_LABEL_PREFIX)?.into())).collect();
    names.push(format!("{namespace}-{dataset}"));
    names.dedup();
    for name in names {
        let found = cluster.persistent_volume(&name).await?.filter(|pv| is_native_pv_of(pv, namespace, dataset));
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

fn is_native_pv_of(pv: &PersistentVolume, namespace: &str, dataset: &str) -> bool {
    let Some(spec) = &pv.spec else { return false };
    let source = spec.csi.as_ref().filter(|source| source.driver == CSI_DRIVER);
    let get = |key| source.and_then(|source| source.volume_attributes.as_ref()?.get(key)).map(String::as_str);
    let names = [Some(namespace), Some(dataset)];
    spec.claim_ref.as_ref().is_some_and(|claim| [claim.namespace.as_deref(), claim.name.as_deref()] == names)
        && [attribute::RUNTIME_NAMESPACE, attribute::RUNTIME_NAME].map(get) == names
        && get(attribute::MOUNT_TYPE).is_some_and(|mount_type| BUILT_IN_MOUNT_TYPES.contains(&mount_type))
}
