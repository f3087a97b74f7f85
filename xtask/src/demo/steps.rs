//! The steps of the demo, on any cluster that has Forebay and an S3 server.

use anyhow::{Context, Result, ensure};
use forebay_testkit::{Kubectl, Pod, S3, bytes};
use serde_json::{Value, json};

use super::report::{Read, Report};
use crate::{cargo, progress};

pub const EXAMPLE: &str = "deploy/examples/s3.yaml";
pub const SECRET: &str = "s3-keys";
pub const READERS: [&str; 2] = ["demo-cold-reader", "demo-warm-reader"];
/// The example's Dataset, PVC and bucket.
pub const NAME: &str = "demo";
const FUSE_PODS: &str = "--selector=role=thin-fuse,release=demo";
pub const SIZE: usize = 128 << 20;

pub struct Environment<'a> {
    pub kubectl: &'a Kubectl,
    pub s3: S3,
    /// How many bytes the S3 server has sent to pods so far.
    pub bucket_bytes: &'a dyn Fn() -> Result<u64>,
    pub reader_image: &'a str,
}

pub fn run_steps(environment: &Environment) -> Result<Report> {
    let kubectl = &environment.kubectl.in_namespace("default");
    progress::step(&format!("Putting {} MiB of random data in s3://{NAME}", SIZE >> 20))?;
    let data = bytes::random(SIZE)?;
    environment.s3.bucket(NAME)?.put("sample.bin", &data)?;

    progress::step(&format!("Applying {EXAMPLE}"))?;
    kubectl.create(environment.s3.secret(SECRET))?;
    let example = std::fs::read_to_string(cargo::workspace_root().join(EXAMPLE))?;
    kubectl.apply(example)?;
    // A developer's disk is often under the default minimum free space, where nothing is cached.
    let floor = json!({"spec": {"fuse": {"options": {"min-free-space": "256Mi"}}}});
    kubectl.run(&["patch", "thinruntime", NAME, "--type=merge", "--patch", &floor.to_string()])?;
    progress::wait_for("the Dataset to be Bound", || {
        let status = &kubectl.get(&["dataset", NAME])?["status"];
        ensure!(status["phase"] == "Bound", "{status}");
        let pvc = &kubectl.get(&["pvc", NAME])?["status"];
        ensure!(pvc["phase"] == "Bound", "its PVC is {}", pvc["phase"]);
        Ok(())
    })?;
    eprint!("{}", kubectl.run(&["get", "dataset,pvc", NAME])?);

    progress::step("Cold read: a pod reads the file through the PVC")?;
    let (cold, node) = read(environment, kubectl, READERS[0], None)?;

    progress::step(&format!("Restarting the FUSE pod on {node}, which drops the page cache"))?;
    let deleted = kubectl.run(&["delete", "pods", FUSE_PODS, "--output=name", "--timeout=3m"])?;
    eprint!("{deleted}");

    progress::step(&format!("Warm read: a new pod on {node} reads the file"))?;
    let (warm, _) = read(environment, kubectl, READERS[1], Some(&node))?;
    Ok(Report { bytes: SIZE as u64, sha256: bytes::sha256(&data), cold, warm })
}

pub fn await_dataset(kubectl: &Kubectl, state: &str, check: impl Fn(&Value) -> bool) -> Result<Value> {
    progress::wait_for(&format!("the Dataset to be {state}"), || {
        let status = kubectl.get(&["dataset", NAME])?["status"].take();
        ensure!(check(&status), "{status}");
        Ok(status)
    })
}

/// Runs a reader, and returns what it measured and the node that it ran on.
pub fn read(environment: &Environment, kubectl: &Kubectl, name: &str, node: Option<&str>) -> Result<(Read, String)> {
    let before = (environment.bucket_bytes)()?;
    kubectl.create(reader(name, environment.reader_image, node).manifest())?;
    let pod = progress::wait_for(&format!("pod {name} to end"), || {
        let pod = kubectl.get(&["pod", name])?;
        let phase = &pod["status"]["phase"];
        ensure!(phase == "Succeeded" || phase == "Failed", "it is {phase}");
        Ok(pod)
    })?;
    let log = |container| kubectl.run(&["logs", name, "--container", container]);
    let timing = log("read")?;
    ensure!(pod["status"]["phase"] == "Succeeded", "pod {name} failed: {timing}");
    let seconds = timing.lines().last().and_then(|line| line.parse().ok());
    let read = Read {
        seconds: seconds.with_context(|| format!("pod {name} printed no time: {timing}"))?,
        sha256: log("main")?.chars().take_while(char::is_ascii_hexdigit).collect(),
        bucket_bytes: (environment.bucket_bytes)()? - before,
    };
    kubectl.run(&["delete", "pod", name, "--timeout=3m"])?;
    let node = pod["spec"]["nodeName"].as_str().context("the pod has no node")?;
    Ok((read, node.into()))
}

/// Times a copy of the file into memory, then checksums the copy: sha256sum is slower than the cache.
fn reader(name: &str, image: &str, node: Option<&str>) -> Pod {
    let copy = ["time", "-f", "%e", "dd", "if=/mnt/data/sample.bin", "of=/copy/file", "bs=1M"];
    let container = |name: &str, command: &[&str]| -> Value {
        json!({
            "name": name,
            "image": image,
            "command": command,
            "securityContext": {"runAsUser": 1000, "runAsGroup": 1000},
            "volumeMounts": [
                {"name": "dataset", "mountPath": "/mnt", "mountPropagation": "HostToContainer"},
                {"name": "copy", "mountPath": "/copy"},
            ],
        })
    };
    Pod::new(name, &[]).with_spec(|spec| {
        spec["initContainers"] = json!([container("read", &copy)]);
        spec["containers"] = json!([container("main", &["sha256sum", "/copy/file"])]);
        spec["volumes"] = json!([
            {"name": "dataset", "persistentVolumeClaim": {"claimName": NAME}},
            {"name": "copy", "emptyDir": {"medium": "Memory"}},
        ]);
        spec["nodeName"] = node.into();
    })
}
