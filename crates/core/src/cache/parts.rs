//! Judges the masters, workers and FUSE pods, and says which pod is at fault.

use forebay_api::names::{annotation, label};
use forebay_api::status::RuntimeStatus;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::CacheEngine;
use super::health::{self, Health};
use super::report::{DEGRADED, FUSES_OUTDATED, notice};
use super::workloads::{FUSE, MASTER, WORKER};
use crate::status::{self, RuntimeStore, update_status};
use crate::watch::ObjectId;
use crate::{Cause, Desired, Pass, Readiness, Result, RuntimeInterface};

/// Checks the workloads that exist, for a pass that does not know which are wanted.
pub(super) async fn observe<E: CacheEngine>(
    engine: &E,
    store: &dyn RuntimeStore<E::Runtime>,
    pass: &Pass,
) -> Result<()> {
    let workloads = [pass.applied("StatefulSet"), pass.applied("DaemonSet")].concat();
    let find = |component: &str| workloads.iter().find(|it| it.label(label::COMPONENT) == Some(component));
    check_master(engine, find(MASTER).map(|it| &it.id), store, pass).await?;
    check_workers(find(WORKER).map(|it| &it.id), store, pass).await?;
    let Some(fuse) = find(FUSE) else { return update_status(store, clear_fuse).await };
    let template = fuse.json()?["spec"]["template"].take();
    let revision = template["metadata"]["annotations"][annotation::FUSE_REVISION].as_str().unwrap_or_default();
    check_fuse(&fuse.id, revision, store, pass).await.map(drop)
}

pub(super) async fn check_master<E: CacheEngine>(
    engine: &E,
    set: Option<&ObjectId>,
    store: &dyn RuntimeStore<E::Runtime>,
    pass: &Pass,
) -> Result<Readiness> {
    let Some(set) = set else {
        update_status(store, clear_master).await?;
        return Ok(Readiness::Ready);
    };
    let is_ready = engine.check_master_ready(store, pass, &set.namespace, &set.name).await?;
    let health = Health::of(MASTER, pass)?;
    update_status(store, |status| status.master_reason = health::some_of(&health.faults, "; ")).await?;
    Ok(if is_ready {
        Readiness::Ready
    } else {
        not_ready("MasterNotReady", health.explain(&format!("{set} is not ready")))
    })
}

/// The workers' selector and affinity. An autoscaler wants the first before there are workers.
pub(super) fn describe_workers(status: &mut RuntimeStatus, set: &Desired) {
    let spec = &set.body["spec"];
    let labels = spec["selector"]["matchLabels"].as_object().into_iter().flatten();
    let terms: Vec<String> =
        labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
    status.selector = terms.join(",");
    status.cache_affinity = super::placement::node_affinity(&spec["template"]["spec"]);
}

pub(super) async fn check_workers<R: RuntimeInterface<Status = RuntimeStatus>>(
    set: Option<&ObjectId>,
    store: &dyn RuntimeStore<R>,
    pass: &Pass,
) -> Result<Readiness> {
    let Some(set) = set else {
        update_status(store, clear_workers).await?;
        return Ok(Readiness::Ready);
    };
    let is_ready = status::check_workers_ready(store, pass, &set.namespace, &set.name).await?;
    let health = Health::of(WORKER, pass)?;
    update_status(store, |status| status.worker_reason = health::some_of(&health.faults, "; ")).await?;
    Ok(if is_ready {
        Readiness::Ready
    } else {
        not_ready("WorkersNotReady", health.explain(&format!("{set} has no ready pod")))
    })
}

/// FUSE pods start on demand, so one that is merely starting does not make the Dataset unready.
pub(super) async fn check_fuse<R: RuntimeInterface<Status = RuntimeStatus>>(
    set: &ObjectId,
    revision: &str,
    store: &dyn RuntimeStore<R>,
    pass: &Pass,
) -> Result<Readiness> {
    let is_any_ready = status::check_fuse_ready(store, pass, &set.namespace, &set.name).await?;
    let health = Health::of(FUSE, pass)?;
    // Where none is wanted, a pod that is slow to stop keeps no reader waiting.
    let is_wanted = store.get().await?.status().is_some_and(|it| it.desired_fuse_number_scheduled > 0);
    let is_down = is_wanted && health.sound == 0 && !(is_any_ready && health.faults.is_empty());
    let degraded = (!is_down && !health.faults.is_empty()).then(|| health.explain("Not all FUSE pods are well"));

    let outdated = describe_outdated(&health::pods(FUSE, pass)?, revision);
    update_status(store, |status| {
        notice(status, DEGRADED, degraded.clone());
        notice(status, FUSES_OUTDATED, outdated.clone());
    })
    .await?;
    Ok(if is_down {
        not_ready("FuseNotReady", health.explain(&format!("{set} has no working pod")))
    } else {
        Readiness::Ready
    })
}

fn describe_outdated(pods: &[Pod], revision: &str) -> Option<String> {
    let outdated =
        pods.iter().filter(|it| it.annotations().get(annotation::FUSE_REVISION).is_some_and(|it| it != revision));
    let mut places: Vec<String> =
        outdated.filter_map(|it| Some(format!("on node {}: {}", health::node_of(it)?, it.name_any()))).collect();
    places.sort();
    let count = match places.len() {
        0 => return None,
        1 => "1 FUSE pod runs older settings, and is".to_owned(),
        count => format!("{count} FUSE pods run older settings, and each is"),
    };
    Some(format!(
        "{count} replaced once no pod on its node uses the Dataset. Waiting {}",
        health::some_of(&places, "; ")
    ))
}

fn not_ready(reason: &'static str, message: String) -> Readiness {
    Readiness::NotReady(Cause::new(reason, message))
}

fn clear_master(status: &mut RuntimeStatus) {
    status.conditions.retain(|it| !it.type_.starts_with("Master"));
    (status.desired_master_number_scheduled, status.current_master_number_scheduled, status.master_number_ready) =
        (0, 0, 0);
    (status.master_phase, status.master_reason) = Default::default();
}

fn clear_fuse(status: &mut RuntimeStatus) {
    status.conditions.retain(|it| !it.type_.starts_with("Fuses") && it.type_ != DEGRADED);
    (status.desired_fuse_number_scheduled, status.current_fuse_number_scheduled, status.fuse_number_ready) = (0, 0, 0);
    (status.fuse_phase, status.fuse_reason, status.fuse_number_available, status.fuse_number_unavailable) =
        Default::default();
}

fn clear_workers(status: &mut RuntimeStatus) {
    status.conditions.retain(|it| !it.type_.starts_with("Workers"));
    (status.desired_worker_number_scheduled, status.current_worker_number_scheduled, status.worker_number_ready) =
        (0, 0, 0);
    (status.worker_number_available, status.worker_number_unavailable, status.cache_affinity) = (None, None, None);
    for text in [&mut status.worker_phase, &mut status.worker_reason, &mut status.selector] {
        text.clear();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn outdated_fuse_pods_are_counted_and_placed() {
        let pod = |(node, revision): (&str, &str)| {
            let metadata =
                json!({"name": format!("fuse-{node}"), "annotations": {annotation::FUSE_REVISION: revision}});
            from_value(json!({"metadata": metadata, "spec": {"nodeName": node, "containers": []}})).unwrap()
        };
        let pods = [("a", "new"), ("e", "old"), ("b", "old"), ("c", "older"), ("d", "old")].map(pod);
        assert_eq!(describe_outdated(&pods[..1], "new"), None);
        assert_eq!(
            describe_outdated(&pods, "new").unwrap(),
            "4 FUSE pods run older settings, and each is replaced once no pod on its node uses the Dataset. \
             Waiting on node b: fuse-b; on node c: fuse-c; on node d: fuse-d; and 1 more"
        );
    }
}
