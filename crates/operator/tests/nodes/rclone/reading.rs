//! Sources, the cache, and what a failed mount says.

use std::{fs, sync::Arc, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use forebay_testkit::{bytes, eventually, eventually_eq};
use serde_json::json;

use super::{
    scene::{Scene, disk_usage, from_secret},
    servers,
};

const MIB: usize = 1 << 20;
/// Text that a shell, or any quoting done twice, would change.
const ODD: &str = "a b&c'd$e";

#[test]
fn several_sources_are_read_through_one_claim() -> Result<()> {
    let Some(scene) = Scene::new("sources")? else { return Ok(()) };
    scene.bucket.put(&format!("day=1 {ODD}/one"), "plain ")?;
    scene.bucket.put("tls/two", "proxied ")?;

    let mut plain = scene.mount("plain", &format!("day=1 {ODD}"));
    plain["path"] = format!("/deep/{ODD} \"x\"").into();
    // Nothing listens on port 1, so this source is read through the proxy or not at all.
    let tls = scene.cluster.s3_tls_relay()?;
    let proxy = servers::tunnel_to(tls.address())?;
    scene.secret("ca", json!({"ca.crt": tls.ca()}))?;
    let private = json!({
        "name": "private",
        "mountPoint": format!("s3a://{}/tls", scene.bucket.name()),
        "options": {"fs.s3a.endpoint": tls.endpoint().replace(&format!(":{}", tls.address().port()), ":1")},
        "encryptOptions": [
            from_secret("fs.s3a.access.key", "s3", "id"),
            from_secret("fs.s3a.secret.key", "s3", "key"),
            from_secret("ca_cert", "ca", "ca.crt"),
        ],
    });
    let web = json!({
        "name": "web",
        "mountPoint": servers::web_folder(Arc::new(format!("X-Token: {ODD}").into()), "web")?,
        "options": {"headers": format!("X-Token,{ODD}")},
    });
    scene.dataset("ReadOnlyMany", &[plain, private, web])?;
    let env = json!([{"name": "HTTPS_PROXY", "value": proxy}]);
    scene.runtime("64Mi", json!({"env": env, "options": {"dir-cache-time": "1s"}}))?;

    scene.pod("reader", "sleep inf").start(&scene.kubectl)?;
    let read = |script| scene.exec("reader", script);
    assert_eq!(read("ls /data/deep")?, format!("{ODD} \"x\"\n"));
    assert_eq!(read("cat /data/deep/*/one /data/private/two /data/web/page.txt")?, "plain proxied web");
    assert!(read("touch /data/private/x 2>&1 || true")?.contains("Read-only"));

    scene.bucket.put("tls/later", "new ")?;
    scene.bucket.put("tls/two", "replaced")?;
    eventually_eq("the bucket's changes", "new replaced", || read("cat /data/private/later /data/private/two"))?;

    let (arguments, id) = scene.fuse_process("rclone")?;
    let environment = fs::read_to_string(scene.node.path(format!("/proc/{id}/environ")))?;
    let record = fs::read_to_string(scene.cache().join("forebay-rclone/mounts.json"))?;
    let exposed = [arguments.concat(), environment, record, scene.fuse_log()?].concat();
    assert!(!exposed.contains(&scene.cluster.s3().secret_key));
    Ok(())
}

#[test]
fn the_cache_outlives_the_fuse_pod_and_returns_to_its_quota() -> Result<()> {
    let Some(scene) = Scene::new("cache")? else { return Ok(()) };
    let (small, large) = (bytes::random(8 * MIB)?, bytes::random(64 * MIB)?);
    scene.bucket.put("small", &small)?;
    scene.bucket.put("large", &large)?;
    let mut mount = scene.mount("all", "");
    mount["path"] = "/".into();
    scene.dataset("ReadOnlyMany", &[mount])?;
    scene.runtime("16Mi", json!({"options": {"vfs-cache-poll-interval": "1s"}}))?;
    let sum = |content: &[u8]| format!("{}  -\n", bytes::sha256(content));

    assert_eq!(scene.pod("cold", "sha256sum < /data/small").run(&scene.kubectl)?, sum(&small));
    let cold = scene.relay.traffic().downloaded;
    assert!(cold >= small.len() as u64);
    scene.delete_fuse_pod()?;
    scene.pod("warm", "sleep inf").start(&scene.kubectl)?;
    assert_eq!(scene.exec("warm", "sha256sum < /data/small")?, sum(&small));
    let warm = scene.relay.traffic().downloaded - cold;
    assert!(warm < cold / 100, "the warm read took {warm} bytes");

    let (kubectl, mut peak) = (scene.kubectl.clone(), 0);
    let reader = thread::spawn(move || kubectl.run(&["exec", "warm", "--", "sh", "-c", "sha256sum < /data/large"]));
    while !reader.is_finished() {
        peak = peak.max(disk_usage(&scene.cache()));
        thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(reader.join().unwrap()?, sum(&large));
    println!("reading 64 MiB with a quota of 16 MiB, the cache peaked at {} MiB", peak >> 20);
    assert!(peak <= (16 * MIB + large.len()) as u64);
    eventually("the cache to fit its quota", || {
        let used = disk_usage(&scene.cache());
        ensure!((1..=16 * MIB as u64).contains(&used), "it takes {used} bytes");
        Ok(())
    })
}

#[test]
fn a_refused_key_shows_the_stores_error_and_never_the_key() -> Result<()> {
    let Some(scene) = Scene::new("leak")? else { return Ok(()) };
    scene.secret("s3", json!({"id": "CANARY-91c4", "key": "CANARY-77e0"}))?;
    let mut mount = scene.mount("leaky", "");
    mount["options"] = json!({"endpoint": servers::echoing_store()?});
    scene.dataset("ReadOnlyMany", &[mount])?;
    scene.runtime("16Mi", json!({"options": {"log-level": "DEBUG"}}))?;
    scene.kubectl.create(scene.pod("reader", "true").manifest())?;

    scene.await_condition("InvalidAccessKeyId")?;
    scene.await_condition("Credential=[redacted]")?;
    let log = eventually("the FUSE pod's log", || {
        let log = scene.fuse_log()?;
        log.contains("InvalidAccessKeyId").then_some(log).context("it lacks the error")
    })?;
    let kinds = "datasets,thinruntimes,pods,daemonsets,configmaps,events";
    for text in [log, scene.kubectl.get(&[kinds])?.to_string()] {
        assert!(!text.contains("CANARY"), "{text}");
    }
    Ok(())
}
