//! The cluster's network: a bridge with the gateway's address, and a namespace for each node.

use std::fs;
use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::Result;
use forebay_testkit::cluster::layout::{GATEWAY, NODES};
use forebay_testkit::command;
use serde_json::{Value, json};

pub const ALL_PODS: &str = "10.244.0.0/16";

/// A node, by its number from 1.
#[derive(Clone, Copy, PartialEq)]
pub struct NodeId(pub u8);

impl From<u8> for NodeId {
    fn from(number: u8) -> Self {
        Self(number)
    }
}

impl NodeId {
    pub fn all() -> impl Iterator<Item = Self> {
        (1..).take(NODES.len()).map(Self)
    }

    pub fn name(self) -> String {
        format!("node{}", self.0)
    }

    pub fn address(self) -> String {
        Ipv4Addr::from_bits(GATEWAY.to_bits() + 9 + u32::from(self.0)).to_string()
    }

    fn pods(self) -> String {
        format!("10.244.{}.0/24", self.0)
    }

    /// Routed veth pairs. On a bridge, Services would need the host to have loaded br_netfilter.
    pub fn cni_config(self) -> Value {
        json!({
            "cniVersion": "1.0.0",
            "name": "pods",
            "plugins": [{
                "type": "ptp",
                "ipam": {"type": "host-local", "subnet": self.pods(), "routes": [{"dst": "0.0.0.0/0"}]},
            }],
        })
    }
}

/// Runs in the cluster's new network namespace.
pub fn set_up_gateway() -> Result<()> {
    ip(&["link", "add", "lan", "up", "type", "bridge"])?;
    ip(&["address", "add", &format!("{GATEWAY}/24"), "dev", "lan"])?;
    for node in NodeId::all() {
        let name = node.name();
        ip(&["netns", "add", &name])?;
        let port = ["link", "add", &name, "master", "lan", "up", "type", "veth"];
        ip(&[&port[..], &["peer", "eth0", "netns", &name]].concat())?;
    }
    // As a router with no way out, it refuses outside addresses at once instead of staying silent.
    become_router(NodeId::all())
}

/// Runs in the node's network namespace.
pub fn set_up_node(node: NodeId) -> Result<()> {
    ip(&["link", "set", "eth0", "up"])?;
    ip(&["address", "add", &format!("{}/24", node.address()), "dev", "eth0"])?;
    ip(&["route", "add", "default", "via", &GATEWAY.to_string()])?;
    become_router(NodeId::all().filter(|other| *other != node))
}

fn become_router(neighbours: impl Iterator<Item = NodeId>) -> Result<()> {
    ip(&["link", "set", "lo", "up"])?;
    for node in neighbours {
        ip(&["route", "add", &node.pods(), "via", &node.address()])?;
    }
    // This setting belongs to the network namespace.
    Ok(fs::write("/proc/sys/net/ipv4/ip_forward", "1")?)
}

fn ip(args: &[&str]) -> Result<()> {
    command::run(Command::new("ip").args(args)).map(drop)
}
