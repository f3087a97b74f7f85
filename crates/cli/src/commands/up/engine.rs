//! Which engine a pair gets.

use anyhow::Context;
use forebay_core::catalog::{Entry, Starter};
use futures::future::join_all;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::ownership::is_ours;
use crate::cluster::connection::{Cluster, RequestError};
use crate::cluster::pods::native_profile;
use crate::engines;

pub struct Engine {
    /// As `--engine` takes it.
    pub name: &'static str,
    pub kind: &'static ApiResource,
    pub starter: Starter,
}

impl Engine {
    /// The values of `--engine`.
    pub fn names() -> impl Iterator<Item = &'static str> {
        supported().map(|(entry, _)| entry.name)
    }

    /// The flag wins, then the engine of the pair that an earlier `up` made, then the first of this build.
    pub fn choose(asked: Option<&str>, current: Option<Self>) -> anyhow::Result<Self> {
        let is_requested = |name: &str| asked.is_none_or(|asked| asked == name);
        if let Some(current) = current.filter(|current| is_requested(current.name)) {
            return Ok(current);
        }
        let mut fitting = supported().filter(|(entry, _)| is_requested(entry.name));
        let (entry, kind) = fitting.next().context("this build has no engine that `up` can set up")?;
        Ok(Self { name: entry.name, kind, starter: entry.starter.clone() })
    }

    /// The engine of the runtime of this name, with that runtime's profile, if an earlier `up` made one.
    pub async fn current(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<Self>, RequestError> {
        let reads = supported().map(async |(entry, kind)| {
            let api = Api::<DynamicObject>::namespaced_with(cluster.client.clone(), namespace, kind);
            let engine = Self { name: entry.name, kind, starter: entry.starter.clone() };
            (engine, cluster.request(format!("read {} {namespace}/{name}", kind.kind), api.get(name)).await)
        });
        for (mut engine, read) in join_all(reads).await {
            match read {
                Ok(runtime) if is_ours(runtime.managed_fields()) => {
                    if let Some(profile) = runtime.data["spec"].get("profileName") {
                        engine.starter.spec["profileName"] = profile.clone();
                    }
                    return Ok(Some(engine));
                }
                // A user may have rights to one kind alone.
                Err(failure) if !failure.is_not_found() && !failure.is_forbidden() => return Err(failure),
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn is_native(&self) -> bool {
        native_profile(&self.starter.spec).is_some()
    }

    /// Whether its runtime has `spec.fuse.options`.
    pub fn has_runtime_options(&self) -> bool {
        const FIELD: &str = "/schema/openAPIV3Schema/properties/spec/properties/fuse/properties/options";
        let crds = engines::sources().map(|(_, crd)| crd).filter(|crd| crd.resource.kind == self.kind.kind);
        crds.flat_map(|crd| (crd.build)().spec.versions).any(|version| json!(version).pointer(FIELD).is_some())
    }
}

fn supported() -> impl Iterator<Item = (&'static Entry, &'static ApiResource)> {
    engines::caches().filter(|(entry, _)| entry.starter.is_supported)
}
