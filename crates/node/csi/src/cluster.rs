//! The plugin's Kubernetes API calls, behind a trait that tests can mock.
//!
//! Every read goes to the API server. The watches are only triggers, so no decision depends on a stale cache.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use async_trait::async_trait;
use forebay_api::{
    Dataset,
    grant::READ_LABEL,
    names::{CSI_DRIVER, label},
};
use futures::{StreamExt, future::ready, stream};
use k8s_openapi::{
    api::{
        apps::v1::DaemonSet,
        core::v1::{Event, EventSource, Node, ObjectReference, PersistentVolume, Pod},
    },
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, ObjectMeta, PartialObjectMeta, Patch, PatchParams, PostParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use tokio::sync::watch;
use tonic::Status;
use tracing::warn;

use crate::{
    events::{EventMessage, PodRef},
    volume::Fuse,
};

/// The client has no read timeout of its own.
const API_TIMEOUT: Duration = Duration::from_secs(10);

/// The label of a FUSE pod that holds its runtime's name.
const RELEASE: &str = "release";

pub type Labels = BTreeMap<String, String>;

#[cfg_attr(test, mockall::automock)]
#[async_trait]
pub trait Cluster: Send + Sync {
    /// Signals each change of this Node's labels or of a FUSE pod on it, from now on.
    fn changes(&self) -> watch::Receiver<()>;

    /// Signals each change of a PersistentVolume that has a grant, from now on.
    fn grant_changes(&self) -> watch::Receiver<()>;

    async fn node_labels(&self) -> Result<Labels, Status>;

    /// Sets the FUSE label and the visited label in one patch.
    async fn add_labels(&self, fuse: &Fuse) -> Result<(), Status>;

    async fn remove_fuse_label(&self, fuse: &Fuse) -> Result<(), Status>;

    async fn persistent_volume(&self, name: &str) -> Result<Option<PersistentVolume>, Status>;

    /// The runtime's FUSE pods on this node.
    async fn fuse_pods(&self, fuse: &Fuse) -> Result<Vec<Pod>, Status>;

    /// The runtime's FUSE pods that are on no node yet.
    async fn unscheduled_fuse_pods(&self, fuse: &Fuse) -> Result<Vec<Pod>, Status>;

    async fn daemon_set(&self, fuse: &Fuse) -> Result<Option<DaemonSet>, Status>;

    async fn named_daemon_set(&self, namespace: &str, name: &str) -> Result<Option<DaemonSet>, Status>;

    /// The namespaces and names of the runtimes whose FUSE pod on this node is marked as outdated.
    async fn outdated_runtimes(&self) -> Result<Vec<(String, String)>, Status>;

    async fn pod(&self, pod_ref: &PodRef) -> Result<Option<Pod>, Status>;

    /// Whether the pod is deleted or terminating.
    async fn is_pod_gone(&self, pod_ref: &PodRef) -> Result<bool, Status>;

    async fn create_event(&self, pod_ref: &PodRef, event: &EventMessage) -> Result<(), Status>;

    async fn create_dataset_event(&self, fuse: &Fuse, event: &EventMessage) -> Result<(), Status>;
}

pub struct KubeCluster {
    client: Client,
    node: String,
    changed: watch::Sender<()>,
    grant_changed: watch::Sender<()>,
}

impl KubeCluster {
    pub fn new(client: Client, node: &str) -> Self {
        Self { client, node: node.to_owned(), changed: watch::Sender::new(()), grant_changed: watch::Sender::new(()) }
    }

    /// Feeds [`Cluster::changes`].
    pub async fn watch(&self) -> Infallible {
        let own_node = watcher::Config::default().fields(&format!("metadata.name={}", self.node));
        let mut last_labels = None;
        let labels = watcher(self.nodes(), own_node).default_backoff().applied_objects();
        let labels = labels.filter_map(move |node| {
            ready(match node.map(|node| node.metadata.labels) {
                Ok(labels) if labels == last_labels => None,
                labels => Some(labels.map(|labels| last_labels = labels)),
            })
        });

        let fuse_pods = watcher::Config::default()
            .labels(&format!("{}=fuse", label::COMPONENT))
            .fields(&format!("spec.nodeName={}", self.node));
        let pods = watcher(Api::<PartialObjectMeta<Pod>>::all(self.client.clone()), fuse_pods);
        let pods = pods.default_backoff().map(|event| event.map(drop));

        let mut changes = stream::select(labels.boxed(), pods.boxed());
        while let Some(change) = changes.next().await {
            match change {
                Ok(()) => self.changed.send_replace(()),
                Err(error) => warn!(%error, "cannot watch this Node and its FUSE pods; retrying"),
            }
        }
        // A watcher's stream has no end.
        std::future::pending().await
    }

    /// Feeds [`Cluster::grant_changes`].
    pub async fn watch_grants(&self) -> Infallible {
        let volumes = Api::<PartialObjectMeta<PersistentVolume>>::all(self.client.clone());
        let mut changes = watcher(volumes, watcher::Config::default().labels(READ_LABEL)).default_backoff().boxed();
        while let Some(change) = changes.next().await {
            match change {
                Ok(_) => self.grant_changed.send_replace(()),
                Err(error) => warn!(%error, "cannot watch the grants of PersistentVolumes; retrying"),
            }
        }
        std::future::pending().await
    }

    fn nodes(&self) -> Api<PartialObjectMeta<Node>> {
        Api::all(self.client.clone())
    }

    async fn patch_labels(&self, labels: serde_json::Value) -> Result<(), Status> {
        let patch = Patch::Merge(json!({"metadata": {"labels": labels}}));
        let nodes = self.nodes();
        let params = PatchParams::default();
        let action = format!("label Node {}", self.node);
        api_call(&action, nodes.patch(&self.node, &params, &patch)).await.map(drop)
    }

    async fn fuse_pods_on(&self, fuse: &Fuse, node: &str) -> Result<Vec<Pod>, Status> {
        let params = ListParams::default()
            .labels(&format!("{}=fuse,{RELEASE}={}", label::COMPONENT, fuse.runtime))
            .fields(&format!("spec.nodeName={node}"));
        let pods = Api::namespaced(self.client.clone(), &fuse.namespace);
        Ok(api_call("list FUSE pods", pods.list(&params)).await?.items)
    }

    async fn emit_event(&self, object: ObjectReference, event: &EventMessage) -> Result<(), Status> {
        let events = Api::namespaced(self.client.clone(), object.namespace.as_deref().unwrap_or_default());
        let now = Some(Time(Timestamp::now()));
        let event = Event {
            metadata: ObjectMeta {
                generate_name: object.name.as_ref().map(|name| format!("{name}-")),
                ..Default::default()
            },
            involved_object: object,
            type_: Some(event.reason.event_type().into()),
            reason: Some(event.reason.name().into()),
            message: Some(event.message.clone()),
            source: Some(EventSource { component: Some(CSI_DRIVER.into()), host: Some(self.node.clone()) }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..Default::default()
        };
        api_call("create an event", events.create(&PostParams::default(), &event)).await.map(drop)
    }
}

#[async_trait]
impl Cluster for KubeCluster {
    fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    fn grant_changes(&self) -> watch::Receiver<()> {
        self.grant_changed.subscribe()
    }

    async fn node_labels(&self) -> Result<Labels, Status> {
        let action = format!("read Node {}", self.node);
        let node = api_call(&action, self.nodes().get(&self.node)).await?;
        Ok(node.metadata.labels.unwrap_or_default())
    }

    async fn add_labels(&self, fuse: &Fuse) -> Result<(), Status> {
        self.patch_labels(json!({&fuse.label: "true", fuse.visited_label(): "true"})).await
    }

    async fn remove_fuse_label(&self, fuse: &Fuse) -> Result<(), Status> {
        self.patch_labels(json!({&fuse.label: null})).await
    }

    async fn persistent_volume(&self, name: &str) -> Result<Option<PersistentVolume>, Status> {
        let action = format!("read PersistentVolume {name}");
        api_call(&action, Api::all(self.client.clone()).get_opt(name)).await
    }

    async fn fuse_pods(&self, fuse: &Fuse) -> Result<Vec<Pod>, Status> {
        self.fuse_pods_on(fuse, &self.node).await
    }

    async fn unscheduled_fuse_pods(&self, fuse: &Fuse) -> Result<Vec<Pod>, Status> {
        self.fuse_pods_on(fuse, "").await
    }

    async fn daemon_set(&self, fuse: &Fuse) -> Result<Option<DaemonSet>, Status> {
        let params = ListParams::default().labels(&format!("{}=fuse", label::COMPONENT));
        let sets = Api::<DaemonSet>::namespaced(self.client.clone(), &fuse.namespace);
        let sets = api_call("list FUSE DaemonSets", sets.list(&params)).await?;
        Ok(sets.into_iter().find(|set| node_selector(set).is_some_and(|selector| selector.contains_key(&fuse.label))))
    }

    async fn named_daemon_set(&self, namespace: &str, name: &str) -> Result<Option<DaemonSet>, Status> {
        api_call("read the FUSE DaemonSet", Api::namespaced(self.client.clone(), namespace).get_opt(name)).await
    }

    async fn outdated_runtimes(&self) -> Result<Vec<(String, String)>, Status> {
        let params = ListParams::default()
            .labels(&format!("{}=fuse,{}", label::COMPONENT, label::OUTDATED))
            .fields(&format!("spec.nodeName={}", self.node));
        let pods = Api::<PartialObjectMeta<Pod>>::all(self.client.clone());
        let pods = api_call("list outdated FUSE pods", pods.list(&params)).await?;
        Ok(pods.iter().filter_map(|pod| Some((pod.namespace()?, pod.labels().get(RELEASE)?.clone()))).collect())
    }

    async fn pod(&self, pod_ref: &PodRef) -> Result<Option<Pod>, Status> {
        api_call("read the pod", Api::namespaced(self.client.clone(), &pod_ref.namespace).get_opt(&pod_ref.name)).await
    }

    async fn is_pod_gone(&self, pod_ref: &PodRef) -> Result<bool, Status> {
        let pods = Api::<PartialObjectMeta<Pod>>::namespaced(self.client.clone(), &pod_ref.namespace);
        let pod = api_call("read the waiting pod", pods.get_opt(&pod_ref.name)).await?;
        Ok(pod.is_none_or(|pod| pod.uid().as_ref() != Some(&pod_ref.uid) || pod.metadata.deletion_timestamp.is_some()))
    }

    async fn create_event(&self, pod_ref: &PodRef, event: &EventMessage) -> Result<(), Status> {
        let pod = ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Pod".into()),
            namespace: Some(pod_ref.namespace.clone()),
            name: Some(pod_ref.name.clone()),
            uid: Some(pod_ref.uid.clone()),
            ..Default::default()
        };
        self.emit_event(pod, event).await
    }

    async fn create_dataset_event(&self, fuse: &Fuse, event: &EventMessage) -> Result<(), Status> {
        // `kubectl describe` finds events by the UID.
        let datasets = Api::<PartialObjectMeta<Dataset>>::namespaced(self.client.clone(), &fuse.namespace);
        let dataset = api_call("read the Dataset", datasets.get(&fuse.runtime)).await?;
        self.emit_event(dataset.object_ref(&()), event).await
    }
}

pub fn node_selector(set: &DaemonSet) -> Option<&Labels> {
    set.spec.as_ref()?.template.spec.as_ref()?.node_selector.as_ref()
}

pub async fn api_call<T>(action: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T, Status> {
    let cause = match tokio::time::timeout(API_TIMEOUT, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(rejection))) => rejection.message,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the API server does not answer".to_owned(),
    };
    Err(Status::unavailable(format!("cannot {action}: {cause}")))
}
