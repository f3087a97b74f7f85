//! The names and paths that classes rely on.

use forebay_core::cache::Binding;

pub(crate) const ENGINE: &str = "cache";
pub(crate) const CONFIG_DIR: &str = "/etc/fluid/config";
pub(crate) const CONFIG_FILE: &str = "runtime.json";

/// A component, in the order in which they start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Master,
    Worker,
    Client,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Worker => "worker",
            Self::Client => "client",
        }
    }

    pub fn workload(self, binding: &Binding) -> String {
        format!("{}-{}", binding.name, self.as_str())
    }

    pub fn service(self, binding: &Binding) -> String {
        format!("svc-{}", self.workload(binding))
    }

    /// The pods' label `role`, and the name of their cache folder on a node. The CSI plugin knows both.
    pub fn label(self) -> String {
        format!("{ENGINE}-{}", self.as_str())
    }
}

pub(crate) fn config_path() -> String {
    format!("{CONFIG_DIR}/{CONFIG_FILE}")
}

pub(crate) fn config_map(binding: &Binding) -> String {
    format!("fluid-runtime-config-{}", binding.name)
}

/// The runtime's own copy of one of the class's ConfigMaps.
pub(crate) fn class_config_map(binding: &Binding, name: &str) -> String {
    format!("{}-class-{name}", binding.name)
}

pub(crate) fn mount_path(binding: &Binding) -> String {
    format!("{}/cache-fuse", binding.mount_dir(ENGINE))
}
