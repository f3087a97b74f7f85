//! The ports of the pods: the user's, the allocated or the default ones.

use forebay_core::cache::Binding;
use forebay_core::{Error, Result};

use crate::api::VineyardRuntimeSpec;
use crate::names::Role;

#[derive(Clone, Copy)]
pub(crate) struct Port {
    /// Its name in the pod, and among the node ports.
    pub name: &'static str,
    role: Role,
    /// Its key in the spec's `ports`.
    key: &'static str,
    default: u16,
}

pub(crate) const CLIENT: Port = Port { name: "client", role: Role::Master, key: "client", default: 2379 };
pub(crate) const PEER: Port = Port { name: "peer", role: Role::Master, key: "peer", default: 2380 };
pub(crate) const RPC: Port = Port { name: "rpc", role: Role::Worker, key: "rpc", default: 9600 };
pub(crate) const METRICS: Port = Port { name: "metrics", role: Role::Worker, key: "exporter", default: 9144 };
pub(crate) const LOCAL_RPC: Port = Port { name: "local-rpc", role: Role::Fuse, key: "rpc", default: 9600 };
const ALL: [Port; 5] = [CLIENT, PEER, RPC, METRICS, LOCAL_RPC];

impl Port {
    pub fn number(self, spec: &VineyardRuntimeSpec, binding: &Binding) -> u16 {
        self.fixed(spec).or(binding.ports.get(self.name).copied()).unwrap_or(self.default)
    }

    fn fixed(self, spec: &VineyardRuntimeSpec) -> Option<u16> {
        u16::try_from(*spec.settings(self.role).ports.get(self.key)?).ok().filter(|number| *number != 0)
    }
}

/// The ports that must be free on the nodes.
pub(crate) fn on_host(spec: &VineyardRuntimeSpec) -> Vec<(&'static str, Option<u16>)> {
    let has_pods = |role: Role| role != Role::Master || spec.external_etcd().is_none();
    let ports = ALL.into_iter().filter(|port| spec.is_on_host_network(port.role) && has_pods(port.role));
    ports.map(|port| (port.name, port.fixed(spec))).collect()
}

pub(super) fn check(object: &str, spec: &VineyardRuntimeSpec, binding: &Binding) -> Result<()> {
    for (role, ports) in [(Role::Master, [CLIENT, PEER]), (Role::Worker, [RPC, METRICS])] {
        let [first, second] = ports;
        for key in spec.settings(role).ports.keys() {
            let problem = match ports.iter().find(|port| port.key == key) {
                None => format!("there is no such port; use {} or {}", first.key, second.key),
                Some(port) if port.fixed(spec).is_none() => "write a number from 1 to 65535".into(),
                Some(_) if first.number(spec, binding) == second.number(spec, binding) => {
                    format!("{} and {} have the same number; give each its own", first.key, second.key)
                }
                Some(_) => continue,
            };
            return Err(Error::invalid(object, format!("spec.{}.ports[{key}]", role.name()), problem));
        }
    }
    Ok(())
}
