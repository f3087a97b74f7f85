//! Follows one Job from its start to its end, and records that in the operation's status.

use std::time::Duration;

use forebay_api::Condition;
use forebay_api::operation::{OperationStatus, phase};
use forebay_controller::{Context, Result};
use forebay_core::status::go_duration;
use k8s_openapi::api::batch::v1::JobCondition;
use kube::ResourceExt;

use super::kind::DataOperation;
use super::operation::Operation;
use super::run::Run;
use super::{affinity, job, reports, status};

/// Returns [`forebay_controller::Error::Waiting`] for as long as the Job runs.
pub(super) async fn follow<O: DataOperation>(
    kind: &O,
    operation: &Operation,
    run: Run,
    poll_interval: Duration,
    status: &mut OperationStatus,
    context: &Context,
) -> Result<()> {
    let terminal = job::terminal_condition(&run.job);
    // A run that was started by hand may have the same name as the last.
    if status.job != run.job.name_any() || (status::is_terminal(&status.phase) && terminal.is_none()) {
        status::start(status, phase::EXECUTING, &run.job.name_any(), operation);
    } else if status::is_terminal(&status.phase) {
        return status::outcome(status);
    }
    if let Some(progress) = reports::progress(&run, O::parse_progress, poll_interval, context) {
        status.progress = Some(progress);
    }
    let have_pods_caught_up = |terminal: &&JobCondition| {
        run.pods.iter().all(job::is_pod_finished)
            || terminal.last_transition_time.iter().all(|time| context.has_elapsed(time, job::POD_GRACE))
    };
    let Some(terminal) = terminal.filter(have_pods_caught_up) else {
        return Err(kind.supervise(&run, context).await);
    };

    let (reason, message) = if terminal.type_ == phase::COMPLETE {
        status.node_affinity = affinity::of_nodes(operation, &run.pods, context).await?;
        O::describe_success(&run, status)
    } else {
        O::describe_failure(&run, status.progress.as_ref()).await
    };
    status::finish(status, Condition::new(&terminal.type_, true, &reason, message));
    if let (Some(start), Some(end)) = (run.job.creation_timestamp(), &terminal.last_transition_time) {
        status.duration = go_duration(end.0.duration_since(start.0).as_secs().max(0));
    }
    status::outcome(status)
}
