//! All that cache engines have in common: pairing with a Dataset, its volume, pod templates, status and deletion.

mod adapter;
mod binding;
mod budget;
pub mod disks;
mod engine;
mod freeing;
mod health;
pub mod load;
mod local;
mod marks;
mod mounts;
mod nodes;
mod pairing;
mod parts;
mod placement;
mod pod;
mod ports;
mod readers;
mod reference;
mod report;
mod rollout;
mod secrets;
mod serving;
mod sharing;
mod stuck;
mod sweep;
mod teardown;
mod tenants;
mod tiers;
mod volume;
mod workloads;

pub use adapter::Cached;
pub use binding::{Binding, Settings};
pub use engine::{CacheEngine, CleanPolicy, Layout, Sweep};
pub use local::LOCAL_ROOT;
pub use mounts::{Source, clean_path};
pub use pairing::{no_runtime, release};
pub use pod::{config_map_volume, field_env, host_path, image, literal, mounted, require_volumes};
pub use reference::{References, provide_runtime};
pub use secrets::{require_secret, secret_volume};
pub use sharing::Sharing;
pub use tenants::TenantPolicy;
pub use tiers::{Tier, TierDir, reserve_memory, tiers};
pub use workloads::Component;

pub(crate) const DATASET_NOT_FOUND: &str = "DatasetNotFound";
