//! Makes an [`Engine`] of a [`DataOperation`].

use async_trait::async_trait;
use forebay_api::operation::{OperationResource, OperationStatus, phase};
use forebay_api::{Dataset, ManagedResource};
use forebay_controller::{Context, Drift, Engine, Error, ReadContext, Result, Stage, Watch};
use forebay_core::cache::EngineHandle;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Resource;
use kube::api::ObjectMeta;
use kube::runtime::events::EventType;

use super::kind::DataOperation;
use super::model::{Model, StageName};
use super::operation::Operation;
use super::scope::{Lifecycle, Scope};
use super::{affinity, dataset, once, progress, run_after, status, ttl};

/// Runs one kind of operation on the Datasets of some cache engines.
pub(crate) struct OperationEngine<O> {
    kind: O,
    lifecycle: Lifecycle,
}

impl<O: DataOperation> OperationEngine<O> {
    pub fn new(kind: O, lifecycle: &Lifecycle) -> Self {
        Self { kind, lifecycle: lifecycle.clone() }
    }

    /// Reports what can never work before it waits for anything.
    async fn plan(&self, resource: &O::Resource, model: &mut Model, context: &ReadContext) -> Result<O::Plan> {
        let Lifecycle { engines, settings, is_preview } = &self.lifecycle;
        let operation = &model.operation;
        let mut ignored = operation.validate(resource.common(), &O::WORDS)?;
        let request = O::validate(resource)?;
        let predecessors = match run_after::wait(operation, &mut model.status, *is_preview, context).await {
            Err(error) if !matches!(error, Error::Waiting(_)) => return Err(error),
            outcome => outcome,
        };
        ignored.extend(affinity::ignored_fields(operation, (!is_preview).then_some(&model.status))?);
        let mut scope = Scope {
            operation,
            status: &model.status,
            context,
            settings,
            dataset: dataset::find(&operation.dataset, context)?,
            ignored,
            redactors: Vec::new(),
            other_datasets: Vec::new(),
            engines,
            words: O::WORDS,
        };
        let plan = self.kind.plan(resource, request, &mut scope).await?;
        let Scope { dataset, other_datasets, ignored, redactors, .. } = scope;
        model.redactors = Some(redactors);
        predecessors?;
        [dataset].iter().chain(&other_datasets).try_for_each(|dataset| dataset::require_ready(dataset))?;
        if !model.has_started && !model.operation.is_cron() {
            once::require_no_earlier_pod(O::WORDS.not_running, context)?;
        }
        status::set_ignored(&mut model.status, &ignored);
        Ok(plan)
    }
}

#[async_trait]
impl<O: DataOperation> Engine for OperationEngine<O> {
    type Resource = O::Resource;
    type Model = (Model, Option<O::Plan>);
    type StageName = StageName;

    const HIDES_SHORT_WAITS: bool = false;

    fn watches(&self) -> Vec<Watch> {
        let mut watches = vec![
            Watch::all::<Dataset>(),
            Watch::owned::<ConfigMap>(),
            Watch::owned::<Job>(),
            Watch::owned::<CronJob>(),
            forebay_core::watches::pods(),
        ];
        watches.extend(run_after::watches());
        watches.extend(self.lifecycle.engines.iter().map(EngineHandle::watch));
        watches.extend(self.kind.watches());
        watches
    }

    async fn serves(&self, resource: &O::Resource, context: &ReadContext) -> Result<bool> {
        Ok(dataset::is_served(&dataset::id(resource.meta(), resource.common()), &self.lifecycle.engines, context))
    }

    /// Removes the operation from the `operationRef` of a Dataset that an earlier spec named.
    async fn prepare(&self, resource: &O::Resource, context: &Context) -> Result<()> {
        let current = dataset::id(resource.meta(), resource.common());
        for former in dataset::owners(resource.meta()).iter().filter(|id| **id != current) {
            dataset::set_operation_ref(former, false, context).await?;
        }
        Ok(())
    }

    fn set_metadata(&self, resource: &O::Resource, metadata: &mut ObjectMeta, context: &ReadContext) -> Result<()> {
        dataset::set_owner(resource.common(), metadata, context);
        Ok(())
    }

    async fn validate(&self, resource: &O::Resource, context: &ReadContext) -> Result<Self::Model> {
        let mut model = Model::new(Operation::of(resource), resource.status(), O::WORDS, context).await?;
        if !model.has_finished() {
            match self.plan(resource, &mut model, context).await {
                Ok(plan) => return Ok((model, Some(plan))),
                Err(error) => model.block(error)?,
            }
        }
        Ok((model, None))
    }

    async fn setup(
        &self,
        resource: &O::Resource,
        (model, plan): &mut Self::Model,
        context: &ReadContext,
    ) -> Result<Vec<Stage<StageName>>> {
        let is_preview = self.lifecycle.is_preview;
        if let Some(plan) = plan.take() {
            match self.kind.build(resource, plan, &mut model.status, context).await {
                Ok(Some(workload)) => return model.stages(workload, is_preview),
                Ok(None) => {}
                Err(error) => model.block(error)?,
            }
        }
        // A preview does not get as far as `finish`, which reports the blocker.
        model.blocker.take_if(|_| is_preview).map_or_else(|| Ok(model.kept_stages(context)), Err)
    }

    async fn before_apply(&self, _: &[Stage<StageName>], (model, _): &Self::Model, context: &Context) -> Result<()> {
        once::delete_outdated(&model.operation, context).await
    }

    fn should_setup(&self, stage: &StageName, _resource: &O::Resource, drift: Drift) -> bool {
        drift == Drift::Missing || (drift == Drift::Changed && *stage == StageName::Mutable)
    }

    async fn finish(&self, resource: &mut O::Resource, (model, _): &Self::Model, context: &Context) -> Result<()> {
        let status = resource.status_mut();
        status.clone_from(&model.status);
        if model.has_finished() {
            return status::outcome(status);
        }
        let outcome = match model.current_run(status, context) {
            Ok(Some(run)) => {
                let poll_interval = self.lifecycle.settings.poll_interval;
                progress::follow(&self.kind, &model.operation, run, poll_interval, status, context).await
            }
            ended => ended.map(drop),
        };
        model.explain(status, outcome)
    }

    fn complete_status(&self, resource: &mut O::Resource, model: Option<&Self::Model>, outcome: &Result<()>) {
        let mut status = match model {
            Some((model, _)) if self.lifecycle.is_preview => model.status.clone(),
            Some((model, _)) => status::current(&model.operation, resource.status()),
            None => status::current(&Operation::of(resource), resource.status()),
        };
        match outcome {
            Ok(()) => status::set_ready(&mut status, true),
            // The spec cannot be parsed, or the API server refuses the objects that were built from it.
            Err(Error::Stalled(cause)) if model.is_none() || cause.reason == "Rejected" => {
                status::reject(&mut status, cause.reason, &cause.message);
                status::set_ready(&mut status, false);
            }
            Err(_) => {}
        }
        *resource.status_mut() = status;
    }

    fn warning_reason<'a>(&self, reason: &'a str) -> Option<&'a str> {
        forebay_core::status::warning_reason(reason)
    }

    async fn propagate_status(
        &self,
        resource: &O::Resource,
        model: Option<&Self::Model>,
        outcome: &Result<()>,
        context: &Context,
    ) -> Result<()> {
        let Some(status) = resource.status() else { return Ok(()) };
        if let Some((model, _)) = model.filter(|_| outcome.is_ok()) {
            report_success(&model.status, status, context).await;
        }
        let is_running = status.phase == phase::EXECUTING && resource.meta().deletion_timestamp.is_none();
        dataset::set_operation_ref(&dataset::id(resource.meta(), resource.common()), is_running, context).await?;
        once::release_recorded(status, context).await
    }

    fn is_expired(&self, resource: &O::Resource, context: &ReadContext) -> Result<bool> {
        resource.status().map_or(Ok(false), |status| ttl::is_expired(resource.common(), status, context))
    }

    /// The garbage collector deletes the Job.
    async fn cleanup(&self, metadata: &ObjectMeta, context: &Context) -> Result<()> {
        once::release(|_| true, context).await?;
        for dataset in dataset::owners(metadata) {
            dataset::set_operation_ref(&dataset, false, context).await?;
        }
        Ok(())
    }
}

/// Sends one event for each run that completes.
async fn report_success(before: &OperationStatus, after: &OperationStatus, context: &Context) {
    let has_changed = before.phase != after.phase || before.job != after.job;
    if has_changed
        && let Some((object, complete)) = context.peek_cached(context.id()).zip(status::terminal_condition(after))
    {
        context.record_event(&object, EventType::Normal, status::SUCCEEDED, &complete.message).await;
    }
}
