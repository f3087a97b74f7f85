//! A load's ConfigMap and Job.

use forebay_api::load::DataLoadSpec;
use forebay_controller::{Desired, Result};
use forebay_loader::PLAN_FILE;
use k8s_openapi::api::core::v1::{ConfigMap, PodSchedulingGate, Toleration};

use super::plan::Plan;
use super::pod;
use super::spread::GATE;
use crate::lifecycle::Workload;
use crate::lifecycle::job::retrying;

const MAX_CONFIG_MAP_BYTES: usize = 1_000_000;
const CONFIG_MAP_SUFFIX: &str = "data-load-script";

/// `image` is Forebay's own.
pub(super) fn build(spec: &DataLoadSpec, plan: &Plan, image: &str) -> Result<Workload> {
    let inputs = if plan.loader.has_own_command { Vec::new() } else { vec![Desired::new(&config_map(plan)?)?] };
    let mut pod = pod::build(spec, &plan.loader, &plan.binding, image, &plan.names.name(CONFIG_MAP_SUFFIX))?;
    pod.affinity = plan.affinity.clone();
    pod.node_selector = Some(plan.node_selector.clone()).filter(|selector| !selector.is_empty());
    if plan.request.on_all_nodes {
        pod.tolerations = Some(vec![Toleration { operator: Some("Exists".into()), ..Toleration::default() }]);
    }
    let mut metadata = spec.pod_metadata.clone().unwrap_or_default();
    let copies = plan.request.targets.iter().map(|target| target.replicas).max().unwrap_or(1);
    let pods = if plan.loader.on_each_node { copies.cast_signed() } else { 1 };
    if pods > 1 {
        pod.scheduling_gates = Some(vec![PodSchedulingGate { name: GATE.into() }]);
        metadata.annotations.insert(GATE.into(), "waiting".into());
    }
    Ok(plan.names.workload(inputs, retrying(pods, pod::CONTAINER), pod, Some(metadata)))
}

/// It holds the instructions for the loader program.
fn config_map(plan: &Plan) -> Result<ConfigMap> {
    let loader = &plan.loader;
    let mut instructions = forebay_loader::Plan::default();
    instructions.method = loader.method.clone();
    instructions.capacity = loader.capacity;
    instructions.on_each_node = loader.on_each_node;
    instructions.secrets = pod::secret_paths(loader);
    instructions.targets = plan.request.targets.clone();
    for (target, steps) in instructions.targets.iter_mut().zip(&loader.steps) {
        target.steps = steps.clone();
    }
    let json = serde_json::to_string(&instructions)?;
    if json.len() > MAX_CONFIG_MAP_BYTES {
        return Err(plan.request.invalid("spec.target", "the paths do not fit in a ConfigMap; name their folders"));
    }
    let file = PLAN_FILE.rsplit('/').next().unwrap_or_default();
    let metadata = plan.names.metadata(CONFIG_MAP_SUFFIX);
    Ok(ConfigMap { metadata, data: Some([(file.into(), json)].into()), ..ConfigMap::default() })
}
