//! `policy: Cron`: running the Job on a schedule.

use forebay_api::names::label;
use forebay_api::operation::OperationStatus;
use forebay_controller::{MANAGER, OWNER, Owner, ReadContext, Result};
use k8s_openapi::api::batch::v1::{CronJob, CronJobSpec, Job, JobTemplateSpec};
use kube::api::ObjectMeta;

use super::operation::Operation;

/// On a CronJob's Jobs and pods: its name.
pub(super) const CRON_JOB_LABEL: &str = "cronjob";

/// A CronJob that runs `job`, and never two at once.
pub(super) fn cron_job(operation: &Operation, schedule: &str, mut metadata: ObjectMeta, mut job: Job) -> CronJob {
    let name = metadata.name.clone().unwrap_or_default();
    let pod_metadata = job.spec.as_mut().and_then(|spec| spec.template.metadata.as_mut());
    // The reconciler labels only the objects that it applies, and their pod templates.
    for template in [&mut job.metadata].into_iter().chain(pod_metadata) {
        let labels = template.labels.get_or_insert_default();
        labels.insert(label::MANAGED_BY.into(), MANAGER.into());
        labels.insert(CRON_JOB_LABEL.into(), name.clone());
        template.annotations.get_or_insert_default().insert(OWNER.into(), Owner::from(&operation.id).to_string());
        template.name = None;
        template.namespace = None;
    }
    metadata.labels.get_or_insert_default().insert("fluid.io/jobPolicy".into(), "cron".into());
    let spec = CronJobSpec {
        schedule: schedule.into(),
        concurrency_policy: Some("Forbid".into()),
        job_template: JobTemplateSpec { metadata: Some(job.metadata), spec: job.spec },
        ..CronJobSpec::default()
    };
    CronJob { metadata, spec: Some(spec), status: None }
}

/// Copies the times of the last run and the last success from the CronJob.
pub(super) fn record_times(status: &mut OperationStatus, context: &ReadContext) -> Result<()> {
    if let Some(live) = context.owned::<CronJob>()?.pop().and_then(|cron_job| cron_job.status) {
        status.last_schedule_time = live.last_schedule_time.or(status.last_schedule_time.take());
        status.last_successful_time = live.last_successful_time.or(status.last_successful_time.take());
    }
    Ok(())
}
