//! The names, addresses and files that xtask gives a private cluster, and that tests rely on.
//!
//! Every cluster has a network namespace of its own, so all can use the same addresses.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use crate::relay::RELAY_HOST;

/// Holds the cluster's folder, in a command that runs inside the cluster's network.
pub const CLUSTER_VARIABLE: &str = "FOREBAY_CLUSTER_DIR";
pub const NODES: [&str; 2] = ["node1", "node2"];

pub const FOREBAY_IMAGE: &str = "localhost/forebay:dev";
/// JuiceFS, Valkey and busybox.
pub const JUICEFS_IMAGE: &str = "localhost/juicefs:test";
/// vineyardd, etcd and busybox.
pub const VINEYARD_IMAGE: &str = "localhost/vineyard:test";
pub const BUSYBOX_IMAGE: &str = "localhost/busybox:1";
/// Made from Alluxio's published jars. Only the tasks that need it load it.
pub const ALLUXIO_IMAGE: &str = "localhost/alluxio:test";

/// The address of everything that is not on a node: the control plane, DNS, relays and tests.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 1);

/// How pods reach the S3 server, by way of [`S3_RELAY`].
pub const S3_ENDPOINT: &str = "http://minio.storage.svc:9000";
pub const S3_ACCESS_KEY: &str = "forebay";
pub const S3_SECRET_KEY: &str = "private-cluster-only";
pub const S3_SERVER: SocketAddr = address(Ipv4Addr::LOCALHOST, 9001);
pub const S3_RELAY: SocketAddr = address(GATEWAY, 9000);
/// Answers each connection with the traffic of [`S3_RELAY`], as JSON.
pub const S3_METER: SocketAddr = address(Ipv4Addr::LOCALHOST, 9002);

/// The node whose root file system is read-only.
pub const READ_ONLY_NODE: &str = "node2";
/// Where a node sees the cache folder.
pub const NODE_TOOLS: &str = "/opt/forebay";
pub const NODE_ENVIRONMENT: [(&str, &str); 3] = [
    ("PATH", "/opt/forebay/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
    ("LD_LIBRARY_PATH", "/opt/forebay/lib"),
    ("HOME", "/root"),
];

const fn address(ip: Ipv4Addr, port: u16) -> SocketAddr {
    SocketAddr::V4(SocketAddrV4::new(ip, port))
}

/// The file with the id, as the host sees it, of the first process of a cluster or a node.
pub fn pid_file(dir: &Path) -> PathBuf {
    dir.join("init.pid")
}

pub fn read_pid(dir: &Path) -> Result<u32> {
    let file = pid_file(dir);
    let text = fs::read_to_string(&file).with_context(|| format!("reading {}", file.display()))?;
    Ok(text.parse()?)
}
