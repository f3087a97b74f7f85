//! Writes need consent, and then nothing that Forebay does loses one.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{ALLOW_UNCONFIRMED_WRITES, LONG_WAIT, Scene};

const SIZE: usize = 8 << 20;

#[test]
#[ignore = "slow, and needs the Alluxio image"]
fn writes_need_the_annotation_and_then_outlast_deletions() -> Result<()> {
    let Some(scene) = Scene::new("alluxio-writes", "")? else { return Ok(()) };
    let s3 = scene.cluster.s3();
    let relay = scene.cluster.s3_relay()?;
    let bucket = s3.bucket(scene.bucket.name())?;
    bucket.put("a", "")?;
    scene.kubectl.apply(s3.secret("keys"))?;
    let mut remote = scene.mount("/s3", "secret-key");
    remote["options"]["alluxio.underfs.s3.endpoint"] = relay.endpoint().into();
    let folder = format!("/var/srv/{}", bucket.name());
    let node = scene.cluster.node("node1")?;
    fs::create_dir_all(node.path(&folder))?;
    let local = json!({"name": "disk", "mountPoint": format!("local://{folder}")});
    scene.apply("Dataset", json!({"accessModes": ["ReadWriteMany"], "mounts": [remote, local]}))?;
    let on_node = json!({"nodeSelector": {"kubernetes.io/hostname": "node1"}});
    scene.apply("AlluxioRuntime", json!({"master": on_node, "worker": on_node}))?;
    scene.until(r#""fileNum":"1""#)?;
    scene.until(&format!("{ALLOW_UNCONFIRMED_WRITES}=true"))?;
    assert_eq!(scene.run("touch /data/s3/new 2>&1 || true")?, "touch: /data/s3/new: Read-only file system\n");
    let master = ["exec", "data-master-0", "--container=alluxio-master", "--"];
    let refusal = scene.kubectl.output(&[&master[..], &["alluxio", "fs", "touch", "/s3/new"]].concat(), "")?;
    assert!(String::from_utf8_lossy(&refusal.stdout).contains("readonly mount point"), "{refusal:?}");

    let worker = scene.uids("alluxio-worker")?;
    scene.allow_writes()?;
    LONG_WAIT.until("writable pods", || {
        let status = scene.kubectl.get(&["dataset/data"])?["status"].to_string();
        let is_settled = ["WritesDisabled", "Outdated"].iter().all(|word| !status.contains(word));
        ensure!(
            is_settled && status.contains(r#""phase":"Bound""#) && scene.uids("alluxio-worker")? != worker,
            "{status}"
        );
        Ok(())
    })?;
    scene.start_shell()?;
    scene.exec("echo -n kept >/data/disk/note; if cp /etc/passwd /data/outside; then exit 1; fi")?;
    LONG_WAIT.until_eq("the local file", "kept", || Ok(fs::read_to_string(node.path(&folder).join("note"))?))?;

    // Each upload now takes longer than a pod's usual 30 seconds to stop.
    relay.throttle(Some(SIZE / 40));
    let write = |name: &str| scene.exec(&format!("head -c {SIZE} /dev/zero >/data/s3/{name}"));
    write("first")?;
    assert_eq!(bucket.list()?, ["a"]);
    scene.kubectl.run(&["delete", "pod", "data-worker-0", "--timeout=3m"])?;
    assert_eq!(bucket.get("first")?.len(), SIZE);

    // Until the master has given it up and the client has asked again, a write can choose the old worker, and fails.
    LONG_WAIT.until_eq("the lost workers", Some(1), || {
        Ok(scene.info("data-master-0")?["lostWorkers"].as_array().map(Vec::len))
    })?;
    LONG_WAIT.until("the new worker", || scene.exec("sleep 6; cp /etc/passwd /data/disk/probe"))?;
    write("second")?;
    scene.stop_shell()?;
    assert_eq!(bucket.list()?, ["a", "first"]);
    scene.finish()?;
    relay.throttle(None);
    assert_eq!(bucket.get("second")?.len(), SIZE);
    Ok(())
}
