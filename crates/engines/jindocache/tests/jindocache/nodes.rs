//! JindoCache's pods and commands on real nodes. The programs are a stand-in: the engine is closed source.

use anyhow::{Result, ensure};
use forebay_testkit::nodes::JINDOCACHE_STAND_IN;
use forebay_testkit::nodes::loads::{ODD_PATH, ended, start};
use forebay_testkit::{Cluster, Kubectl, Shared, eventually, eventually_eq};
use serde_json::json;

static CLUSTER: Shared<Cluster> = Shared::new(Cluster::attach);

#[test]
fn the_operator_runs_jindocaches_commands_in_a_stand_in_master() -> Result<()> {
    let Some(cluster) = CLUSTER.get()? else { return Ok(()) };
    let (_, kubectl) = cluster.namespace("jindo")?;
    kubectl.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "stand-in"}, "data": {"script": JINDOCACHE_STAND_IN}}))?;
    let programs = ["/entrypoint.sh", "/bin/jindocache", "/bin/jindo"];
    let part = json!({"volumeMounts": programs.map(|path| json!({"name": "stand-in", "mountPath": path, "subPath": "script"}))});
    let runtime = json!({
        "replicas": 1, "master": part, "worker": part,
        "jindoVersion": {"image": "localhost/busybox", "imageTag": "1"},
        "volumes": [{"name": "stand-in", "configMap": {"name": "stand-in", "defaultMode": 0o755}}],
        "tieredstore": {"levels": [{"mediumtype": "SSD", "volumeType": "emptyDir", "path": "/cache", "quota": "1Gi"}]},
    });
    let address = "s3://bucket/a&b'c$d";
    // Shared, so that the worker keeps no other test's workers off its node.
    let dataset = json!({"placement": "Shared", "mounts": [{"name": "train", "mountPoint": address}]});
    for (kind, spec) in [("Dataset", dataset), ("JindoRuntime", runtime)] {
        kubectl.apply(
            json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": {"name": "pics"}, "spec": spec}),
        )?;
    }
    eventually("the Dataset's statistics", || {
        let status = kubectl.get(&["dataset/pics"])?["status"].take();
        ensure!(status["phase"] == "Bound" && status["cacheStates"]["cachedPercentage"] == "25.0%", "it has {status}");
        Ok(())
    })?;

    check_loads(&kubectl)?;

    let mounts = || {
        kubectl
            .run(&["exec", "pics-jindofs-master-0", "--", "jindocache", "-mount"])
            .map(|output| output.trim().to_owned())
    };
    assert_eq!(mounts()?, format!("{address} on /train"));
    let uid = || kubectl.run(&["get", "pod", "pics-jindofs-master-0", "-o=jsonpath={.metadata.uid}"]);
    let first = uid()?;
    kubectl.run(&["delete", "pod", "pics-jindofs-master-0", "--wait=false"])?;
    eventually_eq("a new master", true, || Ok(uid()? != first))?;
    eventually_eq("the new master's mounts", format!("{address} on /train"), mounts)?;

    kubectl.run(&["create", "secret", "generic", "keys", "--from-literal=key=CANARY-91c4"])?;
    let key = |name: &str| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}});
    let keys = [key("fs.s3.accessKeyId"), key("fs.s3.accessKeySecret")];
    let edit = json!({"spec": {"mounts": [{"name": "denied", "mountPoint": "s3://denied", "encryptOptions": keys}]}});
    kubectl.run(&["patch", "dataset/pics", "--type=merge", "-p", &edit.to_string()])?;
    let logs = ["logs", "--namespace=forebay-system", "--all-pods", "deployment/forebay-operator"];
    let log = || cluster.kubectl().run(&logs);
    eventually_eq("the engine's refusal", true, || Ok(log()?.contains("the key [hidden] is wrong")))?;
    assert!(!format!("{}{}", log()?, kubectl.get(&["dataset,jindoruntime,events"])?).contains("CANARY"));
    kubectl.run(&["delete", "dataset/pics", "--timeout=300s"]).map(drop)
}

/// For the Dataset `pics` of the stand-in, whose cache holds 1 GiB and has 1 KiB in it.
fn check_loads(kubectl: &Kubectl) -> Result<()> {
    let options = json!({"atomicCache": "true", "threadNum": "4"});
    start(kubectl, "odd", "pics", json!({"target": [{"path": ODD_PATH}], "loadMetadata": true, "options": options}))?;
    start(kubectl, "huge", "pics", json!({"target": [{"path": "/huge"}]}))?;
    assert_eq!(ended(kubectl, "odd")?, "Loaded: Loaded 4.00KiB of 4.00KiB (2 of 2 files).");
    let log = kubectl.run(&["logs", "job/odd-loader-job", "--container=dataloader"])?;
    assert!(
        log.contains(&format!("<-load><-meta><-data><-atomic><-s><-R><-replica><1><-thread><4><jindo://{ODD_PATH}>")),
        "{log}"
    );
    let full = ended(kubectl, "huge")?;
    assert!(full.starts_with("CacheFull") && full.ends_with("Cached: 1.00KiB of 2.00GiB."), "{full}");
    Ok(())
}
