//! What the operator and the program in a pod tell each other.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The variable that holds a pod's [`Plan`], as JSON.
pub(crate) const VARIABLE: &str = "FOREBAY_VINEYARD";
pub(crate) const POD_NAME: &str = "MY_POD_NAME";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Plan {
    Master(Master),
    Worker(Store),
    Fuse(Option<Store>),
}

/// The members of an etcd cluster.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Master {
    /// The host and port of the ready members' Service.
    pub service: String,
    /// Each member's pod, and its peer URL.
    pub members: Vec<(String, String)>,
    pub flags: Vec<String>,
}

/// One vineyardd.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Store {
    pub socket: PathBuf,
    /// A host and a port.
    pub etcd: String,
    pub prefix: String,
    /// The bytes of shared memory.
    pub size: u64,
    pub spill_dir: Option<PathBuf>,
    pub metrics_port: Option<u16>,
    /// The flags that no other field gives.
    pub flags: Vec<String>,
}

/// The bytes of one vineyardd.
#[derive(Serialize, Deserialize)]
pub(crate) struct Usage {
    pub limit: u64,
    pub used: u64,
    pub spilled: u64,
}
