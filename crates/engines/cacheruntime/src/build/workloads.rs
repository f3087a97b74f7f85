//! A component's workload and its Service.

use forebay_core::cache::{Binding, Component};
use forebay_core::{Desired, Result};

use super::{config, pod};
use crate::names::Role;
use crate::validate::model::Model;

/// Nothing if the runtime has no such component.
pub(crate) fn build(role: Role, model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
    let Some(part) = model.part(role) else { return Ok(Vec::new()) };
    let selector = [
        ("cacheruntime.fluid.io/name".into(), binding.name.clone()),
        ("cacheruntime.fluid.io/component-name".into(), role.workload(binding)),
    ];
    let mut component = Component::new(role.as_str(), selector.into(), pod::build(part, binding)?);
    component.labels.insert("role".into(), role.label());
    component.pod_metadata = part.pod.metadata.clone();
    component.restart_on(&config::read_at_start(part, model, binding));
    // Also with no Service: the field cannot change, and the class may get one later.
    component.service_name = Some(role.service(binding));

    let mut objects = Vec::new();
    if part.has_service {
        objects.push(component.headless_service(binding, &role.service(binding))?);
    }
    let replicas = part.replicas.unwrap_or_default();
    objects.push(match role {
        Role::Master => component.master_stateful_set(binding, replicas, false)?,
        Role::Worker => component.worker_stateful_set(binding, replicas)?,
        Role::Client => component.fuse_daemon_set(binding)?,
    });
    Ok(objects)
}
