//! Has the kubelet bring running pods their changed Secrets and ConfigMaps now, and not within a minute or two.

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::marks::is_workload;
use super::{Binding, health};
use crate::objects::digest;
use crate::watch::{MANAGER, ObjectId};
use crate::{Desired, Pass, Result};

/// Any change to a pod makes the kubelet look at its volumes.
const ANNOTATION: &str = "forebay.io/files";
const AT_ONCE: usize = 16;

/// `objects` are a component's, and applied. It acts on changes that this process saw, so a restart writes nothing.
pub(super) async fn prompt(component: &'static str, objects: &[Desired], binding: &Binding, pass: &Pass) -> Result<()> {
    let Some(set) = objects.iter().find(|it| is_workload(it)) else { return Ok(()) };
    let mut volumes = set.body["spec"]["template"]["spec"]["volumes"].as_array().into_iter().flatten();
    let has_secrets = volumes.any(|it| it.get("secret").or(it.get("projected")).is_some());
    let maps: Vec<&Value> = objects.iter().filter_map(|it| it.body.get("data")).collect();
    let files = digest(&json!([maps, has_secrets.then(|| binding.secrets_revision(|_| true))]).to_string());
    if pass.scratch.lock().files.insert(component, files.clone()).is_none_or(|before| before == files) {
        return Ok(());
    }

    let api = Api::<Pod>::namespaced(pass.client().clone(), &binding.namespace);
    let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
    let patch = Patch::Merge(json!({"metadata": {"annotations": {ANNOTATION: files}}}));
    let one = async |pod: Pod| {
        let id = ObjectId::of("Pod", &pod.metadata);
        // Its next try may be minutes away.
        let outcome = match pass.cluster.get(&id).filter(|_| has_only_crashed(&pod)) {
            Some(stored) => pass.delete_at(&stored, pod.resource_version()).await.map_err(|it| it.to_string()),
            None => api.patch_metadata(&id.name, &params, &patch).await.map(drop).map_err(|it| it.to_string()),
        };
        if let Err(error) = outcome {
            tracing::debug!(%id, error, "the pod gets its files at the kubelet's own pace");
        }
    };
    futures::stream::iter(health::pods(component, pass)?).for_each_concurrent(AT_ONCE, one).await;
    Ok(())
}

fn has_only_crashed(pod: &Pod) -> bool {
    let containers = pod.status.as_ref().and_then(|it| it.container_statuses.as_deref()).unwrap_or_default();
    let mut states = containers.iter().map(|it| it.state.clone().unwrap_or_default());
    !containers.is_empty()
        && states.all(|state| {
            state.terminated.is_some() || state.waiting.and_then(|it| it.reason).as_deref() == Some("CrashLoopBackOff")
        })
}
