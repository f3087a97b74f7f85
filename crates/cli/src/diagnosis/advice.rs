//! From a cause to its fix. The errors of stores and of the kubelet have no type, so they are matched by their text.

use std::collections::BTreeSet;

use forebay_api::Condition;
use forebay_api::names::{annotation, label, notice, reason};
use forebay_controller::{INVALID_SPEC, StartError};
use forebay_core::status::PodFailureReason;
use serde_json::Value;

use super::finding::State;
use super::subject::Subject;
use crate::cluster::json::{items, name, namespace, text};
use crate::cluster::pods::failure_reason;
use crate::invocation::program;

pub const NO_DRIVER: &str = "not found in the list of registered CSI drivers";
pub const KUBELET_ROOT: &str =
    "Install with the kubelet's own --root-dir as --kubelet-root, or as the chart's kubeletRoot";

/// The kubelet's own calls fail with the same words as a store's.
const OF_KUBELET: [&str; 3] = ["probe failed: dial", "probe failed: get", "waiting for the condition"];
#[rustfmt::skip]
const REFUSED: [&str; 10] = [
    "invalidaccesskeyid", "signaturedoesnotmatch", "accessdenied", "access denied", "expiredtoken", "invalidtoken",
    "authenticationfailed", "invalid_grant", "forbidden", "unauthorized",
];
#[rustfmt::skip]
const UNREACHABLE: [&str; 11] = [
    "connection refused", "connection reset", "no such host", "server misbehaving", "unknownhost", "i/o timeout",
    "timed out", "no route to host", "network is unreachable", "the store did not answer", "dns error",
];
const NO_BUCKET: [&str; 3] = ["nosuchbucket", "bucket does not exist", "containernotfound"];

/// For a failure of an engine's pod, or an error of its master.
pub fn for_engine(cause: &str, pod: Option<&Value>, subject: &Subject) -> Option<String> {
    let lower = cause.to_lowercase();
    let has = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
    let dataset = subject.dataset_arguments();
    let runtime = subject.runtime_arguments();
    let reason = reason_of(cause, pod);
    Some(if reason == Some(PodFailureReason::ImagePull) {
        format!("Push the image or give it imagePullSecrets, or name another: kubectl edit {runtime}")
    } else if reason == Some(PodFailureReason::Unschedulable) {
        format!("Add a node that fits, or ask for less: kubectl edit {runtime}")
    } else if reason == Some(PodFailureReason::OutOfMemory) {
        format!("Raise the pod's memory limit: kubectl edit {runtime}")
    } else if reason == Some(PodFailureReason::WaitingForDisk) {
        "See why the disk is not mounted: kubectl describe nodeconfigs".into()
    } else if has(&NO_BUCKET) {
        format!("Create the bucket, or correct the mountPoint: kubectl edit {dataset}")
    } else if has(&REFUSED) {
        match secrets(subject.dataset).into_iter().collect::<Vec<_>>().join(" or ").as_str() {
            // The Hub does not tell a private repository from one that does not exist.
            "" if lower.contains("hf://") => {
                format!("Correct the name, or give a token from a Secret in encryptOptions: kubectl edit {dataset}")
            }
            "" => format!("The store wants a key. Name a Secret in encryptOptions: kubectl edit {dataset}"),
            secrets => format!("The store refuses the key. Put one that may read the source in Secret {secrets}"),
        }
    } else if has(&UNREACHABLE) && !has(&OF_KUBELET) {
        format!(
            "The store cannot be reached from the node. Bring it up, or correct its address, \
            in its Secret or by kubectl edit {dataset}"
        )
    } else {
        return pod.map(inspect_hint).or_else(|| for_wait(subject));
    })
}

/// For a failure of the operator's or the CSI plugin's own pod.
pub fn for_own_pod(cause: &str, pod: &Value) -> String {
    let install = format!("{} install", program());
    let reason = reason_of(cause, Some(pod));
    if reason == Some(PodFailureReason::ImagePull) {
        format!("Push the image where the nodes can pull it, then {install} --image IMAGE, or set the chart's image")
    } else if cause.contains("forbidden") || cause.contains(StartError::MISSING_CRDS) {
        format!("Restore the installation: {install}, or helm upgrade")
    } else if cause.contains("hostPath type check failed") {
        KUBELET_ROOT.into()
    } else if reason == Some(PodFailureReason::OutOfMemory) {
        "Raise its memory limit in the chart's resources".into()
    } else {
        inspect_hint(pod)
    }
}

pub fn for_reader(cause: &str, pod: &Value, subject: &Subject) -> Option<String> {
    match subject.source {
        _ if cause.contains(NO_DRIVER) => {
            Some(format!("Run the pod on another node, or ask the administrator to run {} doctor", program()))
        }
        Some(source) => Some(for_source(source)),
        None => Some(format!("Its events say more: kubectl describe pod {} -n {}", name(pod), namespace(pod))),
    }
}

pub fn for_source((namespace, name): (&str, &str)) -> String {
    format!("See the source: {} status {name} -n {namespace}", program())
}

/// For a workload whose pods the API server does not admit.
pub fn for_refusal(cause: &str, namespace: &str) -> Option<String> {
    if cause.contains("violates PodSecurity") {
        return Some(allow_privileged(namespace));
    }
    cause.contains("quota").then(|| format!("Raise the quota, or set resources: kubectl describe quota -n {namespace}"))
}

pub fn allow_privileged(namespace: &str) -> String {
    let label = "pod-security.kubernetes.io/enforce=privileged";
    format!("Allow privileged pods there: kubectl label namespace {namespace} {label} --overwrite")
}

pub fn for_wait(subject: &Subject) -> Option<String> {
    let fix = format!("Its events may say more: kubectl events -n {}", namespace(subject.dataset));
    (subject.waiting() == State::Failed).then_some(fix)
}

/// For the Dataset's own `Ready` condition. Most of the operator's messages end with the fix; this adds the command.
pub fn for_reason(ready: &Condition, subject: &Subject) -> Option<String> {
    let Condition { reason, message, involved_kind, .. } = ready;
    match reason.as_str() {
        reason::ENGINE_ERROR | reason::MOUNTING | reason::SOURCE_CHECK_FAILED => for_engine(message, None, subject),
        reason::SOURCE_UNREADABLE => for_engine(message, None, subject).or_else(|| {
            Some(format!("Check the mount's address and options: kubectl edit {}", subject.dataset_arguments()))
        }),
        reason::CHECKING_SOURCE => for_wait(subject),
        reason::PVC_SIZE_REFUSED => {
            Some(format!("kubectl annotate {} {}=1Gi --overwrite", subject.dataset_arguments(), annotation::PVC_SIZE))
        }
        "Forbidden" | "ApiError" => {
            Some(format!("The operator's own call failed; {} doctor checks its rights", program()))
        }
        reason::SECRET_NOT_FOUND => {
            Some(format!("See what there is: kubectl describe secrets -n {}", namespace(subject.dataset)))
        }
        INVALID_SPEC | reason::NOT_ALLOWED if involved_kind == "Dataset" => {
            Some(format!("kubectl edit {}", subject.dataset_arguments()))
        }
        INVALID_SPEC if involved_kind == "ThinRuntimeProfile" || involved_kind == "CacheRuntimeClass" => None,
        reason::CLASS_NOT_FOUND => Some("See what there is: kubectl get cacheruntimeclasses".into()),
        INVALID_SPEC | reason::NOT_ALLOWED | "Rejected" | reason::PROFILE_NOT_FOUND => {
            Some(format!("kubectl edit {}", subject.runtime_arguments()))
        }
        _ => subject.source.filter(|_| reason == reason::SOURCE_NOT_READY).map(for_source),
    }
}

/// For a warning on a Dataset that may be ready.
pub fn for_notice(type_: &str, message: &str, subject: &Subject) -> Option<String> {
    match type_ {
        notice::SOURCE_EMPTY => Some(format!("kubectl edit {}", subject.dataset_arguments())),
        notice::SOURCE_FAILING | notice::SOURCE_NOT_CHECKED => for_engine(message, None, subject),
        notice::WRITES_FAILING | notice::UPLOADS_PENDING => Some(for_writes(message, subject)),
        notice::WRITES_UNCONDITIONAL => {
            Some("Let only one node write each file, or use a store that has conditional writes".into())
        }
        notice::KEYS_HIDDEN => Some("If pods need those objects, rename them in the store".into()),
        notice::CACHE_LIMITED => Some(format!(
            "Free space on that disk, or lower the quota or min-free-space: kubectl edit {}",
            subject.runtime_arguments()
        )),
        _ => None,
    }
}

pub fn for_outdated_fuse(subject: &Subject) -> String {
    format!(
        "Where a FUSE pod waits for an idle node, end its readers, or delete it at the cost of their open files: \
         kubectl get pods -l {} -n {} -o wide",
        label::OUTDATED,
        namespace(subject.dataset)
    )
}

/// Credentials that passed the check of the sources may still lack the right to write.
fn for_writes(cause: &str, subject: &Subject) -> String {
    let lower = cause.to_lowercase();
    let dataset = subject.dataset;
    if REFUSED.iter().any(|sign| lower.contains(sign)) {
        return "The store refuses the write. Let the key put and delete objects, and abort multipart uploads".into();
    }
    for_engine(cause, None, subject).unwrap_or_else(|| {
        format!("See each node's last failure: {} status {} -n {}", program(), name(dataset), namespace(dataset))
    })
}

/// From the pod's status if that is specific. Otherwise `cause` is a condition's message or a program's output.
fn reason_of(cause: &str, pod: Option<&Value>) -> Option<PodFailureReason> {
    match pod.and_then(failure_reason) {
        None | Some(PodFailureReason::Crashed | PodFailureReason::Unexplained | PodFailureReason::Other) => {
            PodFailureReason::from_message(cause)
        }
        specific => specific,
    }
}

fn inspect_hint(pod: &Value) -> String {
    let namespace = namespace(pod);
    let name = name(pod);
    let containers = || items(&pod["status"]["containerStatuses"]);
    if containers().any(|status| status["restartCount"].as_u64() > Some(0) && status["state"]["running"].is_object()) {
        format!("See its log: kubectl logs {name} -n {namespace} --all-containers --previous")
    } else if containers().any(|status| status["containerID"].is_string()) {
        format!("See its log: kubectl logs {name} -n {namespace} --all-containers")
    } else {
        format!("See its events: kubectl describe pod {name} -n {namespace}")
    }
}

fn secrets(dataset: &Value) -> BTreeSet<&str> {
    let of_mounts = items(&dataset["spec"]["mounts"]).flat_map(|mount| items(&mount["encryptOptions"]));
    let options = items(&dataset["spec"]["sharedEncryptOptions"]).chain(of_mounts);
    options.map(|option| text(&option["valueFrom"]["secretKeyRef"]["name"])).collect()
}
