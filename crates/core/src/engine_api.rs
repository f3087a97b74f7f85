//! The API for cache engines. It only re-exports.

pub use crate::adapter::Cached;
#[doc(hidden)]
pub use crate::apply::admission::ensure_critical_quota;
pub use crate::build::component::Component;
pub use crate::build::pod::{image, pick_image, wants_host_pid};
pub use crate::build::program::Program;
pub use crate::engine::cache_engine::CacheEngine;
pub use crate::engine::data_access::{DataAccess, MountAccess};
#[doc(hidden)]
pub use crate::engine::handle::{EngineHandle, ResolvedRuntime};
pub use crate::engine::sweep::Sweep;
#[doc(hidden)]
pub use crate::network::peer_proxy::PEER_PROXY_CONTAINER;
#[doc(hidden)]
pub use crate::network::{FORMER_NETWORK, NETWORK_ANNOTATION};
pub use crate::objects::pod_security::is_restricted;
pub use crate::objects::pod_spec::{config_map_volume, field_env, host_path, literal, mounted, upsert};
pub use crate::objects::security_context::{NOBODY, RunAs, restricted};
#[doc(hidden)]
pub use crate::pairing::{no_runtime, release};
#[doc(hidden)]
pub use crate::reference::{References, runtime::provide_runtime};
pub use crate::runtime_layout::{CleanPolicy, Layout, PeerProxy};
pub use crate::settings::platform::Platform;
pub use crate::settings::tenant_policy::TenantPolicy;
pub use crate::settings::{Settings, Sharing};
pub use crate::source_check::spec::{SourceCheck, Verdict};
#[doc(hidden)]
pub use crate::teardown::sweep_spec::of as sweep_of;
pub use crate::validate::binding::Binding;
pub use crate::validate::local_sources::LOCAL_ROOT;
pub use crate::validate::mounts::Source;
pub use crate::validate::path::clean_path;
pub use crate::validate::runtime::{require_distinct_volumes, require_replicas, require_volumes, unmounted_volumes};
pub use crate::validate::secrets::{LIVE_VOLUME, require_secret, secret_volume};
pub use crate::validate::tiers::{Tier, TierDir, reserve_memory, tiers};

/// What an engine needs for [`CacheEngine::loader`].
pub mod load {
    pub use forebay_loader::{Command, Method, Steps, Target};

    #[doc(hidden)]
    pub use crate::engine::loader::NOT_SUPPORTED;
    pub use crate::engine::loader::{ALL_NODES, Loader, Request};
}
