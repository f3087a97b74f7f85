//! Pods that the operator runs to their end. A pod cannot change, so each is made once and then only kept.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::ObjectMeta;

use super::Binding;
use crate::{Desired, Pass, Result};

/// Those that are in neither list are deleted.
#[derive(Default)]
pub(super) struct OneOffPods {
    pub new: Vec<Desired>,
    pub kept: Vec<Desired>,
}

impl OneOffPods {
    pub fn add(&mut self, pod: Desired, pass: &Pass) {
        let list = if pass.cluster.get(&pod.id).is_some() { &mut self.kept } else { &mut self.new };
        list.push(pod);
    }

    pub fn keep_config_map(&mut self, binding: &Binding, name: &str) -> Result<()> {
        self.kept.push(Desired::new(&ConfigMap { metadata: named(binding, name), ..ConfigMap::default() })?);
        Ok(())
    }

    pub fn keep(&mut self, binding: &Binding, name: &str) -> Result<()> {
        self.kept.push(Desired::new(&Pod { metadata: named(binding, name), ..Pod::default() })?);
        Ok(())
    }
}

fn named(binding: &Binding, name: &str) -> ObjectMeta {
    ObjectMeta { namespace: Some(binding.namespace.clone()), name: Some(name.into()), ..ObjectMeta::default() }
}
