//! DataProcess: runs a user's script or pod with the Dataset mounted. It needs nothing of the engine.

mod pod;
mod progress;
mod request;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use async_trait::async_trait;
use forebay_api::operation::{OperationStatus, Progress};
use forebay_api::{DataProcess, Dataset};
use forebay_controller::{Context, Error, ReadContext, Result};
use forebay_core::cache::{NOBODY, Platform};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta, PostParams, TypeMeta};
use serde_json::json;

use self::request::Request;
use crate::lifecycle::{DataOperation, Names, Run, Scope, Words, Workload, job, messages, reports};

pub(crate) struct Process;

pub(crate) struct Plan {
    request: Request,
    names: Names,
    /// The labels that a node needs to mount the Dataset.
    node_selector: BTreeMap<String, String>,
    /// A script's user and group.
    user: [i64; 2],
    platform: Platform,
}

#[async_trait]
impl DataOperation for Process {
    type Resource = DataProcess;
    type Request = Request;
    type Plan = Plan;

    const WORDS: Words = Words {
        noun: "process",
        pod_noun: "processor",
        release: "processor",
        job_suffix: "job",
        role: "dataprocess",
        running: "Processing",
        not_running: "ProcessorNotRunning",
        failed: "ProcessFailed",
    };

    fn validate(process: &DataProcess) -> Result<Request> {
        Request::new(process)
    }

    async fn plan(&self, _: &DataProcess, request: Request, scope: &mut Scope<'_>) -> Result<Plan> {
        let mut node_selector = BTreeMap::new();
        if scope.reference()?.is_none() {
            let runtime = scope.runtime().await?;
            if request.mount.is_some() {
                node_selector = runtime.fuse_node_selector;
            }
        }
        // Its pod gets none of the runtime's Secrets.
        scope.redactors.clear();
        let owner = scope.dataset.parse_leniently::<Dataset>()?.0.spec.owner.filter(|owner| owner.uid != 0);
        let user = owner.map_or([NOBODY; 2], |owner| [owner.uid, owner.gid]);
        let platform = scope.settings.platform.clone();
        // Without the Dataset's id, which would admit the user's code to the masters.
        Ok(Plan { request, names: scope.names("fluid-dataprocess"), node_selector, user, platform })
    }

    async fn build(
        &self,
        process: &DataProcess,
        plan: Plan,
        _: &mut OperationStatus,
        _: &ReadContext,
    ) -> Result<Option<Workload>> {
        pod::workload(&process.spec, plan).await.map(Some)
    }

    fn parse_progress(output: &str) -> Option<Progress> {
        progress::last_in(output)
    }

    async fn supervise(&self, run: &Run, context: &Context) -> Error {
        if messages::lacks_pods(run, context)
            && let Some(refusal) = refusal(run, context).await
        {
            let message = format!("Job {} has no pod: {refusal}", run.job.name_any());
            return Error::waiting(Self::WORDS.not_running, message);
        }
        match reports::failed_pod(run) {
            Some(pod) => messages::retrying(run, &failed_attempt(pod)),
            None => messages::unfailed(run, "", context),
        }
    }

    fn describe_success(run: &Run, status: &mut OperationStatus) -> (String, String) {
        // The last lines of the log may have come after the last poll.
        status.progress = status.progress.as_ref().map(progress::completed);
        let place = run.pods.iter().find_map(job::node_name).map(|node| format!(" on {node}")).unwrap_or_default();
        ("Processed".into(), format!("The process completed{place}."))
    }

    async fn describe_failure(run: &Run, _: Option<&Progress>) -> (String, String) {
        let message = reports::failed_pod(run).map_or_else(|| messages::job_failure(run).1, failed_attempt);
        (Self::WORDS.failed.into(), message)
    }
}

/// It quotes only the termination message. A user's log may hold Secrets, and needs a right of its own to be read.
fn failed_attempt(pod: &Pod) -> String {
    format!("The processor {}.", reports::describe_exit(pod).trim_end_matches('.'))
}

/// Why the API server refuses the Job's pod, such as for Pod Security, a quota or a missing service account.
async fn refusal(run: &Run, context: &Context) -> Option<String> {
    let template = run.job.spec.as_ref()?.template.clone();
    let metadata = ObjectMeta { name: run.job.metadata.name.clone(), ..template.metadata? };
    let types = Some(TypeMeta::resource::<Pod>());
    let pod = DynamicObject { types, metadata, data: json!({"spec": template.spec}) };
    let api = context.api::<Pod>(&context.id().namespace);
    match api.create(&PostParams { dry_run: true, ..PostParams::default() }, &pod).await {
        Err(kube::Error::Api(status)) if [400, 403, 422].contains(&status.code) => Some(status.message),
        _ => None,
    }
}
