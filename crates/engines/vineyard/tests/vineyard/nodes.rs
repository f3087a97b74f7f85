//! The makers' vineyardd and Python client on both nodes.

mod scene;

use anyhow::Result;
use forebay_testkit::cluster::layout::NODES;
use forebay_testkit::{eventually, eventually_eq};
use serde_json::json;

use self::scene::{SPILL_PATH, Scene};

#[test]
fn pods_share_arrays_that_outlast_spilling_and_a_restart_of_the_master() -> Result<()> {
    let Some(scene) = Scene::start(json!({"replicas": 2}))? else { return Ok(()) };
    let kubectl = &scene.kubectl;
    for (pod, node) in [("writer", NODES[0]), ("near", NODES[0]), ("far", NODES[1])] {
        Scene::client(pod, node).start(kubectl)?;
    }
    scene.run("writer", "put first")?;
    assert_eq!(scene.run("near", "get first absent")?, "shared missing");
    assert_eq!(scene.run("far", "get first")?, "copied");

    // More than the worker's memory holds.
    let node = scene.cluster.node(NODES[0])?;
    let spill_dir = node.path(format!("{SPILL_PATH}/{}/steps/vineyard-worker", scene.namespace));
    scene.run("writer", "put a b c d e f g h i")?;
    let own_dir = std::fs::read_dir(&spill_dir)?.next().unwrap()?;
    assert!(own_dir.file_name().to_string_lossy().starts_with("steps-worker-"));
    assert!(std::fs::read_dir(own_dir.path())?.count() >= 3);
    assert_eq!(scene.run("near", "get first a i")?, "shared shared shared");
    assert_eq!(scene.run("far", "get b")?, "copied");
    let metrics = format!("/api/v1/namespaces/{}/pods/steps-worker-0:9144/proxy/metrics", scene.namespace);
    assert!(kubectl.run(&["get", "--raw", &metrics])?.contains("instances_memory_limit_bytes 67108864"));
    scene.await_status(|status| status["cacheStates"]["cacheCapacity"] == "128.00MiB")?;

    scene.cluster.kill_in_pod(&kubectl.get(&["pod/steps-master-0"])?, "etcd")?;
    eventually_eq("the master's restart", "1", || scene.restarts("master"))?;
    eventually("a put after it", || scene.run("far", "put second"))?;
    eventually_eq("the old and the new array", "shared copied", || scene.run("near", "get first second"))?;
    assert_eq!(scene.restarts("worker")?, "0 0");

    kubectl.run(&["delete", "pods", "writer", "near", "far", "--timeout=300s"])?;
    kubectl.run(&["delete", "dataset/steps", "--timeout=300s"])?;
    eventually_eq("the spill directory to go", false, || Ok(spill_dir.exists()))?;
    eventually_eq("the volume to be unmounted", false, || {
        Ok(node.run("busybox", &["cat", "/proc/mounts"])?.contains(&scene.namespace))
    })
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "run by `cargo xtask test --slow`"]
    fn workers_restart_empty_when_the_only_master_loses_its_data() -> Result<()> {
        let Some(scene) = Scene::start(json!({"replicas": 2}))? else { return Ok(()) };
        NODES.iter().try_for_each(|node| Scene::client(node, node).start(&scene.kubectl))?;
        scene.run(NODES[0], "put lost")?;
        scene.replace("steps-master-0")?;
        eventually_eq("the workers' restart", "1 1", || scene.restarts("worker"))?;
        let reason = ["get", "pod", "steps-worker-0", "-o=jsonpath={..lastState.terminated.message}"];
        assert!(scene.kubectl.run(&reason)?.contains("etcd no longer knows this vineyardd"));
        scene.kubectl.run(&[
            "wait",
            "pods",
            "--selector=role=vineyard-worker",
            "--for=condition=Ready",
            "--timeout=300s",
        ])?;
        scene.run(NODES[0], "put new")?;
        assert_eq!(scene.run(NODES[0], "get lost new")?, "missing shared");
        assert_eq!(scene.run(NODES[1], "get lost new")?, "missing copied");
        Ok(())
    }

    #[test]
    #[ignore = "run by `cargo xtask test --slow`"]
    fn arrays_outlast_the_replacement_of_each_of_three_masters_and_of_the_fuse_pods() -> Result<()> {
        let Some(scene) = Scene::start(json!({"replicas": 2, "master": {"replicas": 3}}))? else { return Ok(()) };
        NODES.iter().try_for_each(|node| Scene::client(node, node).start(&scene.kubectl))?;
        scene.run(NODES[0], "put old")?;
        (0..3).try_for_each(|index| scene.replace(&format!("steps-master-{index}")))?;
        scene.kubectl.run(&["delete", "pods", "--selector=role=vineyard-fuse", "--timeout=300s"])?;
        eventually("a put after that", || scene.run(NODES[1], "put new"))?;
        eventually_eq("both arrays", "shared copied", || scene.run(NODES[0], "get old new"))?;
        assert_eq!(scene.restarts("worker")?, "0 0");
        Ok(())
    }

    #[test]
    #[ignore = "run by `cargo xtask test --slow`"]
    fn a_pod_with_no_worker_on_its_node_uses_the_network_or_a_store_in_the_fuse_pod() -> Result<()> {
        let worker = json!({"nodeSelector": {"kubernetes.io/hostname": NODES[0]}});
        let Some(scene) = Scene::start(json!({"worker": worker}))? else { return Ok(()) };
        let kubectl = &scene.kubectl;
        NODES.iter().try_for_each(|node| Scene::client(node, node).start(kubectl))?;
        scene.run(NODES[1], "put remote")?;
        assert_eq!(scene.run(NODES[0], "get remote")?, "shared");
        assert_eq!(scene.run(NODES[1], "get remote")?, "copied");

        kubectl.run(&["patch", "v6d/steps", "--type=merge", r#"-p={"spec":{"fuse":{"options":{"size":"64Mi"}}}}"#])?;
        scene.await_status(|status| status.to_string().contains("FusesOutdated"))?;
        kubectl.run(&["delete", "pods", "--selector=role=vineyard-fuse", "--timeout=300s"])?;
        let config = ["exec", NODES[1], "--", "cat", "/var/run/vineyard/vineyard-config.yaml"];
        eventually_eq("the new socket", true, || Ok(kubectl.run(&config)?.contains("vineyard-local.sock")))?;
        scene.run(NODES[1], "put local")?;
        assert_eq!(scene.run(NODES[1], "get local remote")?, "shared copied");
        assert_eq!(scene.run(NODES[0], "get local")?, "copied");

        kubectl
            .create(Scene::client("sidecar", NODES[0]).with_label("serverless.fluid.io/inject", "true").manifest())?;
        eventually_eq("a pod with a sidecar", "copied", || scene.run("sidecar", "get remote"))?;
        scene.run("sidecar", "put result")?;
        kubectl.run(&["delete", "pod", "sidecar", "--timeout=300s"])?;
        assert_eq!(scene.run(NODES[1], "get result")?, "copied");
        Ok(())
    }
}
