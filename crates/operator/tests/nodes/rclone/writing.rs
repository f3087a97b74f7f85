//! Written data reaches the bucket that it was written for, whatever happens to the FUSE pod.

use std::fs::{self, File};

use anyhow::{Result, ensure};
use forebay_testkit::{bytes, eventually, eventually_eq};
use serde_json::json;

use super::scene::Scene;

/// Keeps a file unsent until Forebay itself sends it.
const HELD_BACK: &str = "1h";

#[test]
fn a_kill_in_mid_upload_loses_nothing() -> Result<()> {
    let Some(scene) = Scene::new("kill")? else { return Ok(()) };
    scene.bucket.put("out/rewritten", "the old and longer content")?;
    scene.bucket.put("out/appended", "old ")?;
    scene.bucket.put("in/given", "given")?;
    let mut input = scene.mount("in", "in");
    input["readOnly"] = true.into();
    scene.dataset("ReadWriteMany", &[input, scene.mount("out", "out")])?;
    scene.runtime("4Mi", json!({"options": {"vfs-write-back": "1s"}}))?;
    let holds_files_open = "cd /data/out; exec 3>open 4>rewritten 5>>appended
        for part in one two; do printf $part >&3; printf $part >&4; printf $part >&5; done
        sleep inf";
    scene.pod("writer", holds_files_open).start(&scene.kubectl)?;
    let write = |script| scene.exec("writer", script);
    eventually_eq("the open files", "old onetwo", || write("cat /data/out/appended"))?;

    assert_eq!(write("cat /data/in/given")?, "given");
    assert!(write("touch /data/in/x 2>&1 || true")?.contains("Read-only"));
    assert_eq!(write("touch /data/outside || echo refused; ls /data")?, "refused\nin\nout\n");

    // Four times the quota, so that eviction has its chance to drop it too.
    scene.relay.throttle(Some(256 << 10));
    let sum = write("head -c 16777216 /dev/urandom | tee /data/out/large | sha256sum")?;
    eventually("the upload to be under way", || {
        ensure!(scene.relay.traffic().uploaded > 256 << 10, "it has not begun");
        Ok(())
    })?;
    write("exec 3>/data/out/empty")?;
    scene.kill("forebay")?;
    assert!(!scene.bucket.list()?.contains(&"out/large".to_owned()));
    scene.relay.throttle(None);

    eventually_eq("the large file", sum, || Ok(format!("{}  -\n", bytes::sha256(&scene.bucket.get("out/large")?))))?;
    for (key, content) in
        [("out/open", "onetwo"), ("out/rewritten", "onetwo"), ("out/appended", "old onetwo"), ("out/empty", "")]
    {
        eventually_eq(key, content, || scene.text(key))?;
    }
    Ok(())
}

#[test]
fn a_stopped_pod_uploads_first_and_an_edit_redirects_nothing() -> Result<()> {
    let Some(scene) = Scene::new("edit")? else { return Ok(()) };
    scene.bucket.put("first/same-name", "1")?;
    scene.bucket.put("second/same-name", "2")?;
    scene.dataset("ReadWriteMany", &[scene.mount("out", "first")])?;
    scene.runtime("16Mi", json!({"options": {"vfs-write-back": HELD_BACK}}))?;

    scene.pod("one", "printf a > /data/out/a").run(&scene.kubectl)?;
    assert!(scene.text("first/a").is_err());
    scene.delete_fuse_pod()?;
    assert_eq!(scene.text("first/a")?, "a");

    scene.pod("two", "sleep inf").start(&scene.kubectl)?;
    assert_eq!(scene.exec("two", "printf b > /data/out/b; cat /data/out/same-name")?, "1");
    scene.dataset("ReadWriteMany", &[scene.mount("out", "second")])?;
    let (_, launcher) = scene.fuse_process("forebay")?;
    let config = scene.node.path(format!("/proc/{launcher}/root/etc/fluid/config/config.json"));
    let fuse_pod = scene.fuse_pod()?;
    let fuse_pod = fuse_pod["metadata"]["name"].as_str().unwrap_or_default();
    let mut round = 0;
    eventually("the edit to reach the FUSE pod", || {
        // The kubelet renews a pod's volumes whenever the pod changes.
        round += 1;
        scene.kubectl.run(&["annotate", "--overwrite", "pod", fuse_pod, &format!("round={round}")])?;
        ensure!(fs::read_to_string(&config)?.contains("/second"), "it has the old mounts");
        Ok(())
    })?;
    scene.kill("rclone")?;

    let listing = scene.pod("three", "ls /data/out; cat /data/out/same-name").run(&scene.kubectl)?;
    assert_eq!(listing, "same-name\n2");
    assert_eq!(scene.bucket.list()?, ["first/a", "first/b", "first/same-name", "second/same-name"]);
    Ok(())
}

#[test]
fn deleting_a_dataset_waits_until_its_files_are_in_the_bucket() -> Result<()> {
    let Some(scene) = Scene::new("delete")? else { return Ok(()) };
    scene.dataset("ReadWriteMany", &[scene.mount("out", "out")])?;
    scene.runtime("16Mi", json!({"options": {"vfs-write-back": HELD_BACK}}))?;
    scene.pod("writer", "printf kept | tee /data/out/torn > /data/out/result").run(&scene.kubectl)?;
    fs::write(scene.cache().join("not-ours"), "")?;
    // What a kill leaves when it meets rclone rewriting its note on a file.
    File::options()
        .write(true)
        .open(scene.cache().join("forebay-rclone/vfsMeta/dataset/files/out/torn"))?
        .set_len(0)?;

    // With the store down and the FUSE pod killed, only the sweep is left to send the files.
    scene.relay.cut();
    scene.kill("forebay")?;
    scene.kubectl.run(&["delete", "dataset", "data", "--wait=false"])?;
    eventually("the FUSE pod to go", || {
        let force = ["delete", "pod", "--selector=role=thin-fuse", "--grace-period=1", "--wait=false"];
        scene.kubectl.run(&force)?;
        ensure!(scene.fuse_pod().is_err(), "it is still there");
        Ok(())
    })?;
    scene.await_condition("2 written files are kept on the node")?;
    scene.kubectl.get(&["dataset", "data"])?;
    assert!(scene.bucket.list()?.is_empty());

    scene.relay.restore();
    scene.kubectl.run(&["wait", "--for=delete", "dataset/data", "--timeout=120s"])?;
    assert_eq!([scene.text("out/result")?, scene.text("out/torn")?], ["kept", "kept"]);
    let left: Vec<_> = fs::read_dir(scene.cache())?.flatten().map(|entry| entry.file_name()).collect();
    assert_eq!(left, ["not-ours"]);
    Ok(())
}
