//! Counts, phase and conditions of the masters, the workers and the FUSE pods.

use forebay_api::Condition;
use forebay_api::status::{RuntimeStatus, phase};
use k8s_openapi::api::apps::v1::StatefulSetStatus;

use super::{RuntimeStore, Workloads, update_status};
use crate::{Error, Result, RuntimeInterface};

/// The words of one part's conditions, as Fluid's users know them.
struct Part {
    /// The start of the condition types.
    type_: &'static str,
    /// The subject and verb of the reasons.
    subject: &'static str,
    initialized: &'static str,
}

const MASTER: Part = Part { type_: "Master", subject: "Master is", initialized: "The master is initialized." };
const WORKERS: Part = Part { type_: "Workers", subject: "Workers are", initialized: "The workers are initialized." };
const FUSES: Part = Part { type_: "Fuses", subject: "Fuses are", initialized: "The fuse is initialized." };

/// Copies the state of the master StatefulSet into the runtime's status. True if a master is ready, or none is wanted.
///
/// It sets the desired, current and ready counts, `masterPhase`, `MasterInitialized` (once) and
/// `MasterReady`. It writes only a change, and retries on a conflict. A missing StatefulSet is an
/// error, and nothing is written.
pub async fn check_master_ready<R: RuntimeInterface<Status = RuntimeStatus>>(
    store: &dyn RuntimeStore<R>,
    workloads: &dyn Workloads,
    namespace: &str,
    name: &str,
) -> Result<bool> {
    check_master_ready_if(store, workloads, namespace, name, |_, _| true).await
}

/// [`check_master_ready`] with a stricter rule: the phase is `NotReady` unless `suffice(desired, ready)`.
pub async fn check_master_ready_if<R: RuntimeInterface<Status = RuntimeStatus>>(
    store: &dyn RuntimeStore<R>,
    workloads: &dyn Workloads,
    namespace: &str,
    name: &str,
    suffice: impl FnOnce(i32, i32) -> bool + Send,
) -> Result<bool> {
    let (desired, live) = stateful_set(workloads, namespace, name).await?;
    let ready = live.ready_replicas.unwrap_or_default();
    let phase = if suffice(desired, ready) { phase_of(desired, ready) } else { phase::NOT_READY };
    update_status(store, |status| {
        status.desired_master_number_scheduled = desired;
        status.current_master_number_scheduled = live.replicas;
        status.master_number_ready = ready;
        status.master_phase = phase.into();
        MASTER.set_conditions(status, phase);
    })
    .await?;
    Ok(phase != phase::NOT_READY)
}

/// Like [`check_master_ready`], for the worker StatefulSet.
pub async fn check_workers_ready<R: RuntimeInterface<Status = RuntimeStatus>>(
    store: &dyn RuntimeStore<R>,
    workloads: &dyn Workloads,
    namespace: &str,
    name: &str,
) -> Result<bool> {
    let (desired, live) = stateful_set(workloads, namespace, name).await?;
    let (ready, available) = (live.ready_replicas.unwrap_or_default(), live.available_replicas.unwrap_or_default());
    let phase = phase_of(desired, ready);
    update_status(store, |status| {
        if !status.worker_phase.is_empty() {
            note_scaling(status, desired);
        }
        status.desired_worker_number_scheduled = desired;
        status.current_worker_number_scheduled = live.replicas;
        status.worker_number_ready = ready;
        status.worker_number_available = Some(available);
        status.worker_number_unavailable = Some((live.replicas - available).max(0));
        status.worker_phase = phase.into();
        WORKERS.set_conditions(status, phase);
    })
    .await?;
    Ok(phase != phase::NOT_READY)
}

/// Like [`check_master_ready`], for the FUSE DaemonSet. It wants a pod only on nodes that have readers.
pub async fn check_fuse_ready<R: RuntimeInterface<Status = RuntimeStatus>>(
    store: &dyn RuntimeStore<R>,
    workloads: &dyn Workloads,
    namespace: &str,
    name: &str,
) -> Result<bool> {
    let daemon_set = workloads.daemon_set(namespace, name).await?;
    let live = daemon_set.ok_or_else(|| missing("DaemonSet", namespace, name))?.status.unwrap_or_default();
    let phase = phase_of(live.desired_number_scheduled, live.number_ready);
    update_status(store, |status| {
        status.desired_fuse_number_scheduled = live.desired_number_scheduled;
        status.current_fuse_number_scheduled = live.current_number_scheduled;
        status.fuse_number_ready = live.number_ready;
        status.fuse_number_available = Some(live.number_available.unwrap_or_default());
        status.fuse_number_unavailable = Some(live.number_unavailable.unwrap_or_default());
        status.fuse_phase = phase.into();
        status.fuse_reason = format!("{} {}", FUSES.subject, in_words(phase));
        FUSES.set_conditions(status, phase);
    })
    .await?;
    Ok(phase != phase::NOT_READY)
}

async fn stateful_set(workloads: &dyn Workloads, namespace: &str, name: &str) -> Result<(i32, StatefulSetStatus)> {
    let found = workloads.stateful_set(namespace, name).await?;
    let found = found.ok_or_else(|| missing("StatefulSet", namespace, name))?;
    Ok((found.spec.and_then(|spec| spec.replicas).unwrap_or(0), found.status.unwrap_or_default()))
}

fn missing(kind: &str, namespace: &str, name: &str) -> Error {
    Error::waiting("WorkloadMissing", format!("{kind} {namespace}/{name} does not exist"))
}

fn phase_of(desired: i32, ready: i32) -> &'static str {
    match (desired, ready) {
        (0, _) => phase::READY,
        (_, 0) => phase::NOT_READY,
        _ if ready >= desired => phase::READY,
        _ => phase::PARTIAL_READY,
    }
}

fn in_words(phase: &str) -> &'static str {
    match phase {
        phase::READY => "ready",
        phase::PARTIAL_READY => "partially ready",
        _ => "not ready",
    }
}

fn note_scaling(status: &mut RuntimeStatus, to: i32) {
    let from = status.desired_worker_number_scheduled;
    let (type_, way) = match to.cmp(&from) {
        std::cmp::Ordering::Equal => return,
        std::cmp::Ordering::Greater => ("WorkersScaledOut", "out"),
        std::cmp::Ordering::Less => ("WorkersScaledIn", "in"),
    };
    let message = format!("Workers scaled {way} from {from} replicas to {to} replicas.");
    status.conditions.retain(|it| it.type_ != type_);
    Condition::new(type_, true, &format!("Workers scaled {way}"), message).set_in(&mut status.conditions);
}

impl Part {
    fn set_conditions(&self, status: &mut RuntimeStatus, phase: &str) {
        let Self { type_, subject, initialized } = self;
        let once = format!("{type_}Initialized");
        if Condition::find(&status.conditions, &once).is_none() {
            Condition::new(&once, true, &format!("{subject} initialized"), *initialized).set_in(&mut status.conditions);
        }
        let message = format!("The {} {}.", subject.to_lowercase(), in_words(phase));
        Condition::new(&format!("{type_}Ready"), phase != phase::NOT_READY, &format!("{subject} ready"), message)
            .set_in(&mut status.conditions);
    }
}
