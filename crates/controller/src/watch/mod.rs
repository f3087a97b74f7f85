//! The informer cache: what is watched, how objects are stored, and which objects depend on which.

mod cached_object;
mod dependencies;
mod manual_edits;
mod options;
mod store;
mod stream;
mod wire;

pub use cached_object::{APPLIED, CachedObject, parse_text};
pub(crate) use dependencies::DependencyIndex;
pub(crate) use manual_edits::take_ownership;
pub use options::Watch;
pub(crate) use store::{Change, Store};
pub(crate) use stream::{describe_error, run_stream};
pub(crate) use wire::Wire;
