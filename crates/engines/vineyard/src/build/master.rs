//! The masters, which are an etcd cluster.

use forebay_core::cache::{Binding, literal, mounted, restricted};
use forebay_core::{Desired, Result};
use k8s_openapi::api::core::v1::Service;
use serde_json::{from_value, json};

use super::pod::{Pod, empty_dir};
use crate::names::{ETCD_DIR, Role};
use crate::plan::{Master, Plan};
use crate::validate::model::Model;
use crate::validate::ports::{CLIENT, PEER};

/// As on Fluid, so that a volume made for that still fits.
const USER: i64 = 1001;

pub(crate) fn objects(model: &Model, binding: &Binding, replicas: i32, own_image: &str) -> Result<Vec<Desired>> {
    let pod = Pod {
        role: Role::Master,
        plan: Plan::Master(plan(model, binding, replicas)),
        ports: vec![CLIENT, PEER],
        volumes: vec![mounted(empty_dir("vineyard-etcd-data"), ETCD_DIR, false)],
        // Each heartbeat of a worker adds revisions, which would fill etcd's quota.
        env: vec![literal("ETCD_AUTO_COMPACTION_RETENTION", "1h")],
        security_context: Some(restricted(USER, Some(USER))),
    };
    let mut masters = pod.component(model, binding, own_image)?;
    masters.pod.security_context.get_or_insert_default().fs_group = Some(USER);

    // It is not headless: vineyardd looks etcd's name up only once, and a master that is replaced has a new address.
    let port = json!({"name": CLIENT.name, "port": CLIENT.number(&model.spec, binding)});
    let spec = json!({"selector": masters.selector, "ports": [port]});
    let service: Service = from_value(json!({"metadata": binding.metadata(Role::Master.name()), "spec": spec}))?;
    Ok([Desired::new(&service)?].into_iter().chain(masters.masters(binding, replicas, false)?).collect())
}

fn plan(model: &Model, binding: &Binding, replicas: i32) -> Master {
    let [client, peer] = [CLIENT, PEER].map(|port| port.number(&model.spec, binding));
    let is_alone = replicas == 1;
    let member = |index: i32| {
        let pod = format!("{}-master-{index}", binding.name);
        let host = if is_alone { "127.0.0.1".into() } else { format!("{pod}.{}.svc", binding.namespace) };
        (pod, format!("http://{host}:{peer}"))
    };
    let service = model.worker_store.etcd.clone();
    let flags = vec![
        format!("--listen-client-urls=http://0.0.0.0:{client}"),
        format!("--advertise-client-urls=http://{service}"),
        format!("--listen-peer-urls=http://{}:{peer}", if is_alone { "127.0.0.1" } else { "0.0.0.0" }),
    ];
    Master { service, members: (0..replicas).map(member).collect(), flags }
}
