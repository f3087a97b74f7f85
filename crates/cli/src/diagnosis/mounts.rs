//! Finds running pods whose mount of a Dataset is dead.

use forebay_api::names::{annotation, event, label};
use forebay_core::HAND_OVER;
use serde_json::Value;

use super::finding::{Finding, State};
use super::nodes;
use super::subject::Subject;
use crate::cluster::json::{items, name, namespace, source_of, text};
use crate::cluster::pods::{FUSE, is_stopping, reads};
use crate::invocation::program;
use crate::output::words::and_more;
use crate::snapshot::installation::Installation;

const REASON: &str = "MountBroken";

struct Broken {
    state: State,
    cause: String,
    fix: String,
}

pub fn finding(subject: &Subject, installation: &Installation) -> Option<Finding> {
    let readers = subject.snapshot.readers.iter().filter(|pod| reads(pod, subject.dataset));
    let running = readers.filter(|pod| pod["status"]["phase"] == "Running" && !is_stopping(pod));
    let reachable = running.filter(|pod| nodes::lost(pod, installation).is_none());
    let broken: Vec<Broken> = reachable.filter_map(|pod| diagnose(pod, subject, installation)).collect();
    let (first, others) = broken.split_first()?;
    let finding = Finding::new("Mounts", first.state, format!("{} broken", broken.len())).reason(REASON);
    Some(finding.cause(and_more(&first.cause, others.len())).fix(first.fix.clone()))
}

fn diagnose(pod: &Value, subject: &Subject, installation: &Installation) -> Option<Broken> {
    let reader = name(pod);
    let node = text(&pod["spec"]["nodeName"]);
    let mounts = running_mounts(pod, name(subject.dataset));
    if mounts.is_empty() {
        return None;
    }
    let restart = format!("Restart it: kubectl delete pod {reader} -n {}", namespace(pod));
    let broken = |state, detail: &str, fix| {
        Some(Broken { state, cause: format!("pod {reader} on node {node} has a dead mount: {detail}"), fix })
    };
    let repair = last_repair(pod, subject).filter(|event| event["reason"] == event::RECOVERY_FAILED);
    let unrepaired = || broken(State::Failed, text(&repair?["message"]), restart.clone());
    let Some((dataset, runtime)) = serving_runtime(subject) else { return unrepaired() };

    let snapshot = subject.snapshot;
    let is_local_fuse =
        |own: &&Value| own["metadata"]["labels"][label::COMPONENT] == FUSE && own["spec"]["nodeName"] == node;
    let fuse_pods: Vec<&Value> = snapshot.pods_of(runtime).filter(is_local_fuse).collect();
    // Such a pod resumes its predecessor's mount, so only the CSI plugin knows whether one was lost.
    let resumes = |own: &&Value| {
        [HAND_OVER, annotation::HOLDS_SOCKET].iter().any(|key| own["metadata"]["annotations"][key].is_string())
    };
    if fuse_pods.iter().any(resumes) {
        return unrepaired();
    }
    let fuse_starts = fuse_pods.iter().map(|own| &own["status"]["containerStatuses"][0]);
    // A user's profile may make a mount of the kernel's, such as NFS, which outlives the container.
    let is_fuse = runtime["kind"] != "ThinRuntime" || snapshot.is_native(runtime);
    let state = if is_fuse { State::Failed } else { State::Warning };
    let Some(fuse_start) = fuse_starts.filter_map(started_at).max() else {
        let fix = format!("See the FUSE pods: {} status {} -n {}", program(), name(dataset), namespace(dataset));
        return broken(state, "no FUSE pod runs on its node", fix);
    };

    let older: Vec<&Value> =
        mounts.into_iter().filter(|(start, _)| *start < fuse_start).map(|(_, mount)| mount).collect();
    let follows = |mount: &Value| ["HostToContainer", "Bidirectional"].contains(&text(&mount["mountPropagation"]));
    if let Some(mount) = older.iter().find(|mount| !follows(mount)) {
        let detail = format!("the FUSE pod has restarted, and {} has no mount propagation", text(&mount["mountPath"]));
        let fix = format!("{restart}. For repairs in place, set mountPropagation: HostToContainer on that volumeMount");
        return broken(if repair.is_some() { State::Failed } else { state }, &detail, fix);
    }
    match (older.is_empty(), installation.repairs_mounts()) {
        (true, _) => None,
        (false, false) => broken(state, "the FUSE pod has restarted, and the chart's csi.fuseRecovery is off", restart),
        (false, true) => unrepaired(),
    }
}

/// The Dataset and the runtime whose FUSE pods serve the subject, if they and those pods could be read.
fn serving_runtime<'a>(subject: &Subject<'a>) -> Option<(&'a Value, &'a Value)> {
    let snapshot = subject.snapshot;
    let dataset = match source_of(subject.dataset) {
        Some(source) => snapshot.datasets.iter().find(|dataset| (namespace(dataset), name(dataset)) == source)?,
        None => subject.dataset,
    };
    let (_, runtime) = snapshot.runtime_of(dataset).filter(|_| snapshot.could_read("Pod"))?;
    Some((dataset, runtime))
}

/// Each `volumeMount` of the PVC in a running container, with the time at which that container started.
fn running_mounts<'a>(pod: &'a Value, pvc: &str) -> Vec<(&'a str, &'a Value)> {
    let volumes = items(&pod["spec"]["volumes"]).filter(|volume| volume["persistentVolumeClaim"]["claimName"] == pvc);
    let volumes: Vec<&Value> = volumes.map(|volume| &volume["name"]).collect();
    let statuses = || items(&pod["status"]["initContainerStatuses"]).chain(items(&pod["status"]["containerStatuses"]));
    let mut mounts = Vec::new();
    for container in items(&pod["spec"]["initContainers"]).chain(items(&pod["spec"]["containers"])) {
        let Some(start) = statuses().find(|status| status["name"] == container["name"]).and_then(started_at) else {
            continue;
        };
        let of_pvc = items(&container["volumeMounts"]).filter(|mount| volumes.contains(&&mount["name"]));
        mounts.extend(of_pvc.map(|mount| (start, mount)));
    }
    mounts
}

/// In UTC and whole seconds, so the texts sort as the times do.
fn started_at(container_status: &Value) -> Option<&str> {
    container_status["state"]["running"]["startedAt"].as_str()
}

/// The CSI plugin's latest event on the repair of this pod's volume. Its message has the volume's name.
fn last_repair<'a>(pod: &Value, subject: &Subject<'a>) -> Option<&'a Value> {
    let volume = subject.pvc?["spec"]["volumeName"].as_str()?;
    subject.snapshot.repairs.iter().rfind(|event| {
        event["involvedObject"]["uid"] == pod["metadata"]["uid"]
            && text(&event["message"]).split(' ').any(|word| word == volume)
    })
}
