//! How the CSI plugin and a FUSE pod pass a FUSE session between them.
//!
//! A session lives for as long as any process holds its [`Descriptors`]. The plugin and the pod's supervisor both do,
//! so either can restart. It links neither the file system nor a Kubernetes client.
#![cfg(target_os = "linux")]

mod channel;
pub mod device;
mod protocol;

pub use channel::{Channel, Listener};
pub use protocol::{DEFAULT_TIMEOUT, Descriptors, LINGER, Reply, Request, SOCKET};
