//! Finds the pods that name a claim. Others' pods are not kept in memory, and no selector picks these, so it lists all.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ListMeta, ListParams};
use kube::core::Request;
use kube::{Client, Resource};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::{Error, Result};

const PAGE_SIZE: u32 = 250;

#[derive(Clone)]
pub(crate) struct Claimant {
    pub name: String,
    pub has_finished: bool,
    pub stops_at: Option<Time>,
}

type ByClaim = HashMap<String, Vec<Claimant>>;
/// The last list of a namespace, and when it began. It is dropped once nobody waits for it.
type Latest = tokio::sync::Mutex<Option<(Instant, ByClaim)>>;

/// Passes that ask about one namespace at the same time share a list.
#[derive(Default)]
pub(crate) struct Claimants(Mutex<HashMap<String, Weak<Latest>>>);

impl Claimants {
    /// From a list that began after this call, so no pod that exists by now is missed.
    pub async fn of(&self, client: &Client, namespace: &str, claim: &str) -> Result<Vec<Claimant>> {
        let (asked, latest) = (Instant::now(), self.latest(namespace));
        let mut latest = latest.lock().await;
        if latest.as_ref().is_none_or(|(began, _)| *began <= asked) {
            let began = Instant::now();
            let listed = list(client, namespace).await;
            let listed = listed.map_err(|error| Error::from_api(format!("listing the pods in {namespace}"), &error))?;
            *latest = Some((began, listed));
        }
        Ok(latest.as_ref().and_then(|(_, all)| all.get(claim).cloned()).unwrap_or_default())
    }

    fn latest(&self, namespace: &str) -> Arc<Latest> {
        let mut all = self.0.lock();
        all.retain(|_, it| it.strong_count() > 0);
        let latest = all.get(namespace).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(namespace.into(), Arc::downgrade(&latest));
        latest
    }
}

async fn list(client: &Client, namespace: &str) -> kube::Result<ByClaim> {
    let pods = Request::new(Pod::url_path(&(), Some(namespace)));
    let (mut found, mut params) = (ByClaim::new(), ListParams::default().limit(PAGE_SIZE));
    loop {
        let page: Page = client.request(pods.list(&params).map_err(kube::Error::BuildRequest)?).await?;
        for Brief { metadata, spec, status } in page.items.unwrap_or_default() {
            let has_finished = matches!(status.phase.as_str(), "Succeeded" | "Failed");
            let pod = Claimant { name: metadata.name, has_finished, stops_at: metadata.deletion_timestamp };
            for claim in spec.volumes.into_iter().filter_map(|it| it.persistent_volume_claim) {
                let pods = found.entry(claim.claim_name).or_default();
                if pods.last().is_none_or(|it| it.name != pod.name) {
                    pods.push(pod.clone());
                }
            }
        }
        params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
        if params.continue_token.is_none() {
            return Ok(found);
        }
    }
}

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Option<Vec<Brief>>,
}

/// The little that is read of a pod. The parser skips the rest without building it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Brief {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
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
    persistent_volume_claim: Option<Claim>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Claim {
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

    use kube::client::Body;
    use serde_json::json;

    use super::*;

    /// Its only pod is named after the number of the list.
    fn server() -> Client {
        let lists = Arc::new(AtomicUsize::new(0));
        let service = tower::service_fn(move |_: http::Request<Body>| {
            let name = format!("list-{}", lists.fetch_add(1, Ordering::Relaxed));
            async move {
                tokio::time::sleep(Duration::from_millis(5)).await;
                let claim = json!({"persistentVolumeClaim": {"claimName": "pics"}});
                let pod = json!({"metadata": {"name": name}, "spec": {"volumes": [claim, {"emptyDir": {}}, claim]}});
                let page = json!({"metadata": {}, "items": [pod]}).to_string();
                Ok::<_, kube::Error>(http::Response::new(Body::from(page.into_bytes())))
            }
        });
        Client::new(service, "")
    }

    #[tokio::test]
    async fn those_who_wait_share_the_next_list_and_never_take_an_earlier_one() {
        let (claimants, client) = (Claimants::default(), server());
        let ask = async |claim| {
            let pods = claimants.of(&client, "lab", claim).await.unwrap();
            pods.into_iter().map(|it| it.name).collect::<Vec<_>>().join(" ")
        };
        let answers = futures::future::join_all(["pics", "pics", "other", "pics"].map(&ask)).await;
        assert_eq!(answers, ["list-0", "list-1", "", "list-1"]);
        assert_eq!(ask("pics").await, "list-2");
    }
}
