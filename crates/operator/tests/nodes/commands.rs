//! The command line, on the native engine.

pub mod scene;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::Result;
use forebay_testkit::{Pod, bytes, eventually_eq};
use serde_json::{Value, json};

use self::scene::Scene;

const MIB: usize = 1 << 20;

/// Each node's name and statistic.
fn statistics(rows: &Value, statistic: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| (row["node"].as_str().unwrap(), row[statistic].clone())).collect()
}

fn cached(scene: &Scene) -> Result<Value> {
    Ok(statistics(&scene.json("status data")?["datasets"][0]["nodes"], "cachedBytes"))
}

#[test]
#[ignore = "run by `cargo xtask test --slow`"]
fn slow_a_wrong_bucket_key_host_or_prefix_is_reported_with_no_reader() -> Result<()> {
    let Some(scene) = Scene::new("mistakes")? else { return Ok(()) };
    let bucket = &scene.namespace;
    let endpoint = scene.cluster.s3_relay()?;
    let store = format!("--endpoint {}", endpoint.endpoint());
    let with_credentials = |name: &str, id: &str, key: &str| {
        let mut up = scene.command(&format!("up {name} s3://{bucket} {store} --secret-from-env"));
        let output = up
            .env("AWS_ACCESS_KEY_ID", id)
            .env("AWS_SECRET_ACCESS_KEY", key)
            .env_remove("AWS_SESSION_TOKEN")
            .output()?;
        Ok::<_, anyhow::Error>((output.status.code(), String::from_utf8(output.stderr)?))
    };

    let late = format!("up late s3://{bucket}-late {store} --secret keys");
    scene.expect(&late, 1, &["error: NoSuchBucket"])?;
    // The test's own server, on a port where it does not listen.
    scene.expect(
        &format!("up host s3://{bucket} --endpoint http://relay.storage.svc:9 --secret keys"),
        1,
        &["refused"],
    )?;
    let empty = format!("up prefix s3://{bucket}/typo {store} --secret keys");
    scene.expect(&empty, 0, &["warning: ", "is ready"])?;
    scene.expect("load prefix", 1, &["no file"])?;

    // A Dataset stays ready while a new key is checked, and `up` must wait for the result.
    let s3 = scene.cluster.s3();
    let (code, printed) = with_credentials("key", &s3.access_key, &s3.secret_key)?;
    assert_eq!(code, Some(0), "{printed}");
    let (code, printed) = with_credentials("key", "CANARY-id", "CANARY-key")?;
    assert!(
        code == Some(1) && printed.contains("error: InvalidAccessKeyId") && !printed.contains("CANARY"),
        "{printed}"
    );

    scene.expect("status", 0, &["SourceUnreadable", "SourceEmpty"])?;
    scene.expect("status key", 0, &["✗ Source", "Cause: InvalidAccessKeyId", "in Secret key-credentials"])?;
    let fixes = ["Create the bucket", "cannot be reached", "The store refuses the key", "correct the mountPoint"];
    scene.until("doctor", 1, &[&fixes[..], &["1 of 4 ready", "/prefix  SourceEmpty"]].concat())?;

    // A repaired store is checked again at once, though the operator's own retries have slowed down.
    s3.bucket(&format!("{bucket}-late"))?.put("hello", "world")?;
    scene.expect(&late, 0, &["unchanged", "is ready"])?;
    scene.bucket.put("typo/hello", "world")?;
    let printed = scene.expect(&empty, 0, &["is ready"])?;
    assert!(!printed.contains("warning"), "{printed}");
    Ok(())
}

#[test]
fn the_nodes_caches_are_loaded_shown_renewed_and_freed() -> Result<()> {
    let Some(scene) = Scene::new("caches")? else { return Ok(()) };
    let kubectl = &scene.kubectl;
    let relay = scene.cluster.s3_relay()?;
    let old = bytes::random(2 * MIB)?;
    let new = bytes::random(2 * MIB)?;
    scene.bucket.put("data/model", &old)?;
    scene.bucket.put("data/train/a", &bytes::random(MIB)?)?;
    let source = format!("s3://{}/data --endpoint {} --secret keys", scene.namespace, relay.endpoint());
    let options = "--cache 64Mi --runtime-option metadata-ttl=1h --runtime-option min-free-space=0";
    scene.expect(&format!("up data {source} {options}"), 0, &["is ready"])?;

    scene.expect("load data --all-nodes --bandwidth-limit 8Mi", 0, &["(4 of 4 files) on node1, node2."])?;
    eventually_eq("both nodes", json!({"node1": 3 * MIB, "node2": 3 * MIB}), || cached(&scene))?;
    scene.expect("status data", 0, &["(2 files, 3MiB)", "node1   3MiB     64MiB", "node2   3MiB     64MiB"])?;

    // The listing would last for an hour.
    scene.bucket.put("data/model", &new)?;
    scene.expect("load data model --metadata --node node1", 0, &["Loaded 2.00MiB of 2.00MiB"])?;
    Pod::new("reader", &["sleep", "1000"]).with_claim("data", "/data").on_node("node1").start(kubectl)?;
    let checksum =
        || Ok::<_, anyhow::Error>(kubectl.run(&["exec", "reader", "--", "sha256sum", "/data/model"])?[..64].to_owned());
    let loaded = relay.traffic().downloaded;
    assert_eq!(checksum()?, bytes::sha256(&new));
    assert!(relay.traffic().downloaded - loaded < MIB as u64 / 10, "the new version was not loaded");

    let freed = scene.json("evict data /model --node node1")?;
    assert_eq!(statistics(&freed["nodes"], "bytes"), json!({"node1": 2 * MIB}));
    assert_eq!(cached(&scene)?, json!({"node1": MIB, "node2": 3 * MIB}));

    // It ends by itself once nothing reads its output.
    let mut top = scene.command("top data --interval 300ms -o json").stdout(Stdio::piped()).spawn()?;
    let mut samples = BufReader::new(top.stdout.take().unwrap()).lines().take(400);
    let mut next =
        || Ok::<Value, anyhow::Error>(serde_json::from_str::<Value>(&samples.next().unwrap()?)?["caches"].take());
    assert_eq!(statistics(&next()?, "readBytesPerSecond"), json!({"node1": 0, "node2": 0}));
    assert_eq!(checksum()?, bytes::sha256(&new));
    let mut was_read = false;
    let mut was_fetched = false;
    while !(was_read && was_fetched) {
        let rows = next()?;
        was_read |= rows[0]["readBytesPerSecond"].as_u64() > Some(0);
        was_fetched |= rows[0]["storeBytesPerSecond"].as_u64() > Some(0);
        assert_eq!(statistics(&rows, "readBytesPerSecond")["node2"], 0);
    }
    drop(samples);
    assert!(top.wait()?.success());
    let lines = scene.expect("top --samples 2 --interval 100ms", 0, &["HIT RATIO"])?;
    assert!(lines.lines().count() == 5 && !lines.contains('\x1b'), "{lines}");

    // node2 keeps its cache and loses its FUSE pod.
    kubectl.run(&[
        "patch",
        "thinruntime/data",
        "--type=merge",
        "-p",
        r#"{"spec": {"fuse": {"cleanPolicy": "OnDemand"}}}"#,
    ])?;
    let fuse_label = format!("fluid.io/f-{}-data-", scene.namespace);
    kubectl.run(&["label", "node", "node2", &fuse_label])?;
    let pods_on_node2 =
        || kubectl.run(&["get", "pods", "-o=name", "--field-selector=spec.nodeName=node2,status.phase!=Succeeded"]);
    scene.until("status data", 0, &["Idle: no FUSE pod runs here now"])?;
    scene.expect("evict data", 0, &["Starting the FUSE pod on node2", "node2   3MiB", "Freed 6MiB on 2 nodes."])?;
    eventually_eq("the clean policy to stop it again", "", pods_on_node2)?;
    assert_eq!(checksum()?, bytes::sha256(&new));
    Ok(())
}

#[test]
fn a_writable_pair_stores_what_is_closed_and_status_counts_it() -> Result<()> {
    let Some(scene) = Scene::new("written")? else { return Ok(()) };
    let relay = scene.cluster.s3_relay()?;
    let source = format!("s3://{} --endpoint {} --secret keys", scene.namespace, relay.endpoint());
    scene.expect(&format!("up data {source} --writable --runtime-option min-free-space=0"), 0, &["is ready"])?;
    Pod::new("writer", &["sleep", "1000"]).with_claim("data", "/data").on_node("node1").start(&scene.kubectl)?;
    scene.kubectl.run(&["exec", "writer", "--", "cp", "/data/hello", "/data/copy"])?;
    assert_eq!(scene.bucket.get("copy")?, b"world");
    // The FUSE pod serves a moment before it is ready, and is not asked until then.
    eventually_eq("the node's row", json!({"node1": 5}), || {
        Ok(statistics(&scene.json("status data")?["datasets"][0]["nodes"], "writtenBytes"))
    })?;
    scene.expect("status data", 0, &["WRITTEN"]).map(drop)
}
