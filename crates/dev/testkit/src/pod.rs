//! A busybox pod that runs one command.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::cluster::layout::{BUSYBOX_IMAGE, NODE_TOOLS};
use crate::{Kubectl, Wait};

/// A first mount has to start a FUSE pod, on a machine that other tests keep busy.
const LONG_WAIT: Wait = Wait::seconds(240);

pub struct Pod {
    name: String,
    manifest: Value,
}

impl Pod {
    /// Its one container is named `main`.
    pub fn new(name: &str, command: &[&str]) -> Self {
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name},
            "spec": {
                "restartPolicy": "Never",
                // As process 1, a busybox command ignores SIGTERM.
                "terminationGracePeriodSeconds": 1,
                "containers": [{"name": "main", "image": BUSYBOX_IMAGE, "command": command}],
            },
        });
        Self { name: name.into(), manifest }
    }

    /// Goes through the scheduler, so that a volume's node affinity still counts.
    pub fn on_node(self, node: &str) -> Self {
        self.with_spec(|spec| spec["nodeSelector"]["kubernetes.io/hostname"] = node.into())
    }

    /// Adds a volume, named after the PVC, and mounts it at `path`.
    pub fn with_claim(self, pvc: &str, path: &str) -> Self {
        self.with_spec(|spec| {
            let volume = json!({"name": pvc, "persistentVolumeClaim": {"claimName": pvc}});
            push(&mut spec["volumes"], volume);
            let mount = json!({"name": pvc, "mountPath": path, "mountPropagation": "HostToContainer"});
            push(&mut spec["containers"][0]["volumeMounts"], mount);
        })
    }

    /// Mounts the node's folder `source` at `path`, read-only.
    pub fn with_host_path(self, source: &str, path: &str) -> Self {
        self.with_spec(|spec| {
            let name = format!("host-{}", spec["volumes"].as_array().map_or(0, Vec::len));
            push(&mut spec["volumes"], json!({"name": name, "hostPath": {"path": source, "type": "Directory"}}));
            push(
                &mut spec["containers"][0]["volumeMounts"],
                json!({"name": name, "mountPath": path, "readOnly": true}),
            );
        })
    }

    /// Mounts an empty folder at `path`, which every user may write to.
    pub fn with_empty_dir(self, path: &str) -> Self {
        self.with_spec(|spec| {
            let name = format!("empty-{}", spec["volumes"].as_array().map_or(0, Vec::len));
            push(&mut spec["volumes"], json!({"name": name, "emptyDir": {}}));
            push(&mut spec["containers"][0]["volumeMounts"], json!({"name": name, "mountPath": path}));
        })
    }

    /// Lets it run the programs of the tools' cache, at [`NODE_TOOLS`], with the node's own C library.
    pub fn with_node_tools(self) -> Self {
        let folders = [NODE_TOOLS, "/lib", "/lib64"].into_iter();
        let present = folders.filter(|folder| *folder == NODE_TOOLS || Path::new(folder).exists());
        present.fold(self, |pod, folder| pod.with_host_path(folder, folder))
    }

    /// Makes it pass Pod Security's `restricted` level, as this user.
    pub fn restricted(self, user: u32) -> Self {
        self.with_spec(|spec| {
            spec["securityContext"] = json!({
                "runAsUser": user, "runAsGroup": user, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"},
            });
            spec["containers"][0]["securityContext"] =
                json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        })
    }

    /// Any other change to the pod's `spec`.
    pub fn with_spec(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.manifest["spec"]);
        self
    }

    pub fn with_label(mut self, key: &str, value: &str) -> Self {
        self.manifest["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn manifest(&self) -> &Value {
        &self.manifest
    }

    /// Creates the pod and waits until it runs, for `kubectl exec`.
    pub fn start(&self, kubectl: &Kubectl) -> Result<()> {
        kubectl.create(&self.manifest)?;
        let phase = self.wait_for(kubectl, &["Running", "Succeeded", "Failed"])?;
        if phase != "Running" {
            let output = kubectl.run(&["logs", &self.name])?;
            bail!("pod {} ended ({phase}): {output}", self.name);
        }
        Ok(())
    }

    /// Runs the pod to its end, deletes it, and returns its output.
    /// If its command fails, so does this, with the output in the error.
    pub fn run(&self, kubectl: &Kubectl) -> Result<String> {
        kubectl.create(&self.manifest)?;
        let phase = self.wait_for(kubectl, &["Succeeded", "Failed"])?;
        let output = kubectl.run(&["logs", &self.name])?;
        kubectl.run(&["delete", "pod", &self.name, "--timeout=300s"])?;
        ensure!(phase == "Succeeded", "pod {} failed: {output}", self.name);
        Ok(output)
    }

    fn wait_for(&self, kubectl: &Kubectl, phases: &[&str]) -> Result<String> {
        let reached = LONG_WAIT.until(&format!("pod {}", self.name), || self.watch_for(kubectl, phases));
        reached.map_err(|error| {
            let events = kubectl.run(&["events", "--for", &format!("pod/{}", self.name)]);
            anyhow::anyhow!("{error:#}\n{}", events.unwrap_or_default())
        })
    }

    /// One kubectl for many looks, since starting it is most of what it costs.
    fn watch_for(&self, kubectl: &Kubectl, phases: &[&str]) -> Result<String> {
        let mut watch = kubectl.command();
        watch.args([
            "get",
            "pod",
            &self.name,
            "--watch",
            "--request-timeout=30s",
            r#"-o=jsonpath={.status.phase}{"\n"}"#,
        ]);
        let mut watch = watch.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut last = String::new();
        let lines =
            watch.stdout.take().into_iter().flat_map(|stdout| BufReader::new(stdout).lines().map_while(Result::ok));
        let reached = lines.inspect(|line| last.clone_from(line)).find(|phase| phases.contains(&phase.as_str()));
        watch.kill()?;
        let error_output = watch.wait_with_output()?.stderr;
        reached.with_context(|| format!("it is {last} {}", String::from_utf8_lossy(&error_output)))
    }
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}
