//! Reaches the cache on a node that has no FUSE pod now.
//!
//! A pod there mounts the PVC, as any reader does. So the CSI plugin starts the FUSE pod, and applies
//! the clean policy afterwards, and a real reader that arrives meanwhile is not disturbed.

use std::time::Duration;

use forebay_api::names::label;
use forebay_core::cache::{NOBODY, restricted};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, ListParams, PostParams};
use serde_json::{Value, json};

use crate::cluster::connection::Cluster;
use crate::cluster::json::{is_ready, name, namespace};
use crate::cluster::list::{api, kind, list};
use crate::cluster::pods::{FUSE, is_stopping, pod_failure, runs_native};
use crate::output::print::{note, plain};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A pod that keeps the Dataset mounted on a node. End it with [`Self::delete`].
pub struct ReaderPod<'a> {
    cluster: &'a Cluster,
    dataset: &'a Value,
    node: &'a str,
    pod: String,
}

impl<'a> ReaderPod<'a> {
    /// The pod ends by itself after `longest`, in case this program is killed. Of `node`, only the name need be known.
    pub async fn create(
        cluster: &'a Cluster,
        dataset: &'a Value,
        node: &'a Value,
        longest: Duration,
    ) -> Result<Self, String> {
        let namespace = namespace(dataset);
        let set = format!("{}-{FUSE}", name(dataset));
        let sets = api::<DaemonSet>(cluster, namespace);
        let set = cluster
            .request(format!("read DaemonSet {set}"), sets.get(&set))
            .await
            .map_err(|detail| detail.to_string())?;
        let fuse = json!(set)["spec"]["template"]["spec"].take();
        if node["status"].is_object() {
            require_fit(node, &fuse)?;
        }
        let pod = serde_json::from_value(manifest(dataset, name(node), &fuse, longest));
        let pod: DynamicObject = pod.map_err(|error| error.to_string())?;
        let pods = api::<Pod>(cluster, namespace);
        let created =
            cluster.request("create a pod to start the FUSE pod", pods.create(&PostParams::default(), &pod)).await;
        Ok(Self { cluster, dataset, node: name(node), pod: created.map_err(|detail| detail.to_string())?.name_any() })
    }

    /// Returns the node's FUSE pod once it serves.
    pub async fn fuse_pod(&self) -> Result<Value, String> {
        let labels = format!("{}=forebay,app.kubernetes.io/instance={}", label::MANAGED_BY, name(self.dataset));
        let params = ListParams::default().labels(&labels).fields(&format!("spec.nodeName={}", self.node));
        loop {
            let pods = list(self.cluster, &kind::<Pod>(), Some(namespace(self.dataset)), &params).await;
            let mut pods = pods.map_err(|detail| detail.to_string())?.into_iter();
            if let Some(pod) = pods.find(|pod| runs_native(pod) && !is_stopping(pod)) {
                if is_ready(&pod) {
                    return Ok(pod);
                }
                if let Some(failure) = pod_failure(&pod, &[]) {
                    return Err(plain(&failure));
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    pub async fn delete(self) {
        let pods = api::<Pod>(self.cluster, namespace(self.dataset));
        let action = format!("delete pod {}", self.pod);
        match self.cluster.request(action, pods.delete(&self.pod, &DeleteParams::default())).await {
            Err(failure) if !failure.is_not_found() => note(format_args!("warning: {failure}")),
            _ => {}
        }
    }
}

/// Fails at once if no FUSE pod can run on the node.
fn require_fit(node: &Value, fuse: &Value) -> Result<(), String> {
    if !is_ready(node) {
        return Err("the node is not ready".into());
    }
    let selector = fuse["nodeSelector"].as_object().into_iter().flatten();
    let mut own = selector.filter(|(key, _)| !key.starts_with("fluid.io/f-"));
    match own.find(|(key, value)| node["metadata"]["labels"][key.as_str()] != **value) {
        Some((key, value)) => {
            Err(format!("no FUSE pod can run there, as the runtime asks for the label {key}: {value}"))
        }
        None => Ok(()),
    }
}

/// It runs the FUSE pod's image, which the node has.
fn manifest(dataset: &Value, node: &str, fuse: &Value, longest: Duration) -> Value {
    let name = name(dataset);
    let engine = &fuse["containers"][0];
    let owner = json!({"apiVersion": dataset["apiVersion"], "kind": "Dataset", "name": name, "uid": dataset["metadata"]["uid"]});
    let resources = json!({"cpu": "100m", "memory": "64Mi"});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": format!("{name}-evict-"),
            "ownerReferences": [owner],
            "annotations": {"sidecar.istio.io/inject": "false"},
        },
        "spec": {
            "nodeName": node,
            "tolerations": [{"operator": "Exists"}],
            "activeDeadlineSeconds": longest.as_secs().max(1),
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "imagePullSecrets": fuse["imagePullSecrets"],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name, "readOnly": true}}],
            "containers": [{
                "name": "hold",
                "image": engine["image"],
                "imagePullPolicy": engine["imagePullPolicy"],
                "command": ["forebay", "loader", "hold"],
                // A node that is full of other pods must still admit it.
                "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": resources},
                "volumeMounts": [{"name": "data", "mountPath": "/data", "readOnly": true, "mountPropagation": "HostToContainer"}],
                "securityContext": restricted(NOBODY, None),
            }],
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_where_no_fuse_pod_can_start_is_not_waited_for() {
        let fuse = json!({"nodeSelector": {"fluid.io/f-lab-pics": "true", "pool": "gpu"}});
        let node = |pool: &str, ready: &str| json!({"metadata": {"labels": {"pool": pool}}, "status": {"conditions": [{"type": "Ready", "status": ready}]}});
        assert_eq!(require_fit(&node("gpu", "True"), &fuse), Ok(()));
        assert_eq!(require_fit(&node("gpu", "Unknown"), &fuse), Err("the node is not ready".into()));
        assert!(require_fit(&node("cpu", "True"), &fuse).unwrap_err().ends_with(r#"the label pool: "gpu""#));
    }
}
