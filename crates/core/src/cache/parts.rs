//! Judges the masters, workers and FUSE pods, and says which pod is at fault.

use forebay_api::Condition;
use forebay_api::names::annotation;
use forebay_api::status::RuntimeStatus;
use kube::ResourceExt;

use super::CacheEngine;
use super::health::{self, Health};
use super::report::{DEGRADED, FUSES_OUTDATED, notice};
use super::workloads::{FUSE, WORKER};
use crate::status::{self, RuntimeStore, Workloads, update_status};
use crate::{Cause, Desired, Pass, Readiness, Result, RuntimeInterface};

pub(super) async fn check_master<E: CacheEngine>(
    engine: &E,
    set: &Desired,
    store: &dyn RuntimeStore<E::Runtime>,
    pass: &Pass,
) -> Result<Readiness> {
    if engine.check_master_ready(store, pass, &set.id.namespace, &set.id.name).await? {
        return Ok(Readiness::Ready);
    }
    Ok(not_ready("MasterNotReady", Health::of("master", pass)?.explain(&format!("{} is not ready", set.id))))
}

pub(super) async fn check_workers<R: RuntimeInterface<Status = RuntimeStatus>>(
    set: Option<&Desired>,
    store: &dyn RuntimeStore<R>,
    pass: &Pass,
) -> Result<Readiness> {
    let Some(set) = set else {
        update_status(store, clear_workers).await?;
        return Ok(Readiness::Ready);
    };
    let is_ready = status::check_workers_ready(store, pass, &set.id.namespace, &set.id.name).await?;
    let spec = pass.stateful_set(&set.id.namespace, &set.id.name).await?.and_then(|it| it.spec).unwrap_or_default();
    let selector: Vec<String> =
        spec.selector.match_labels.iter().flatten().map(|(key, value)| format!("{key}={value}")).collect();
    let affinity = spec.template.spec.and_then(|it| it.affinity?.node_affinity);
    let health = Health::of(WORKER, pass)?;
    update_status(store, |status| {
        status.selector = selector.join(",");
        status.cache_affinity = affinity.clone();
        status.worker_reason = health::some_of(&health.faults, "; ");
    })
    .await?;
    Ok(if is_ready {
        Readiness::Ready
    } else {
        not_ready("WorkersNotReady", health.explain(&format!("{} has no ready pod", set.id)))
    })
}

/// FUSE pods start on demand, so one that is merely starting does not make the Dataset unready.
pub(super) async fn check_fuse<R: RuntimeInterface<Status = RuntimeStatus>>(
    set: &Desired,
    revision: &str,
    store: &dyn RuntimeStore<R>,
    pass: &Pass,
) -> Result<Readiness> {
    let is_any_ready = status::check_fuse_ready(store, pass, &set.id.namespace, &set.id.name).await?;
    let health = Health::of(FUSE, pass)?;
    let is_down = health.sound == 0 && !(is_any_ready && health.faults.is_empty());
    let degraded =
        (!is_down && !health.faults.is_empty()).then(|| health.explain("Pods on some nodes cannot read the Dataset"));

    let pods = health::pods(FUSE, pass)?;
    let outdated =
        pods.iter().filter(|it| it.annotations().get(annotation::FUSE_REVISION).is_some_and(|it| it != revision));
    let outdated: Vec<String> = outdated.map(ResourceExt::name_any).collect();
    let outdated = (!outdated.is_empty()).then(|| {
        let pods = health::some_of(&outdated, ", ");
        format!(
            "These FUSE pods started with older settings; delete each when no pod on its node reads the Dataset: {pods}"
        )
    });
    update_status(store, |status| {
        notice(status, DEGRADED, degraded.clone());
        notice(status, FUSES_OUTDATED, outdated.clone());
    })
    .await?;
    Ok(if is_down {
        not_ready("FuseNotReady", health.explain(&format!("{} has no working pod", set.id)))
    } else {
        Readiness::Ready
    })
}

fn not_ready(reason: &'static str, message: String) -> Readiness {
    Readiness::NotReady(Cause::new(reason, message))
}

fn clear_workers(status: &mut RuntimeStatus) {
    status.conditions.retain(|it: &Condition| !it.type_.starts_with("Workers"));
    (status.desired_worker_number_scheduled, status.current_worker_number_scheduled, status.worker_number_ready) =
        (0, 0, 0);
    (status.worker_number_available, status.worker_number_unavailable, status.cache_affinity) = (None, None, None);
    for text in [&mut status.worker_phase, &mut status.worker_reason, &mut status.selector] {
        text.clear();
    }
}
