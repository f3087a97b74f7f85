//! The FUSE protocol, spoken on `/dev/fuse`.
//!
//! No crate both registers passthrough files and serves a descriptor whose session another process began.

mod backing;
mod changes;
mod components;
mod dispatch;
mod init;
mod mount;
mod opens;
mod replay;
mod replies;
mod session;
mod waiting;

pub use self::backing::BackingFiles;
pub(crate) use self::components::Components;
pub use self::dispatch::Server;
pub use self::opens::Opens;
pub use self::session::Session;
