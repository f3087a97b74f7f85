//! Whether the masters, workers and FUSE pods are ready, and which pod is failing if not.

use std::sync::Arc;

use forebay_api::names::label;
use forebay_api::status::RuntimeStatus;
use forebay_controller::{CachedObject, Cause, ObjectId, ReadContext, Readiness, Result};
use k8s_openapi::api::apps::v1::{DaemonSet, StatefulSet};

use super::notices::DEGRADED;
use super::pod_health::PodHealth;
use super::{notices, replicas};
use crate::message::join_first_few;
use crate::objects::workload::{FUSE, MASTER, WORKER};

/// The component's workload, for a reconcile that has no desired objects.
pub(crate) fn live(component: &str, context: &ReadContext) -> Option<Arc<CachedObject>> {
    let mut workloads = context.applied::<StatefulSet>().into_iter().chain(context.applied::<DaemonSet>());
    workloads.find(|workload| workload.label(label::COMPONENT) == Some(component))
}

/// Adds the failing pods to what the engine's `check_master_ready` found.
pub(crate) fn explain_master(
    set: &ObjectId,
    is_ready: bool,
    status: &mut RuntimeStatus,
    context: &ReadContext,
) -> Result<Readiness> {
    let health = PodHealth::of(MASTER, context)?;
    status.master_reason = join_first_few(&health.failures, "; ");
    Ok(readiness(is_ready, "MasterNotReady", || health.explain(&format!("{set} is not ready"))))
}

pub(crate) fn check_workers(
    set: Option<&ObjectId>,
    status: &mut RuntimeStatus,
    context: &ReadContext,
) -> Result<Readiness> {
    let Some(set) = set else {
        clear_workers(status);
        return Ok(Readiness::Ready);
    };
    let is_ready = replicas::check_workers_ready(status, context, &set.namespace, &set.name)?;
    let health = PodHealth::of(WORKER, context)?;
    status.worker_reason = join_first_few(&health.failures, "; ");
    Ok(readiness(is_ready, "WorkersNotReady", || health.explain(&format!("{set} has no ready pod"))))
}

/// FUSE pods start on demand, so one that is merely starting does not make the Dataset unready.
pub(crate) fn check_fuse(set: &ObjectId, status: &mut RuntimeStatus, context: &ReadContext) -> Result<Readiness> {
    let is_any_ready = replicas::check_fuse_ready(status, context, &set.namespace, &set.name)?;
    let health = PodHealth::of(FUSE, context)?;
    // Where no pod is desired, one that is slow to stop keeps no reader waiting.
    let is_desired = status.desired_fuse_number_scheduled > 0;
    let is_down = is_desired && health.healthy == 0 && !(is_any_ready && health.failures.is_empty());
    let degraded = (!is_down && !health.failures.is_empty()).then(|| health.explain("Not all FUSE pods are well"));
    notices::set(status, DEGRADED, degraded);
    Ok(readiness(!is_down, "FuseNotReady", || health.explain(&format!("{set} has no working pod"))))
}

/// [`check_fuse`] for a reconcile that has no desired objects.
pub(crate) fn observe_fuse(status: &mut RuntimeStatus, context: &ReadContext) -> Result<()> {
    let Some(set) = live(FUSE, context) else {
        clear_fuse(status);
        return Ok(());
    };
    check_fuse(&set.id, status, context).map(drop)
}

fn readiness(is_ready: bool, reason: &'static str, message: impl FnOnce() -> String) -> Readiness {
    if is_ready { Readiness::Ready } else { Readiness::NotReady(Cause::new(reason, message())) }
}

pub(crate) fn clear_master(status: &mut RuntimeStatus) {
    status.conditions.retain(|condition| !condition.type_.starts_with("Master"));
    status.desired_master_number_scheduled = 0;
    status.current_master_number_scheduled = 0;
    status.master_number_ready = 0;
    status.master_phase.clear();
    status.master_reason.clear();
}

pub(crate) fn clear_fuse(status: &mut RuntimeStatus) {
    status.conditions.retain(|condition| !condition.type_.starts_with("Fuses") && condition.type_ != DEGRADED);
    status.desired_fuse_number_scheduled = 0;
    status.current_fuse_number_scheduled = 0;
    status.fuse_number_ready = 0;
    status.fuse_number_available = None;
    status.fuse_number_unavailable = None;
    status.fuse_phase.clear();
    status.fuse_reason.clear();
}

fn clear_workers(status: &mut RuntimeStatus) {
    status.conditions.retain(|condition| !condition.type_.starts_with("Workers"));
    status.desired_worker_number_scheduled = 0;
    status.current_worker_number_scheduled = 0;
    status.worker_number_ready = 0;
    status.worker_number_available = None;
    status.worker_number_unavailable = None;
    status.cache_affinity = None;
    for text in [&mut status.worker_phase, &mut status.worker_reason, &mut status.selector] {
        text.clear();
    }
}
