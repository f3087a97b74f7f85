//! The demo on a real Alluxio: two nodes share one cache, which is then scaled and loses its master.

use anyhow::{Context, Result, ensure};
use forebay_testkit::cluster::layout::{ALLUXIO_IMAGE, NODES};
use forebay_testkit::{Kubectl, Pod, bytes};
use serde_json::json;

use super::report::Report;
use super::steps::{Environment, NAME, READERS, SECRET, SIZE, await_dataset, read};
use crate::{install, progress};

const EXAMPLE: &str = "deploy/examples/alluxio.yaml";
const MASTER: &str = "demo-master-0";
const CACHE_NODES: &str = "--selector=fluid.io/s-alluxio-default-demo";

pub fn run_steps(environment: &Environment, keep: bool) -> Result<Report> {
    let kubectl = &environment.kubectl.in_namespace("default");
    progress::step(&format!("Putting {} MiB of random data in s3://{NAME}", SIZE >> 20))?;
    let data = bytes::random(SIZE)?;
    let bucket = environment.s3.bucket(NAME)?;
    bucket.put("sample.bin", &data)?;
    let sha256 = bytes::sha256(&data);
    let size = format!("{}.00MiB", SIZE >> 20);

    progress::step(&format!("Applying {EXAMPLE}, with the test image"))?;
    kubectl.create(environment.s3.secret(SECRET))?;
    let mut example = install::read_objects(kubectl, &[EXAMPLE])?;
    example["items"][1]["spec"]["alluxioVersion"] = json!({"image": ALLUXIO_IMAGE});
    kubectl.apply(example)?;
    await_workers(kubectl, 2)?;
    let status =
        await_dataset(kubectl, "Bound and counted", |status| status["phase"] == "Bound" && status["ufsTotal"] == size)?;
    ensure!(status["cacheStates"]["cached"] == "0.00B" && status["fileNum"] == "1", "the new cache says {status}");
    eprint!("{}", kubectl.run(&["get", "dataset,alluxioruntime", NAME])?);

    progress::step(&format!("Cold read: a pod on {} reads the file through the PVC", NODES[0]))?;
    let (cold, _) = read(environment, kubectl, READERS[0], Some(NODES[0]))?;
    progress::step(&format!("Warm read: a pod on {} reads it from the workers", NODES[1]))?;
    let (warm, _) = read(environment, kubectl, READERS[1], Some(NODES[1]))?;
    await_dataset(kubectl, "cached whole", |status| status["cacheStates"]["cached"] == size)?;
    eprint!("{}", kubectl.run(&["get", "dataset", NAME])?);
    let log = kubectl.run(&["logs", MASTER, "--all-containers", "--tail=-1"])?;
    ensure!(!log.contains(&environment.s3.secret_key), "the master's log holds the bucket's key");

    for replicas in [1, 2] {
        progress::step(&format!("Scaling the workers to {replicas}"))?;
        kubectl.run(&["scale", "alluxioruntime", NAME, &format!("--replicas={replicas}")])?;
        await_workers(kubectl, replicas)?;
    }

    // The new master meets this file first, and must not give it the ids of the blocks that the workers hold.
    let added = bytes::random(SIZE)?;
    bucket.put("added.bin", &added)?;
    progress::step("Deleting the master. Its successor starts with no mounts")?;
    kubectl.run(&["delete", "pod", MASTER, "--wait=false"])?;
    await_dataset(kubectl, "Failed", |status| status["phase"] == "Failed")?;
    await_dataset(kubectl, "Bound again", |status| status["phase"] == "Bound")?;
    progress::step("A pod reads a file that is new in the bucket, through the FUSE pod that stayed")?;
    let reader = Pod::new("demo-last-reader", &["sha256sum", "/mnt/data/added.bin"]).with_claim(NAME, "/mnt");
    let output = reader.on_node(NODES[0]).run(kubectl)?;
    ensure!(output.starts_with(&bytes::sha256(&added)), "that read gave other data than the bucket has: {output}");

    if !keep {
        progress::step("Deleting the Dataset")?;
        kubectl.run(&["delete", "dataset", NAME, "--timeout=5m"])?;
        ensure!(
            kubectl.run(&["get", "nodes", CACHE_NODES, "--output=name"])?.is_empty(),
            "the nodes keep their labels"
        );
    }
    Ok(Report { bytes: SIZE as u64, sha256, cold, warm })
}

/// Waits until that many workers are ready, and that many nodes are labelled as theirs.
fn await_workers(kubectl: &Kubectl, count: usize) -> Result<()> {
    progress::wait_for(&format!("workers on {count} of the nodes"), || {
        let status = &kubectl.get(&["alluxioruntime", NAME])?["status"];
        ensure!(status["workerNumberReady"] == count && status["currentWorkerNumberScheduled"] == count, "{status}");
        let nodes = kubectl.get(&["nodes", CACHE_NODES])?;
        let labelled = nodes["items"].as_array().context("no list")?.len();
        ensure!(labelled == count, "{labelled} nodes have the label");
        Ok(())
    })
}
