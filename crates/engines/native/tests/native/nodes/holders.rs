//! The two holders of a mount, the CSI plugin and the FUSE pod, and what happens when they fail.

use std::fs;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use forebay_testkit::mounts::Mount;
use forebay_testkit::nodes::scene::Scene;
use forebay_testkit::{bytes, eventually, eventually_eq};
use rustix::io::Errno;
use serde_json::{Value, json};

use super::{MIB, scene};

/// No cache in the kernel answers `stat -f`.
const READ: &str = "stat -f /data >/dev/null; sha256sum < /data/s3/big";
/// It tells the reader's process from its sandbox's `sleep inf`.
const SLEEP: &str = "100000";

/// Starts the pod `reader`, and returns the checksum of its file.
fn serve(scene: &Scene) -> Result<String> {
    let content = bytes::random(2 * MIB)?;
    scene.bucket.put("big", &content)?;
    scene.dataset("ReadOnlyMany", &[scene.mount("s3", "")])?;
    scene.runtime("64Mi", json!({"cleanPolicy": "OnDemand", "options": {"passthrough": "on"}}))?;
    let propagate =
        |spec: &mut Value| spec["containers"][0]["volumeMounts"][0]["mountPropagation"] = "HostToContainer".into();
    scene.pod("reader", &format!("exec sleep {SLEEP}")).with_spec(propagate).start(&scene.kubectl)?;
    Ok(bytes::sha256(&content))
}

fn checksum(scene: &Scene) -> Result<String> {
    Ok(scene.exec("reader", READ)?[..64].into())
}

fn fuse_mounts(scene: &Scene) -> Result<Vec<Mount>> {
    let suffix = format!("{}/data/thin-fuse", scene.bucket.name());
    Ok(scene.node.mounts()?.into_iter().filter(|mount| mount.point.ends_with(&suffix)).collect())
}

fn process(scene: &Scene, pod: &Value, command: &str) -> Result<u32> {
    let processes = scene.node.pod_processes(pod["metadata"]["uid"].as_str().context("no pod")?)?;
    let process = processes.iter().find(|process| process.args.get(1).is_some_and(|first| first == command));
    Ok(process.with_context(|| format!("none of {processes:?} runs `{command}`"))?.id)
}

fn plugin_pod(scene: &Scene) -> Result<Value> {
    let on_node = format!("--field-selector=spec.nodeName={}", scene.node.name());
    let selector = "--selector=app.kubernetes.io/component=csi";
    Ok(scene.cluster.kubectl().get(&["pods", "--namespace=forebay-system", selector, &on_node])?["items"][0].take())
}

fn delete_plugin_pod(scene: &Scene, pod: &Value) -> Result<()> {
    let name = pod["metadata"]["name"].as_str().context("the plugin has no pod")?;
    scene.cluster.kubectl().run(&["delete", "pod", name, "--namespace=forebay-system", "--timeout=300s"]).map(drop)
}

fn events(scene: &Scene, reason: &str) -> Result<usize> {
    Ok(scene.kubectl.run(&["get", "events", &format!("--field-selector=reason={reason}"), "-o=name"])?.lines().count())
}

#[test]
fn a_mount_outlives_either_holder_and_is_recovered_when_both_die() -> Result<()> {
    let Some(scene) = scene("holders")? else { return Ok(()) };
    let expected = serve(&scene)?;
    let reserved = scene.cluster.reserve_csi_plugin()?;
    assert_eq!(checksum(&scene)?, expected);
    let read_ahead = scene
        .exec("reader", "cat /sys/class/bdi/$(grep ' /data ' /proc/self/mountinfo | cut -d' ' -f3)/read_ahead_kb")?;
    assert_eq!(read_ahead.trim(), "1088");

    let has_passthrough = !scene.fuse_log()?.contains("passthrough is off: the kernel lacks it");

    // An upgrade that replaces both pods at once. The FUSE pod ends only when the next plugin holds the mount.
    let first = scene.fuse_pod()?;
    let plugin = plugin_pod(&scene)?;
    scene.node.kill(process(&scene, &plugin, "csi")?, "KILL")?;
    scene.kubectl.run(&["delete", "pod", first["metadata"]["name"].as_str().unwrap(), "--wait=false"])?;
    delete_plugin_pod(&scene, &plugin)?;
    let second = eventually("the next FUSE pod", || {
        let pod = scene.fuse_pod()?;
        ensure!(pod["metadata"]["uid"] != first["metadata"]["uid"], "the first is still there");
        Ok(pod)
    })?;
    assert_eq!(checksum(&scene)?, expected);
    assert_eq!(events(&scene, "FuseRecoverSucceed")?, 0);

    // With passthrough, an open file is read while its engine is stopped.
    if has_passthrough {
        let reader = scene.kubectl.get(&["pod/reader"])?;
        let path = scene.node.path(format!("/proc/{}/root/data/s3/big", process(&scene, &reader, SLEEP)?));
        let file = fs::File::open(path)?;
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
        let engine = process(&scene, &second, "engine")?;
        scene.node.kill(engine, "STOP")?;
        let (sender, outcome) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let mut content = vec![0; 2 * MIB];
            sender.send(file.read_exact_at(&mut content, 0).map(|()| bytes::sha256(&content)))
        });
        let read = outcome.recv_timeout(Duration::from_secs(20));
        scene.node.kill(engine, "CONT")?;
        assert_eq!(read.context("the read went to the engine")??, expected);
    }

    // Stopped first, so that it returns nothing to the next plugin.
    let supervisor = process(&scene, &second, "serve")?;
    let plugin = plugin_pod(&scene)?;
    scene.node.kill(supervisor, "STOP")?;
    scene.node.kill(process(&scene, &plugin, "csi")?, "KILL")?;
    scene.node.kill(supervisor, "KILL")?;
    delete_plugin_pod(&scene, &plugin)?;
    eventually_eq("the recovered mount", expected, || checksum(&scene))?;
    eventually_eq("its event", true, || Ok(events(&scene, "FuseRecoverSucceed")? > 0))?;
    assert_eq!(fuse_mounts(&scene)?.len(), 1);
    drop(reserved);

    scene.kubectl.run(&["delete", "pod", "reader", "--timeout=300s"])?;
    eventually_eq("the mount to go with its FUSE pod", 0, || Ok(fuse_mounts(&scene)?.len()))
}

#[test]
#[ignore = "waits three minutes"]
fn slow_readers_get_an_error_and_can_end_when_no_successor_comes() -> Result<()> {
    let Some(scene) = scene("timeout")? else { return Ok(()) };
    let expected = serve(&scene)?;
    let _reserved = scene.cluster.reserve_csi_plugin()?;
    assert_eq!(checksum(&scene)?, expected);

    // The DaemonSet can create no successor.
    scene.kubectl.run(&["create", "quota", "no-pods", "--hard=pods=1"])?;
    eventually_eq("the quota", "1", || {
        scene.kubectl.run(&["get", "quota/no-pods", "-o=jsonpath={.status.hard.pods}"])
    })?;
    let began = Instant::now();
    scene.delete_fuse_pod()?;
    let reader = scene.kubectl.get(&["pod/reader"])?;
    let path = scene.node.path(format!("/proc/{}/root/data", process(&scene, &reader, SLEEP)?));
    let (sender, outcome) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(rustix::fs::statfs(&path).map(drop)));
    let outcome = outcome.recv_timeout(Duration::from_secs(300)).context("the reader still waits")?;
    assert!(matches!(outcome, Err(Errno::NOTCONN | Errno::CONNABORTED)), "{outcome:?}");
    assert!(began.elapsed() >= Duration::from_secs(180), "it failed after {:?}", began.elapsed());
    eventually_eq("the event", 1, || events(&scene, "FuseHandOverTimedOut"))?;
    assert!(fuse_mounts(&scene)?.is_empty());
    scene.kubectl.run(&["delete", "pod", "reader", "--timeout=300s"]).map(drop)
}

#[test]
#[ignore = "waits for a grace period"]
fn slow_a_deleted_namespace_lets_its_writers_finish_and_waits_for_no_timeout() -> Result<()> {
    let Some(scene) = scene("ending")? else { return Ok(()) };
    scene.dataset("ReadWriteMany", &[scene.mount("s3", "")])?;
    scene.runtime("64Mi", json!({}))?;
    // It ignores the signal otherwise, so it is killed with a file open, after the FUSE pod has ended.
    let script = "exec 3> /data/s3/open; trap 'sleep 3; echo saved > /data/s3/last' TERM; while :; do sleep 1; done";
    let grace = |spec: &mut Value| spec["terminationGracePeriodSeconds"] = 30.into();
    scene.pod("writer", script).with_spec(grace).start(&scene.kubectl)?;
    let _reserved = scene.cluster.reserve_csi_plugin()?;
    scene.kubectl.run(&["delete", "namespace", scene.bucket.name(), "--wait=false"])?;
    scene.kubectl.run(&["wait", "--for=delete", "pod/writer", "--timeout=300s"])?;
    assert_eq!(scene.text("last")?, "saved\n");
    Ok(())
}
