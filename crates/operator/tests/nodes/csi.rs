//! The CSI plugin under a real kubelet.

mod caches;
mod engines;
mod faults;
mod read_only;
mod recovery;
mod replacement;
mod roots;
mod scene;
mod sharing;

use std::fs;

use anyhow::{Context, Result, ensure};
use forebay_testkit::{eventually, eventually_eq};
use serde_json::{Value, json};

use self::scene::{NODE, Scene};

/// A profile by Fluid's contract. Its files show what it was given, and which pod mounted them.
const TMPFS: &str = r#"mkdir -p "$MOUNT_POINT" /tmp/new
    mount -t tmpfs tmpfs /tmp/new
    cp /etc/fluid/config/config.json /tmp/new
    cat /proc/sys/kernel/random/uuid > /tmp/new/run
    mount -o bind /tmp/new "$MOUNT_POINT""#;

/// A FUSE mount that hangs while the shell lives, and is dead afterwards. Its source matches the profile's type.
const SILENT_FUSE: &str = r#"mkdir -p "$MOUNT_POINT"
    exec 3<>/dev/fuse
    mount -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 not-tmpfs "$MOUNT_POINT""#;

fn plugin_pod(scene: &Scene) -> Result<String> {
    let on_node = format!("--field-selector=spec.nodeName={NODE}");
    let system = scene.cluster.kubectl().in_namespace("forebay-system");
    let selector = "--selector=app.kubernetes.io/component=csi";
    system.run(&["get", "pods", selector, &on_node, "--output=jsonpath={.items[0].metadata.name}"])
}

fn assert_read_only(scene: &Scene, pod: &str, file: &str) {
    let written = scene.exec(pod, &["touch", file]);
    assert!(format!("{written:?}").contains("Read-only file system"), "{written:?}");
}

#[test]
fn a_users_profile_serves_a_pod_until_it_ends_and_leaves_nothing() -> Result<()> {
    let Some(scene) = Scene::new("profile")? else {
        return Ok(());
    };
    scene.serve(TMPFS, json!({}))?;
    assert_eq!(scene.fuse_pods(".spec.nodeName")?, "");

    let reader = scene.reader("reader");
    let reader = reader.with_spec(|spec| spec["volumes"][0]["persistentVolumeClaim"]["readOnly"] = true.into());
    reader.start(&scene.kubectl)?;
    assert_eq!(scene.fuse_pods(".spec.nodeName")?, NODE);
    let config: Value = serde_json::from_str(&scene.exec("reader", &["cat", "/data/config.json"])?)?;
    assert_eq!(config["mounts"][0]["mountPoint"], "memo://shelf");
    assert_read_only(&scene, "reader", "/data/new");
    let mounts = scene.mounts()?;
    let target = mounts.iter().find(|point| point.ends_with("mount")).context("no target")?;
    // The tmpfs is writable, so that on the node only the plugin's flag can refuse this.
    assert!(fs::write(scene.node.path(target).join("new"), "").is_err());

    let reserved = scene.cluster.reserve_csi_plugin()?;
    let plugin = eventually("the plugin", || plugin_pod(&scene))?;
    scene.cluster.kubectl().run(&["delete", "pod", "--namespace=forebay-system", &plugin])?;
    drop(reserved);
    scene.kubectl.run(&["delete", "dataset", "data", "--wait=false"])?;
    scene.await_in_dataset_status("reader")?;
    scene.exec("reader", &["cat", "/data/run"])?;
    assert_eq!(scene.mounts()?, mounts);

    scene.delete_pod("reader")?;
    scene.finish()
}

#[test]
fn a_crash_is_reported_and_its_dead_mount_does_not_stop_the_recovery() -> Result<()> {
    let Some(scene) = Scene::new("crash")? else {
        return Ok(());
    };
    let crash = format!(
        r#"if ! rm "${{MOUNT_POINT%/*}}/mended"; then
            {SILENT_FUSE}
            echo the shelf is locked > /dev/termination-log
            exit 7
        fi"#
    );
    scene.serve(&format!("{crash}; {TMPFS}"), json!({}))?;
    scene.kubectl.create(scene.reader("reader").manifest())?;

    scene.await_event("reader", "FuseCrashed", "code 7: Error: the shelf is locked")?;
    scene.await_in_dataset_status(&scene.fuse_pods(".metadata.name")?)?;
    assert_eq!(scene.field("pod/reader", ".status.phase")?, "Pending");

    fs::write(scene.node.path(scene.folder().join("mended")), "")?;
    eventually("the reader to read", || scene.exec("reader", &["cat", "/data/run"]))?;
    scene.kubectl.run(&["wait", "dataset/data", "--for=condition=Ready", "--timeout=300s"])?;
    scene.delete_pod("reader")?;
    scene.finish()
}

#[test]
fn a_hung_mount_is_reported_and_holds_up_no_deletion() -> Result<()> {
    let Some(scene) = Scene::new("hung")? else { return Ok(()) };
    scene.serve(SILENT_FUSE, json!({}))?;
    scene.kubectl.create(scene.reader("reader").manifest())?;
    scene.await_event("reader", "FuseMountUnusable", "does not answer")?;
    assert_eq!(scene.mounts()?, [scene.folder().join("thin-fuse")]);
    scene.delete_pod("reader")?;
    scene.finish()
}

#[test]
fn an_event_says_why_a_waiting_pod_has_no_fuse_pod() -> Result<()> {
    let Some(scene) = Scene::new("why")? else {
        return Ok(());
    };
    let label = |label| scene.kubectl.run(&["label", "namespace", &scene.namespace, label]);
    label("pod-security.kubernetes.io/enforce=baseline")?;
    scene.serve(TMPFS, json!({"resources": {"requests": {"cpu": "1000"}}}))?;
    scene.kubectl.create(scene.reader("reader").manifest())?;
    scene.await_event("reader", "FusePodMissing", "Pod Security")?;

    label("pod-security.kubernetes.io/enforce-")?;
    scene.await_event("reader", "FuseUnschedulable", "Insufficient cpu")?;

    scene.set_runtime_fuse(json!({"image": "localhost/absent", "imageTag": "1", "imagePullPolicy": "Never"}))?;
    scene.await_event("reader", "FuseImagePullFailed", "localhost/absent:1")?;
    scene.delete_pod("reader")?;
    scene.finish()
}

#[test]
fn on_demand_gives_the_next_reader_a_new_fuse_pod() -> Result<()> {
    let Some(scene) = Scene::new("demand")? else {
        return Ok(());
    };
    // Slow to stop, so that the second reader finds the old pod's mount still alive.
    let slow = format!("trap 'sleep 8; exit 0' TERM; {TMPFS}");
    scene.serve(&slow, json!({"cleanPolicy": "OnDemand"}))?;
    scene.reader("first").start(&scene.kubectl)?;
    assert_read_only(&scene, "first", "/data/new");
    let first_run = scene.exec("first", &["cat", "/data/run"])?;
    scene.delete_pod("first")?;
    let only_visited = [format!("forebay.io/f-{}-data", scene.namespace)];
    eventually_eq("the FUSE label to go", only_visited.clone(), || scene.node_labels())?;

    scene.reader("second").start(&scene.kubectl)?;
    assert_ne!(scene.exec("second", &["cat", "/data/run"])?, first_run);
    scene.delete_pod("second")?;
    eventually_eq("the mounts to go", 0, || Ok(scene.mounts()?.len()))?;
    assert_eq!(scene.fuse_pods(".metadata.name")?, "");
    assert_eq!(scene.node_labels()?, only_visited);
    scene.finish()
}

#[test]
fn on_fuse_changed_keeps_the_pod_until_it_is_outdated_and_idle() -> Result<()> {
    let Some(scene) = Scene::new("changed")? else {
        return Ok(());
    };
    scene.serve(TMPFS, json!({"cleanPolicy": "OnFuseChanged"}))?;
    scene.reader("first").start(&scene.kubectl)?;
    let fuse_pod = scene.fuse_pods(".metadata.name")?;
    scene.delete_pod("first")?;
    eventually("the kubelet to unstage", || {
        let in_use = scene.field(&format!("node/{NODE}"), ".status.volumesInUse")?;
        let unstaged = !in_use.contains(&scene.namespace) && scene.mounts()?.len() == 1;
        unstaged.then_some(()).context("the volume is in use")
    })?;

    scene.reader("second").start(&scene.kubectl)?;
    let pv = format!("pv/{}-data", scene.namespace);
    let revision = || scene.field(&pv, r".metadata.annotations.forebay\.io/fuse-revision");
    let old = revision()?;
    scene.set_runtime_fuse(json!({"cleanPolicy": "OnFuseChanged", "env": [{"name": "NEW", "value": "1"}]}))?;
    eventually_eq("a new revision", true, || Ok(revision()? != old))?;
    assert_eq!(scene.fuse_pods(".metadata.name")?, fuse_pod);

    scene.delete_pod("second")?;
    eventually_eq("the FUSE pod to go", "", || scene.fuse_pods(".metadata.name"))?;
    scene.finish()
}

#[test]
fn read_only_folders_outlive_another_reader() -> Result<()> {
    let Some(scene) = Scene::new("folders")? else {
        return Ok(());
    };
    let bucket = scene.serve_bucket(json!({}))?;
    scene.reader("first").start(&scene.kubectl)?;
    let mounts = scene.mounts()?;
    scene.reader("second").start(&scene.kubectl)?;
    scene.delete_pod("second")?;
    eventually_eq("the second reader's mounts to go", mounts, || scene.mounts())?;
    assert_read_only(&scene, "first", "/data/in/new");
    assert_eq!(scene.exec("first", &["cat", "/data/out/a"])?, "output");

    scene.delete_pod("first")?;
    scene.finish()?;
    assert_eq!(bucket.list()?, ["in/a", "out/a"]);
    Ok(())
}

#[test]
fn the_plugin_may_change_only_its_labels_on_its_node() -> Result<()> {
    let Some(scene) = Scene::new("rights")? else {
        return Ok(());
    };
    let system = scene.cluster.kubectl().in_namespace("forebay-system");
    let _reserved = scene.cluster.reserve_csi_plugin()?;
    let token = eventually("a token like the plugin's", || {
        let pod = format!("--bound-object-name={}", plugin_pod(&scene)?);
        system.run(&["create", "token", "forebay-csi", "--bound-object-kind=Pod", &pod])
    })?;
    let token = format!("--token={}", token.trim());
    for (change, refusal) in [
        (["label", "node", "node1", "fluid.io/f-a-b=true"], "only the Node that it runs on"),
        (["label", "node", NODE, "disk=gold"], "only the labels"),
        (["annotate", "node", NODE, "note=1"], "only the labels"),
        (["taint", "node", NODE, "a=b:NoSchedule"], "only the labels"),
    ] {
        let outcome = system.run(&[&change[..], &[&token, "--dry-run=server"]].concat());
        ensure!(format!("{outcome:?}").contains(refusal), "{change:?}: {outcome:?}");
    }
    scene.kubectl.run(&["delete", "namespace", &scene.namespace, "--wait=false"]).map(drop)
}
