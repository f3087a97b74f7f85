//! What every poll needs to call one runtime's pods.

use std::sync::Arc;
use std::time::Duration;

use forebay_controller::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::admin::{PodClient, Redactor, Transport};
use crate::build::Validated;
use crate::runtime_layout::Layout;
use crate::settings::Settings;
use crate::validate::binding::Binding;

/// The name of the background task that counts the sources.
pub(super) const COUNT_TASK: &str = "count";
pub(super) const COUNT_TIMEOUT: Duration = Duration::from_secs(25 * 60);

pub(crate) struct Poller<'a> {
    transport: Arc<dyn Transport>,
    pub redactor: Redactor,
    pub binding: &'a Binding,
    pub layout: &'a Layout,
    pub settings: &'a Settings,
    pub context: &'a Context,
}

impl<'a> Poller<'a> {
    pub fn new<M>(
        validated: &'a Validated<M>,
        transport: Arc<dyn Transport>,
        settings: &'a Settings,
        context: &'a Context,
    ) -> Result<Self> {
        let Validated { binding, layout, .. } = validated;
        Ok(Self { transport, redactor: layout.redactor(binding, context)?, binding, layout, settings, context })
    }

    pub fn client(&self, pod: &Pod) -> PodClient {
        let client = PodClient::new(self.transport.clone(), &self.binding.namespace, pod.name_any());
        client.with_deadline(self.settings.call_timeout)
    }
}
