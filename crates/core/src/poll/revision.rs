//! Tells when the masters' mounts are due again, and whether they serve meanwhile.

use forebay_api::status::RuntimeStatus;
use forebay_controller::digest;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::admin::fingerprint::Fingerprint;
use crate::runtime_layout::Layout;

pub(super) struct Revision {
    /// It changes with the settings, the credentials, and each restart of a master.
    pub whole: String,
    /// The start of `whole`. While it stays the same, the earlier mounts keep serving.
    pub serving: String,
}

impl Revision {
    /// `settings` is a hash of the desired mounts.
    pub fn new(settings: &str, masters: &[Pod], status: &RuntimeStatus, layout: &Layout) -> Self {
        let processes =
            digest(&format!("{:?}", masters.iter().map(|pod| (pod.uid(), restarts(pod))).collect::<Vec<_>>()));
        let credentials = Fingerprint::revision(layout.mounts.iter().flat_map(|mount| mount.secrets.values()));
        // Replicated masters keep their mounts when one of them restarts.
        let is_replicated = status.desired_master_number_scheduled > 1;
        Self {
            whole: format!("{settings}-{processes}-{credentials}"),
            serving: if is_replicated { settings.into() } else { format!("{settings}-{processes}") },
        }
    }
}

fn restarts(pod: &Pod) -> i32 {
    let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.map(|container| container.restart_count).sum()
}
