//! The plugin's command line.

use std::path::PathBuf;

use forebay_api::names::{CSI_DRIVER, DEFAULT_MOUNT_ROOT};
use forebay_handover::DEFAULT_TIMEOUT;

/// Settings of the CSI node plugin.
///
/// The plugin must see each folder at the path that it has on the node.
#[derive(Clone, Debug, clap::Args)]
#[non_exhaustive]
pub struct Options {
    /// The name of the Node that this plugin runs on.
    #[arg(long, env = "NODE_NAME")]
    pub node_name: String,

    /// The kubelet's --root-dir.
    #[arg(long, env = "KUBELET_ROOT", default_value = "/var/lib/kubelet")]
    pub kubelet_root: PathBuf,

    /// The folder under which the FUSE pods of new runtimes mount.
    #[arg(long, env = "MOUNT_ROOT", default_value = DEFAULT_MOUNT_ROOT)]
    pub mount_root: PathBuf,

    /// Where the plugin sees the node's root folder. Without it, it serves no other mount root and leaves caches alone.
    #[arg(long, env = "HOST_ROOT")]
    pub host_root: Option<PathBuf>,

    /// The Unix socket to serve CSI on [default: KUBELET_ROOT/csi-plugins/fuse.csi.fluid.io/csi.sock]
    #[arg(long)]
    pub endpoint: Option<PathBuf>,

    /// How to publish a volume that does not ask for a link itself.
    #[arg(long, env = "NODEPUBLISH_METHOD", value_enum, default_value_t)]
    pub(crate) publish_method: PublishMethod,

    /// Repair the mounts of running pods when their FUSE pod is back. Needs the node's PID namespace.
    #[arg(long, env = "FUSE_RECOVERY", default_value_t = true, action = clap::ArgAction::Set)]
    pub(crate) fuse_recovery: bool,

    /// How long readers of a native Dataset wait for its next FUSE pod before they get errors.
    #[arg(long, env = "HANDOVER_TIMEOUT", value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT.as_secs())]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) handover_timeout: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum PublishMethod {
    #[default]
    #[value(name = "bindMount")]
    BindMount,
    Symlink,
}

impl Options {
    /// Settings for a node with the usual folders.
    pub fn new(node_name: impl Into<String>) -> Self {
        Self {
            node_name: node_name.into(),
            kubelet_root: "/var/lib/kubelet".into(),
            mount_root: DEFAULT_MOUNT_ROOT.into(),
            host_root: None,
            endpoint: None,
            publish_method: PublishMethod::default(),
            fuse_recovery: true,
            handover_timeout: DEFAULT_TIMEOUT.as_secs(),
        }
    }

    pub(crate) fn csi_socket(&self) -> PathBuf {
        let usual = || self.plugin_folder().join("csi.sock");
        self.endpoint.clone().unwrap_or_else(usual)
    }

    pub(crate) fn inline_socket(&self) -> PathBuf {
        self.plugin_folder().join("inline.sock")
    }

    pub(crate) fn registration_socket(&self, driver: &str) -> PathBuf {
        let registry = self.kubelet_root.join("plugins_registry");
        registry.join(format!("{driver}-reg.sock"))
    }

    pub(crate) fn checkpoint_dir(&self, name: &str) -> PathBuf {
        self.plugin_folder().join(name)
    }

    fn plugin_folder(&self) -> PathBuf {
        self.kubelet_root.join("csi-plugins").join(CSI_DRIVER)
    }
}
