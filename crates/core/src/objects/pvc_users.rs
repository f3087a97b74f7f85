//! Finds the pods that use a PVC. Users' pods are not cached, and no selector matches them, so it lists the namespace.
//!
//! A pod with FUSE sidecars counts as a user of the PVCs that they have replaced.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use forebay_api::names::{annotation, label};
use forebay_controller::{Error, ReadOnlyClient, Result};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ListMeta, ListParams};
use parking_lot::Mutex;
use serde::Deserialize;

const PAGE_SIZE: u32 = 250;

#[derive(Clone)]
pub(crate) struct PvcUser {
    pub name: String,
    pub has_finished: bool,
    pub stops_at: Option<Time>,
}

type ByPvc = HashMap<String, Vec<PvcUser>>;
/// The last list of a namespace, and when it began. It is dropped once nobody waits for it.
type Latest = tokio::sync::Mutex<Option<(Instant, ByPvc)>>;

/// Reconciles that ask about one namespace at the same time share a list.
#[derive(Default)]
pub(crate) struct PvcUsers(Mutex<HashMap<String, Weak<Latest>>>);

impl PvcUsers {
    /// From a list that began after this call, so no pod that exists by now is missed.
    pub async fn of(&self, client: &ReadOnlyClient, namespace: &str, pvc: &str) -> Result<Vec<PvcUser>> {
        let asked = Instant::now();
        let latest = self.latest(namespace);
        let mut latest = latest.lock().await;
        if latest.as_ref().is_none_or(|(began, _)| *began <= asked) {
            let began = Instant::now();
            let listed = list(client, namespace).await;
            let listed = listed.map_err(|error| Error::from_api(format!("listing the pods in {namespace}"), &error))?;
            *latest = Some((began, listed));
        }
        Ok(latest.as_ref().and_then(|(_, all)| all.get(pvc).cloned()).unwrap_or_default())
    }

    fn latest(&self, namespace: &str) -> Arc<Latest> {
        let mut all = self.0.lock();
        all.retain(|_, latest| latest.strong_count() > 0);
        let latest = all.get(namespace).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(namespace.into(), Arc::downgrade(&latest));
        latest
    }
}

async fn list(client: &ReadOnlyClient, namespace: &str) -> kube::Result<ByPvc> {
    let mut found = ByPvc::new();
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let page = client.list::<Pod, Page>(namespace, &params).await?;
        for PartialPod { metadata, spec, status } in page.items.unwrap_or_default() {
            let has_finished = matches!(status.phase.as_str(), "Succeeded" | "Failed");
            let pod = PvcUser { name: metadata.name, has_finished, stops_at: metadata.deletion_timestamp };
            let has_sidecars = metadata.labels.get(label::SIDECARS_INJECTED).is_some_and(|value| value == "true");
            let replaced = metadata.annotations.get(annotation::DATASETS_IN_USE).filter(|_| has_sidecars);
            let replaced = replaced.into_iter().flat_map(|names| names.split(',')).map(String::from);
            let named = spec.volumes.into_iter().filter_map(|volume| Some(volume.persistent_volume_claim?.claim_name));
            for pvc in named.chain(replaced) {
                let pods = found.entry(pvc).or_default();
                if pods.last().is_none_or(|last| last.name != pod.name) {
                    pods.push(pod.clone());
                }
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(found);
        }
    }
}

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Option<Vec<PartialPod>>,
}

/// The fields that are read of a pod. The parser skips the rest without building it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct PartialPod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    labels: HashMap<String, String>,
    annotations: HashMap<String, String>,
    deletion_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    volumes: Vec<Volume>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<PvcSource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PvcSource {
    claim_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use kube::Client;
    use kube::client::Body;
    use serde_json::json;

    use super::*;

    /// Its only pod is named after the number of the list.
    fn server() -> ReadOnlyClient {
        let lists = Arc::new(AtomicUsize::new(0));
        let service = tower::service_fn(move |_: http::Request<Body>| {
            let name = format!("list-{}", lists.fetch_add(1, Ordering::Relaxed));
            async move {
                tokio::time::sleep(Duration::from_millis(5)).await;
                let pvc = json!({"persistentVolumeClaim": {"claimName": "pics"}});
                let pod = json!({"metadata": {"name": name}, "spec": {"volumes": [pvc, {"emptyDir": {}}, pvc]}});
                let page = json!({"metadata": {}, "items": [pod]}).to_string();
                Ok::<_, kube::Error>(http::Response::new(Body::from(page.into_bytes())))
            }
        });
        Client::new(service, "").into()
    }

    #[tokio::test]
    async fn concurrent_callers_share_the_next_list_and_never_get_an_earlier_one() {
        let users = PvcUsers::default();
        let client = server();
        let ask = async |pvc| {
            let pods = users.of(&client, "lab", pvc).await.unwrap();
            pods.into_iter().map(|pod| pod.name).collect::<Vec<_>>().join(" ")
        };
        let answers = futures::future::join_all(["pics", "pics", "other", "pics"].map(&ask)).await;
        assert_eq!(answers, ["list-0", "list-1", "", "list-1"]);
        assert_eq!(ask("pics").await, "list-2");
    }
}
