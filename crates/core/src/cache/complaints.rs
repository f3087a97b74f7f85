//! Asks a worker or FUSE pod that runs and is not ready for its reason, by running its readiness probe.
//!
//! The pod has no rights in the API, and the kubelet puts a probe's output only in events.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::failure::steady;
use super::{Settings, health};
use crate::admin::{Master, Redactor, Transport};
use crate::{Pass, Result};

/// A message names no more pods.
const MOST_ASKED: usize = 3;
/// Until then, a pod that was never ready is only starting.
const LONGEST_START: Duration = Duration::from_secs(60);

/// By the pod's UID.
type Heard = BTreeMap<String, String>;
/// By the component.
pub(crate) type Complaints = BTreeMap<&'static str, Heard>;

/// What [`gather`] heard from this pod, as its fault.
pub(super) fn fault(pod: &Pod, pass: &Pass) -> Option<String> {
    let uid = pod.uid()?;
    let said = pass.scratch.lock().complaints.values().find_map(|it| it.get(&uid).cloned());
    let said = said.filter(|_| is_suspect(pod, pass))?;
    Some(format!("pod {} on node {} is not ready: {said}", pod.name_any(), health::node_of(pod)?))
}

pub(super) fn gather(
    component: &'static str,
    transport: Arc<dyn Transport>,
    redactor: Redactor,
    settings: &Settings,
    pass: &Pass,
) -> Result<()> {
    let mut pods = health::pods(component, pass)?;
    pods.retain(|pod| probe(pod).is_some() && is_suspect(pod, pass));
    pods.truncate(MOST_ASKED);
    if pods.is_empty() {
        pass.stop_background(component);
        pass.scratch.lock().complaints.remove(component);
        return Ok(());
    }

    let (key, earlier) = (
        pods.iter().filter_map(Pod::uid).collect::<String>(),
        pass.scratch.lock().complaints.get(component).cloned().unwrap_or_default(),
    );
    let deadline = settings.call_timeout;
    let namespace = pass.id.namespace.clone();
    let ask_all = async move {
        let mut heard = Heard::new();
        for pod in pods {
            let Some((container, command)) = probe(&pod) else { continue };
            let uid = pod.uid().unwrap_or_default();
            let mut words = earlier.get(&uid).cloned();
            let target = Master::new(transport.clone(), &namespace, pod.name_any()).with_deadline(deadline);
            // If it passes, the kubelet is about to find that out.
            if let Some(output) = target.exec(container, &command).await.ok().filter(|it| !it.success) {
                let said = redactor.clean(&format!("{} {}", output.stdout, output.stderr)).await;
                words = Some(steady(said.trim_start_matches("error: ").into(), words));
            }
            heard.extend(words.map(|it| (uid, it)));
        }
        heard
    };
    if let Some(heard) = pass.in_background(component, &key, |_| Some(settings.poll_interval), |_| ask_all) {
        pass.scratch.lock().complaints.insert(component, (*heard).clone());
    }
    Ok(())
}

/// The container and its command. An outdated pod may have another than its workload's.
fn probe(pod: &Pod) -> Option<(&str, Vec<&str>)> {
    let container = pod.spec.as_ref()?.containers.first()?;
    let command = container.readiness_probe.as_ref()?.exec.as_ref()?.command.as_ref()?;
    Some((&container.name, command.iter().map(String::as_str).collect()))
}

fn is_suspect(pod: &Pod, pass: &Pass) -> bool {
    let check = || {
        let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
        let started =
            status.container_statuses.as_ref()?.first()?.state.as_ref()?.running.as_ref()?.started_at.as_ref()?;
        let unready = status.conditions.as_ref()?.iter().find(|it| it.type_ == "Ready" && it.status == "False")?;
        let was_ready = unready.last_transition_time.as_ref().is_some_and(|it| it > started);
        Some(was_ready || pass.has_passed(started, LONGEST_START))
    };
    check().unwrap_or(false)
}
