//! The workers, each of which is a vineyardd.

use forebay_core::cache::{Binding, host_path, mounted, restricted};
use forebay_core::{Desired, Result};

use super::pod::Pod;
use crate::names::{ENGINE, NODE_DIR, Role, SPILL_DIR};
use crate::plan::Plan;
use crate::validate::model::Model;
use crate::validate::ports::{METRICS, RPC};

pub(crate) fn objects(model: &Model, binding: &Binding, own_image: &str) -> Result<Vec<Desired>> {
    let Binding { namespace, name, .. } = binding;
    let mut volumes = vec![mounted(host_path("vineyard-node-dir", &binding.mount_dir(ENGINE)), NODE_DIR, false)];
    if let Some(tier) = &model.tiers.spill {
        // The CSI plugin knows the directory by this form, and removes it after the worker.
        let base = tier.dirs.first().and_then(|dir| dir.path.as_deref()).unwrap_or_default();
        let dir = format!("{base}/{namespace}/{name}/{}", Role::Worker.container());
        volumes.push(mounted(tier.volume("vineyard-spill", &dir), SPILL_DIR, false));
    }
    let pod = Pod {
        role: Role::Worker,
        plan: Plan::Worker(model.worker_store.clone()),
        ports: [RPC].into_iter().chain(model.worker_store.metrics_port.map(|_| METRICS)).collect(),
        volumes,
        env: Vec::new(),
        // Root owns the directories that the kubelet creates.
        security_context: Some(restricted(0, Some(0))),
    };
    let workers = pod.component(model, binding, own_image)?;
    let service = workers.headless_service(binding, &format!("{name}-worker"))?;
    Ok(vec![service, workers.worker_stateful_set(binding, model.workers)?])
}
