//! Rolling edits and drains, with the real controllers. The workers are a profile's, and only sleep.

use anyhow::{Result, ensure};
use forebay_testkit::{Cluster, Kubectl, Shared, eventually, eventually_eq};
use serde_json::{Value, json};

static CLUSTER: Shared<Cluster> = Shared::new(Cluster::attach);

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn patch(kubectl: &Kubectl, what: &[&str], patch: Value) -> Result<()> {
    kubectl.run(&[&["patch", "--type=merge", "-p", &patch.to_string()], what].concat()).map(drop)
}

fn outdated(kubectl: &Kubectl) -> Result<String> {
    kubectl.run(&["get", "dataset/pics", "-o=jsonpath={.status.conditions[?(@.type=='PodsOutdated')].message}"])
}

#[test]
fn workers_roll_one_at_a_time_and_their_pdb_gives_way_to_a_drain() -> Result<()> {
    let Some(cluster) = CLUSTER.get()? else { return Ok(()) };
    let (namespace, kubectl) = cluster.namespace("workers")?;
    // In the place of the image's command, which would take 30 seconds to stop.
    let script = "#!/bin/sh\ntrap exit TERM; touch $READY; /bin/sleep 3600 & wait";
    let entry =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "entry"}, "data": {"sleep": script}});
    kubectl.apply(entry)?;
    let worker = json!({
        "enabled": true, "image": "localhost/busybox:1", "networkMode": "ContainerNetwork",
        "env": [{"name": "READY", "value": "/ready"}, {"name": "PATH", "value": "/entry:/bin"}],
        "volumeMounts": [{"name": "entry", "mountPath": "/entry"}],
        "readinessProbe": {"exec": {"command": ["ls", "/ready"]}, "periodSeconds": 1},
    });
    let volumes = json!([{"name": "entry", "configMap": {"name": "entry", "defaultMode": 0o755}}]);
    let profile = json!({"fileSystemType": "none", "fuse": {"image": "localhost/busybox:1"}, "worker": worker, "volumes": volumes});
    kubectl.apply(object("ThinRuntimeProfile", &namespace, profile))?;
    let mounts = json!([{"name": "a", "mountPoint": "s3://none"}]);
    kubectl.apply(object("Dataset", "pics", json!({"placement": "Shared", "mounts": mounts})))?;
    kubectl.apply(object("ThinRuntime", "pics", json!({"profileName": namespace, "replicas": 2})))?;
    let pdb = || anyhow::Ok(kubectl.get(&["pdb/pics-worker-drain"])?["status"].take());
    eventually_eq("both workers", json!(2), || Ok(pdb()?["currentHealthy"].take()))?;

    let env = json!([{"name": "READY", "value": "/other"}]);
    patch(&kubectl, &["thinruntime/pics"], json!({"spec": {"worker": {"env": env}}}))?;
    eventually_eq("the first to be replaced", true, || Ok(outdated(&kubectl)?.ends_with("a time: pics-worker-0.")))?;
    let closed = eventually("the budget to close", || {
        let status = pdb()?;
        ensure!(status["conditions"][0]["status"] == "False" && status["currentHealthy"] == 1, "it has {status}");
        Ok(status)
    })?;

    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "pics-worker-0"}});
    let path = format!("/api/v1/namespaces/{namespace}/pods/pics-worker-0/eviction?dryRun=All");
    let evict = || kubectl.run_with_input(&["create", "--raw", &path, "-f", "-"], &eviction.to_string());
    assert!(format!("{:#}", evict().unwrap_err()).contains("disruption budget"));
    // As if the other worker had been down for long.
    let mut conditions = closed["conditions"].clone();
    conditions[0]["lastTransitionTime"] = "2020-01-01T00:00:00Z".into();
    patch(&kubectl, &["pdb/pics-worker-drain", "--subresource=status"], json!({"status": {"conditions": conditions}}))?;
    eventually("the eviction", evict)?;
    assert!(outdated(&kubectl)?.contains("pics-worker-0"));

    eventually("the new worker", || kubectl.run(&["exec", "pics-worker-1", "--", "touch", "/ready"]))?;
    eventually_eq("the second to be replaced", "", || outdated(&kubectl))?;
    eventually("the other new worker", || kubectl.run(&["exec", "pics-worker-0", "--", "mv", "/other", "/ready"]))?;
    eventually_eq("the budget to narrow", json!(1), || {
        Ok(kubectl.get(&["pdb/pics-worker-drain"])?["spec"]["maxUnavailable"].take())
    })?;
    kubectl.run(&["delete", "dataset/pics", &format!("thinruntimeprofile/{namespace}"), "--timeout=300s"]).map(drop)
}
