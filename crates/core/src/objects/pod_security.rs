//! Tells the pods that need no privilege from those that do.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec};

const REQUIRED_SCC: &str = "openshift.io/required-scc";

/// Whether a pod that Forebay built meets the `restricted` Pod Security Standard.
pub fn is_restricted(pod: &PodSpec) -> bool {
    let is_plain = |container: &Container| {
        let context = container.security_context.clone().unwrap_or_default();
        context.run_as_non_root == Some(true)
            && context.allow_privilege_escalation == Some(false)
            && context.capabilities.is_some_and(|capabilities| capabilities.add.is_none())
            && container.ports.iter().flatten().all(|port| port.host_port.is_none())
    };
    ![pod.host_network, pod.host_pid, pod.host_ipc].contains(&Some(true))
        && pod.volumes.iter().flatten().all(|volume| volume.host_path.is_none())
        && pod.containers.iter().chain(pod.init_containers.iter().flatten()).all(is_plain)
}

/// Leaves a restricted pod's user and groups to OpenShift, which refuses any but the namespace's own.
pub(crate) fn take_assigned_user(pod: &mut PodSpec, annotations: &mut BTreeMap<String, String>) {
    let containers = pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten());
    for context in containers.filter_map(|container| container.security_context.as_mut()) {
        context.run_as_user = None;
        context.run_as_group = None;
    }
    pod.security_context.iter_mut().for_each(|context| context.fs_group = None);
    // An account that may use `anyuid` would get that constraint, and with it the image's user, which is root.
    annotations.entry(REQUIRED_SCC.into()).or_insert_with(|| "restricted-v2".into());
}
