//! Plays the scheduler and the kubelets for Forebay's pods. No container runs.

use std::time::Duration;

use anyhow::Result;
use forebay_api::names::label;
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, from_value, json};
use tokio::task::JoinHandle;

use crate::client::runtime;

const RETRY: Duration = Duration::from_millis(300);

type Status = fn(&Value) -> Option<Value>;

/// While it lives, each pod is ready as soon as it exists, and gone as soon as it is deleted.
///
/// A StatefulSet's pod goes to the node `NAMESPACE-ORDINAL`. One that is not to restart succeeds. One that checks sources
/// is left to [`crate::StandInChecks`].
pub struct StandInNodes(JoinHandle<()>);

impl StandInNodes {
    pub fn start(client: &Client) -> Result<Self> {
        Self::start_with(client, |_| None)
    }

    /// `status` may give a scheduled pod another status than success.
    pub fn start_with(client: &Client, status: Status) -> Result<Self> {
        Ok(Self(runtime()?.spawn(run(client.clone(), status))))
    }

    /// Makes a ready node, whose kubelet is said to listen on loopback at `port`.
    pub async fn add_node(client: &Client, name: &str, labels: Value, port: u16) -> Result<()> {
        let status = json!({
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        });
        let nodes = Api::<Node>::all(client.clone());
        let node = json!({"metadata": {"name": name}, "status": status});
        nodes.create(&PostParams::default(), &from_value(node)?).await?;
        // The API server taints a new node as not ready.
        let mut patch = json!({"metadata": {"labels": labels}, "spec": {"taints": null}});
        patch["metadata"]["labels"]["kubernetes.io/os"] = "linux".into();
        nodes.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }
}

impl Drop for StandInNodes {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn run(client: Client, status: Status) {
    let ours = watcher::Config::default().labels("app.kubernetes.io/managed-by=forebay");
    let mut pods = std::pin::pin!(watcher(Api::<Pod>::all(client.clone()), ours).applied_objects());
    while let Some(pod) = pods.next().await {
        let Ok(pod) = pod else {
            tokio::time::sleep(RETRY).await;
            continue;
        };
        // A refusal means that the pod has changed, and another event is on its way.
        while is_unanswered(advance(&client, &pod, status).await) {
            tokio::time::sleep(RETRY).await;
        }
    }
}

fn is_unanswered(outcome: kube::Result<()>) -> bool {
    outcome.is_err_and(|error| !matches!(error, kube::Error::Api(status) if status.code < 429))
}

async fn advance(client: &Client, pod: &Pod, own_status: Status) -> kube::Result<()> {
    let name = pod.name_any();
    let namespace = pod.namespace().unwrap_or_default();
    let json = json!(pod);
    let api = Api::<Pod>::namespaced(client.clone(), &namespace);
    let spec = &json["spec"];
    if pod.metadata.deletion_timestamp.is_some() {
        let only_this = Preconditions { uid: pod.uid(), resource_version: None };
        api.delete(&name, &DeleteParams::default().grace_period(0).preconditions(only_this)).await?;
    } else if spec["nodeName"].is_null() {
        let terms = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let node = match terms["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str() {
            Some(of_daemon_set) => of_daemon_set.into(),
            None => format!("{namespace}-{}", name.rsplit('-').next().unwrap_or_default()),
        };
        let binding = json!({
            "apiVersion": "v1", "kind": "Binding", "metadata": {"name": name, "uid": pod.uid()}, "target": {"name": node},
        });
        api.create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding).await?;
    } else if json["status"]["phase"] == "Pending" && json["metadata"]["labels"][label::COMPONENT] != "check" {
        let phase = if spec["restartPolicy"] == "Always" { "Running" } else { "Succeeded" };
        let state = json!({"running": {"startedAt": pod.creation_timestamp()}});
        let run = |container: &Value| json!({"name": container["name"], "image": container["image"], "ready": true, "state": state});
        let containers: Value = spec["containers"].as_array().into_iter().flatten().map(run).collect();
        let ready = json!([{"type": "Ready", "status": "True"}]);
        let success = json!({"phase": phase, "conditions": ready, "containerStatuses": containers});
        let status = own_status(&json).unwrap_or(success);
        let patch = json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status});
        api.patch_status(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}
