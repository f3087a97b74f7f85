//! The operator's judgement of a pod, for programs that look at a cluster once.

use k8s_openapi::api::core::v1::Pod;

/// A sentence that names the pod and its fault. Nothing if it works, or is only starting.
pub fn pod_fault(pod: &Pod) -> Option<String> {
    let now = jiff::Timestamp::now();
    super::health::fault(pod, &|start, span| start.0.checked_add(span).is_ok_and(|end| end <= now))
}
