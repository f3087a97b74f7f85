//! Forebay's NodeConfig controller and node agent.
//!
//! The controller gives each [`NodeConfig`] a DaemonSet. Its agents look at their node, make a pure
//! plan of loop devices, arrays, filesystems, mounts and sysctls, and carry it out.
//!
//! ```no_run
//! # async fn run(client: kube::Client) -> Result<(), forebay_core::StartError> {
//! let mut operator = forebay_core::Operator::new(client);
//! operator.add(forebay_nodeconfig::NodeConfigEngine::new("registry.example/forebay:1"));
//! operator.run(|| (), std::future::pending()).await
//! # }
//! ```

mod agent;
mod api;
mod controller;
mod desired;
mod device_lookup;
mod facts;
mod host;
mod plan;
mod record;
mod unit;

#[doc(hidden)]
pub use agent::{AgentError, Command, FileOptions};
pub use api::{
    DevicePattern, Filesystem, LocalDiskSetup, LoopDevice, Mount, NodeConfig, NodeConfigSpec, NodeConfigStatus,
    NodeStatus, Placement, Raid, Raid0, Sysctl,
};
pub use controller::NodeConfigEngine;

/// NodeConfigs.
pub fn entry() -> forebay_core::catalog::Entry {
    let entry =
        forebay_core::catalog::Entry::new("nodeconfig", "NodeConfig, and the wait of cache pods for its mounts");
    let mut entry = entry.adding(|host| host.add(NodeConfigEngine::new(host.image)));
    entry.crds.push(forebay_core::catalog::Crd::of::<NodeConfig>());
    entry.mounts_disks = true;
    entry
}
