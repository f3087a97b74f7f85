//! One control plane and one operator for all tests, and a namespace for each.

use std::ops::Deref;
use std::process::Command;

use anyhow::{Result, ensure};
use forebay_testkit::{ControlPlane, Kubectl, Options, Process, Request, Shared, eventually, eventually_eq};
use serde_json::{Value, json};

pub const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy");

static WORLD: Shared<(ControlPlane, Process)> = Shared::new(|| {
    let plane = plane()?;
    install_crds(&plane)?;
    let operator = plane.spawn("operator", forebay().args(["run", "--metrics-addr=0"]))?;
    Ok((plane, operator))
});

pub fn forebay() -> Command {
    Command::new(env!("CARGO_BIN_EXE_forebay"))
}

/// A control plane whose `operator` user has the operator's real role.
pub fn plane() -> Result<ControlPlane> {
    plane_with(Options::default())
}

pub fn plane_with(options: Options) -> Result<ControlPlane> {
    let plane = ControlPlane::start(Options { controllers: true, operator_role: Some("forebay-operator"), ..options })?;
    plane.kubectl().run(&["apply", "-f", &format!("{DEPLOY}/manifests")])?;
    plane.kubectl().run(&[
        "create",
        "clusterrolebinding",
        "nodeconfig",
        "--clusterrole=forebay-nodeconfig",
        "--user=operator",
    ])?;
    Ok(plane)
}

pub fn install_crds(plane: &ControlPlane) -> Result<()> {
    plane.kubectl().run(&["apply", "--server-side", "--force-conflicts", "-f", &format!("{DEPLOY}/crds")])?;
    plane.await_crds()
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn bucket() -> Value {
    json!({"mounts": [{"name": "train", "mountPoint": "s3://example-bucket/train"}]})
}

pub fn rclone() -> Value {
    json!({"profileName": "rclone"})
}

pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|it| it["type"] == type_).unwrap_or(&Value::Null)
}

/// A namespace. It is also the kubectl that works in it.
pub struct Lab<'a> {
    pub name: String,
    pub plane: &'a ControlPlane,
    kubectl: Kubectl,
}

impl Deref for Lab<'_> {
    type Target = Kubectl;

    fn deref(&self) -> &Kubectl {
        &self.kubectl
    }
}

/// Runs `test` in a new namespace of the shared cluster.
pub fn in_lab(name: &str, test: impl FnOnce(&Lab) -> Result<()>) -> Result<()> {
    let Some((plane, _)) = WORLD.get()? else { return Ok(()) };
    test(&Lab::new(plane, name)?)
}

impl<'a> Lab<'a> {
    pub fn new(plane: &'a ControlPlane, name: &str) -> Result<Self> {
        plane.kubectl().run(&["create", "namespace", name])?;
        Ok(Self::existing(plane, name))
    }

    pub fn existing(plane: &'a ControlPlane, name: &str) -> Self {
        Self { name: name.into(), plane, kubectl: plane.kubectl().in_namespace(name) }
    }

    pub fn pair(&self, name: &str, dataset: Value, runtime: Value) -> Result<()> {
        let items = [object("Dataset", name, dataset), object("ThinRuntime", name, runtime)];
        self.apply(json!({"apiVersion": "v1", "kind": "List", "items": items})).map(drop)
    }

    /// A bound pair on the built-in profile. Returns the Dataset.
    pub fn bound(&self, name: &str) -> Result<Value> {
        self.pair(name, bucket(), rclone())?;
        self.ready(&format!("dataset/{name}"))
    }

    /// A profile named after the namespace. Returns a runtime spec that uses it.
    pub fn profile(&self, more: Value) -> Result<Value> {
        let spec = with(json!({"fileSystemType": "nfs", "fuse": {"image": "nfs:1"}}), more);
        self.apply(object("ThinRuntimeProfile", &self.name, spec))?;
        Ok(json!({"profileName": self.name}))
    }

    /// Waits until the object passes `check`, and returns it.
    pub fn until(&self, what: &str, check: impl Fn(&Value) -> bool) -> Result<Value> {
        let client = self.plane.client()?;
        eventually(what, || {
            let object = crate::direct::get(&client, &self.name, what).unwrap_or_else(|| self.get(&[what]))?;
            ensure!(check(&object), "it is {object}");
            Ok(object)
        })
    }

    pub fn ready(&self, what: &str) -> Result<Value> {
        self.until(what, |it| is_current(it) && condition(it, "Ready")["status"] == "True")
    }

    /// Waits for `Ready=False` with a message that holds `text`.
    pub fn unready(&self, what: &str, text: &str) -> Result<Value> {
        self.until(what, |it| {
            let ready = condition(it, "Ready");
            is_current(it)
                && ready["status"] == "False"
                && ready["message"].as_str().is_some_and(|it| it.contains(text))
        })
    }

    pub fn names(&self, kinds: &str) -> Result<Vec<String>> {
        Ok(self.run(&["get", kinds, "-o=name"])?.lines().map(String::from).collect())
    }

    pub fn exists(&self, what: &str) -> Result<bool> {
        Ok(!self.run(&["get", what, "--ignore-not-found", "-o=name"])?.is_empty())
    }

    pub fn patch(&self, what: &str, patch: Value) -> Result<()> {
        self.run(&["patch", what, "--type=merge", "-p", &patch.to_string()]).map(drop)
    }

    pub fn set_status(&self, what: &str, status: Value) -> Result<()> {
        let patch = json!({"status": status}).to_string();
        self.run(&["patch", what, "--subresource=status", "--type=merge", "-p", &patch]).map(drop)
    }

    /// Deletes, and waits until it is gone.
    pub fn delete(&self, what: &str) -> Result<()> {
        self.run(&["delete", what, "--wait=false"])?;
        eventually_eq("its deletion", "", || self.run(&["get", what, "--ignore-not-found", "-o=yaml"]))
    }

    /// A pod from a workload's template, as its controller would make it.
    pub fn pod_of(&self, workload: &str, name: &str, node: &str, status: Value) -> Result<()> {
        let mut pod =
            with(self.get(&[workload])?["spec"]["template"].clone(), json!({"apiVersion": "v1", "kind": "Pod"}));
        (pod["metadata"]["name"], pod["spec"]["nodeName"]) = (name.into(), node.into());
        self.create(pod)?;
        self.set_status(&format!("pod/{name}"), status)
    }

    pub fn remove_pod(&self, name: &str) -> Result<()> {
        self.run(&["delete", "pod", name, "--force"]).map(drop)
    }

    pub fn node(&self, name: &str, labels: Value) -> Result<()> {
        self.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}})).map(drop)
    }

    /// The operator's writes to this namespace and its PVs.
    pub fn writes(&self) -> Result<Vec<Request>> {
        let is_mine = |it: &Request| it.namespace == self.name || it.name.starts_with(&format!("{}-", self.name));
        Ok(self.plane.requests()?.into_iter().filter(|it| it.is_write() && is_mine(it)).collect())
    }

    /// Returns once the operator has done the passes that were due: its queue is first in, first out.
    pub fn settle(&self, round: usize) -> Result<()> {
        Lab::new(self.plane, &format!("after{round}{}", self.name))?.bound("marker").map(drop)
    }
}

fn is_current(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}
