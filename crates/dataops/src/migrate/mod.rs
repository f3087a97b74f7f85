//! DataMigrate: copies files between a Dataset and a bucket, a PVC or another Dataset, with `forebay-fs copy`.

mod bucket;
mod dataset;
mod messages;
mod options;
mod pod;
mod request;
mod resolve;
mod side;

use async_trait::async_trait;
use forebay_api::migrate::DataMigrate;
use forebay_api::operation::{OperationStatus, Progress};
use forebay_api::spec::PodMetadata;
use forebay_controller::{Context, Error, ReadContext, Result};
use k8s_openapi::api::batch::v1::JobSpec;
use k8s_openapi::api::core::v1::PodSpec;

use self::request::Request;
use crate::lifecycle::{DataOperation, Names, Run, Scope, Words, Workload, job};

pub(crate) struct Migrate {
    /// Forebay's own, which has the copier.
    pub image: String,
}

pub(crate) struct Plan {
    names: Names,
    copy: forebay_fs_api::copy::Plan,
    job: JobSpec,
    pod: PodSpec,
    pod_metadata: PodMetadata,
}

/// Makes the checks that need no cluster, so that a client can keep a misplaced credential from being stored.
pub fn validate_migration(migrate: &DataMigrate) -> Result<()> {
    Request::new(migrate).map(drop)
}

#[async_trait]
impl DataOperation for Migrate {
    type Resource = DataMigrate;
    type Request = Request;
    type Plan = Plan;

    const WORDS: Words = Words {
        noun: "migration",
        pod_noun: pod::COMPONENT,
        release: "migrate",
        job_suffix: "migrate",
        role: "datamigrate",
        running: "Migrating",
        not_running: "MigratorNotRunning",
        failed: "MigrateFailed",
    };

    fn validate(migrate: &DataMigrate) -> Result<Request> {
        Request::new(migrate)
    }

    async fn plan(&self, migrate: &DataMigrate, request: Request, scope: &mut Scope<'_>) -> Result<Plan> {
        let spec = &migrate.spec;
        let Request { from, to, options, pods, ignored } = request;
        scope.ignored.extend(ignored);
        // The destination first, since it is the more likely to fail the migration at once.
        let to = resolve::side(to, scope).await?;
        let from = resolve::side(from, scope).await?;
        if from.overlaps(&to) {
            return Err(scope.operation.invalid("spec.to", "one side is inside the other; name separate directories"));
        }
        let engine = [&to, &from].into_iter().find_map(|side| side.engine).unwrap_or_default();
        if !["", engine].contains(&spec.runtime_type.as_str()) {
            scope.ignored.push("spec.runtimeType (each Dataset's own runtime is used)".into());
        }

        let names = scope.names(engine);
        let mut pod = pod::build(spec, &options, [&from, &to], &self.image, pods)
            .map_err(|error| scope.operation.invalid(error.field, error.problem))?;
        let mut pod_metadata = spec.pod_metadata.clone().unwrap_or_default();
        let platform = &scope.settings.platform;
        platform.assign_user(&mut pod, &mut pod_metadata.annotations).await?;
        if options.user.is_none() && to.user.or(from.user).is_some_and(|(user, _)| user == 0) {
            pod.service_account_name = platform.loader_account().await?;
        }
        let job = JobSpec { active_deadline_seconds: options.timeout_seconds, ..job::retrying(pods, pod::CONTAINER) };
        let copy = forebay_fs_api::copy::Plan { from: from.endpoint, to: to.endpoint, options: options.copy };
        Ok(Plan { names, copy, job, pod, pod_metadata })
    }

    async fn build(
        &self,
        _: &DataMigrate,
        plan: Plan,
        _: &mut OperationStatus,
        _: &ReadContext,
    ) -> Result<Option<Workload>> {
        let mut pod_metadata = plan.pod_metadata;
        pod_metadata.annotations.insert(pod::PLAN_ANNOTATION.into(), serde_json::to_string(&plan.copy)?);
        let mut workload = plan.names.workload(Vec::new(), plan.job, plan.pod, Some(pod_metadata));
        if plan.copy.options.is_dry_run {
            workload.job.metadata.annotations.get_or_insert_default().insert(messages::DRY_RUN.into(), "true".into());
        }
        Ok(Some(workload))
    }

    fn parse_progress(output: &str) -> Option<Progress> {
        messages::progress(output)
    }

    async fn supervise(&self, run: &Run, context: &Context) -> Error {
        messages::running(run, context)
    }

    fn describe_success(run: &Run, status: &mut OperationStatus) -> (String, String) {
        messages::success(run, status)
    }

    async fn describe_failure(run: &Run, progress: Option<&Progress>) -> (String, String) {
        messages::failure(run, progress)
    }
}
