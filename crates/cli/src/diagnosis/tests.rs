//! What a user reads for the failures that need a kubelet or much time to come about.

use serde_json::{Value, json};

use super::finding::Finding;
use crate::snapshot::datasets::Snapshot;
use crate::snapshot::installation::{Component, Installation};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

fn metadata(name: &str) -> Value {
    json!({"namespace": "lab", "name": name, "uid": name, "generation": 1, "creationTimestamp": LONG_AGO})
}

fn ready(holds: bool, reason: &str, message: &str) -> Value {
    json!([{"type": "Ready", "status": if holds { "True" } else { "False" }, "reason": reason, "message": message}])
}

fn pair(address: &str, conditions: &Value, mut status: Value) -> Snapshot {
    status["observedGeneration"] = 1.into();
    status["conditions"] = conditions.clone();
    let spec = json!({"mounts": [{"mountPoint": address}]});
    Snapshot {
        datasets: vec![json!({"kind": "Dataset", "metadata": metadata("pics"), "spec": spec, "status": status})],
        runtimes: vec![("some", json!({"kind": "SomeRuntime", "metadata": metadata("pics"), "status": status}))],
        pvcs: vec![
            json!({"metadata": metadata("pics"), "spec": {"volumeName": "lab-pics"}, "status": {"phase": "Bound"}}),
        ],
        ..Snapshot::default()
    }
}

fn installation(health: &[Option<&str>]) -> Installation {
    let pod = json!({"metadata": metadata("operator"), "status": {"conditions": ready(true, "", "")}});
    Installation {
        operator: Ok(Component { workload: Some(json!({})), pods: vec![pod; health.len()], events: Vec::new() }),
        health: health.iter().map(|line| line.map(String::from)).collect(),
        plugin: None,
        nodes: Ok(Vec::new()),
        registrations: None,
    }
}

fn tree(snapshot: &Snapshot) -> String {
    Finding::show(&[snapshot.reports(&installation(&[])).remove(0).tree])
}

#[test]
fn a_dataset_with_no_mounts_has_no_source_to_try() {
    let mut snapshot = pair("", &ready(true, "DatasetReady", ""), json!({}));
    snapshot.datasets[0]["spec"] = json!({});
    assert!(tree(&snapshot).contains("✓ Source   none\n"), "{}", tree(&snapshot));
}

#[test]
fn the_cause_is_reported_once_at_the_broken_part() {
    let status = json!({"masterPhase": "Ready", "masterNumberReady": 1, "desiredMasterNumberScheduled": 1,
        "workerPhase": "NotReady", "desiredWorkerNumberScheduled": 2});
    let mut snapshot =
        pair("s3://me:pass@b/p?sig=1", &ready(false, "WorkersNotReady", "StatefulSet lab/w has no ready pod"), status);
    snapshot.events = vec![json!({"reason": "FailedCreate", "message": "it violates PodSecurity",
        "involvedObject": {"kind": "StatefulSet", "namespace": "lab", "name": "w"}})];
    assert!(
        tree(&snapshot).contains("Fix:   Allow privileged pods there: kubectl label namespace lab"),
        "{}",
        tree(&snapshot)
    );

    snapshot.pods = Vec::from(["w-0", "w-1"].map(|name| {
        let mut metadata = metadata(name);
        metadata["annotations"] = json!({"forebay.io/owner": "SomeRuntime/lab/pics"});
        metadata["labels"] = json!({"app.kubernetes.io/component": "worker"});
        let state = json!({"waiting": {"reason": "ErrImagePull", "message": "failed to pull: w:9: not found"}});
        json!({"metadata": metadata, "status": {"containerStatuses": [{"image": "w:9", "state": state}]}})
    }));
    let expected = "\
✗ Dataset lab/pics  not ready
  ├─ ? Source   s3://b/p
  ├─ ✗ Runtime  SomeRuntime
  │    ├─ ✓ Masters  1/1 ready
  │    └─ ✗ Workers  0/2 ready
  │         Cause: pod w-0 cannot pull image w:9 (not found) (and 1 more pod)
  │         Fix:   Push the image or give it imagePullSecrets, or name another: kubectl edit someruntime pics -n lab
  └─ ✓ Claim    pics";
    assert_eq!(tree(&snapshot), expected);
}

#[test]
fn a_user_who_cannot_see_the_nodes_still_learns_of_a_missing_plugin() {
    let mut snapshot = pair("s3://b", &ready(true, "", ""), json!({}));
    snapshot.readers = vec![json!({"metadata": metadata("reader"), "status": {"phase": "Pending"},
        "spec": {"nodeName": "n1", "volumes": [{"persistentVolumeClaim": {"claimName": "pics"}}]}})];
    let warn = |volume: &str| {
        let message = format!(
            "MountDevice failed for volume \"{volume}\" : driver name x not found in the list of registered CSI drivers"
        );
        vec![json!({"involvedObject": {"uid": "reader"}, "message": message})]
    };
    snapshot.events = warn("of-another-driver");
    assert!(tree(&snapshot).ends_with("… Pods     1 waiting"), "{}", tree(&snapshot));
    snapshot.events = warn("lab-pics");
    assert!(tree(&snapshot).starts_with("✗ Dataset lab/pics  ready, but pods cannot mount it"), "{}", tree(&snapshot));
    assert!(tree(&snapshot).contains("Cause: pod reader waits on node n1: the node has no CSI plugin"));
}

#[test]
fn a_pod_that_fits_no_node_with_the_data_is_found() {
    let mut snapshot = pair("s3://b", &ready(true, "", ""), json!({}));
    let mut metadata = metadata("reader");
    metadata["labels"] = json!({"fluid.io/dataset.pics.sched": "required"});
    let unplaced = json!([{"type": "PodScheduled", "status": "False", "message": "2 didn't match node affinity"}]);
    snapshot.readers = vec![json!({"metadata": metadata, "status": {"phase": "Pending", "conditions": unplaced},
        "spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "pics"}}]}})];
    assert!(tree(&snapshot).contains("Cause: pod reader fits no node that has the data"), "{}", tree(&snapshot));
}

#[test]
fn the_plugins_events_give_its_cause() {
    let mut installation = installation(&[]);
    let event = json!({"involvedObject": {"uid": "csi"}, "message": "it violates PodSecurity"});
    let workload = Some(json!({"metadata": metadata("csi")}));
    installation.plugin = Some(Ok(Component { workload, pods: Vec::new(), events: vec![event] }));
    installation.nodes = Ok(vec![json!({"metadata": metadata("n1")})]);
    assert!(Finding::show(&[installation.diagnose_plugin()]).contains("Fix:   Allow privileged pods there"));
    installation.operator = Ok(Component::default());
    assert!(Finding::show(&[installation.diagnose_operator(&Snapshot::default())]).starts_with("! Operator"));
}

#[test]
fn a_status_of_an_older_spec_is_not_believed() {
    let mut snapshot = pair("s3://b", &ready(true, "", ""), json!({}));
    snapshot.runtimes[0].1["metadata"]["generation"] = 2.into();
    let report = snapshot.reports(&installation(&[])).remove(0);
    assert_eq!((report.ready, &*report.reason), (false, "Unanswered"));
    assert!(tree(&snapshot).contains("has not yet seen the SomeRuntime's present spec"));
}

#[test]
fn the_leaders_health_is_the_operators() {
    let cases: [(&[Option<&str>], &str); 4] = [
        (&[Some("Standby: waits"), Some("Available: in sync")], "✓ Operator  Available: in sync"),
        (
            &[Some("Standby: waits"), Some("Failing: pods is forbidden")],
            "✗ Operator  Failing\n  Cause: pods is forbidden\n  Fix:   Restore",
        ),
        (&[Some("Standby: waits")], "! Operator  Standby: waits\n  Cause: no pod of the operator leads"),
        (&[None], "✓ Operator  1 pod ready; /readyz cannot be read"),
    ];
    for (health, expected) in cases {
        let shown = Finding::show(&[installation(health).diagnose_operator(&Snapshot::default())]);
        assert!(shown.starts_with(expected), "{shown}");
    }
}
