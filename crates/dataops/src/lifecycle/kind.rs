//! What a kind of data operation supplies.

use async_trait::async_trait;
use forebay_api::operation::{OperationResource, OperationStatus, Progress};
use forebay_controller::{Context, Error, ReadContext, Result, Watch};
use forebay_loader::Report;

use super::messages;
use super::names::Workload;
use super::operation::Words;
use super::run::Run;
use super::scope::Scope;

/// One kind of data operation. The lifecycle calls the methods in the order in which they are declared.
///
/// [`Error::Stalled`] fails the operation, and [`Error::Waiting`] delays its start.
#[async_trait]
pub(crate) trait DataOperation: Send + Sync + 'static {
    type Resource: OperationResource;
    /// A valid spec.
    type Request: Send + Sync;
    /// What the workload is built from.
    type Plan: Send + Sync;

    const WORDS: Words;

    /// The kinds of its inputs, besides ConfigMaps.
    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    /// Checks its own fields, as far as that is possible without the cluster.
    fn validate(resource: &Self::Resource) -> Result<Self::Request>;

    /// Works out how the operation is done. It runs before any wait, so that what cannot work fails at once.
    async fn plan(
        &self,
        resource: &Self::Resource,
        request: Self::Request,
        scope: &mut Scope<'_>,
    ) -> Result<Self::Plan>;

    /// Builds the objects, once the Dataset is ready and the predecessors are complete. `None` keeps the existing ones.
    async fn build(
        &self,
        resource: &Self::Resource,
        plan: Self::Plan,
        status: &mut OperationStatus,
        context: &ReadContext,
    ) -> Result<Option<Workload>>;

    /// One pod's progress, from the last lines of its first container's log, or from its termination message.
    fn parse_progress(output: &str) -> Option<Progress> {
        Report::last_in(output)?.progress
    }

    /// Acts on a Job that has not finished, and returns an [`Error::Waiting`] that says how it is doing.
    async fn supervise(&self, run: &Run, context: &Context) -> Error {
        messages::running(run, context).await
    }

    /// The reason and message of the `Complete` condition. It may add details to the status.
    fn describe_success(run: &Run, status: &mut OperationStatus) -> (String, String);

    /// The reason and message of the `Failed` condition.
    async fn describe_failure(run: &Run, _progress: Option<&Progress>) -> (String, String) {
        messages::failure(run).await
    }
}
