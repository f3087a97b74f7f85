//! The ConfigMap that tells clients where the workers are.

use forebay_core::cache::Binding;
use forebay_core::{Desired, Result};
use serde_json::json;

use crate::names::{RPC_CONF, RPC_ENDPOINT, Role};
use crate::validate::model::Model;
use crate::validate::ports::{CLIENT, PEER, RPC};

const FIXED_FIELDS: &str = "The number of masters, their endpoint, the option etcd.prefix, and the ports and networkMode of masters and workers";

/// It also records how the servers find each other. They take an edit one pod at a time, so a change would split them.
pub(crate) fn config_map(model: &Model, binding: &Binding) -> Result<Desired> {
    let Binding { namespace, name, .. } = binding;
    let ports @ [rpc, ..] = [RPC, CLIENT, PEER].map(|port| port.number(&model.spec, binding));
    let workers = (0..model.workers).map(|index| format!("{name}-worker-{index}.{name}-worker.{namespace}.svc:{rpc}"));
    let topology = json!({
        "etcd": model.worker_store.etcd,
        "prefix": model.worker_store.prefix,
        "masters": model.masters,
        "ports": ports,
        "hostNetwork": ([Role::Master, Role::Worker].map(|role| model.spec.is_on_host_network(role))),
    });
    let data =
        [(RPC_ENDPOINT.into(), workers.collect::<Vec<_>>().join(",")), ("topology".into(), topology.to_string())];
    Ok(binding.config_map(RPC_CONF, data.into())?.immutable("/data/topology", FIXED_FIELDS))
}
