//! Finds namespaces whose Pod Security level refuses FUSE pods, before a first reader waits for one.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::api::{DynamicObject, ObjectMeta, PostParams, TypeMeta};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::cluster::connection::Cluster;
use crate::cluster::json::{items, namespace, source_of, text};
use crate::cluster::list::{CONCURRENCY, api};
use crate::diagnosis::advice::allow_privileged;
use crate::diagnosis::finding::{Finding, State};
use crate::snapshot::datasets::Snapshot;

const REASON: &str = "PodSecurity";
const LABEL: &str = "pod-security.kubernetes.io/enforce";

/// A Dataset that refers to another has no pods of its own.
pub async fn check(cluster: &Cluster, snapshot: &Snapshot) -> Vec<Finding> {
    let served = snapshot.datasets.iter().filter(|dataset| source_of(dataset).is_none());
    let runtimes = served.filter_map(|dataset| snapshot.runtime_of(dataset)).map(|(_, runtime)| runtime);
    let privileged = runtimes.filter(|runtime| !snapshot.is_native(runtime) || reaches_node(runtime));
    let namespaces: BTreeSet<&str> = privileged.map(namespace).collect();
    let findings = stream::iter(namespaces).map(|namespace| diagnose(cluster, namespace)).buffered(CONCURRENCY);
    findings.collect::<Vec<_>>().await.into_iter().flatten().collect()
}

/// Whether a runtime of the native engine has an option that Pod Security's `baseline` level refuses.
fn reaches_node(runtime: &Value) -> bool {
    let spec = &runtime["spec"];
    let is_on_host_network = match text(&spec["fuse"]["networkMode"]) {
        "" => spec["profileName"] == "rclone" && text(&spec["serviceAccountName"]).is_empty(),
        mode => mode == "HostNetwork",
    };
    let is_mounted =
        |volume: &&Value| items(&spec["fuse"]["volumeMounts"]).any(|mount| mount["name"] == volume["name"]);
    let needs_root = |volume: &Value| {
        ["secret", "configMap", "projected", "downwardAPI", "emptyDir"].iter().all(|kind| volume[kind].is_null())
    };
    is_on_host_network
        || text(&runtime["metadata"]["annotations"]["runtime.fluid.io/fuse.hostpid"]).eq_ignore_ascii_case("true")
        || items(&spec["volumes"]).filter(is_mounted).any(needs_root)
}

async fn diagnose(cluster: &Cluster, namespace: &str) -> Option<Finding> {
    let namespaces = Api::<Namespace>::all(cluster.client.clone());
    let read = cluster.request(format!("read namespace {namespace}"), namespaces.get(namespace)).await;
    let level = read.as_ref().ok().and_then(|object| object.labels().get(LABEL));
    if level.is_some_and(|level| level == "privileged") {
        return None;
    }
    let finding = |state| Finding::new(namespace, state, "Pod Security");
    let detail = match (refuses_privileged_pod(cluster, namespace).await, level, &read) {
        (Some(false), ..) | (None, None, Ok(_)) => return None,
        (None, _, Err(failure)) => return Some(finding(State::Unknown).cause(failure.to_string())),
        (_, Some(level), _) => format!("enforces the Pod Security level {level}"),
        (Some(true), None, _) => "is under a Pod Security level below privileged".to_owned(),
    };
    let cause = format!(
        "namespace {namespace} {detail}, which refuses the privileged FUSE pods that one of its runtimes has. The native engine needs none on the pod network"
    );
    Some(finding(State::Failed).reason(REASON).cause(cause).fix(allow_privileged(namespace)))
}

/// A dry run also shows the cluster's default level and its exemptions, as no label does. `None` if it was refused for
/// another cause, such as the user's rights.
async fn refuses_privileged_pod(cluster: &Cluster, namespace: &str) -> Option<bool> {
    let container = json!({"name": "fuse", "image": "forebay", "securityContext": {"privileged": true}});
    let pod = DynamicObject {
        types: Some(TypeMeta::resource::<Pod>()),
        metadata: ObjectMeta { generate_name: Some("forebay-doctor-".into()), ..ObjectMeta::default() },
        data: json!({"spec": {"containers": [container]}}),
    };
    let pods = api::<Pod>(cluster, namespace);
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    match cluster.request("try a privileged pod", pods.create(&dry_run, &pod)).await {
        Ok(_) => Some(false),
        // The API server's words: its refusal has no reason but Forbidden.
        Err(failure) => failure.to_string().contains("violates PodSecurity").then_some(true),
    }
}
