//! Tells applications where the servers are, if the runtime has no client.

use std::collections::{BTreeMap, BTreeSet};

use forebay_core::cache::Binding;
use forebay_core::{Desired, Result};
use k8s_openapi::api::core::v1::ContainerPort;
use k8s_openapi::api::networking::v1::NetworkPolicyPort;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::names::Role;
use crate::validate::model::{Model, Part};

/// The address of the masters, or else of the workers.
pub(crate) fn address(model: &Model, binding: &Binding) -> Option<String> {
    let server = servers(model).first()?;
    let host = host(server, binding);
    Some(port(server).map_or(host.clone(), |port| format!("{host}:{port}")))
}

/// The ports that applications may call.
pub(crate) fn ports(model: &Model) -> Vec<NetworkPolicyPort> {
    let ports = servers(model).iter().flat_map(declared_ports);
    let ports: BTreeSet<(i32, &str)> =
        ports.map(|port| (port.container_port, port.protocol.as_deref().unwrap_or("TCP"))).collect();
    let open = |(number, protocol): (i32, &str)| NetworkPolicyPort {
        port: Some(IntOrString::Int(number)),
        protocol: Some(protocol.into()),
        end_port: None,
    };
    ports.into_iter().map(open).collect()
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

/// The one that applications are told of.
fn port(server: &Part) -> Option<i32> {
    declared_ports(server).first().map(|port| port.container_port)
}

fn declared_ports(server: &Part) -> &[ContainerPort] {
    server.pod.spec.containers.first().and_then(|main| main.ports.as_deref()).unwrap_or_default()
}
