//! What `doctor` and `status` say of a Dataset whose pods, namespace or node have a problem.

use anyhow::{Context, Result, ensure};
use forebay_testkit::world::{Lab, bucket, condition, in_lab, rclone};
use forebay_testkit::{eventually, eventually_eq};
use serde_json::{Value, json};

use super::typed;

const SIZE: &str = "pvc.fluid.io/resources.requests.storage";

fn findings(lab: &Lab) -> Result<Vec<Value>> {
    let printed = typed(&lab.plane.admin_kubeconfig(), &format!("doctor -n {} -o json", lab.name))?.json();
    let datasets = printed["checks"].as_array().unwrap().iter().find(|check| check["name"] == "Datasets").unwrap();
    Ok(datasets["parts"].as_array().cloned().unwrap_or_default())
}

/// Requires a finding with this reason and state, whose cause and fix have these words.
fn expect(lab: &Lab, (reason, state): (&str, &str), cause: &str, fix: &str) -> Result<()> {
    let all = findings(lab)?;
    let found = all.iter().find(|part| part["reason"] == reason).with_context(|| format!("no {reason} in {all:?}"))?;
    let has = |field: &str, words| found[field].as_str().is_some_and(|text| text.contains(words));
    ensure!(found["state"] == state && has("cause", cause) && has("fix", fix), "it is {found}");
    Ok(())
}

fn status(lab: &Lab) -> Result<Value> {
    let line = format!("status pics -n {} -o json", lab.name);
    Ok(typed(&lab.plane.admin_kubeconfig(), &line)?.json()["datasets"][0].take())
}

fn running(container: &str, since: &str) -> Value {
    let state = json!({"running": {"startedAt": format!("2020-01-01T00:{since}Z")}});
    json!({
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True"}, {"type": "ContainersReady", "status": "True"}],
        "containerStatuses": [
            {"name": container, "image": "a", "imageID": "", "ready": true, "restartCount": 0, "state": state},
        ],
    })
}

fn fuse_pod(lab: &Lab, since: &str) -> Result<()> {
    lab.pod_of("daemonset/pics-fuse", "fuse", &lab.name, running("thin-fuse", since))
}

fn reader(lab: &Lab, name: &str, finalizers: &[&str]) -> Result<()> {
    let mount = json!({"name": "data", "mountPath": "/data", "mountPropagation": "HostToContainer"});
    lab.create(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "finalizers": finalizers}, "spec": {
            "nodeName": lab.name,
            "containers": [{"name": "main", "image": "reader", "volumeMounts": [mount]}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "pics"}}],
        }}),
    )?;
    lab.set_status(&format!("pod/{name}"), running("main", "01:00"))
}

#[test]
fn a_mount_is_dead_while_its_fuse_pod_is_missing_or_its_repair_has_failed() -> Result<()> {
    in_lab("dead-mount", |lab| {
        lab.bound("pics")?;
        reader(lab, "train", &[])?;
        let broken = ("MountBroken", "failed");
        expect(lab, broken, "pod train on node dead-mount has a dead mount: no FUSE pod runs", "status pics")?;

        fuse_pod(lab, "02:00")?;
        let uid = lab.get(&["pod/train"])?["metadata"]["uid"].take();
        let tell = |reason: &str, volume: &str, time: &str| {
            lab.create(json!({
                "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "train-"}, "reason": reason,
                "involvedObject": {"kind": "Pod", "namespace": lab.name, "name": "train", "uid": uid},
                "message": format!("About volume {volume} of the pod"), "lastTimestamp": format!("2020-01-01T00:{time}Z"),
            }))
        };
        tell("FuseRecoverFailed", "dead-mount-pics", "02:01")?;
        tell("FuseRecoverSucceed", "dead-mount-other", "02:02")?;
        expect(lab, broken, "About volume dead-mount-pics", "kubectl delete pod train")?;
        assert_eq!(status(lab)?["reason"], "MountBroken");
        tell("FuseRecoverSucceed", "dead-mount-pics", "02:03")?;
        assert_eq!(status(lab)?["reason"], "Ready");
        Ok(())
    })
}

#[test]
fn an_outdated_fuse_pod_and_a_dead_node_are_named() -> Result<()> {
    in_lab("dead-node", |lab| {
        lab.bound("pics")?;
        fuse_pod(lab, "00:00")?;
        lab.patch("thinruntime/pics", json!({"spec": {"fuse": {"env": [{"name": "EDITION", "value": "2"}]}}}))?;
        lab.until("dataset/pics", |dataset| condition(dataset, "FusesOutdated")["status"] == "True")?;
        expect(lab, ("FusesOutdated", "warning"), "on node dead-node: fuse", "-l forebay.io/outdated")?;

        // What the node controller writes, and all that a user sees who may not read nodes.
        let conditions = json!([{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}]);
        lab.set_status("pod/fuse", json!({"conditions": conditions}))?;
        lab.until("dataset/pics", |dataset| dataset["status"].to_string().contains("since the node is not ready"))?;
        let finding = |words| {
            let all = findings(lab)?;
            let found = all.iter().find(|part| part["reason"] == "NodeNotReady").with_context(|| format!("{all:?}"))?;
            ensure!(found["cause"].as_str().unwrap().contains(words), "it is {found}");
            ensure!(found["fix"].as_str().unwrap().ends_with("kubectl delete node dead-node"), "it is {found}");
            Ok(())
        };
        finding("node dead-node is not ready, so pod fuse is out of reach")?;

        lab.node("dead-node", json!({}))?;
        let silent = json!({"type": "Ready", "status": "Unknown", "message": "Kubelet stopped posting node status."});
        lab.set_status("node/dead-node", json!({"conditions": [silent]}))?;
        finding("is not ready (Kubelet stopped posting node status)")?;
        lab.delete("node/dead-node")
    })
}

#[test]
fn a_pod_is_stuck_once_its_grace_period_is_long_over() -> Result<()> {
    in_lab("stuck-pod", |lab| {
        lab.bound("pics")?;
        fuse_pod(lab, "00:00")?;
        reader(lab, "train", &["example.com/hold"])?;
        lab.run(&["delete", "pod/fuse", "--grace-period=1", "--wait=false"])?;
        lab.remove_pod("train")?;
        assert_ne!(status(lab)?["reason"], "PodStuckTerminating");
        std::thread::sleep(std::time::Duration::from_secs(31));
        let stuck = ("PodStuckTerminating", "failed");
        let cause = "pod fuse is stuck terminating: the kubelet of node stuck-pod has not ended it (and 1 more pod)";
        eventually("both pods", || expect(lab, stuck, cause, "kubectl delete pod fuse -n stuck-pod --force"))?;

        // From here on the FUSE pod is like one that has outlived its Dataset.
        let owner = json!({"forebay.io/owner": "ThinRuntime/stuck-pod/gone"});
        lab.patch("pod/fuse", json!({"metadata": {"annotations": owner}}))?;
        expect(
            lab,
            stuck,
            "pod train is stuck terminating: it has the finalizer example.com/hold",
            "kubectl edit pod",
        )?;
        lab.patch("pod/train", json!({"metadata": {"finalizers": null}}))?;
        lab.delete("dataset/pics")?;
        expect(lab, stuck, "pod fuse is stuck terminating", "kubectl delete pod fuse")
    })
}

#[test]
fn a_namespace_that_refuses_fuse_pods_is_named_before_any_reader_comes() -> Result<()> {
    in_lab("baseline", |lab| {
        lab.bound("pics")?;
        let enforce = |level| {
            lab.patch(
                "namespace/baseline",
                json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}}),
            )
        };
        let is_refused = || Ok(findings(lab)?.iter().any(|part| part["reason"] == "PodSecurity"));
        assert!(!is_refused()?);
        enforce("baseline")?;
        let fix = "kubectl label namespace baseline pod-security.kubernetes.io/enforce=privileged";
        eventually("the refusal", || expect(lab, ("PodSecurity", "failed"), "the Pod Security level baseline", fix))?;
        enforce("privileged")?;
        eventually_eq("the refusal to end", false, is_refused)?;
        enforce("restricted")?;
        eventually_eq("the refusal to return", true, is_refused)?;
        lab.patch("thinruntime/pics", json!({"spec": {"fuse": {"networkMode": "ContainerNetwork"}}}))?;
        assert!(!is_refused()?, "the native engine needs no privilege on the pod network");
        assert!(!lab.names("pod")?.iter().any(|pod| pod.contains("doctor")));
        Ok(())
    })
}

#[test]
fn a_refused_pvc_size_is_reported_with_the_annotation_that_fixes_it() -> Result<()> {
    for (name, kind, words) in
        [("quota", "ResourceQuota", "exceeded quota"), ("range", "LimitRange", "maximum storage")]
    {
        in_lab(&format!("size-{name}"), |lab| {
            let hard = json!({"requests.storage": "10Gi"});
            let spec = match kind {
                "ResourceQuota" => json!({"hard": hard}),
                _ => json!({"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "10Gi"}}]}),
            };
            lab.create(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "storage"}, "spec": spec}))?;
            if kind == "ResourceQuota" {
                lab.set_status("resourcequota/storage", json!({"hard": hard, "used": {"requests.storage": "0"}}))?;
            }
            lab.pair("pics", bucket(), rclone())?;
            let dataset = lab.unready("dataset/pics", &format!("{SIZE}=1Gi"))?;
            assert_eq!(condition(&dataset, "Ready")["reason"], "ClaimSizeRefused");
            assert_eq!(status(lab)?["reason"], "ClaimSizeRefused");

            let all = findings(lab)?;
            let found = all.iter().find(|part| part["cause"].to_string().contains(words)).unwrap();
            let fix: Vec<&str> = found["fix"].as_str().unwrap().split(' ').skip(1).collect();
            lab.run(&fix)?;
            lab.ready("dataset/pics")?;
            lab.until("pvc/pics", |pvc| pvc["status"]["phase"] == "Bound").map(drop)
        })?;
    }
    Ok(())
}
