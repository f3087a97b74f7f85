//! The fields that are set and have no effect.

use forebay_core::cache::Binding;

use super::model::{Model, settings};
use crate::api::OperationName;
use crate::names::Role;

pub(crate) fn fields(model: &Model, binding: &Binding) -> Vec<String> {
    let mut ignored = Vec::new();
    for role in [Role::Master, Role::Worker, Role::Client].into_iter().filter(|role| model.part(*role).is_none()) {
        if settings(&model.spec, role).is_some_and(|own| !own.disabled) {
            ignored.push(format!("CacheRuntime spec.{} (its class has no such component)", role.as_str()));
        }
    }
    let running = || model.parts.iter().filter_map(|part| settings(&model.spec, part.role));
    for name in model.spec.volumes.iter().map(|volume| &volume["name"]) {
        if running().flat_map(|own| &own.volume_mounts).all(|mount| mount["name"] != *name) {
            ignored.push(format!("CacheRuntime volume {name} (nothing mounts it)"));
        }
    }
    for part in &model.parts {
        let role = part.role.as_str();
        for (index, level) in part.levels.iter().enumerate() {
            if level.spec.host_path.as_ref().is_some_and(|host| !["", "DirectoryOrCreate"].contains(&&*host.type_)) {
                ignored.push(format!("CacheRuntime spec.{role}.tieredStore.levels[{index}].hostPath.type"));
            }
        }
        if part.hides_log {
            ignored
                .push(format!("CacheRuntimeClass topology.{role} terminationMessagePolicy (its log may hold Secrets)"));
        }
        let entries = [
            ("mountUFS", part.definition.mount_entry(), model.mount_entry()),
            ("reportSummary", part.definition.summary_entry(), model.summary_entry()),
        ];
        for (key, own, used) in entries {
            if own.is_some() && used.is_none_or(|(user, _)| user.role != part.role) {
                ignored.push(format!("CacheRuntimeClass topology.{role}.executionEntries.{key}"));
            }
        }
    }
    for operation in model.class.data_operation_specs.iter().filter(|spec| spec.name != OperationName::DataLoad) {
        ignored.push(format!("CacheRuntimeClass dataOperationSpecs {:?}", operation.name));
    }
    if binding.dataset.spec.owner.is_some() {
        ignored.push("Dataset spec.owner".into());
    }
    ignored
}
