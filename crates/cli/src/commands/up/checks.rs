//! The pods that check the sources of a Dataset on the native engine.

use forebay_api::names::label;
use forebay_fs_api::program::SourceCheck;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams};
use serde_json::Value;

use crate::cluster::connection::Cluster;
use crate::cluster::json::{name, owner_annotation};
use crate::cluster::list::{api, kind, list};
use crate::cluster::pods::is_stopping;

/// A user who may not see pods has none.
pub async fn pods(cluster: &Cluster, namespace: &str, runtime: &str) -> Vec<Value> {
    let params = ListParams::default().labels(&format!("{}=forebay,{}=check", label::MANAGED_BY, label::COMPONENT));
    let mut pods = list(cluster, &kind::<Pod>(), Some(namespace), &params).await.unwrap_or_default();
    pods.retain(|pod| owner_annotation(pod) == format!("ThinRuntime/{namespace}/{runtime}") && !is_stopping(pod));
    pods
}

/// As for the operator, it ends with its container. Its phase follows seconds later.
pub fn has_ended(pod: &Value) -> bool {
    termination(pod).is_object() || pod["status"]["phase"] == "Failed"
}

fn termination(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]["state"]["terminated"]
}

/// What a check found, if its pod has ended with a verdict.
pub fn verdict(pod: &Value) -> Option<SourceCheck> {
    serde_json::from_str(termination(pod)["message"].as_str()?).ok()
}

/// Cuts short the pause after a check that failed or found nothing, since the user may have mended the store.
///
/// The operator keeps such a check's pod, and starts another once it is gone. Returns whether one is due.
pub async fn repeat(cluster: &Cluster, namespace: &str, runtime: &str) -> bool {
    let api = api::<Pod>(cluster, namespace);
    let mut is_due = false;
    let pods = pods(cluster, namespace, runtime).await;
    if !pods.iter().any(has_ended) {
        return false;
    }
    // A retry that is under way may have asked the store too early.
    for pod in &pods {
        is_due |=
            cluster.request("delete a check's pod", api.delete(name(pod), &DeleteParams::default())).await.is_ok();
    }
    is_due
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_check_has_ended_before_its_pods_phase_says_so() {
        let pod = |state: Value| json!({"status": {"phase": "Running", "containerStatuses": [{"state": state}]}});
        assert!(has_ended(&pod(json!({"terminated": {"exitCode": 0}}))));
        assert!(!has_ended(&pod(json!({"running": {}}))));
    }
}
