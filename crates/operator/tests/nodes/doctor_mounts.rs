//! `forebay doctor`, on failures of a node's mounts and disks.

use anyhow::Result;
use forebay_testkit::cluster::layout::{BUSYBOX_IMAGE, S3_ENDPOINT};
use forebay_testkit::{Node, Pod, eventually};
use serde_json::{Value, json};

use crate::commands::scene::Scene;

const NODE: &str = "node1";

/// A small file system on the node, with no free space.
struct FullDisk {
    node: Node,
    path: String,
}

impl FullDisk {
    fn mount(scene: &Scene) -> Result<Self> {
        let disk = Self { node: scene.cluster.node(NODE)?, path: format!("/var/cache/{}", scene.namespace) };
        std::fs::create_dir_all(disk.node.path(&disk.path))?;
        disk.node.run("busybox", &["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", &disk.path])?;
        std::fs::write(disk.node.path(&disk.path).join("filler"), vec![1; (16 << 20) - (64 << 10)])?;
        Ok(disk)
    }
}

impl Drop for FullDisk {
    fn drop(&mut self) {
        let _ = self.node.run("busybox", &["umount", "-l", &self.path]);
    }
}

fn reader(name: &str, pvc: &str) -> Pod {
    Pod::new(name, &["sleep", "inf"]).with_claim(pvc, "/data").on_node(NODE)
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[test]
#[ignore = "run by `cargo xtask test --slow`"]
fn slow_it_names_the_reader_whose_mount_is_dead_and_not_the_one_that_was_repaired() -> Result<()> {
    let Some(scene) = Scene::new("doctor-dead")? else { return Ok(()) };
    let kubectl = &scene.kubectl;
    scene.up("data", "keys", S3_ENDPOINT, 0)?;
    reader("repaired", "data").start(kubectl)?;
    let unset = |spec: &mut Value| spec["containers"][0]["volumeMounts"][0]["mountPropagation"] = Value::Null;
    reader("stranded", "data").with_spec(unset).start(kubectl)?;
    scene
        .expect("status data", 0, &["✓ Pods     2 running"])
        .map(|printed| assert!(!printed.contains("Mounts"), "{printed}"))?;

    let plugin = scene.cluster.reserve_csi_plugin()?;
    kubectl.run(&["delete", "pod", "--selector=app.kubernetes.io/component=fuse", "--timeout=300s"])?;
    let probe = |pod| kubectl.run(&["exec", pod, "--", "stat", "-f", "/data"]);
    probe("stranded")?;
    drop(plugin);
    scene.until("doctor", 0, &["1 of 1 ready"])?;

    scene.cluster.node(NODE)?.abort_fuse_mount(&scene.namespace, "data")?;
    eventually("the repair", || probe("repaired"))?;
    assert!(probe("stranded").is_err());
    let cause = "pod stranded on node node1 has a dead mount";
    scene.until(
        "doctor",
        1,
        &["Mounts: 1 broken", cause, "without mountPropagation", "kubectl delete pod stranded"],
    )?;

    kubectl.run(&["delete", "pod", "stranded", "--timeout=300s"])?;
    scene.until("doctor", 0, &["1 of 1 ready"])
}

#[test]
fn it_names_a_full_cache_disk_whatever_the_engine() -> Result<()> {
    let Some(scene) = Scene::new("doctor-disk")? else { return Ok(()) };
    let kubectl = &scene.kubectl;
    let namespace = &scene.namespace;
    let disk = FullDisk::mount(&scene)?;
    let (image, tag) = BUSYBOX_IMAGE.split_once(':').unwrap();
    let script = r#"mkdir -p "$MOUNT_POINT"; mount -t tmpfs tmpfs "$MOUNT_POINT"; trap exit TERM; sleep inf & wait"#;
    let fuse = json!({"image": image, "imageTag": tag, "command": ["sh", "-ec", script]});
    kubectl.apply(object("ThinRuntimeProfile", namespace, json!({"fileSystemType": "tmpfs", "fuse": fuse})))?;
    let key = |name| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "keys", "key": name}}});
    let mount = json!({
        "name": "in", "mountPoint": format!("s3://{namespace}"), "options": {"endpoint": S3_ENDPOINT},
        "encryptOptions": (["access-key", "secret-key"].map(key)),
    });
    for (name, profile) in [("built-in", "native"), ("own", namespace)] {
        let levels = json!([{"mediumtype": "SSD", "path": disk.path, "quota": "8Mi"}]);
        kubectl.apply(object("Dataset", name, json!({"mounts": [mount]})))?;
        kubectl.apply(object(
            "ThinRuntime",
            name,
            json!({"profileName": profile, "tieredstore": {"levels": levels}}),
        ))?;
        kubectl.create(reader(name, name).manifest())?;
    }
    kubectl.run(&["wait", "--for=condition=Ready", "pod/built-in", "pod/own", "--timeout=240s"])?;
    scene.await_text("dataset/built-in", "CacheLimited")?;
    let reported = scene.until("doctor", 0, &["CacheLimited", "Cache disk", "on node node1 is full: 0% is free"]);
    kubectl.run(&["delete", "thinruntimeprofile", namespace, "--wait=false"])?;
    reported
}
