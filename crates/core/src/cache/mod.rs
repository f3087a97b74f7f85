//! All that cache engines have in common: pairing with a Dataset, its volume, pod templates, status and deletion.

mod adapter;
mod binding;
mod engine;
mod health;
mod mounts;
mod nodes;
mod pairing;
mod parts;
mod readers;
mod report;
mod secrets;
mod sweep;
mod teardown;
mod tiers;
mod volume;
mod workloads;

pub use adapter::Cached;
pub use binding::{Binding, Settings};
pub use engine::{CacheEngine, CleanPolicy, Layout, Sweep};
pub use mounts::{Source, clean_path};
pub use pairing::{no_runtime, release};
pub use secrets::{require_secret, secret_volume};
pub use tiers::{Tier, TierDir, tiers};
pub use workloads::{Component, host_path};

pub(crate) const DATASET_NOT_FOUND: &str = "DatasetNotFound";
