//! The timed side of the data benchmarks. It is a crate of its own so that it is optimized in every profile.

pub mod content;
mod job;
mod mapping;
mod pattern;
mod read;
mod save;

pub use job::{Job, Reply, evict};
pub use mapping::Mapping;
pub use pattern::{MIB, Object, Pattern, Piece, Workload};
pub use read::in_parallel;
pub use save::time_writers;
