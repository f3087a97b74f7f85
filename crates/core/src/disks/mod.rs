//! Keeps a cache pod from starting on a node until the NodeConfig mount under its folders is there.
//!
//! Such a pod gets an init container, the gate, which the kubelet runs again after a reboot. The
//! operator tells the gate, in an annotation, which of the disks its node is meant to have. The
//! node's agent tells it, in a marker file, which device each one is. The gate then checks the mounts.
//! For a cache in an inline volume, the CSI plugin does so in its place.

pub(crate) mod annotate;
mod disk;
mod node_configs;
mod placement;
pub(crate) mod wait_container;

pub use disk::Disk;
pub use node_configs::SERVED_ELSEWHERE;
pub use placement::NodePlacement;
pub use wait_container::{DISK_LIST_FILE, GATE, MARKERS, MARKERS_VIEW};
