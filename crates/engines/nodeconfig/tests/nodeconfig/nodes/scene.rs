//! A NodeConfig for one node, with a namespace and a folder of the same name. It clears up after itself.

use std::fs::{self, File};

use anyhow::{Result, ensure};
use forebay_testkit::mounts::Mount;
use forebay_testkit::{Cluster, Kubectl, Node, command, eventually, or_skip, programs};
use serde_json::{Value, json};

/// One node only: both have the same /dev, and so the same /dev/loops.
pub const NODE: &str = "node2";

pub struct Scene {
    pub cluster: Cluster,
    pub kubectl: Kubectl,
    pub node: Node,
    pub name: String,
    pub folder: String,
}

impl Scene {
    /// `None` means that the test is skipped.
    pub fn new(name: &str) -> Result<Option<Self>> {
        let Some(cluster) = or_skip(Cluster::attach())? else { return Ok(None) };
        let (name, kubectl) = cluster.namespace(&format!("disks-{name}"))?;
        let node = cluster.node(NODE)?;
        let folder = format!("/var/mnt/{name}");
        fs::create_dir_all(node.path(&folder))?;
        Ok(Some(Self { cluster, kubectl, node, name, folder }))
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }

    pub fn agent_selector(&self) -> String {
        format!("--selector=forebay.io/node-config={}", self.name)
    }

    /// A blank device, on the file of this name.
    pub fn loop_device(&self, name: &str) -> Result<String> {
        File::create(self.node.path(self.path(name)))?.set_len(4 << 20)?;
        Ok(self.node.run("losetup", &["--find", "--show", &self.path(name)])?.trim().into())
    }

    pub fn mounted(&self, point: &str) -> Result<Option<Mount>> {
        Ok(self.node.mounts()?.into_iter().find(|mount| mount.point.as_os_str() == point))
    }

    fn manifest(&self, mut spec: Value) -> Value {
        spec["placement"] = json!({"nodeSelector": {"kubernetes.io/hostname": NODE}});
        json!({"apiVersion": "scylla.scylladb.com/v1alpha1", "kind": "NodeConfig", "metadata": {"name": self.name}, "spec": spec})
    }

    pub fn apply(&self, spec: Value) -> Result<()> {
        self.kubectl.apply(self.manifest(spec)).map(drop)
    }

    /// What `forebay node-agent plan` prints on the node, and whether it succeeds.
    pub fn plan(&self, spec: Value) -> Result<(String, bool)> {
        self.agent(&[], "plan", spec)
    }

    /// The same for any verb, under a program such as strace.
    pub fn agent(&self, wrapper: &[&str], verb: &str, spec: Value) -> Result<(String, bool)> {
        let program = self.path("forebay");
        if !self.node.path(&program).exists() {
            fs::copy(programs::forebay()?, self.node.path(&program))?;
        }
        let words = [wrapper, &[&program, "node-agent", verb, "-f", "-"]].concat();
        let output = command::output(
            self.node.command(words[0])?.args(&words[1..]),
            self.manifest(spec).to_string().as_bytes(),
        )?;
        Ok((String::from_utf8([output.stdout, output.stderr].concat())?, output.status.success()))
    }

    pub fn reconciled(&self) -> Result<()> {
        self.holds("Available", &[])?;
        self.holds("Reconciled", &[])
    }

    pub fn degraded(&self, words: &[&str]) -> Result<()> {
        self.holds("Degraded", &[&[NODE], words].concat())
    }

    fn holds(&self, type_: &str, words: &[&str]) -> Result<()> {
        eventually(&format!("{type_} with {words:?}"), || {
            let config = self.kubectl.get(&["nodeconfig", &self.name])?;
            let holds = config["status"]["conditions"].as_array().into_iter().flatten().any(|condition| {
                condition["type"] == type_
                    && condition["status"] == "True"
                    && condition["observedGeneration"] == config["metadata"]["generation"]
                    && words
                        .iter()
                        .all(|word| condition["message"].as_str().is_some_and(|message| message.contains(word)))
            });
            ensure!(holds, "the status is {}", config["status"]);
            Ok(())
        })
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        // The agent goes first, or it would attach its image again.
        let agents = self.node.processes().unwrap_or_default();
        let _ = self.kubectl.run(&["delete", "nodeconfig", &self.name, "--cascade=foreground", "--wait=false"]);
        for agent in
            agents.iter().filter(|process| process.args.contains(&"serve".into()) && process.args.contains(&self.name))
        {
            let _ = self.node.kill(agent.id, "CONT");
        }
        let _ = self.kubectl.run(&["delete", "namespace", &self.name, "--wait=false"]);
        let _ = self.kubectl.run(&["wait", "--for=delete", "nodeconfig", &self.name, "--timeout=300s"]);

        for mount in
            self.node.mounts().unwrap_or_default().iter().rev().filter(|mount| mount.point.starts_with(&self.folder))
        {
            let _ = self.node.run("umount", &["--lazy", &mount.point.to_string_lossy()]);
        }
        // A device is found by our own file, never by its number. One that is still in use goes with its last user.
        let files = self.node.run("find", &[&self.folder, "-maxdepth", "2", "-type", "f"]).unwrap_or_default();
        for file in files.lines() {
            let devices = self.node.run("losetup", &["--noheadings", "--output=NAME", "--associated", file]);
            for device in devices.unwrap_or_default().split_whitespace() {
                let _ = self.node.run("losetup", &["--detach", device]);
            }
        }
        for link in [self.name.clone(), format!("{}-2", self.name)] {
            let _ = fs::remove_file(self.node.path(format!("/dev/loops/{link}")));
        }
        let _ = fs::remove_dir(self.node.path("/dev/loops"));
    }
}
