//! A sidecar that admits only a runtime's own pods, for servers that cannot authenticate their callers.
//!
//! It works where no NetworkPolicy is enforced. The servers listen on the loopback address, and the proxy on the pod's.

use forebay_api::names::{label, sidecar_label};
use forebay_controller::{Desired, ReadContext, Result, digest};
use k8s_openapi::api::core::v1::{PodSpec, Service};
use serde_json::{Value, from_value, json};

use crate::objects::pod_spec::field_env;
use crate::objects::security_context::{NOBODY, restricted};
use crate::objects::workload;
use crate::runtime_layout::PeerProxy;
use crate::validate::binding::Binding;

/// The name of the sidecar's container.
pub const PEER_PROXY_CONTAINER: &str = "peer-proxy";
/// The suffixes of the Services of the runtime's own pods, and of users' pods with its FUSE sidecar.
const SERVICES: [&str; 2] = ["peers", "sidecars"];
/// On a StatefulSet: the hash of its pod template without the proxy.
const TEMPLATE: &str = "forebay.io/proxied-template";

/// Adds the proxy to `object`, if that is a workload.
pub(super) fn add(
    proxy: &PeerProxy,
    object: &mut Desired,
    image: &str,
    binding: &Binding,
    context: &ReadContext,
) -> Result<()> {
    let (Some(template), Some(pod)) = (workload::template(object), workload::pod(object)) else { return Ok(()) };
    let mut args = SERVICES.map(|service| format!("--peers={}-{service}", binding.name)).to_vec();
    for port in pod.containers.iter().flat_map(|container| container.ports.iter().flatten()) {
        let metrics = proxy.metrics.filter(|(name, _)| port.name.as_deref() == Some(name));
        args.push(format!("{}{}", port.container_port, metrics.map_or("", |(_, path)| path)));
    }
    // A new image of Forebay's is no reason to restart the servers. It comes with their next restart.
    let hash = digest(&format!("{}{args:?}", json!(template)));
    let live = context.peek_cached(object.id()).filter(|live| live.annotation(TEMPLATE) == Some(&hash));
    let live = live.map(|live| live.json()).transpose()?.unwrap_or_default();
    let mut live_containers = live["spec"]["template"]["spec"]["containers"].as_array().into_iter().flatten();
    let running = live_containers.find(|container| container["name"] == PEER_PROXY_CONTAINER);
    let container = from_value(json!({
        "name": PEER_PROXY_CONTAINER,
        "image": running.and_then(|container| container["image"].as_str()).unwrap_or(image),
        "command": ["forebay", "peer-proxy"],
        "args": args,
        "env": [field_env("POD_IP", "status.podIP")],
        "resources": resources(pod),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": restricted(NOBODY, None),
    }))?;
    workload::annotate([&mut *object], TEMPLATE, &hash);
    if let Some(pod) = workload::template_mut(object).and_then(|template| template.spec.as_mut()) {
        pod.containers.push(container);
    }
    Ok(())
}

/// It has a limit only where the server has one, as a ResourceQuota may demand.
fn resources(pod: &PodSpec) -> Value {
    let of_server = pod.containers.first().and_then(|server| server.resources.as_ref()?.limits.as_ref());
    let is_limited = |name: &str| of_server.is_some_and(|limits| limits.contains_key(name));
    let limits = [("cpu", "1"), ("memory", "256Mi")].into_iter().filter(|(name, _)| is_limited(name));
    json!({"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": limits.collect::<Value>()})
}

/// Their DNS names have the address of each pod that may call the servers, so the proxy needs no API rights.
pub(super) fn services(binding: &Binding) -> Result<Vec<Desired>> {
    let id = binding.identity.id();
    let selectors = [json!({label::DATASET_ID: id}), json!({sidecar_label(&id): "true"})];
    let service = |(suffix, selector): (&str, Value)| {
        let spec = json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": selector});
        Desired::new(&from_value::<Service>(json!({"metadata": binding.metadata(suffix), "spec": spec}))?)
    };
    SERVICES.into_iter().zip(selectors).map(service).collect()
}
