//! Where the helpers read runtimes and workloads, and write status.

use std::fmt::Debug;

use async_trait::async_trait;
use k8s_openapi::api::apps::v1::{DaemonSet, StatefulSet};
use kube::api::PostParams;
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::watch::ObjectId;
use crate::{Error, Pass, Result, RuntimeInterface};

const ATTEMPTS: usize = 5;

/// A way to get one runtime and to write its status.
#[cfg_attr(any(test, feature = "mocks"), mockall::automock)]
#[async_trait]
pub trait RuntimeStore<R: Send + Sync + 'static>: Send + Sync {
    /// The runtime as it is now.
    async fn get(&self) -> Result<R>;

    /// Writes the status of `runtime`, or fails with [`Error::Conflict`] if it changed since `get`.
    async fn write_status(&self, runtime: R) -> Result<()>;
}

/// A way to get workloads.
#[cfg_attr(any(test, feature = "mocks"), mockall::automock)]
#[async_trait]
pub trait Workloads: Send + Sync {
    /// The StatefulSet, if it exists.
    async fn stateful_set(&self, namespace: &str, name: &str) -> Result<Option<StatefulSet>>;

    /// The DaemonSet, if it exists.
    async fn daemon_set(&self, namespace: &str, name: &str) -> Result<Option<DaemonSet>>;
}

/// Edits the status and writes it if that changed it. On a conflict it reads again and retries, five times in all.
pub async fn update_status<R: RuntimeInterface>(
    store: &dyn RuntimeStore<R>,
    edit: impl Fn(&mut R::Status) + Send + Sync,
) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let mut runtime = store.get().await?;
        let before = runtime.status().cloned();
        edit(runtime.status_mut());
        if runtime.status() == before.as_ref() {
            return Ok(());
        }
        match store.write_status(runtime).await {
            Err(Error::Conflict) => {}
            written => return written,
        }
    }
    Err(Error::Conflict)
}

/// A runtime on the API server.
pub struct LiveRuntime<R> {
    api: Api<R>,
    name: String,
}

impl<R> LiveRuntime<R> {
    /// The runtime of this name in `api`.
    pub fn new(api: Api<R>, name: impl Into<String>) -> Self {
        Self { api, name: name.into() }
    }
}

#[async_trait]
impl<R: RuntimeInterface + Debug> RuntimeStore<R> for LiveRuntime<R> {
    async fn get(&self) -> Result<R> {
        let action = format!("reading {} {}", R::kind(&()), self.name);
        self.api.get(&self.name).await.map_err(|error| Error::from_api(action, &error))
    }

    async fn write_status(&self, runtime: R) -> Result<()> {
        let action = format!("writing the status of {} {}", R::kind(&()), self.name);
        let written = self.api.replace_status(&self.name, &PostParams::default(), &runtime).await;
        written.map(drop).map_err(|error| Error::from_api(action, &error))
    }
}

/// A runtime whose status is gathered in memory during a pass.
pub(crate) struct Draft<R>(Mutex<R>);

impl<R> Draft<R> {
    pub fn new(runtime: R) -> Self {
        Self(Mutex::new(runtime))
    }

    pub fn into_runtime(self) -> R {
        self.0.into_inner()
    }
}

#[async_trait]
impl<R: RuntimeInterface> RuntimeStore<R> for Draft<R> {
    async fn get(&self) -> Result<R> {
        Ok(self.0.lock().clone())
    }

    async fn write_status(&self, runtime: R) -> Result<()> {
        *self.0.lock() = runtime;
        Ok(())
    }
}

/// Asks the API server.
#[async_trait]
impl Workloads for Client {
    async fn stateful_set(&self, namespace: &str, name: &str) -> Result<Option<StatefulSet>> {
        let found = Api::namespaced(self.clone(), namespace).get_opt(name).await;
        found.map_err(|error| Error::from_api(format!("reading StatefulSet {namespace}/{name}"), &error))
    }

    async fn daemon_set(&self, namespace: &str, name: &str) -> Result<Option<DaemonSet>> {
        let found = Api::namespaced(self.clone(), namespace).get_opt(name).await;
        found.map_err(|error| Error::from_api(format!("reading DaemonSet {namespace}/{name}"), &error))
    }
}

/// Finds the runtime's own workloads, with no request.
#[async_trait]
impl Workloads for Pass {
    async fn stateful_set(&self, namespace: &str, name: &str) -> Result<Option<StatefulSet>> {
        self.workload(namespace, name)
    }

    async fn daemon_set(&self, namespace: &str, name: &str) -> Result<Option<DaemonSet>> {
        self.workload(namespace, name)
    }
}

impl Pass {
    fn workload<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<K>> {
        let found = self.recall(&ObjectId::new(&K::kind(&()), namespace, name));
        found.filter(|it| it.owner().as_ref() == Some(&self.id)).map(|it| it.parse()).transpose()
    }
}
