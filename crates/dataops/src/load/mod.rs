//! DataLoad: fills a Dataset's cache ahead of its readers. Each engine says how, in `CacheEngine::loader`.

mod all_nodes;
mod job;
mod messages;
mod plan;
mod pod;
mod spread;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use forebay_api::load::{DataLoad, OperationStatus, Progress};
use forebay_controller::{Context, Error, ReadContext, Result};
use forebay_core::cache::Settings;
use forebay_core::cache::load::{Loader, Method, Request};

pub use self::all_nodes::NODES_LEFT_OUT;
use self::plan::Plan;
use crate::lifecycle::{self, DataOperation, Run, Scope, Words, Workload};

pub(crate) struct Load {
    /// Forebay's own image, which has the loader program.
    image: String,
    settings: Settings,
}

impl Load {
    pub fn new(image: &str, settings: Settings) -> Self {
        Self { image: image.into(), settings }
    }
}

#[async_trait]
impl DataOperation for Load {
    type Resource = DataLoad;
    type Request = Request;
    type Plan = Plan;

    const WORDS: Words = Words {
        noun: "load",
        pod_noun: "loader",
        release: "loader",
        job_suffix: "job",
        role: "dataload",
        running: "Loading",
        not_running: "LoaderNotRunning",
        failed: "LoadFailed",
    };

    fn validate(load: &DataLoad) -> Result<Request> {
        Request::new(load)
    }

    async fn plan(&self, load: &DataLoad, request: Request, scope: &mut Scope<'_>) -> Result<Plan> {
        if let Some(source) = scope.reference()? {
            let mut parts = source.splitn(3, '/');
            let [namespace, name, folder] = [(); 3].map(|()| parts.next().unwrap_or_default());
            return Err(scope.operation.unsupported(format!(
                "{} has no cache of its own; load /{folder} of Dataset {name} with a DataLoad in namespace {namespace}",
                scope.dataset.id
            )));
        }
        let runtime = scope.runtime().await?;
        let mut loader = runtime.loader(&request)?;
        if loader.pod.service_account_name.is_none() && !only_calls_engine(&loader) {
            loader.pod.service_account_name = self.settings.platform.loader_account().await?;
        }
        request.require_limit(&loader)?;
        scope.ignored.extend(plan::ignored_fields(load, &request, &loader));
        // `allNodes` selects from the nodes that this leaves.
        let mut affinity = load.spec.affinity.clone();
        lifecycle::affinity::add_strategy(&mut affinity, scope.operation, scope.status)?;
        let node_selector = plan::node_selector(load, &request, &loader, &runtime.fuse_node_selector)?;
        let names = scope.names(runtime.label_name).for_dataset(&runtime.binding);
        let operation = scope.operation.clone();
        Ok(Plan { operation, names, request, loader, binding: runtime.binding, affinity, node_selector })
    }

    async fn build(
        &self,
        load: &DataLoad,
        mut plan: Plan,
        status: &mut OperationStatus,
        context: &ReadContext,
    ) -> Result<Option<Workload>> {
        if plan.request.on_all_nodes {
            // A run keeps the nodes that it started with, so they are not listed at each reconcile.
            let is_cron = plan.operation.is_cron();
            let job = lifecycle::job::current(&plan.operation, context)?;
            let has_started = job.is_some_and(|job| !is_cron || lifecycle::job::terminal_condition(&job).is_none());
            if has_started && !lifecycle::job::current_objects(&plan.operation, context).is_empty() {
                return Ok(None);
            }
            if is_cron {
                context.requeue_after(self.settings.poll_interval);
            }
            all_nodes::assign_nodes(load, &mut plan, status, context).await?;
        }
        let mut workload = job::build(&load.spec, &plan, &self.image)?;
        if let Some(template) = workload.job.spec.as_mut().map(|job| &mut job.template)
            && let Some(pod) = template.spec.as_mut().filter(|_| only_calls_engine(&plan.loader))
        {
            let annotations = template.metadata.get_or_insert_default().annotations.get_or_insert_default();
            self.settings.platform.assign_user(pod, annotations).await?;
        }
        Ok(Some(workload))
    }

    async fn supervise(&self, run: &Run, context: &Context) -> Error {
        match spread::ungate_next(&run.pods, context).await {
            Ok(()) => messages::running(run, context).await,
            Err(error) => error,
        }
    }

    fn describe_success(run: &Run, status: &mut OperationStatus) -> (String, String) {
        messages::success(run, status.progress.as_ref())
    }

    async fn describe_failure(run: &Run, progress: Option<&Progress>) -> (String, String) {
        messages::failure(run, progress).await
    }
}

/// Such a loader reads no file, so any user will do, and on OpenShift it needs no account of Forebay's.
fn only_calls_engine(loader: &Loader) -> bool {
    matches!(loader.method, Method::Engine { .. })
}
