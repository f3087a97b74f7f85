//! Working inside a running cluster's network.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Command;
use std::{env, thread};

use anyhow::{Context, Result, anyhow, ensure};
use forebay_testkit::cluster::layout::{self, CLUSTER_VARIABLE, FOREBAY_IMAGE, NODES};
use forebay_testkit::{Cluster, Node, command};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::folder::Folder;
use crate::image::{self, Image};
use crate::tools::Tools;
use crate::{install, progress};

/// While it lives, this thread and all that it starts are in a cluster's network namespace.
pub struct Session {
    folder: Folder,
    cluster: Cluster,
    _network: Visit,
}

/// Holds the network namespace to go back to.
struct Visit(File);

impl Visit {
    fn begin(pid: u32) -> Result<Self> {
        let home = Self(File::open("/proc/thread-self/ns/net")?);
        switch_network(&File::open(format!("/proc/{pid}/ns/net"))?)?;
        Ok(home)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        // Staying is harmless: the cluster's network leads nowhere.
        let _ = switch_network(&self.0);
    }
}

fn switch_network(namespace: &File) -> Result<()> {
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
        .context("cannot enter the cluster's network namespace")
}

impl Session {
    pub(super) fn enter(folder: Folder) -> Result<Self> {
        folder.ensure_running()?;
        let network = Visit::begin(layout::read_pid(folder.path())?)?;
        Ok(Self { cluster: Cluster::at(folder.path())?, folder, _network: network })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Lets `command`, and tests that it runs, find the cluster and the tools.
    pub fn set_environment(&self, command: &mut Command) -> Result<()> {
        let tools = Tools::locate()?;
        let host_path = env::var_os("PATH").unwrap_or_default();
        let path = [tools.bin()].into_iter().chain(env::split_paths(&host_path));
        command
            .env(CLUSTER_VARIABLE, self.folder.path())
            .env("KUBECONFIG", self.cluster.kubeconfig())
            .env("KUBECACHEDIR", self.folder.path().join("kubectl-cache"))
            .env("PATH", env::join_paths(path)?);
        for proxy in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            command.env_remove(proxy);
        }
        Ok(())
    }

    /// Prints what usually explains a failure.
    pub fn print_diagnosis(&self) {
        if !progress::is_interrupted() {
            self.folder.print_logs(5);
            install::print_diagnosis(self.cluster.kubectl());
        }
    }

    pub fn deploy(&self, tools: &Tools, binary: &Path) -> Result<()> {
        progress::step("Building Forebay's image, and loading it on the nodes")?;
        self.load_image(image::forebay(tools, binary)?)?;
        progress::step("Running `forebay install`")?;
        // The image's name is the same as before, so nothing else would start the new one.
        install::restart(self.cluster.kubectl())?;
        self.install(binary, FOREBAY_IMAGE)
    }

    /// Runs `forebay install` with an image that the nodes have.
    pub fn install(&self, binary: &Path, image: &str) -> Result<()> {
        let mut forebay = Command::new(binary);
        self.set_environment(forebay.args(["install", "--image", image]))?;
        command::run(&mut forebay).map(drop)
    }

    pub fn load_image(&self, image: Image) -> Result<()> {
        let archive = tempfile::NamedTempFile::new_in(self.folder.path())?;
        image::save(vec![image], archive.path())?;
        self.load(archive.path())
    }

    pub fn load(&self, archive: &Path) -> Result<()> {
        let archive = &fs::read(archive).with_context(|| format!("cannot read {}", archive.display()))?;
        let import = |node: &Node| {
            let mut ctr = node.command("ctr")?;
            ctr.args(["--namespace=k8s.io", "images", "import", "-"]);
            command::pipe(&mut ctr, archive).map(drop)
        };
        let nodes = self.cluster.nodes()?;
        thread::scope(|scope| {
            let imports: Vec<_> = nodes.iter().map(|n| scope.spawn(|| import(n))).collect();
            let mut imports = imports.into_iter();
            imports.try_for_each(|i| i.join().map_err(|_| anyhow!("an import panicked"))?)
        })
    }

    pub(super) fn wait_until_ready(&self, tools: &Tools) -> Result<()> {
        let wait =
            |what, check: &dyn Fn() -> Result<()>| progress::wait_while(|| self.folder.ensure_running(), what, check);
        let kubectl = self.cluster.kubectl();
        wait("the nodes to start", &|| self.cluster.nodes().map(drop))?;
        wait("the nodes to be Ready", &|| {
            NODES.iter().try_for_each(|name| {
                let node = kubectl.get(&["node", name])?;
                // A node has a taint from its first moment until it is Ready.
                ensure!(node["spec"]["taints"].is_null(), "{}", node["status"]["conditions"]);
                Ok(())
            })
        })?;
        self.load_image(image::busybox(tools)?)?;
        self.load_image(image::rclone(tools)?)?;
        wait("the default service account", &|| kubectl.run(&["get", "serviceaccount", "default"]).map(drop))?;
        wait("DNS, kube-proxy and the S3 server", &|| {
            self.cluster.nodes()?.iter().try_for_each(|node| {
                let name = "minio.storage.svc.cluster.local";
                node.run("busybox", &["nslookup", "-type=a", name, "10.96.0.10"])?;
                anyhow::Ok(())
            })?;
            self.cluster.s3().buckets().map(drop)
        })
    }
}
