//! A Dataset in a namespace that enforces `restricted`, and what the CSI plugin refuses its pods.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::{Result, ensure};
use forebay_api::inline::{CACHE_ROOTS, DEFAULT_USER, InlineVolume, Purpose};
use forebay_testkit::nodes::loads::{ended, start};
use forebay_testkit::nodes::scene::{LEVEL_PATH, Scene};
use forebay_testkit::world::forebay;
use forebay_testkit::{Pod, eventually, eventually_eq};
use serde_json::json;

use super::scene;

fn serve(scene: &Scene) -> Result<()> {
    scene.bucket.put("in", "alpha")?;
    let mut mount = scene.mount("all", "");
    mount["path"] = "/".into();
    scene.dataset("ReadWriteMany", &[mount])?;
    scene.runtime("32Mi", json!({}))?;
    scene.await_status(|status| status["phase"] == "Bound" && status["fileNum"] == "1").map(drop)
}

fn await_event(scene: &Scene, pod: &str, text: &str) -> Result<()> {
    eventually(&format!("an event on pod {pod}"), || {
        let events = scene.kubectl.get(&["events", &format!("--field-selector=involvedObject.name={pod}")])?;
        ensure!(events.to_string().contains(text), "none says {text:?}: {events}");
        Ok(())
    })
}

#[test]
fn a_whole_life_needs_no_privilege() -> Result<()> {
    let Some(scene) = scene("restricted")? else { return Ok(()) };
    let kubectl = &scene.kubectl;
    let root_pod = Pod::new("root", &["true"]).manifest().clone();
    assert!(format!("{:#}", kubectl.create(root_pod).unwrap_err()).contains("violates PodSecurity"));
    // As a privileged FUSE pod leaves it.
    let earlier = scene.cache().join("forebay-native/data/00");
    fs::create_dir_all(&earlier)?;
    fs::create_dir_all(scene.cache().join("forebay-rclone/vfs"))?;

    serve(&scene)?;
    let script = "echo beta > /data/out; cat /data/in";
    assert_eq!(scene.pod("user", script).run(kubectl)?, "alpha");
    assert_eq!(scene.text("out")?, "beta\n");
    assert_eq!([fs::metadata(&earlier)?.uid(), fs::metadata(scene.cache())?.uid()], [DEFAULT_USER, 0]);
    assert!(!scene.cache().join("forebay-rclone/vfs").exists());
    let engine = scene.node.path(format!("/proc/{}", scene.fuse_process("forebay-fs")?.1));
    let status = fs::read_to_string(engine.join("status"))?;
    assert!(status.contains("Uid:\t65532") && status.contains("CapEff:\t0000000000000000"), "{status}");
    // The container runtime may reset these flags in its own copy of the mount.
    let uid = scene.fuse_pod()?["metadata"]["uid"].take();
    let target = format!("{}/volumes/kubernetes.io~csi/forebay-cache-0/mount ", uid.as_str().unwrap());
    let mounts = scene.node.run("cat", &["/proc/self/mountinfo"])?;
    assert!(mounts.lines().any(|mount| mount.contains(&format!("{target}rw,nosuid,nodev,noexec"))), "{mounts}");
    assert!(status.contains("NoNewPrivs:\t1"), "{status}");

    let evicted = forebay().args(["evict", "data", "--namespace", scene.bucket.name()]).output()?;
    assert!(evicted.status.success() && String::from_utf8_lossy(&evicted.stdout).contains("Freed"), "{evicted:?}");
    start(kubectl, "warm", "data", json!({"nodeSelector": {"kubernetes.io/hostname": scene.node.name()}}))?;
    let loaded = ended(kubectl, "warm")?;
    assert!(loaded.contains("2 of 2 files"), "{loaded}");

    // Only an administrator gets such a pod past admission.
    let cache = Purpose::Cache { root: LEVEL_PATH.into(), disks: Vec::new() };
    for (name, purpose) in [("socket", Purpose::Socket), ("cache", cache)] {
        let volume = InlineVolume { dataset: "data".into(), purpose }.volume("taken");
        let foreign = Pod::new(name, &["true"]).on_node(scene.node.name()).restricted(DEFAULT_USER).with_spec(|spec| {
            spec["volumes"] = json!([volume]);
            spec["containers"][0]["volumeMounts"] = json!([{"name": "taken", "mountPath": "/taken"}]);
        });
        kubectl.create(foreign.manifest())?;
        await_event(&scene, name, "is not the FUSE pod of Dataset")?;
    }

    kubectl.run(&["delete", "pods", "user", "socket", "cache", "--ignore-not-found", "--wait=false"])?;
    kubectl.run(&["delete", "dataset/data", "--timeout=300s"])?;
    assert!(!earlier.exists(), "the sweep has left the cache");
    eventually_eq("the cache's folders to go", false, || Ok(scene.cache().exists()))
}

#[test]
fn a_cache_path_that_is_not_allowed_is_refused_with_the_fix() -> Result<()> {
    let Some(scene) = scene("cache-path")? else { return Ok(()) };
    serve(&scene)?;
    let kubectl = &scene.kubectl;
    let await_condition = |text: &str| {
        eventually("the runtime's status", || {
            let conditions = kubectl.get(&["thinruntime/data"])?["status"]["conditions"].to_string();
            ensure!(conditions.contains(text), "{conditions}");
            Ok(())
        })
    };
    // The operator would restore the PV's list for a valid runtime.
    scene.runtime("32Mi", json!({"options": {"timeout": "never"}}))?;
    await_condition("spec.fuse.options.timeout")?;
    let pv = format!("pv/{}-data", scene.bucket.name());
    kubectl.run(&["annotate", "--overwrite", &pv, &format!(r#"{CACHE_ROOTS}=["/elsewhere"]"#)])?;
    kubectl.create(scene.pod("reader", "cat /data/in").manifest())?;
    await_event(&scene, "reader", &format!("cache path {LEVEL_PATH} is not allowed"))?;

    // Another FUSE pod could leave a link there.
    let nested = format!("{LEVEL_PATH}/{}/other/forebay-native/link", scene.bucket.name());
    let levels = json!([{"mediumtype": "SSD", "path": nested, "quota": "32Mi"}]);
    let edit = json!({"spec": {"fuse": {"options": {"timeout": null}}, "tieredstore": {"levels": levels}}});
    kubectl.run(&["patch", "thinruntime/data", "--type=merge", "-p", &edit.to_string()])?;
    await_condition("is not allowed")?;
    await_condition("spec.tieredstore")?;
    assert!(!scene.cache().parent().unwrap().exists());

    scene.runtime("32Mi", json!({}))?;
    eventually_eq("the reader's output", "alpha", || kubectl.run(&["logs", "reader"]))
}
