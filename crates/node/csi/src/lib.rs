//! Forebay's CSI node plugin.
//!
//! It starts a Dataset's FUSE pod on a node by labelling the Node, bind-mounts that pod's mount into the pods that use
//! the Dataset's PVC, repairs their mounts when FUSE restarts, and cleans up the node afterwards. It registers itself
//! with the kubelet. For the native engine it also makes the mount, and keeps it alive from one FUSE pod to the next.

mod caches;
mod changes;
mod checkpoint;
mod cluster;
mod diagnosis;
mod events;
mod handover;
mod host;
mod inline;
mod locks;
mod mount;
mod mount_flags;
mod node;
mod options;
mod proto;
mod published;
mod server;
mod volume;

use std::{io, path::PathBuf, sync::Arc};

use crate::{caches::KubeWorkloads, cluster::KubeCluster, mount::SystemMounter, node::NodePlugin};

pub use options::Options;

/// Why the plugin could not run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A socket could not be opened.
    #[error("cannot listen on {path} (is --kubelet-root the kubelet's --root-dir?): {source}")]
    Listen {
        /// The socket.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// Changes of the mount table cannot be followed.
    #[error("cannot watch the mount table (is /proc mounted?): {0}")]
    MountTable(#[source] io::Error),
    /// A gRPC server failed.
    #[error("cannot serve the kubelet: {0}")]
    Serve(#[source] Box<dyn std::error::Error + Send + Sync>),
}

/// Serves the kubelet until `shutdown` completes.
///
/// Published volumes stay mounted afterwards, and a later run takes them over. It serves on for up to 25 s
/// while it is the only holder of a FUSE session. Calls that are still waiting then are answered with `Unavailable`,
/// so that the kubelet repeats them.
pub async fn run(
    client: kube::Client,
    options: Options,
    shutdown: impl Future<Output = ()> + Send,
) -> Result<(), Error> {
    let mounter = Arc::new(SystemMounter::new().hiding(options.host_root.clone()));
    let workloads = KubeWorkloads::new(client.clone(), &options.node_name);
    let cluster = Arc::new(KubeCluster::new(client, &options.node_name));
    let plugin = Arc::new(NodePlugin::new(options, mounter.clone(), cluster.clone()));
    plugin.resume();
    plugin.resume_listening();
    let shutdown = async {
        shutdown.await;
        plugin.linger().await;
    };
    let outcome = tokio::select! {
        served = server::serve(plugin.clone(), shutdown) => served,
        failure = mounter.watch_table() => Err(Error::MountTable(failure)),
        never = cluster.watch() => match never {},
        never = caches::run(plugin.options(), &*cluster, workloads) => match never {},
        never = plugin.run_cleanup() => match never {},
        never = plugin.run_recovery() => match never {},
        never = cluster.watch_grants() => match never {},
        never = plugin.run_grant_enforcement() => match never {},
        never = plugin.run_late_mount_binding() => match never {},
        never = plugin.run_sessions() => match never {},
    };
    plugin.close_sessions();
    outcome
}
