//! Reading through the PVC, and the life of a node's cache.

use anyhow::Result;
use forebay_testkit::nodes::loads::{ended, start};
use forebay_testkit::nodes::scene::disk_usage;
use forebay_testkit::{bytes, eventually_eq};
use serde_json::json;

use super::{MIB, condition, scene};

#[test]
fn a_cache_serves_a_reader_through_restarts_and_outages_and_goes_with_its_dataset() -> Result<()> {
    let Some(scene) = scene("reading")? else { return Ok(()) };
    let old = bytes::random(8 * MIB)?;
    let new = bytes::random(4 * MIB)?;
    scene.bucket.put("big", &old)?;
    scene.dataset("ReadOnlyMany", &[scene.mount("s3", "")])?;
    scene.runtime("64Mi", json!({"options": {"passthrough": "off", "metadata-ttl": "2s", "timeout": "3s"}}))?;
    scene.pod("reader", "sleep inf").start(&scene.kubectl)?;
    let checksum = || Ok(scene.exec("reader", "sha256sum < /data/s3/big")?[..64].to_owned());
    assert_eq!(checksum()?, bytes::sha256(&old));
    assert!(scene.exec("reader", "echo x > /data/s3/new").unwrap_err().to_string().contains("Read-only"));
    assert_eq!(
        (&scene.report()?["passthrough"], &scene.fuse_pod()?["spec"]["hostNetwork"]),
        (&json!(false), &json!(null))
    );

    // The next pod and the next container take the mount over, and have the cache.
    let downloaded = scene.relay.traffic().downloaded;
    scene.delete_fuse_pod()?;
    eventually_eq("the next pod's read", bytes::sha256(&old), checksum)?;
    scene.kill("forebay-fs")?;
    eventually_eq("a restart", 1, || Ok(scene.fuse_pod()?["status"]["containerStatuses"][0]["restartCount"].take()))?;
    eventually_eq("the mount after a kill", bytes::sha256(&old), checksum)?;
    assert!(scene.relay.traffic().downloaded - downloaded < MIB as u64 / 4);
    let status = scene.await_status(|status| status["cacheStates"]["cached"] == "8.00MiB")?;
    let statistics = &status["cacheStates"];
    assert_eq!(
        [&status["ufsTotal"], &status["fileNum"], &statistics["cacheCapacity"], &statistics["cachedPercentage"]],
        ["8.00MiB", "1", "64.00MiB", "100.0%"]
    );

    scene.bucket.put("big", &new)?;
    eventually_eq("the new version", bytes::sha256(&new), checksum)?;

    scene.relay.cut();
    let status = scene.await_status(|status| {
        assert_eq!(checksum().unwrap(), bytes::sha256(&new));
        !condition(status, "SourceFailing").is_null()
    })?;
    assert_eq!(condition(&status, "Ready")["status"], "True");
    // A check that fails now stops no pod either.
    scene.secret("s3", json!({"id": "another", "key": "another"}))?;
    scene.await_status(|status| status["phase"] == "Failed")?;
    assert_eq!(scene.pod("late", "sha256sum < /data/s3/big").run(&scene.kubectl)?[..64], bytes::sha256(&new));

    scene.kubectl.run(&["delete", "pod", "reader", "--timeout=300s"])?;
    scene.kubectl.run(&["delete", "dataset", "data", "--timeout=300s"])?;
    // The sweep empties the directory, which only the CSI plugin may remove.
    let cache = scene.cache().join("forebay-native");
    assert_eq!(std::fs::read_dir(&cache).into_iter().flatten().count(), 0);
    eventually_eq("its pods to go", "", || scene.kubectl.run(&["get", "pods", "-o=name"]))
}

#[test]
fn a_load_fills_the_cache_that_a_reader_then_opens_by_passthrough() -> Result<()> {
    let Some(scene) = scene("load")? else { return Ok(()) };
    let content = bytes::random(3 * MIB)?;
    for key in ["day 1/a", "day 1/deep/b"] {
        scene.bucket.put(key, &content)?;
    }
    scene.dataset("ReadOnlyMany", &[scene.mount("s3", "")])?;
    scene.runtime("64Mi", json!({"options": {"passthrough": "on"}}))?;
    let on_node = json!({"kubernetes.io/hostname": "node1"});
    let options = json!({"bandwidthLimit": "100Mi"});
    start(&scene.kubectl, "all", "data", json!({"nodeSelector": on_node, "loadMetadata": true, "options": options}))?;
    start(&scene.kubectl, "typo", "data", json!({"nodeSelector": on_node, "target": [{"path": "/s3/dya"}]}))?;
    let loaded = ended(&scene.kubectl, "all")?;
    assert!(loaded.ends_with("Loaded 6.00MiB of 6.00MiB (2 of 2 files) on node1."), "{loaded}");
    assert!(ended(&scene.kubectl, "typo")?.starts_with("PathNotFound"));
    assert!(disk_usage(&scene.cache()) >= 6 * MIB as u64);

    let downloaded = scene.relay.traffic().downloaded;
    let read = scene.pod("reader", "cat /data/s3/day*/a /data/s3/day*/deep/b | sha256sum").run(&scene.kubectl)?;
    assert_eq!(read[..64], bytes::sha256(&content.repeat(2)));
    assert!(scene.relay.traffic().downloaded - downloaded < MIB as u64 / 4);

    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let version: Vec<u32> = release.split(['.', '-']).map_while(|part| part.trim().parse().ok()).collect();
    if version < vec![6, 9] {
        forebay_testkit::skip("passthrough needs Linux 6.9")?;
    } else {
        assert_eq!(scene.report()?["passthrough"], true);
    }

    // No disk has this much free, so the cache gets no room. Reads go on.
    scene.runtime("64Mi", json!({"options": {"passthrough": "on", "min-free-space": "1Pi"}}))?;
    let status = scene.await_status(|status| !condition(status, "CacheLimited").is_null())?;
    let message = condition(&status, "CacheLimited")["message"].as_str().unwrap();
    assert!(message.contains("min-free-space") && message.ends_with("(node node1)"), "{message}");
    assert_eq!(status["phase"], "Bound");
    let read = scene.pod("uncached", "sha256sum < '/data/s3/day 1/a'").run(&scene.kubectl)?;
    assert_eq!(read[..64], bytes::sha256(&content));
    assert!(disk_usage(&scene.cache()) < 3 * MIB as u64);
    Ok(())
}
