//! A namespace with a bucket, and a Dataset named `data` that the native engine serves.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{Bucket, Cluster, Kubectl, Node, Pod, Relay, eventually, or_skip};

const NODE: &str = "node1";
pub const LEVEL_PATH: &str = "/var/cache/forebay-tests";
const FUSE_PODS: &str = "--selector=role=thin-fuse";

pub struct Scene {
    pub cluster: Cluster,
    pub kubectl: Kubectl,
    pub bucket: Bucket,
    /// This test's own way to the bucket.
    pub relay: Relay,
    pub node: Node,
    namespace: String,
    profile: &'static str,
}

pub fn from_secret(option: &str, secret: &str, key: &str) -> Value {
    json!({"name": option, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
}

impl Scene {
    /// `None` means that the test is skipped. For `native`, the namespace enforces Pod Security's `restricted` level.
    pub fn for_profile(profile: &'static str, name: &str) -> Result<Option<Self>> {
        let Some(cluster) = or_skip(Cluster::attach())? else { return Ok(None) };
        let (namespace, kubectl) = cluster.namespace(&format!("{profile}-{name}"))?;
        let s3 = cluster.s3();
        // As `echo` and most editors leave them.
        let keys = json!({"id": s3.access_key.clone() + "\n", "key": s3.secret_key.clone() + "\n"});
        let scene = Self {
            bucket: s3.bucket(&namespace)?,
            relay: cluster.s3_relay()?,
            node: cluster.node(NODE)?,
            cluster,
            kubectl,
            namespace,
            profile,
        };
        scene.secret("s3", keys)?;
        if profile == "native" {
            scene.enforce("restricted")?;
        }
        Ok(Some(scene))
    }

    /// Sets the namespace's Pod Security level.
    pub fn enforce(&self, level: &str) -> Result<()> {
        let label = format!("pod-security.kubernetes.io/enforce={level}");
        self.kubectl.run(&["label", "--overwrite", "namespace", &self.namespace, &label]).map(drop)
    }

    pub fn secret(&self, name: &str, data: Value) -> Result<()> {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
        self.kubectl.apply(secret).map(drop)
    }

    /// A mount of a prefix of the bucket, through the relay, in Alluxio's spelling.
    pub fn mount(&self, name: &str, prefix: &str) -> Value {
        json!({
            "name": name,
            "mountPoint": format!("s3://{}/{prefix}", self.bucket.name()),
            "options": {"alluxio.underfs.s3.endpoint": self.relay.endpoint()},
            "encryptOptions": [
                from_secret("aws.accessKeyId", "s3", "id"),
                from_secret("aws.secretKey", "s3", "key"),
            ],
        })
    }

    pub fn dataset(&self, access_mode: &str, mounts: &[Value]) -> Result<()> {
        self.apply("Dataset", json!({"accessModes": [access_mode], "mounts": mounts}))
    }

    pub fn runtime(&self, quota: &str, mut fuse: Value) -> Result<()> {
        // This machine's disk may be under the default `min-free-space`, where nothing is cached.
        if fuse["options"]["min-free-space"].is_null() {
            fuse["options"]["min-free-space"] = "256Mi".into();
        }
        let level = json!({"mediumtype": "SSD", "path": LEVEL_PATH, "quota": quota});
        let spec = json!({"profileName": self.profile, "fuse": fuse, "tieredstore": {"levels": [level]}});
        self.apply("ThinRuntime", spec)
    }

    fn apply(&self, kind: &str, spec: Value) -> Result<()> {
        let object = json!({
            "apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": {"name": "data"}, "spec": spec,
        });
        self.kubectl.apply(object).map(drop)
    }

    /// A pod that is not root, with the Dataset at `/data`.
    pub fn pod(&self, name: &str, script: &str) -> Pod {
        Pod::new(name, &["sh", "-ec", script]).with_claim("data", "/data").on_node(NODE).restricted(1234)
    }

    /// Runs a script in a pod that is running.
    pub fn exec(&self, pod: &str, script: &str) -> Result<String> {
        self.kubectl.run(&["exec", pod, "--", "sh", "-ec", script])
    }

    pub fn text(&self, key: &str) -> Result<String> {
        Ok(String::from_utf8(self.bucket.get(key)?)?)
    }

    pub fn fuse_pod(&self) -> Result<Value> {
        self.kubectl.get(&["pods", FUSE_PODS])?["items"].get(0).cloned().context("there is no FUSE pod")
    }

    pub fn fuse_log(&self) -> Result<String> {
        self.kubectl.run(&["logs", FUSE_PODS, "--tail=-1"])
    }

    /// Returns once the old pod has gone.
    pub fn delete_fuse_pod(&self) -> Result<()> {
        self.kubectl.run(&["delete", "pod", FUSE_PODS, "--timeout=300s"]).map(drop)
    }

    /// The arguments of the FUSE pod's `program`, and its id on the node.
    pub fn fuse_process(&self, program: &str) -> Result<(Vec<String>, u32)> {
        let pod = self.fuse_pod()?;
        let processes = self.node.pod_processes(pod["metadata"]["uid"].as_str().context("no uid")?)?;
        let process = processes.into_iter().find(|process| process.args[0].ends_with(program));
        process.map(|process| (process.args, process.id)).with_context(|| format!("{program} is not running"))
    }

    pub fn kill(&self, program: &str) -> Result<()> {
        self.node.kill(self.fuse_process(program)?.1, "KILL")
    }

    /// The Dataset's cache directory on the node.
    pub fn cache(&self) -> PathBuf {
        self.node.path(format!("{LEVEL_PATH}/{}/data", self.namespace))
    }

    /// Waits until the Dataset's status is of its current spec and passes `check`, and returns it.
    pub fn await_status(&self, check: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually("the Dataset's status", || {
            let mut dataset = self.kubectl.get(&["dataset/data"])?;
            let status = dataset["status"].take();
            ensure!(
                status["observedGeneration"] == dataset["metadata"]["generation"] && check(&status),
                "it is {status}"
            );
            Ok(status)
        })
    }

    /// What the FUSE pod says of itself.
    pub fn report(&self) -> Result<Value> {
        let report = self.kubectl.run(&["exec", "daemonset/data-fuse", "--", "forebay-fs", "report"])?;
        Ok(serde_json::from_str(&report)?)
    }
}

impl Drop for Scene {
    /// Idle FUSE pods would slow the other tests down.
    fn drop(&mut self) {
        let _ = self.kubectl.run(&["delete", "namespace", &self.namespace, "--wait=false"]);
    }
}

/// The bytes that the files under `path` take on disk; cached files are sparse.
pub fn disk_usage(path: &Path) -> u64 {
    let children = fs::read_dir(path).into_iter().flatten().flatten();
    let own = fs::metadata(path).map_or(0, |found| std::os::unix::fs::MetadataExt::blocks(&found) * 512);
    own + children.map(|child| disk_usage(&child.path())).sum::<u64>()
}
