//! Mount operations on the node, behind a trait that tests can mock.

mod bind;
mod containers;
mod error;
mod holders;
mod namespace;
mod revoke;
mod source;
mod swap;
mod system;
mod table;
#[cfg(test)]
pub mod tests;

use std::{io, path::Path};

use async_trait::async_trait;
use rustix::mount::MountFlags;
use tokio::sync::watch;

pub use self::{
    containers::Container,
    error::MountError,
    revoke::{Revoked, RevokedAccess, Subtree, UnrelatedMount},
    source::{Source, path_of},
    system::{SystemMounter, on_own_thread},
    table::{MOUNTINFO, Mount, MountTable, restriction},
};

/// Calls that access a [`Source`] block as long as its FUSE process does, possibly forever. They are safe to cancel.
#[cfg_attr(test, mockall::automock)]
#[async_trait]
pub trait Mounter: Send + Sync {
    async fn table(&self) -> io::Result<MountTable>;

    /// Signals each change of the table from now on.
    fn changes(&self) -> watch::Receiver<()>;

    /// Succeeds if the source's file system answers and has the sub path.
    async fn probe(&self, source: &Source) -> Result<(), MountError>;

    /// Mounts the source and all beneath it on the folder `target`, with `flags` added to each.
    /// Unmounting the target has no effect on the source.
    async fn bind(&self, source: &Source, target: &Path, flags: MountFlags) -> Result<(), MountError>;

    /// Unmounts all that is stacked on `path`, with all beneath it, dead or busy.
    async fn detach(&self, path: &Path) -> io::Result<()>;

    /// Unmounts the source only if it is dead, and so never its successor.
    async fn detach_if_dead(&self, source: &Source) -> Result<(), MountError>;

    /// The pod's running containers.
    async fn containers(&self, pod_uid: &str) -> io::Result<Vec<Container>>;

    /// Like [`Self::bind`], in the place of `old`. Succeeds only if the new mount answers there.
    async fn rebind(&self, source: &Source, old: &Mount, flags: MountFlags) -> Result<(), MountError>;

    /// Gives process `pid` a copy of `node_mount` for its mount `old`, with the restrictions of both and the propagation of
    /// `old`. Succeeds only if the copy answers in that process's namespace.
    async fn replace_in_container(&self, node_mount: &Mount, pid: u32, old: &Mount) -> Result<(), MountError>;

    /// Unmounts only the top of a stack.
    async fn unmount_top(&self, top: &Mount) -> Result<(), MountError>;

    /// All of the node's mounts, also those outside the plugin's folders.
    async fn node_table(&self) -> io::Result<MountTable>;

    /// Makes the mount's file system read-only, through every mount of it.
    async fn make_fs_read_only(&self, mount: &Mount) -> Result<(), MountError>;

    /// Puts a mount that refuses every call in the place of `old`.
    async fn block(&self, old: &Mount) -> Result<(), MountError>;

    /// Like [`Self::block`], for a target that is a symlink or a plain folder.
    async fn block_unmounted(&self, target: &Path) -> Result<(), MountError>;

    /// Blocks the pod's mounts of `subtrees`, or makes them read-only, and kills its processes that would keep the
    /// lost right through a file that they hold. The `unrelated` mounts are left alone.
    async fn revoke(
        &self,
        pod_uid: &str,
        subtrees: &[Subtree],
        unrelated: &[UnrelatedMount],
        access: RevokedAccess,
    ) -> Result<Revoked, MountError>;
}
