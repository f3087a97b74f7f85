//! One view of the settings of masters, workers and FUSE pods.

use forebay_api::spec::NetworkMode;

use crate::api::{ComponentSpec, ExternalEndpoint, VineyardRuntimeSpec};
use crate::names::Role;

impl VineyardRuntimeSpec {
    /// For FUSE, the fields that it shares with the others.
    pub(crate) fn settings(&self, role: Role) -> ComponentSpec {
        match role {
            Role::Master => self.master.clone().unwrap_or_default().component,
            Role::Worker => self.worker.clone().unwrap_or_default(),
            Role::Fuse => {
                let fuse = self.fuse.clone().unwrap_or_default();
                ComponentSpec {
                    image: fuse.image,
                    image_tag: fuse.image_tag,
                    image_pull_policy: fuse.image_pull_policy,
                    env: fuse.env,
                    options: fuse.options,
                    resources: fuse.resources,
                    pod_metadata: fuse.pod_metadata,
                    network_mode: fuse.network_mode,
                    ..ComponentSpec::default()
                }
            }
        }
    }

    pub(crate) fn is_on_host_network(&self, role: Role) -> bool {
        NetworkMode::is_host_or(self.settings(role).network_mode, false)
    }

    /// The etcd that takes the place of the masters.
    pub(crate) fn external_etcd(&self) -> Option<&ExternalEndpoint> {
        self.master.as_ref()?.endpoint.as_ref().filter(|endpoint| !endpoint.uri.is_empty())
    }
}
