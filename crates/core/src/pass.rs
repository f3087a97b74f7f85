//! One pass over one object: what it may read, and when it runs again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kube::api::{ApiResource, ObjectMeta};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::background::Job;
use crate::objects::Settled;
use crate::watch::{Cluster, ObjectId, Stored};
use crate::{Error, Result};

/// Reads objects that a runtime refers to. When one appears, changes or goes, the runtime gets another pass.
#[cfg_attr(any(test, feature = "mocks"), mockall::automock)]
#[async_trait]
pub trait Reader: Send + Sync {
    /// The object as JSON. `namespace` is empty for a cluster-scoped one. A Secret has its keys, with empty values.
    async fn json(&self, resource: &ApiResource, namespace: &str, name: &str) -> Result<Option<Value>>;
}

impl dyn Reader + '_ {
    /// [`Reader::json`], parsed.
    pub async fn get<K>(&self, namespace: &str, name: &str) -> Result<Option<K>>
    where
        K: kube::Resource<DynamicType = ()> + DeserializeOwned,
    {
        let resource = ApiResource::erase::<K>(&());
        let parsed = self.json(&resource, namespace, name).await?.map(serde_path_to_error::deserialize);
        let id = ObjectId::new(&resource.kind, namespace, name);
        parsed.transpose().map_err(|error| Error::invalid(id, error.path(), error.inner()))
    }
}

/// What one pass leaves for the next. Losing it costs only requests.
#[derive(Default)]
pub(crate) struct Scratch {
    pub settled: Settled,
    pub jobs: HashMap<&'static str, Job>,
    /// The worker nodes and their labels, as last written.
    pub worker_labels: String,
    /// For each component, a hash of the files that its pods were last known to need.
    pub files: HashMap<&'static str, String>,
    pub complaints: crate::cache::complaints::Complaints,
}

impl Scratch {
    pub fn is_empty(&self) -> bool {
        self.settled.is_empty() && self.jobs.is_empty() && self.worker_labels.is_empty() && self.files.is_empty()
    }
}

/// An engine's handle on the cluster, for one pass over one runtime.
pub struct Pass {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) id: ObjectId,
    /// The owner reference of the runtime's objects.
    pub(crate) reference: OwnerReference,
    /// The reason for which the last pass waited.
    pub(crate) awaited: Option<&'static str>,
    /// The same, once the wait has lasted long enough to say so.
    pub(crate) overdue: Option<&'static str>,
    pub(crate) scratch: Mutex<Scratch>,
    pub(crate) followed: Mutex<HashSet<ObjectId>>,
    /// The objects that it has read and that may be stale, with their versions.
    pub(crate) doubts: Mutex<HashMap<ObjectId, u64>>,
    pub(crate) again_after: Mutex<Option<Duration>>,
}

impl Pass {
    /// A pass over the object `id`, and that object. Nothing if it is gone.
    pub(crate) fn begin(cluster: &Arc<Cluster>, id: &ObjectId) -> Option<(Self, Arc<Stored>)> {
        let reference = OwnerReference {
            api_version: cluster.kinds.get(&id.kind)?.watch.resource.api_version.clone(),
            kind: id.kind.clone(),
            name: id.name.clone(),
            uid: String::new(),
            controller: Some(true),
            block_owner_deletion: Some(false),
        };
        let (scratch, followed, doubts, again_after) = Default::default();
        let (cluster, awaited, overdue) = (cluster.clone(), None, None);
        let mut pass =
            Self { cluster, id: id.clone(), reference, awaited, overdue, scratch, followed, doubts, again_after };
        let stored = pass.recall(id)?;
        pass.reference.uid = stored.metadata.uid.clone().unwrap_or_default();
        Some((pass, stored))
    }

    /// For calls that the reconciler does not make.
    pub fn client(&self) -> &kube::Client {
        &self.cluster.client
    }

    /// The objects of a watched kind that were made for this runtime, with no request. Pods have no spec but their node.
    pub fn owned<K: kube::Resource<DynamicType = ()> + DeserializeOwned>(&self) -> Result<Vec<K>> {
        self.owned_of(&K::kind(&())).iter().map(|it| it.parse()).collect()
    }

    /// Asks for another pass, for a change that no watch will bring. The earliest request counts.
    pub fn run_again_after(&self, delay: Duration) {
        let mut again = self.again_after.lock();
        *again = Some(again.map_or(delay, |earlier| earlier.min(delay)));
    }

    /// Edits the runtime's own labels, annotations, finalizers or owners at once.
    pub async fn edit_own_metadata(&self, edit: impl FnOnce(&mut ObjectMeta) + Send) -> Result<()> {
        let seen = self.cluster.get(&self.id).ok_or(Error::Conflict)?;
        let mut metadata = seen.metadata.clone();
        edit(&mut metadata);
        let edited = self.edit_metadata(&seen, &metadata).await?;
        // The rest of this pass would work from the old version.
        if edited.version == seen.version { Ok(()) } else { Err(Error::Conflict) }
    }

    /// Whether `span` has gone by since `start`. If not, there will be a pass when it has.
    pub(crate) fn has_passed(&self, start: &Time, span: Duration) -> bool {
        let elapsed = jiff::Timestamp::now().duration_since(start.0);
        let left = jiff::SignedDuration::try_from(span).unwrap_or(jiff::SignedDuration::MAX).saturating_sub(elapsed);
        if left.is_positive() {
            self.run_again_after(left.unsigned_abs());
        }
        !left.is_positive()
    }

    pub(crate) fn owned_of(&self, kind: &str) -> Vec<Arc<Stored>> {
        let kind = self.cluster.kinds.get(kind);
        kind.map(|it| it.store.lock().owned_by(&self.id)).unwrap_or_default()
    }

    /// Follows an object of a kind that is kept in memory, and returns it.
    pub(crate) fn follow(&self, id: &ObjectId) -> Option<Arc<Stored>> {
        self.followed.lock().insert(id.clone());
        self.cluster.follows.add(&self.id, id);
        self.recall(id)
    }

    /// Follows an object that was read before it was followed. A change in between is caught by one more pass.
    pub(crate) fn follow_late(&self, resource: &ApiResource, id: &ObjectId) {
        self.followed.lock().insert(id.clone());
        let (_, is_new) = self.cluster.follows.add(&self.id, id);
        self.cluster.follows.tail(self.client(), resource);
        if is_new {
            self.cluster.queue.wake(&self.id);
        }
    }

    /// Asks the server.
    pub(crate) async fn read(&self, resource: &ApiResource, id: &ObjectId) -> Result<Option<Arc<Stored>>> {
        let object = self.cluster.api(resource, &id.namespace).get_opt(&id.name).await;
        let object = object.map_err(|error| Error::from_api(format!("reading {id}"), &error))?;
        Ok(object.map(|it| Arc::new(Stored::new(&id.kind, it))))
    }
}

#[async_trait]
impl Reader for Pass {
    async fn json(&self, resource: &ApiResource, namespace: &str, name: &str) -> Result<Option<Value>> {
        let id = ObjectId::new(&resource.kind, namespace, name);
        let mut object = self.follow(&id);
        if self.cluster.kinds.get(&id.kind).is_none_or(|kind| kind.watch.only_ours) {
            let (last_read, _) = self.cluster.follows.add(&self.id, &id);
            self.cluster.follows.tail(self.client(), resource);
            object = last_read.get_or_try_init(|| self.read(resource, &id)).await?.clone();
        }
        object.map(|it| it.json()).transpose()
    }
}
