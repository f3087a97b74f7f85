//! The messages. The pod sends a [`Request`], and the plugin answers each with one [`Reply`].
//!
//! One connection at a time has the lease, which is the right to serve. It ends when that connection closes.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::device::MountOptions;

/// The plugin's socket, in the directory of the pod's inline volume.
pub const SOCKET: &str = "fuse.sock";
/// How long readers wait for a server before they get an error.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(180);
/// How long a session's only holder delays its exit for the other one. It fits the default grace period of 30 s.
pub const LINGER: Duration = Duration::from_secs(25);

/// What a server needs in order to continue a session.
#[derive(Debug)]
pub struct Descriptors {
    /// The mounted `/dev/fuse`.
    pub device: OwnedFd,
    /// A memfd that only the engine reads and writes. It is empty for a new mount.
    pub state: OwnedFd,
}

impl Descriptors {
    /// `None` unless a message came with exactly two.
    pub fn from_received(received: Vec<OwnedFd>) -> Option<Self> {
        let [device, state] = received.try_into().ok()?;
        Some(Self { device, state })
    }

    /// In the order in which they are sent.
    pub fn to_send(&self) -> [BorrowedFd<'_>; 2] {
        [self.device.as_fd(), self.state.as_fd()]
    }
}

/// From a FUSE pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// Asks for the lease and the [`Descriptors`]. The options apply if the plugin has to mount.
    Take(MountOptions),
    /// Asks for the lease again after a lost connection. It comes with the [`Descriptors`].
    Return,
    /// The engine serves.
    Serving,
    /// The engine has ended, and the pod starts another.
    Paused,
    /// The pod is about to end. Once this is answered with [`Reply::Done`], the plugin outlives it.
    Leave,
    /// The session cannot be resumed, so the plugin ends it.
    Discard,
    /// Asks whether the mount answers, since the pod cannot see it. If not, the reply is [`Reply::Wait`].
    Probe,
    /// Registers a cached file for passthrough. It may come on any connection of the pod that has the lease.
    OpenBacking {
        /// As the pod sees it.
        path: PathBuf,
        /// The file system that the file must be on.
        device: u64,
        /// The inode that the path must lead to.
        inode: u64,
    },
    /// Frees the id of a [`Reply::Backing`].
    CloseBacking(i32),
}

/// From the plugin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    /// It is done. For [`Request::Take`], it comes with the [`Descriptors`].
    Done,
    /// Not now, for this reason. Ask again.
    Wait(String),
    /// The returned descriptors are not those of the Dataset's mount. Close them.
    Stale,
    /// The request cannot succeed, for this reason.
    Refused(String),
    /// The id of a registered file.
    Backing(i32),
    /// A file was not registered or freed, with this `errno`.
    Errno(i32),
}
