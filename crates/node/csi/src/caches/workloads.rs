//! API reads about the pods that fill this node's caches, behind a trait that tests can mock.

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use forebay_api::{Dataset, names::label};
use futures::StreamExt;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, StatefulSet},
    core::v1::{Pod, PodTemplateSpec},
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams, ObjectMeta, PartialObjectMeta},
    runtime::{WatchStreamExt, reflector::store::Writer, watcher},
};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tonic::Status;
use tracing::warn;

use crate::cluster::api_call;

/// The workload whose pod fills a cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Owner {
    DaemonSet(String),
    StatefulSet(String),
}

impl Owner {
    pub fn of(pod: &Pod) -> Option<Self> {
        pod.metadata.owner_references.iter().flatten().find_map(|owner| match owner.kind.as_str() {
            "DaemonSet" => Some(Self::DaemonSet(owner.name.clone())),
            "StatefulSet" => Some(Self::StatefulSet(owner.name.clone())),
            _ => None,
        })
    }
}

#[cfg_attr(test, mockall::automock)]
#[async_trait]
pub trait Workloads: Send + Sync {
    /// The runtimes' pods on this node, read live.
    async fn pods(&self) -> Result<Vec<Pod>, Status>;

    /// The pod that the owner may yet start here. None if it is gone, or has all the pods that it wants.
    async fn next_pod(&self, namespace: &str, owner: &Owner) -> Result<Option<PodTemplateSpec>, Status>;

    /// The metadata of the runtime's FUSE pods on all nodes.
    async fn fuse_pods(&self, namespace: &str, runtime: &str) -> Result<Vec<ObjectMeta>, Status>;

    /// Whether the Dataset's access modes allow writes. None if the Dataset is gone.
    async fn is_writable(&self, namespace: &str, name: &str) -> Result<Option<bool>, Status>;
}

pub struct KubeWorkloads {
    client: Client,
    labels: String,
    fields: String,
}

impl KubeWorkloads {
    pub fn new(client: Client, node: &str) -> Self {
        let labels = format!("fluid.io/managed-by=fluid,{} in (fuse,worker,master)", label::COMPONENT);
        Self { client, labels, fields: format!("spec.nodeName={node}") }
    }

    /// Sends the runtimes' pods on this node, at each change.
    pub async fn watch(&self, pods: watch::Sender<Vec<Pod>>) -> Infallible {
        let config = watcher::Config::default().labels(&self.labels).fields(&self.fields);
        // A typed watch has a deserializer of its own, for which all of a pod's types would be compiled again.
        let resource = ApiResource::erase::<Pod>(&());
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        let parse = |pod: &Arc<DynamicObject>| serde_json::from_str(&serde_json::to_string(&**pod).ok()?).ok();
        let writer = Writer::new(resource);
        let store = writer.as_reader();
        let mut events = watcher(api, config).default_backoff().reflect(writer).boxed();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
                Ok(_) => drop(pods.send_replace(store.state().iter().filter_map(parse).collect())),
                Err(error) => warn!(%error, "cannot watch the runtimes' pods on this node; retrying"),
            }
        }
        // A watcher's stream has no end.
        std::future::pending().await
    }
}

#[async_trait]
impl Workloads for KubeWorkloads {
    async fn pods(&self) -> Result<Vec<Pod>, Status> {
        let params = ListParams::default().labels(&self.labels).fields(&self.fields);
        Ok(api_call("list the runtimes' pods", Api::all(self.client.clone()).list(&params)).await?.items)
    }

    async fn next_pod(&self, namespace: &str, owner: &Owner) -> Result<Option<PodTemplateSpec>, Status> {
        let client = self.client.clone();
        Ok(match owner {
            Owner::DaemonSet(name) => {
                let set =
                    api_call("read a DaemonSet", Api::<DaemonSet>::namespaced(client, namespace).get_opt(name)).await?;
                set.and_then(|set| Some(set.spec?.template))
            }
            Owner::StatefulSet(name) => {
                let sets = Api::<StatefulSet>::namespaced(client, namespace);
                api_call("read a StatefulSet", sets.get_opt(name)).await?.and_then(|set| {
                    let ready = set.status.and_then(|status| status.ready_replicas).unwrap_or(0);
                    set.spec.filter(|spec| ready < spec.replicas.unwrap_or(1)).map(|spec| spec.template)
                })
            }
        })
    }

    async fn fuse_pods(&self, namespace: &str, runtime: &str) -> Result<Vec<ObjectMeta>, Status> {
        let params = ListParams::default().labels(&format!("{}=fuse,release={runtime}", label::COMPONENT));
        let pods = Api::<PartialObjectMeta<Pod>>::namespaced(self.client.clone(), namespace);
        Ok(api_call("list FUSE pods", pods.list(&params)).await?.into_iter().map(|pod| pod.metadata).collect())
    }

    async fn is_writable(&self, namespace: &str, name: &str) -> Result<Option<bool>, Status> {
        // Untyped, since another field may be invalid.
        let resource = ApiResource::erase::<Dataset>(&());
        let datasets = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &resource);
        Ok(api_call("read a Dataset", datasets.get_opt(name)).await?.map(|dataset| {
            let mut modes = dataset.data["spec"]["accessModes"].as_array().into_iter().flatten();
            modes.any(|mode| mode != "ReadOnlyMany")
        }))
    }
}
