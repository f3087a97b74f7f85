//! What an operation is planned against: its Datasets and their runtimes.

use std::sync::Arc;

use forebay_api::operation::OperationStatus;
use forebay_controller::{CachedObject, ObjectId, ReadContext, Result};
use forebay_core::admin::Redactor;
use forebay_core::cache::{EngineHandle, ResolvedRuntime, Settings};

use super::dataset;
use super::names::Names;
use super::operation::{Operation, Words};

/// What the engines of all kinds of operation are set up with.
#[derive(Clone)]
pub(crate) struct Lifecycle {
    pub engines: Vec<EngineHandle>,
    pub settings: Settings,
    /// In a preview no Job ever runs, so a predecessor counts as complete if it exists.
    pub is_preview: bool,
}

/// The argument of [`super::DataOperation::plan`].
pub(crate) struct Scope<'a> {
    pub operation: &'a Operation,
    pub status: &'a OperationStatus,
    pub context: &'a ReadContext,
    pub settings: &'a Settings,
    /// The Dataset that owns the operation. It may not be ready yet.
    pub dataset: Arc<CachedObject>,
    /// The fields that are set and have no effect.
    pub ignored: Vec<String>,
    /// For the pods' messages. Each runtime that is resolved adds its own.
    pub redactors: Vec<Redactor>,
    pub(super) other_datasets: Vec<Arc<CachedObject>>,
    pub(super) engines: &'a [EngineHandle],
    pub(super) words: Words,
}

impl Scope<'_> {
    /// The runtime of the operation's Dataset, which must not be a `dataset://` reference.
    pub async fn runtime(&mut self) -> Result<ResolvedRuntime> {
        self.runtime_of(&self.dataset.clone()).await
    }

    /// The runtime of any Dataset. Its deletion stops the Job.
    pub async fn runtime_of(&mut self, dataset: &CachedObject) -> Result<ResolvedRuntime> {
        let runtime = dataset::resolve_runtime(dataset, self.engines, self.settings, self.context).await?;
        self.redactors.push(runtime.redactor.clone());
        Ok(runtime)
    }

    /// One more Dataset that must be ready before the Job starts. Its deletion stops the Job.
    pub fn other_dataset(&mut self, id: &ObjectId) -> Result<Arc<CachedObject>> {
        let dataset = dataset::find(id, self.context)?;
        self.other_datasets.push(dataset.clone());
        Ok(dataset)
    }

    /// `NAMESPACE/NAME/PATH`, if the operation's Dataset is a `dataset://` reference.
    pub fn reference(&self) -> Result<Option<String>> {
        let dataset = self.dataset.body()?;
        let mounts = dataset.get("spec").and_then(|spec| spec["mounts"].as_array());
        let mut addresses = mounts.into_iter().flatten().filter_map(|mount| mount["mountPoint"].as_str());
        Ok(addresses.find_map(|address| address.strip_prefix("dataset://")).map(String::from))
    }

    /// The names and labels of the operation's objects. `app` is the value of that label.
    pub fn names(&self, app: &str) -> Names {
        Names::new(self.operation, self.words, app)
    }
}
