//! A Python script that runs on this machine, and in a pod that has a native Dataset at `/data`.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use forebay_testkit::cluster::layout::NODE_TOOLS;
use forebay_testkit::nodes::scene::Scene;
use forebay_testkit::{Bucket, Missing, command, or_skip, programs};
use serde_json::{Value, json};
use tempfile::TempDir;

/// In the tools' cache.
const PYTHON: &str = "share/clients/bin/python";

pub const NODES: [&str; 2] = ["node1", "node2"];

pub struct Script {
    scene: Scene,
    source: &'static str,
    python: PathBuf,
    files: TempDir,
}

fn python() -> Result<PathBuf> {
    let python = programs::cache_dir()?.join(PYTHON);
    ensure!(python.exists(), Missing("the clients are not installed: run `cargo xtask test --slow`".into()));
    Ok(python)
}

impl Script {
    /// `None` means that the test is skipped.
    pub fn new(name: &str, source: &'static str) -> Result<Option<Self>> {
        let Some(python) = or_skip(python())? else { return Ok(None) };
        let files = TempDir::new()?;
        let Some(scene) = Scene::for_profile("native", name)? else { return Ok(None) };
        // The clients come from the node's folders.
        scene.enforce("privileged")?;
        Ok(Some(Self { scene, source, python, files }))
    }

    /// Runs it on this machine, in a folder of its own.
    pub fn run_here(&self, args: &[&str]) -> Result<String> {
        let mut python = Command::new(&self.python);
        command::run(python.current_dir(self.files.path()).args(["-I", "-c", self.source]).args(args))
    }

    /// Puts that folder's files in the bucket.
    pub fn publish(&self) -> Result<()> {
        self.scene.bucket.put_folder(self.files.path())
    }

    /// Makes the Dataset, with these options of its runtime, and starts the pod.
    pub fn mount(&self, options: Value) -> Result<()> {
        let scene = &self.scene;
        let mut mount = self.scene.mount("data", "");
        mount["path"] = "/".into();
        scene.dataset("ReadOnlyMany", &[mount])?;
        scene.runtime("1Gi", json!({"options": options}))?;
        scene.pod("client", "sleep inf").with_node_tools().start(&scene.kubectl)
    }

    /// Makes a writable Dataset, and starts a pod on each of [`NODES`], with a disk at `/scratch`.
    pub fn mount_writable(&self) -> Result<()> {
        let scene = &self.scene;
        let mut mount = self.scene.mount("data", "");
        mount["path"] = "/".into();
        scene.dataset("ReadWriteMany", &[mount])?;
        // The pods' user. git refuses a repository that is another's.
        scene.runtime("1Gi", json!({"options": {"uid": "1234"}}))?;
        NODES.iter().try_for_each(|node| {
            let pod = scene.pod(node, "sleep inf").on_node(node).with_node_tools().with_empty_dir("/scratch");
            pod.start(&scene.kubectl)
        })
    }

    pub fn bucket(&self) -> &Bucket {
        &self.scene.bucket
    }

    /// The command that runs it in the pod of [`Self::mount`].
    pub fn in_pod(&self, args: &[&str]) -> Command {
        self.exec("client", args)
    }

    /// The same in a pod of [`Self::mount_writable`].
    pub fn on_node(&self, node: &str, args: &[&str]) -> Command {
        self.exec(node, args)
    }

    fn exec(&self, pod: &str, args: &[&str]) -> Command {
        let mut exec = self.scene.kubectl.command();
        exec.args(["exec", "--stdin", pod, "--", &format!("{NODE_TOOLS}/{PYTHON}"), "-I", "-c", self.source]);
        exec.args(args);
        exec
    }

    /// The bytes that have come from the bucket, once the engine has stopped reading ahead.
    pub fn fetched(&self) -> u64 {
        self.scene.relay.await_quiet(Duration::from_millis(500)).downloaded
    }
}
