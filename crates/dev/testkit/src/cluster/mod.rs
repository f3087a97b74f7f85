//! The private two-node cluster, as seen from a program inside its network namespace.

pub mod layout;
mod node;

use std::env;
use std::fs::File;
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::layout::{CLUSTER_VARIABLE, GATEWAY, NODES, S3_METER, S3_SERVER};
pub use self::node::{Node, NodeProcess};
use crate::{Kubectl, Missing, Relay, S3, Traffic, api_server, bytes, eventually};

pub struct Cluster {
    dir: PathBuf,
    kubectl: Kubectl,
}

impl Cluster {
    /// The cluster that this program was started in. Outside one, fails with [`Missing`].
    pub fn attach() -> Result<Self> {
        let reason = "needs real nodes: as root, use `cargo xtask test` or `cargo xtask cluster exec`";
        let dir = env::var_os(CLUSTER_VARIABLE).ok_or_else(|| Missing(reason.into()))?;
        Self::at(Path::new(&dir))
    }

    /// The cluster with this folder. The calling thread must be in its network namespace.
    pub fn at(dir: &Path) -> Result<Self> {
        // Anywhere else, the cluster's addresses may be someone else's.
        let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/net"));
        ensure!(
            namespace(&layout::read_pid(dir)?.to_string())? == namespace("thread-self")?,
            "this program is outside the network of the cluster in {}",
            dir.display()
        );
        Ok(Self { kubectl: Kubectl::new(&api_server::kubeconfig(dir, "admin"))?, dir: dir.into() })
    }

    /// kubectl as `admin`.
    pub fn kubectl(&self) -> &Kubectl {
        &self.kubectl
    }

    #[cfg(feature = "client")]
    pub fn client(&self) -> Result<kube::Client> {
        crate::client::connect(&self.kubeconfig(), true)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        api_server::kubeconfig(&self.dir, "admin")
    }

    /// Makes a namespace `PREFIX-xxxxxx` that is ready for pods. Returns its name, which also
    /// suits a bucket, and a kubectl that works in it.
    pub fn namespace(&self, prefix: &str) -> Result<(String, Kubectl)> {
        let name = format!("{prefix}-{}", bytes::random_hex(3)?);
        self.kubectl.run(&["create", "namespace", &name])?;
        let kubectl = self.kubectl.in_namespace(&name);
        eventually("the default service account", || kubectl.run(&["get", "serviceaccount", "default"]))?;
        Ok((name, kubectl))
    }

    /// Keeps the tests of all binaries from stopping the CSI plugin, until the file is dropped.
    pub fn reserve_csi_plugin(&self) -> Result<File> {
        let lock = File::create(self.dir.join("csi-plugin.lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    /// `node1` or `node2`.
    pub fn node(&self, name: &str) -> Result<Node> {
        Node::at(name, &self.dir.join(name))
    }

    pub fn nodes(&self) -> Result<Vec<Node>> {
        NODES.iter().map(|name| self.node(name)).collect()
    }

    /// Ends each of the pod's processes that has this argument, as a crash would. The pod's volumes stay.
    pub fn kill_in_pod(&self, pod: &Value, argument: &str) -> Result<()> {
        let node = self.node(pod["spec"]["nodeName"].as_str().context("the pod has no node")?)?;
        let mut processes = node.pod_processes(pod["metadata"]["uid"].as_str().context("the pod has no uid")?)?;
        processes.retain(|process| process.args.iter().any(|given| given == argument));
        ensure!(!processes.is_empty(), "no process of the pod has the argument {argument}");
        processes.iter().try_for_each(|process| node.kill(process.id, "KILL"))
    }

    /// The S3 server itself. This traffic passes no relay, so it is never counted.
    pub fn s3(&self) -> S3 {
        S3 {
            endpoint: format!("http://{S3_SERVER}"),
            access_key: layout::S3_ACCESS_KEY.into(),
            secret_key: layout::S3_SECRET_KEY.into(),
        }
    }

    /// The traffic of all pods that use [`layout::S3_ENDPOINT`].
    pub fn s3_traffic(&self) -> Result<Traffic> {
        Ok(serde_json::from_reader(TcpStream::connect(S3_METER)?)?)
    }

    /// A way to the S3 server that is one test's own to count, throttle and cut.
    pub fn s3_relay(&self) -> Result<Relay> {
        Relay::start((GATEWAY, 0).into(), S3_SERVER)
    }

    /// A way to the S3 server over TLS, under a new private CA.
    #[cfg(feature = "client")]
    pub fn s3_tls_relay(&self) -> Result<crate::TlsRelay> {
        crate::TlsRelay::start((GATEWAY, 0).into(), S3_SERVER)
    }
}
