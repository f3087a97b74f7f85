//! One cache over two workers, with counts at the bucket. CI runs this one test of a real Alluxio.

use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, anyhow, ensure};
use forebay_testkit::cluster::layout::NODES;
use forebay_testkit::{Pod, Relay, bytes};
use serde_json::json;

use super::{LONG_WAIT, Scene};

const MIB: usize = 1 << 20;
const QUOTA_MIB: usize = 96;
/// Of 1 MiB each. They fit into two workers, and not into one.
const SHARDS: usize = 128;
/// Of 1 MiB each too.
const SAMPLES: usize = 64;
const MODEL_MIB: usize = 64;

/// Stores random files, and returns their lines for `sha256sum -c`.
fn put_files(scene: &Scene, folder: &str, count: usize, size: usize) -> Result<Vec<String>> {
    let root = tempfile::tempdir()?;
    fs::create_dir(root.path().join(folder))?;
    let mut lines = Vec::new();
    for index in 0..count {
        let content = bytes::random(size)?;
        fs::write(root.path().join(format!("{folder}/{index}")), &content)?;
        lines.push(format!("{}  /data/s3/{folder}/{index}\n", bytes::sha256(&content)));
    }
    scene.bucket.put_folder(root.path()).map(|()| lines)
}

/// Each node's pod checks its own list of files, both at once. Returns the MiB that this took from the bucket.
fn read(scene: &Scene, relay: &Relay, lists: [&[String]; 2]) -> Result<f64> {
    let before = relay.traffic().downloaded;
    let check = |pod: &str, list: &[String]| {
        scene.kubectl.run_with_input(&["exec", "-i", pod, "--", "sha256sum", "-c"], &list.concat()).map(drop)
    };
    thread::scope(|scope| {
        let busy = NODES.into_iter().zip(lists).filter(|(_, list)| !list.is_empty());
        let readers: Vec<_> = busy.map(|(pod, list)| scope.spawn(move || check(pod, list))).collect();
        readers.into_iter().try_for_each(|reader| reader.join().map_err(|_| anyhow!("a reader panicked"))?)
    })?;
    Ok((relay.await_quiet(Duration::from_secs(1)).downloaded - before) as f64 / MIB as f64)
}

#[test]
fn two_workers_hold_one_copy_of_more_than_either_can_and_readers_outlast_one() -> Result<()> {
    let Some(mut scene) = Scene::new("alluxio-scale", "")? else { return Ok(()) };
    let s3 = scene.cluster.s3();
    let relay = scene.cluster.s3_relay()?;
    scene.bucket = s3.bucket(scene.bucket.name())?;
    scene.kubectl.apply(s3.secret("keys"))?;
    let samples = put_files(&scene, "samples", SAMPLES, MIB)?;
    let model = put_files(&scene, "model", 1, MODEL_MIB * MIB)?;
    let shards = put_files(&scene, "shards", SHARDS, MIB)?;
    let mut mount = scene.mount("/s3", "secret-key");
    mount["options"]["alluxio.underfs.s3.endpoint"] = relay.endpoint().into();
    scene.apply("Dataset", json!({"mounts": [mount], "placement": "Shared"}))?;
    let level = json!({"mediumtype": "SSD", "path": "/var/cache/forebay", "quota": format!("{QUOTA_MIB}Mi")});
    scene.apply("AlluxioRuntime", json!({"replicas": 2, "tieredstore": {"levels": [level]}}))?;
    scene.until(r#""cacheCapacity":"192.00MiB""#)?;
    for node in NODES {
        scene.kubectl.create(Pod::new(node, &["sleep", "inf"]).with_claim("data", "/data").on_node(node).manifest())?;
    }
    scene.kubectl.run(&["wait", "--for=condition=Ready", "pods", NODES[0], NODES[1], "--timeout=4m"])?;

    let backwards: Vec<String> = samples.iter().rev().cloned().collect();
    let copies = read(&scene, &relay, [&samples, &backwards])? / SAMPLES as f64;
    println!("two nodes that start cold together took {copies:.2} copies");
    assert!((1.0..=1.2).contains(&copies));

    // A worker fetches a block for each reader that asks before it has all of it, so only the bytes are checked.
    let copies = read(&scene, &relay, [&model, &model])? / MODEL_MIB as f64;
    println!("in one file, which both read in step, they took {copies:.2} copies");

    let first = read(&scene, &relay, [&shards, &[]])?;
    let again = read(&scene, &relay, [&[], &shards])?;
    println!("{SHARDS} MiB took {first:.1} MiB on one node, and then {again:.1} MiB on the other");
    // Each open lists its folder in the bucket.
    assert!(first >= SHARDS as f64 && again < SHARDS as f64 / 20.0);
    let usage =
        ["exec", "data-master-0", "--container=alluxio-master", "--", "alluxio", "fs", "du", "-s", "/s3/shards"];
    let usage = scene.kubectl.run(&usage)?;
    assert!(usage.contains(&format!("{} (100%)", SHARDS * MIB)), "{usage}");

    // The readers are in the middle of their lists when the worker dies.
    let refetched = thread::scope(|scope| {
        let before = relay.requests();
        let readers = scope.spawn(|| read(&scene, &relay, [&shards, &shards]));
        LONG_WAIT.until("the first opens", || {
            ensure!(relay.requests() > before + 10);
            Ok(())
        })?;
        scene.cluster.kill_in_pod(&scene.kubectl.get(&["pod/data-worker-1"])?, "alluxio.worker.AlluxioWorker")?;
        // Its successor has another address and an empty cache.
        scene.kubectl.run(&["delete", "pod/data-worker-1", "--grace-period=1", "--wait=false"])?;
        readers.join().map_err(|_| anyhow!("a reader panicked"))?
    })?;
    println!("after the loss of a worker, the readers took {refetched:.1} MiB");
    assert!(refetched > SHARDS as f64 / 8.0);

    scene.kubectl.run(&["delete", "pods", NODES[0], NODES[1], "--grace-period=1"])?;
    scene.finish()
}
