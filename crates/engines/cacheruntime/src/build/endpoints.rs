//! Tells applications where the servers are, if the runtime has no client.

use std::collections::BTreeMap;

use forebay_core::cache::Binding;
use forebay_core::{Desired, Result};

use crate::names::Role;
use crate::validate::model::{Model, Part};

/// The address of the masters, or else of the workers.
pub(crate) fn address(model: &Model, binding: &Binding) -> Option<String> {
    let server = servers(model).first()?;
    let host = host(server, binding);
    Some(port(server).map_or(host.clone(), |port| format!("{host}:{port}")))
}

/// The ports that applications are told of.
pub(crate) fn ports(model: &Model) -> Vec<i32> {
    let mut ports: Vec<i32> = servers(model).iter().filter_map(port).collect();
    ports.dedup();
    ports
}

/// The ConfigMap `NAME-endpoints`, whose keys suit `envFrom`.
pub(crate) fn config_map(model: &Model, binding: &Binding) -> Result<Option<Desired>> {
    let mut data = BTreeMap::new();
    for server in servers(model) {
        let prefix = format!("FLUID_{}", server.role.as_str().to_uppercase());
        data.insert(format!("{prefix}_HOST"), host(server, binding));
        data.extend(port(server).map(|port| (format!("{prefix}_PORT"), port.to_string())));
    }
    (!data.is_empty()).then(|| binding.config_map("endpoints", data)).transpose()
}

fn servers(model: &Model) -> &[Part] {
    if model.part(Role::Client).is_some() { &[] } else { &model.parts }
}

fn host(server: &Part, binding: &Binding) -> String {
    format!("{}.{}.svc", server.role.service(binding), binding.namespace)
}

/// The first that its first container declares.
fn port(server: &Part) -> Option<i32> {
    Some(server.pod.spec.containers.first()?.ports.as_ref()?.first()?.container_port)
}
