//! Who can reach a node's mounts and caches, and what becomes of a cache that nothing needs.

use std::path::Path;

use anyhow::{Context, Result};
use forebay_testkit::{eventually, eventually_eq};
use serde_json::json;

use super::{
    plugin_pod,
    scene::{NODE, Scene},
};

const DEFAULT_BASE: &str = "/var/lib/forebay/cache";

/// Lists a folder as a user of the node who is not root.
fn list_as_local_user(scene: &Scene, folder: &str) -> Result<String> {
    scene.node.run("setpriv", &["--reuid=1234", "--regid=1234", "--clear-groups", "ls", folder])
}

fn await_closed(scene: &Scene, folder: &str) -> Result<()> {
    assert!(scene.node.path(folder).exists(), "{folder}");
    eventually_eq(&format!("{folder} to be closed"), true, || {
        Ok(format!("{:?}", list_as_local_user(scene, folder)).contains("Permission denied"))
    })
}

fn await_gone(scene: &Scene, folder: impl AsRef<Path>) -> Result<()> {
    eventually_eq("the cache to go", false, || Ok(scene.node.path(&folder).exists()))
}

/// In a pod that is not root, and that is gone afterwards.
fn read(scene: &Scene) -> Result<()> {
    let reader = scene.reader("reader").with_spec(|spec| spec["securityContext"] = json!({"runAsUser": 1234}));
    reader.start(&scene.kubectl)?;
    assert_eq!(scene.exec("reader", &["cat", "/data/in/a"])?, "input");
    scene.delete_pod("reader")
}

fn patch(scene: &Scene, object: &str, spec: serde_json::Value) -> Result<()> {
    scene.kubectl.run(&["patch", object, "--type=merge", "-p", &json!({"spec": spec}).to_string()]).map(drop)
}

#[test]
fn only_root_reaches_a_cache_and_it_goes_with_its_path_and_its_namespace() -> Result<()> {
    let Some(scene) = Scene::new("caches")? else { return Ok(()) };
    let [first, second] = [DEFAULT_BASE, "/dev/shm"].map(|base| format!("{base}/{}", scene.namespace));
    scene.serve_bucket(json!({}))?;
    read(&scene)?;
    await_closed(&scene, &format!("{}/thin-fuse/out", scene.folder().display()))?;
    await_closed(&scene, &format!("{first}/data"))?;

    let level = json!({"mediumtype": "SSD", "path": "/dev/shm", "quota": "16Mi"});
    patch(&scene, "thinruntime/data", json!({"tieredstore": {"levels": [level]}}))?;
    await_gone(&scene, &first)?;
    read(&scene)?;
    await_closed(&scene, &format!("{second}/data"))?;
    assert!(list_as_local_user(&scene, "/dev/shm")?.contains(&scene.namespace));
    assert!(scene.node.path(format!("{second}/data/forebay-native")).exists());

    scene.kubectl.run(&["delete", "namespace", &scene.namespace, "--wait=false"])?;
    await_gone(&scene, &second)
}

#[test]
fn a_node_that_was_away_at_the_deletion_removes_its_cache_later() -> Result<()> {
    let Some(scene) = Scene::new("away")? else { return Ok(()) };
    let cache = format!("{DEFAULT_BASE}/{}", scene.namespace);
    scene.serve_bucket(json!({"cleanPolicy": "OnDemand"}))?;
    read(&scene)?;
    eventually_eq("the FUSE pod to go", "", || scene.fuse_pods(".metadata.name"))?;
    scene.kubectl.run(&["annotate", "thinruntime/data", "forebay.io/skip-sweep=true"])?;

    let reserved = scene.cluster.reserve_csi_plugin()?;
    let plugin = eventually("the plugin", || {
        let system = scene.cluster.kubectl().in_namespace("forebay-system");
        let uid = system.run(&["get", "pod", &plugin_pod(&scene)?, "--output=jsonpath={.metadata.uid}"])?;
        let mut processes = scene.node.pod_processes(&uid)?.into_iter();
        processes.find(|process| process.args.iter().any(|word| word == "csi")).context("it is not running")
    })?;
    scene.node.kill(plugin.id, "STOP")?;
    let deleted = scene.kubectl.run(&["delete", "dataset/data", "--timeout=300s"]);
    let has_stayed = scene.node.path(format!("{cache}/data/forebay-native")).exists();
    scene.node.kill(plugin.id, "CONT")?;
    drop(reserved);
    deleted?;
    assert!(has_stayed);
    await_gone(&scene, &cache)?;
    scene.finish()
}

#[test]
fn a_workers_cache_goes_after_a_scale_down() -> Result<()> {
    let Some(scene) = Scene::new("scale")? else { return Ok(()) };
    let script = json!({"script": forebay_testkit::nodes::JINDOCACHE_STAND_IN});
    let metadata = json!({"name": "stand-in"});
    scene.kubectl.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": script}))?;
    let programs = ["/entrypoint.sh", "/bin/jindocache", "/bin/jindo"];
    let mounts = programs.map(|path| json!({"name": "stand-in", "mountPath": path, "subPath": "script"}));
    let part = json!({"volumeMounts": mounts, "nodeSelector": {"kubernetes.io/hostname": NODE}});
    let base = "/var/cache/forebay-tests";
    let runtime = json!({
        "replicas": 1, "master": part, "worker": part,
        "jindoVersion": {"image": "localhost/busybox", "imageTag": "1"},
        "volumes": [{"name": "stand-in", "configMap": {"name": "stand-in", "defaultMode": 0o755}}],
        "tieredstore": {"levels": [{"mediumtype": "SSD", "path": base, "quota": "1Gi"}]},
    });
    let dataset = json!({"placement": "Shared", "mounts": [{"name": "a", "mountPoint": "s3://bucket"}]});
    scene.apply("Dataset", "data", dataset)?;
    scene.apply("JindoRuntime", "data", runtime)?;
    let own = format!("{base}/{}/data/jindocache", scene.namespace);
    let [blocks, metadata] = ["blocks", "server"].map(|name| format!("{own}/{name}"));
    eventually("the worker", || scene.exec("data-jindofs-worker-0", &["mkdir", "-p", &blocks, &metadata]))?;
    await_closed(&scene, &blocks)?;

    patch(&scene, "jindoruntime/data", json!({"replicas": 0}))?;
    await_gone(&scene, &blocks)?;
    assert!(scene.node.path(&metadata).exists());
    scene.kubectl.run(&["delete", "dataset/data", "--timeout=300s"])?;
    await_gone(&scene, format!("{base}/{}", scene.namespace))?;
    scene.finish()
}
