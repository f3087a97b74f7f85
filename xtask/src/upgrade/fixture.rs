//! A namespace with a bucket and a Dataset named `data`, and ways to look at them.

use anyhow::{Result, ensure};
use forebay_testkit::cluster::layout::NODES;
use forebay_testkit::{Bucket, Cluster, Kubectl, Pod};
use serde_json::{Value, json};

use super::sample::{COLD, HOT, Sample};
use crate::progress;

/// Has a FUSE pod of the last release.
pub const OLD_NODE: &str = NODES[0];
pub const OTHER_NODE: &str = NODES[1];
const FUSE_PODS: &str = "--selector=app.kubernetes.io/component=fuse";

pub struct Fixture<'a> {
    pub cluster: &'a Cluster,
    pub namespace: String,
    pub kubectl: Kubectl,
    /// Has the samples under `in/`. Its keys are in the Secret `keys`.
    pub bucket: Bucket,
}

/// An entry of `encryptOptions`.
pub fn secret_option(name: &str, key: &str) -> Value {
    json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "keys", "key": key}}})
}

impl<'a> Fixture<'a> {
    pub fn new(cluster: &'a Cluster, name: &str) -> Result<Self> {
        let (namespace, kubectl) = cluster.namespace(name)?;
        let bucket = cluster.s3().bucket(&namespace)?;
        for sample in [HOT, COLD] {
            bucket.put(&format!("in/{}", sample.name), sample.content())?;
        }
        kubectl.apply(cluster.s3().secret("keys"))?;
        Ok(Self { cluster, namespace, kubectl, bucket })
    }

    /// Every Dataset shows the samples in its folder `in`.
    pub fn sample_path(&self, sample: Sample) -> String {
        format!("/data/in/{}", sample.name)
    }

    /// A mount of a prefix of the bucket, in the folder of that name.
    pub fn mount(&self, prefix: &str) -> Value {
        json!({"name": prefix, "mountPoint": format!("s3://{}/{prefix}", self.bucket.name())})
    }

    /// Makes the Dataset and its runtime, and waits until they are ready.
    pub fn serve(&self, dataset: Value, runtime_kind: &str, runtime: Value) -> Result<()> {
        self.create("Dataset", dataset)?;
        self.create(runtime_kind, runtime)?;
        self.await_ready()
    }

    pub fn create(&self, kind: &str, spec: Value) -> Result<()> {
        let metadata = json!({"name": "data"});
        let object = json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec});
        self.kubectl.create(object).map(drop)
    }

    pub fn await_ready(&self) -> Result<()> {
        progress::wait_for("the Dataset to be Ready", || {
            ensure!(self.condition("Ready")?["status"] == "True", "{}", self.field("dataset/data", "{.status}")?);
            Ok(())
        })
    }

    /// Null if the Dataset has none of this type.
    pub fn condition(&self, type_: &str) -> Result<Value> {
        let dataset = self.kubectl.get(&["dataset/data"])?;
        let mut conditions = dataset["status"]["conditions"].as_array().into_iter().flatten();
        Ok(conditions.find(|condition| condition["type"] == type_).cloned().unwrap_or_default())
    }

    pub fn field(&self, object: &str, template: &str) -> Result<String> {
        self.kubectl.run(&["get", object, &format!("--output=jsonpath={template}")])
    }

    pub fn fuse_pods(&self, node: &str, template: &str) -> Result<String> {
        let node = format!("--field-selector=spec.nodeName={node}");
        let output = format!("--output=jsonpath={template}");
        self.kubectl.run(&["get", "pods", FUSE_PODS, &node, &output])
    }

    /// A pod that is not root, with the Dataset at `/data`.
    pub fn pod(&self, name: &str, node: &str, command: &[&str]) -> Pod {
        let pod = Pod::new(name, command).with_claim("data", "/data").on_node(node);
        pod.with_spec(|spec| spec["securityContext"] = json!({"runAsUser": 1234, "runAsGroup": 1234}))
    }

    /// Runs a script in a new pod.
    pub fn run(&self, node: &str, script: &str) -> Result<String> {
        self.pod(&format!("on-{node}"), node, &["sh", "-ec", script]).run(&self.kubectl)
    }

    /// Runs a script in a running pod.
    pub fn exec(&self, pod: &str, script: &str) -> Result<String> {
        self.kubectl.run(&["exec", pod, "--", "sh", "-ec", script])
    }

    pub fn object(&self, key: &str) -> Result<String> {
        Ok(String::from_utf8(self.bucket.get(key)?)?)
    }
}

pub fn ensure_eq(what: &str, found: &str, expected: &str) -> Result<()> {
    ensure!(found == expected, "{what}: expected {expected:?}, found {found:?}");
    Ok(())
}

pub fn await_eq(what: &str, expected: &str, read: impl Fn() -> Result<String>) -> Result<()> {
    progress::wait_for(what, || ensure_eq(what, &read()?, expected))
}
