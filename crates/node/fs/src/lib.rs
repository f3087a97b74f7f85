//! A caching FUSE file system over object stores.
//!
//! [`Filesystem`] serves [`Mount`]s, each of which has a [`Store`](forebay_fs_api::store::Store). Requests go down
//! through these modules:
//!
//! | Module | Job |
//! |---|---|
//! | `fuse` | Answering the kernel's requests, and the choice between its fast paths |
//! | `write` | Staging changes, uploading them, and renaming |
//! | `load`, `read` | Fetching ranges, reading ahead, and the memory that this takes |
//! | `tree` | Names, their versions and their freshness |
//! | `kernel` | `/dev/fuse`, its wire format, and invalidating the kernel's caches |
//! | `source` | Retries and deadlines around a store |
//! | `cache` | The bytes on disk, the quota and eviction |
//! | `index` | The database of names and cached ranges |
//! | `state` | What a successor needs to resume the session, in shared memory |

mod cache;
mod error;
mod filesystem;
mod fuse;
mod index;
mod kernel;
mod load;
mod maintenance;
mod metrics;
pub mod mock;
mod ranges;
mod read;
mod source;
mod state;
mod tree;
mod tuning;
mod write;

pub use crate::cache::remove_cache;
pub use crate::error::{Error, Result};
pub use crate::filesystem::Filesystem;
pub use crate::fuse::{BackingFiles, Session};
pub use crate::tree::Mount;
