//! A pod that runs the new image on a node while the old FUSE pod still serves there.
//!
//! It finds an image that cannot be pulled or run, and spares the readers the time of the pull.

use std::time::Duration;

use forebay_api::names::label;
use forebay_controller::{Desired, ObjectId, ReadContext, Result, digest};
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::successor::Verdict;
use crate::objects::metadata_keys::SAFE_TO_EVICT;
use crate::objects::pods;
use crate::objects::pods::HasElapsed;
use crate::status::{PodFailureReason, current_pod_failure};

const COMPONENT: &str = "trial";
/// The kubelet retries a pull, which may have met a busy registry.
const PULL_RETRIES: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub(super) fn id(key: &str, context: &ReadContext) -> ObjectId {
    let ObjectId { namespace, name, .. } = context.id();
    ObjectId::of::<Pod>(namespace, &format!("{name}-{COMPONENT}-{}", &digest(key)[..10]))
}

/// It has the FUSE pod's image, command and user, and none of its volumes, variables or labels.
pub(super) fn build(id: ObjectId, template: &PodTemplateSpec, node: &str) -> Result<Desired> {
    let fuse = template.spec.clone().unwrap_or_default();
    let main = fuse.containers.into_iter().next().unwrap_or_default();
    // It must fit next to the FUSE pod. The limits stay, since a quota may demand them.
    let mut resources = main.resources.unwrap_or_default();
    let requests = [("cpu", "1m"), ("memory", "16Mi")].map(|(name, size)| (name.to_owned(), Quantity(size.into())));
    resources.requests = Some(requests.into());
    let container = Container {
        name: main.name,
        image: main.image,
        image_pull_policy: main.image_pull_policy,
        command: main.command,
        args: Some(main.args.into_iter().flatten().chain(["--help".into()]).collect()),
        resources: Some(resources),
        security_context: main.security_context,
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    };
    let spec = PodSpec {
        containers: vec![container],
        node_name: Some(node.into()),
        restart_policy: Some("Never".into()),
        termination_grace_period_seconds: Some(1),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        image_pull_secrets: fuse.image_pull_secrets,
        security_context: fuse.security_context,
        service_account_name: fuse.service_account_name,
        tolerations: fuse.tolerations,
        ..PodSpec::default()
    };
    let annotations = [("sidecar.istio.io/inject", "false"), (SAFE_TO_EVICT, "true")];
    let metadata = ObjectMeta {
        namespace: Some(id.namespace),
        name: Some(id.name),
        labels: Some([(label::COMPONENT.into(), COMPONENT.into())].into()),
        annotations: Some(annotations.map(|(key, value)| (key.to_owned(), value.to_owned())).into()),
        ..ObjectMeta::default()
    };
    Desired::new(&Pod { metadata, spec: Some(spec), status: None })
}

pub(super) fn judge(pod: &Pod, has_elapsed: HasElapsed) -> Verdict {
    let status = pod.status.clone().unwrap_or_default();
    let start = status.start_time.or_else(|| pod.creation_timestamp());
    let has_lasted = |duration| start.as_ref().is_some_and(|start| has_elapsed(start, duration));
    let failure = current_pod_failure(pod).filter(|failure| failure.reason != PodFailureReason::Unexplained);
    match (status.phase.as_deref(), failure) {
        (Some("Succeeded"), _) => Verdict::Over,
        // A node that has no room for one more pod refuses it, which says nothing about the image.
        (Some("Failed"), _) if status.reason.is_some() => Verdict::Over,
        (Some("Failed"), Some(failure)) => Verdict::Failed(failure.message),
        (_, Some(failure)) if has_lasted(PULL_RETRIES) => Verdict::Failed(failure.message),
        _ if has_lasted(TIMEOUT) => {
            let node = pods::node_of(pod).unwrap_or_default();
            Verdict::Failed(format!("pod {} on node {node} does not finish", pod.name_any()))
        }
        _ => Verdict::Pending,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn verdict_after(seconds: u64, status: Value) -> Verdict {
        let metadata = json!({"name": "trial", "creationTimestamp": "2020-01-01T00:00:00Z"});
        let pod = from_value(json!({"metadata": metadata, "status": status})).unwrap();
        judge(&pod, &|_, duration| Duration::from_secs(seconds) >= duration)
    }

    #[test]
    fn a_pull_may_be_slow_or_fail_at_first() {
        let waiting =
            |reason| json!({"containerStatuses": [{"image": "fuse:9", "state": {"waiting": {"reason": reason}}}]});
        assert_eq!(verdict_after(29, waiting("ErrImagePull")), Verdict::Pending);
        let failed = Verdict::Failed("pod trial cannot pull image fuse:9".into());
        assert_eq!(verdict_after(30, waiting("ImagePullBackOff")), failed);
        assert_eq!(verdict_after(599, waiting("ContainerCreating")), Verdict::Pending);
        assert!(matches!(verdict_after(600, waiting("ContainerCreating")), Verdict::Failed(_)));
    }

    #[test]
    fn a_full_node_stops_no_rollout_and_a_crash_does() {
        assert_eq!(verdict_after(0, json!({"phase": "Failed", "reason": "OutOfpods"})), Verdict::Over);
        let crashed = json!({"phase": "Failed", "containerStatuses": [{"state": {"terminated": {"exitCode": 2}}}]});
        assert!(matches!(verdict_after(0, crashed), Verdict::Failed(cause) if cause.contains("exit code 2")));
    }
}
