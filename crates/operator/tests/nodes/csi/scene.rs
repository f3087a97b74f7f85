//! A namespace with a Dataset named `data`, and ways to look at what it does to a node.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use forebay_testkit::{
    Bucket, Cluster, Kubectl, Node, Pod,
    cluster::layout::{BUSYBOX_IMAGE, S3_ENDPOINT},
    eventually, eventually_eq, or_skip,
};
use serde_json::{Value, json};

/// The node that the readers run on.
pub const NODE: &str = "node2";

pub struct Scene {
    pub cluster: Cluster,
    pub namespace: String,
    pub kubectl: Kubectl,
    pub node: Node,
}

impl Scene {
    /// `None` means that the test is skipped.
    pub fn new(name: &str) -> Result<Option<Self>> {
        let Some(cluster) = or_skip(Cluster::attach())? else {
            return Ok(None);
        };
        let (namespace, kubectl) = cluster.namespace(&format!("csi-{name}"))?;
        Ok(Some(Self { node: cluster.node(NODE)?, cluster, namespace, kubectl }))
    }

    pub fn apply(&self, kind: &str, name: &str, spec: Value) -> Result<()> {
        let object = json!({
            "apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec,
        });
        self.kubectl.apply(object).map(drop)
    }

    /// Serves the Dataset by a profile that runs `script`, and never unmounts.
    pub fn serve(&self, script: &str, runtime_fuse: Value) -> Result<()> {
        self.serve_from(BUSYBOX_IMAGE, "tmpfs", script, runtime_fuse)
    }

    pub fn serve_from(&self, image: &str, file_system: &str, script: &str, runtime_fuse: Value) -> Result<()> {
        let (image, tag) = image.split_once(':').context("no tag")?;
        let script = format!("set -e; trap 'exit 0' TERM; {script}; sleep inf & wait");
        let fuse = json!({
            "image": image,
            "imageTag": tag,
            "command": ["sh", "-c", script],
            "lifecycle": {"preStop": {"exec": {"command": ["true"]}}},
        });
        self.apply("ThinRuntimeProfile", &self.namespace, json!({"fileSystemType": file_system, "fuse": fuse}))?;
        self.apply("Dataset", "data", json!({"mounts": [{"name": "notes", "mountPoint": "memo://shelf"}]}))?;
        self.set_runtime_fuse(runtime_fuse)
    }

    /// Serves a bucket: `in/a` read-only, and `out/a` writable.
    pub fn serve_bucket(&self, runtime_fuse: Value) -> Result<Bucket> {
        let s3 = self.cluster.s3();
        let bucket = s3.bucket(&self.namespace)?;
        bucket.put("in/a", "input")?;
        bucket.put("out/a", "output")?;
        self.kubectl.apply(s3.secret("keys"))?;
        let key = |name, key| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "keys", "key": key}}});
        let mount = |name, read_only| json!({"name": name, "mountPoint": format!("s3://{}/{name}", bucket.name()), "readOnly": read_only});
        let dataset = json!({
            "accessModes": ["ReadWriteMany"],
            "mounts": [mount("in", true), mount("out", false)],
            "sharedOptions": {"endpoint": S3_ENDPOINT},
            "sharedEncryptOptions": [key("access_key_id", "access-key"), key("secret_access_key", "secret-key")],
        });
        self.apply("Dataset", "data", dataset)?;
        self.set_native_fuse(runtime_fuse).map(|()| bucket)
    }

    pub fn set_native_fuse(&self, mut fuse: Value) -> Result<()> {
        // This machine's disk may be under the default `min-free-space`.
        fuse["options"]["min-free-space"] = "256Mi".into();
        self.apply("ThinRuntime", "data", json!({"profileName": "native", "fuse": fuse}))
    }

    /// A second volume and its PVC, with the Dataset's FUSE pod and a sub path.
    pub fn share(&self, pvc: &str, sub_path: &str) -> Result<()> {
        let own = eventually("the volume", || self.kubectl.get(&["pv", &format!("{}-data", self.namespace)]))?;
        let name = format!("{}-{pvc}", self.namespace);
        let mut spec = own["spec"].clone();
        spec["claimRef"] = json!({"namespace": self.namespace, "name": pvc});
        spec["csi"]["volumeHandle"] = name.as_str().into();
        spec["csi"]["volumeAttributes"]["fluid_sub_path"] = sub_path.into();
        let wish = json!({
            "accessModes": spec["accessModes"], "resources": {"requests": spec["capacity"]},
            "storageClassName": "fluid", "volumeName": name,
        });
        for (kind, name, spec) in [("PersistentVolume", name.as_str(), spec), ("PersistentVolumeClaim", pvc, wish)] {
            self.kubectl.create(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}))?;
        }
        Ok(())
    }

    pub fn unshare(&self, pvc: &str) -> Result<()> {
        let objects = [format!("pvc/{pvc}"), format!("pv/{}-{pvc}", self.namespace)];
        self.kubectl.run(&["delete", &objects[0], &objects[1], "--timeout=300s"]).map(drop)
    }

    pub fn set_runtime_fuse(&self, fuse: Value) -> Result<()> {
        self.apply("ThinRuntime", "data", json!({"profileName": self.namespace, "fuse": fuse}))?;
        eventually("the PVC", || self.kubectl.run(&["get", "pvc", "data"])).map(drop)
    }

    pub fn reader(&self, name: &str) -> Pod {
        Pod::new(name, &["sleep", "inf"]).on_node(NODE).with_claim("data", "/data")
    }

    pub fn exec(&self, pod: &str, command: &[&str]) -> Result<String> {
        self.kubectl.run(&[&["exec", pod, "--"], command].concat())
    }

    pub fn delete_pod(&self, pod: &str) -> Result<()> {
        self.kubectl.run(&["delete", "pod", pod, "--timeout=300s"]).map(drop)
    }

    pub fn field(&self, object: &str, path: &str) -> Result<String> {
        self.kubectl.run(&["get", object, &format!("--output=jsonpath={{{path}}}")])
    }

    /// A field of every FUSE pod, joined by spaces.
    pub fn fuse_pods(&self, path: &str) -> Result<String> {
        let output = format!("--output=jsonpath={{.items[*]{path}}}");
        self.kubectl.run(&["get", "pods", "--selector=app.kubernetes.io/component=fuse", &output])
    }

    /// Waits until the pod has an event with this reason and text.
    pub fn await_event(&self, pod: &str, reason: &str, text: &str) -> Result<()> {
        let selector = format!("--field-selector=involvedObject.name={pod},reason={reason}");
        eventually(&format!("event {reason}"), || {
            let reported = self.kubectl.run(&["get", "events", &selector, "--output=jsonpath={.items[*].message}"])?;
            ensure!(reported.contains(text), "{pod} was told {reported:?}");
            Ok(())
        })
    }

    pub fn await_in_dataset_status(&self, text: &str) -> Result<()> {
        eventually(&format!("the Dataset to say {text:?}"), || {
            let conditions = self.field("dataset/data", ".status.conditions")?;
            ensure!(conditions.contains(text), "it says {conditions}");
            Ok(())
        })
    }

    /// The runtime's folder, as the node names it.
    pub fn folder(&self) -> PathBuf {
        format!("/var/lib/forebay/mounts/thin/{}/data", self.namespace).into()
    }

    /// The node's mounts for the runtime and for its readers.
    pub fn mounts(&self) -> Result<Vec<PathBuf>> {
        let points = self.node.mounts()?.into_iter().map(|mount| mount.point);
        Ok(points.filter(|point| point.to_string_lossy().contains(&self.namespace)).collect())
    }

    pub fn node_labels(&self) -> Result<Vec<String>> {
        let node = self.kubectl.get(&["node", NODE])?;
        let labels = node["metadata"]["labels"].as_object().context("no labels")?;
        Ok(labels.keys().filter(|key| key.contains(&self.namespace)).cloned().collect())
    }

    /// Deletes the Dataset, and requires that nothing of it stays on the node.
    pub fn finish(self) -> Result<()> {
        self.kubectl.run(&["delete", "dataset", "data", "--ignore-not-found", "--timeout=300s"])?;
        eventually_eq("the labels to go", [""; 0], || self.node_labels())?;
        eventually_eq("the mounts to go", 0, || Ok(self.mounts()?.len()))?;
        let folder = self.node.path(format!("/var/lib/forebay/mounts/thin/{}", self.namespace));
        eventually_eq("the folders to go", false, || Ok(folder.exists()))?;
        self.kubectl.run(&["delete", "thinruntimeprofile", &self.namespace, "--ignore-not-found"])?;
        self.kubectl.run(&["delete", "namespace", &self.namespace, "--wait=false"]).map(drop)
    }
}
