//! The pods that provide the volume. They have the place and the name of other engines' FUSE pods.

use forebay_core::cache::{Binding, Component, RunAs, config_map_volume, mounted};
use forebay_core::{Desired, Result};
use k8s_openapi::api::core::v1::VolumeMount;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use serde_json::{from_value, json};

use super::pod::{Pod, empty_dir};
use crate::names::{ENGINE, NODE_DIR, RPC_CONF, Role, SPILL_DIR};
use crate::plan::Plan;
use crate::validate::model::Model;
use crate::validate::ports::LOCAL_RPC;

pub(crate) fn objects(model: &Model, binding: &Binding, own_image: &str) -> Result<Vec<Desired>> {
    let store = model.local_store.as_ref();
    let (node_dir, mount) = binding.mount_volume(ENGINE, "vineyard-fuse-mount");
    let addresses = config_map_volume("vineyard-rpc-conf", &format!("{}-{RPC_CONF}", binding.name));
    let mut volumes = vec![
        (node_dir, VolumeMount { mount_path: NODE_DIR.into(), ..mount }),
        mounted(addresses, &format!("/{RPC_CONF}"), true),
    ];
    if store.is_some_and(|store| store.spill_dir.is_some()) {
        volumes.push(mounted(empty_dir("vineyard-spill"), SPILL_DIR, false));
    }
    let pod = Pod {
        role: Role::Fuse,
        plan: Plan::Fuse(store.cloned()),
        ports: store.map(|_| LOCAL_RPC).into_iter().collect(),
        volumes,
        env: Vec::new(),
        security_context: None,
    };
    let mut fuse = pod.component(model, binding, own_image)?;
    fuse.run_as = RunAs::Root;
    fuse.pod.host_pid = model.host_pid.then_some(true);
    // They follow the workers' addresses as they run, so scaling does not outdate them.
    fuse.restart_on("");

    let is_on_host = Role::ALL.iter().any(|role| model.spec.is_on_host_network(*role));
    let policy = store.filter(|_| !is_on_host).map(|_| policy(&fuse, binding)).transpose()?;
    Ok(policy.into_iter().chain([fuse.fuse_daemon_set(binding)?]).collect())
}

/// Core's policy covers only masters and workers, and any vineyardd gives access to all objects.
fn policy(fuse: &Component, binding: &Binding) -> Result<Desired> {
    let spec = json!({
        "podSelector": {"matchLabels": fuse.selector},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [{"podSelector": {}}]}],
    });
    let policy: NetworkPolicy = from_value(json!({"metadata": binding.metadata(Role::Fuse.name()), "spec": spec}))?;
    Desired::new(&policy)
}
