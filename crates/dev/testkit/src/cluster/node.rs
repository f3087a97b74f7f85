//! A node of the private cluster: its files, mounts and processes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::layout::{self, NODE_ENVIRONMENT};
use crate::mounts::{self, Mount};
use crate::{command, programs};

pub struct Node {
    name: String,
    /// The node's first process, as the host numbers it.
    init: u32,
}

#[derive(Clone, Debug)]
pub struct NodeProcess {
    /// As the node numbers it.
    pub id: u32,
    pub args: Vec<String>,
    cgroups: String,
}

impl Node {
    pub(super) fn at(name: &str, dir: &Path) -> Result<Self> {
        Ok(Self { name: name.into(), init: layout::read_pid(dir).with_context(|| format!("there is no node {name}"))? })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where this program finds the node's `path`, through the node's mounts.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let relative = path.strip_prefix("/").unwrap_or(path);
        self.proc().join("root").join(relative)
    }

    pub fn mounts(&self) -> Result<Vec<Mount>> {
        mounts::read(&self.proc().join("mountinfo"))
    }

    /// A command that runs on the node. The host's programs and the cache's are on its PATH.
    pub fn command(&self, program: &str) -> Result<Command> {
        let mut nsenter = Command::new(programs::find("nsenter")?);
        nsenter
            .args(["--target", &self.init.to_string()])
            .args(["--mount", "--uts", "--ipc", "--net", "--pid", "--", program])
            .env_clear()
            .envs(NODE_ENVIRONMENT);
        Ok(nsenter)
    }

    /// Runs a program on the node, and returns its output.
    pub fn run(&self, program: &str, args: &[&str]) -> Result<String> {
        command::run(self.command(program)?.args(args))
    }

    /// Every live process of the node, those in containers included.
    pub fn processes(&self) -> Result<Vec<NodeProcess>> {
        let entries = fs::read_dir(self.path("/proc"))?.flatten();
        Ok(entries.filter_map(|e| read_process(&e.path())).collect())
    }

    /// The processes of the pod with this `metadata.uid`, its sandbox's `sleep` included.
    pub fn pod_processes(&self, uid: &str) -> Result<Vec<NodeProcess>> {
        let cgroup = format!("/pod{uid}/");
        let mut processes = self.processes()?;
        processes.retain(|process| process.cgroups.contains(&cgroup));
        Ok(processes)
    }

    /// Sends a signal such as `KILL`. The id is the node's, so it can hit nothing outside the node.
    pub fn kill(&self, id: u32, signal: &str) -> Result<()> {
        self.run("busybox", &["kill", "-s", signal, &id.to_string()]).map(drop)
    }

    /// Ends the FUSE mount of a ThinRuntime for good, as the loss of all who hold it would.
    pub fn abort_fuse_mount(&self, namespace: &str, runtime: &str) -> Result<()> {
        let point = format!("/var/lib/forebay/mounts/thin/{namespace}/{runtime}/thin-fuse");
        self.run("busybox", &["umount", "-f", "-l", &point]).map(drop)
    }

    fn proc(&self) -> PathBuf {
        Path::new("/proc").join(self.init.to_string())
    }
}

/// `None` for what is not a process, or has just ended.
fn read_process(dir: &Path) -> Option<NodeProcess> {
    let id = dir.file_name()?.to_str()?.parse().ok()?;
    let line = fs::read(dir.join("cmdline")).ok()?;
    let line = String::from_utf8_lossy(&line);
    let args: Vec<_> = line.split_terminator('\0').map(String::from).collect();
    let cgroups = fs::read_to_string(dir.join("cgroup")).ok()?;
    (!args.is_empty()).then_some(NodeProcess { id, args, cgroups })
}
