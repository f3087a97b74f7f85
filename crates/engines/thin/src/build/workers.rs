//! The optional worker StatefulSet.

use forebay_core::cache::Binding;
use forebay_core::{Desired, Result};

use crate::build::{fuse, pod};
use crate::validate::model::Model;

const WORKER_ROLE: &str = "thin-worker";

pub(crate) fn render(model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
    let Some((spec, replicas)) = model.worker.clone() else { return Ok(Vec::new()) };
    let cache = fuse::cache_volume(&model.tiers).into_iter().collect();
    let pod = pod::build(WORKER_ROLE, spec, (&model.runtime, &model.profile), Vec::new(), cache);
    let mut component = pod::component("worker", WORKER_ROLE, pod, binding);
    component.is_privileged = true;
    Ok(vec![component.worker_stateful_set(binding, replicas)?])
}
