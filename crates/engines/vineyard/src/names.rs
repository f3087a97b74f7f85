//! The names and paths in the pods.

use forebay_core::cache::Program;

/// The name in `status.runtimes`, node labels and mount paths.
pub(crate) const ENGINE: &str = "vineyard";
/// The mount point's name, and the source of the tmpfs on it.
pub(crate) const MOUNT: &str = "vineyard-fuse";
/// Where workers and FUSE pods have the runtime's directory of the node. A socket's path can have only 107 bytes.
pub(crate) const NODE_DIR: &str = "/vineyard";
/// The directory of the worker's socket, both in [`NODE_DIR`] and in the volume.
pub(crate) const SOCKET_DIR: &str = "ipc";
pub(crate) const WORKER_SOCKET: &str = "vineyard-worker.sock";
/// The socket of a FUSE pod's own vineyardd, in the volume.
pub(crate) const LOCAL_SOCKET: &str = "vineyard-local.sock";
/// Where a FUSE pod has the volume for itself.
pub(crate) const VOLUME_DIR: &str = "/volume";
/// The suffix of the ConfigMap with the workers' addresses, and its directory in a FUSE pod and in the volume.
pub(crate) const RPC_CONF: &str = "rpc-conf";
pub(crate) const RPC_ENDPOINT: &str = "VINEYARD_RPC_ENDPOINT";
pub(crate) const SPILL_DIR: &str = "/spill";
pub(crate) const ETCD_DIR: &str = "/etcd-data";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Master,
    Worker,
    Fuse,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Master, Self::Worker, Self::Fuse];

    /// Its field in the spec, and its workload's suffix.
    pub fn name(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Worker => "worker",
            Self::Fuse => "fuse",
        }
    }

    /// Its container's name, and its pods' label `role`.
    pub fn container(self) -> String {
        format!("{ENGINE}-{}", self.name())
    }
}

/// The command line of one of the program's commands.
pub(crate) fn program(command: &str) -> Vec<String> {
    Program::command(&[ENGINE, command])
}
