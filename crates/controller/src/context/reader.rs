//! Reads of the objects that a spec refers to, such as Secrets.

use async_trait::async_trait;
use kube::api::ApiResource;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::read::ReadContext;
use crate::error::{Error, Result};
use crate::object_id::ObjectId;
use crate::watch::parse_text;

/// Reads objects that a spec refers to. When one is created, changed or deleted, the spec's object is requeued.
#[cfg_attr(feature = "mocks", mockall::automock)]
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
        let json = self.json(&ApiResource::erase::<K>(&()), namespace, name).await?;
        let parsed = json.map(|json| parse_text(&json.to_string())).transpose();
        parsed.map_err(|(field, problem)| Error::invalid(ObjectId::of::<K>(namespace, name), field, problem))
    }
}

#[async_trait]
impl Reader for ReadContext {
    async fn json(&self, resource: &ApiResource, namespace: &str, name: &str) -> Result<Option<Value>> {
        let id = ObjectId::new(resource.into(), namespace, name);
        let mut object = self.track(&id);
        if self.cluster.informers.get(&id.kind).is_none_or(|informer| informer.watch.is_owned_only) {
            let (last_read, _) = self.cluster.dependencies.add(&self.id, &id);
            self.cluster.dependencies.ensure_watch(&self.cluster.client, resource);
            object = last_read.get_or_try_init(|| self.get_live(resource, &id)).await?.clone();
        }
        object.map(|object| object.json()).transpose()
    }
}
