//! Decides which pod gets an inline volume, and when.
//!
//! A namespace's editors choose their pods' labels and volumes, so nothing of the kubelet's request counts but the
//! pod's identity. The mount point and the cache roots come from the PersistentVolume, which editors cannot write.
//! They can forge an owner reference, and the chart's admission policy refuses such a pod. Without that policy, it
//! would get no more than `exec` into the FUSE pod gives.

mod disks;
mod refusals;
#[cfg(test)]
mod tests;
mod verify;

pub use self::{
    disks::require_mounted,
    refusals::Refusals,
    verify::{Role, Verified, verify},
};
