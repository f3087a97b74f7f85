//! Which network a runtime's servers are on, and who may call them.

pub(crate) mod host_ports;
pub(crate) mod peer_proxy;

use std::ops::RangeInclusive;

use forebay_api::names::{label, sidecar_label};
use forebay_controller::{CachedObject, Desired, ReadContext, Result};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use serde_json::{from_value, json};

use crate::objects::workload::{Components, FUSE, MASTER, WORKER};
use crate::objects::{pods, workload};
use crate::runtime_layout::{CleanPolicy, Layout};
use crate::validate::binding::Binding;

/// On the StatefulSets. Those that were created when the host network was the default have none.
pub const NETWORK_ANNOTATION: &str = "forebay.io/network";
/// The host network is still the runtime's default, because its FUSE pods know the servers by their node ports.
pub const FORMER_NETWORK: &str = "former";
const RESTRICTED: &str = "restricted";
const OPEN: &str = "open";

/// A port of this name is open to all, for Prometheus.
const METRICS_PORT: &str = "metrics";

/// What the live objects allow a runtime's network to be.
pub(crate) struct Network {
    /// Forebay's own image.
    image: Option<String>,
    is_former: bool,
    /// False while a running FUSE pod would be locked out.
    may_restrict: bool,
    /// The names of the node ports that stay, asked for or not. An engine with masters keeps those numbers on the pod
    /// network, since its journal and clients know them.
    held_ports: Vec<String>,
}

impl Network {
    pub fn observe(image: Option<&str>, context: &ReadContext) -> Result<Self> {
        let sets = context.applied::<StatefulSet>();
        let find = |component| sets.iter().find(|set| set.label(label::COMPONENT) == Some(component));
        // The masters are applied first, so their annotation is the newer one.
        let servers = find(MASTER).or(find(WORKER)).and_then(|set| context.get_cached(&set.id));
        let mut network =
            Self { image: image.map(Into::into), is_former: false, may_restrict: true, held_ports: vec![] };
        let Some(servers) = servers else { return Ok(network) };
        if servers.annotation(NETWORK_ANNOTATION) != Some(RESTRICTED) {
            let fuse_pods = pods::of_component(FUSE, context)?;
            let mut statuses = fuse_pods.iter().filter_map(|pod| pod.status.as_ref());
            let has_host_caller = statuses.any(|status| status.pod_ip.is_some() && status.pod_ip == status.host_ip);
            network.is_former = keeps_former_network(&servers)? && !fuse_pods.is_empty();
            network.may_restrict = !network.is_former && !has_host_caller;
        }
        if network.is_former || find(MASTER).is_some() {
            network.held_ports.extend(host_ports::recorded(&servers).into_keys());
        }
        Ok(network)
    }

    /// Tells the engine, in `binding`, its network and its node ports: the `requested` ones, and those that it still has.
    #[crate::boxed]
    pub async fn assign(
        &self,
        requested: Vec<(&'static str, Option<u16>)>,
        range: &RangeInclusive<u16>,
        binding: &mut Binding,
        context: &ReadContext,
    ) -> Result<()> {
        binding.keeps_host_network = self.is_former;
        binding.offers_peer_proxy = self.may_restrict && self.image.is_some();
        let mut requested: Vec<(&str, Option<u16>)> = requested;
        for held in &self.held_ports {
            if requested.iter().all(|(name, _)| name != held) {
                requested.push((held, None));
            }
        }
        binding.ports = host_ports::allocate(&requested, range, &binding.identity, context).await?;
        Ok(())
    }

    /// Adds the NetworkPolicy and the peer proxies, unless a server or one of its callers is on the host network.
    pub fn restrict(
        &self,
        components: &mut Components,
        layout: &mut Layout,
        binding: &Binding,
        context: &ReadContext,
    ) -> Result<()> {
        let is_on_host =
            |objects: &[Desired]| objects.iter().filter_map(workload::pod).any(|pod| pod.host_network == Some(true));
        let has_master = workload::find(&components.master).is_some();
        let has_workers = workload::find(&components.workers).is_some();
        let fuse_calls_servers = has_master || !layout.is_cache_per_node;
        let has_host_caller = fuse_calls_servers && (is_on_host(&components.fuse) || !self.may_restrict);
        let is_open = is_on_host(&components.master) || is_on_host(&components.workers) || has_host_caller;
        let mode = match (self.is_former, is_open) {
            (true, _) => FORMER_NETWORK,
            (false, true) => OPEN,
            (false, false) => RESTRICTED,
        };
        workload::annotate(components.servers_mut(), NETWORK_ANNOTATION, mode);
        if self.is_former {
            // The servers move to the pod network once there is no FUSE pod, so idle FUSE pods must be removed. The
            // annotation outdates those that are idle already.
            layout.clean_policy = CleanPolicy::OnDemand;
            workload::annotate_pods(&mut components.fuse, NETWORK_ANNOTATION, mode);
        }
        if mode != RESTRICTED || !(has_master || has_workers) {
            return Ok(());
        }

        let mut objects = vec![policy(binding, layout)?];
        if let Some((proxy, image)) = layout.peer_proxy.as_ref().zip(self.image.as_deref()) {
            objects.extend(peer_proxy::services(binding)?);
            for object in components.servers_mut() {
                peer_proxy::add(proxy, object, image, binding, context)?;
            }
        }
        // Ahead of the first workload, so that no server starts unprotected.
        let first = if has_master { &mut components.master } else { &mut components.workers };
        first.splice(0..0, objects);
        Ok(())
    }
}

/// A StatefulSet from before the annotation is on the host network. With no replicas, nothing depends on that.
fn keeps_former_network(servers: &CachedObject) -> Result<bool> {
    Ok(match servers.annotation(NETWORK_ANNOTATION) {
        Some(mode) => mode == FORMER_NETWORK,
        None => servers.json()?["spec"]["replicas"] != 0,
    })
}

/// Every pod of the runtime and of its loads has the Dataset's label, and users' pods with its FUSE sidecar have another.
/// The operator needs no rule: it calls through the kubelet.
fn policy(binding: &Binding, layout: &Layout) -> Result<Desired> {
    let peers = json!({label::DATASET_ID: binding.identity.id()});
    let sidecars = json!({sidecar_label(&binding.identity.id()): "true"});
    let is_server = json!({"key": label::COMPONENT, "operator": "In", "values": [MASTER, WORKER]});
    let mut ingress = vec![
        json!({"from": [{"podSelector": {"matchLabels": peers}}, {"podSelector": {"matchLabels": sidecars}}]}),
        json!({"ports": [{"protocol": "TCP", "port": METRICS_PORT}]}),
    ];
    ingress.extend(layout.client_ports.iter().map(|port| json!({"from": [{"podSelector": {}}], "ports": [port]})));
    let policy: NetworkPolicy = from_value(json!({
        "metadata": binding.metadata("servers"),
        "spec": {
            "podSelector": {"matchLabels": peers, "matchExpressions": [is_server]},
            "policyTypes": ["Ingress"],
            "ingress": ingress,
        },
    }))?;
    Desired::new(&policy)
}
