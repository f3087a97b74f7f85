//! `runtime.json`, which describes the Dataset and the components to the engine, and the class's ConfigMaps.

use std::collections::BTreeMap;

use forebay_api::spec::Medium;
use forebay_core::cache::{Binding, Source};
use forebay_core::{Desired, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::store;
use crate::names::{self, CONFIG_FILE, Role};
use crate::validate::model::{Model, Part};

forebay_api::api_structs! {
    struct MountConfig {
        mount_point: String,
        name: String,
        path: String,
        options: BTreeMap<String, String>,
        encrypt_options: BTreeMap<String, String>,
        read_only: bool,
        shared: bool,
    }

    struct ComponentConfig {
        enabled: bool,
        name: String,
        replicas: Option<i32>,
        options: BTreeMap<String, String>,
        service: ServiceConfig,
        tiered_store_levels: Vec<LevelConfig>,
    }

    struct ServiceConfig {
        #[serde_with(skip_apply)]
        name: String,
    }

    struct LevelConfig {
        mount_paths: Vec<String>,
        quotas: Vec<Quantity>,
        medium_type: Medium,
        high: String,
        low: String,
    }
}

fn render(model: &Model, binding: &Binding) -> Value {
    let target = names::mount_path(binding);
    let mut config = json!({"mounts": mounts(binding), "accessModes": binding.access_modes, "targetPath": target});
    for part in &model.parts {
        config[part.role.as_str()] = json!(component(part, binding));
    }
    config
}

pub(crate) fn mounts(binding: &Binding) -> Value {
    binding.sources.iter().map(|source| json!(mount(source))).collect()
}

pub(crate) fn config_maps(model: &Model, binding: &Binding) -> Result<Vec<Desired>> {
    let own = (names::config_map(binding), [(CONFIG_FILE.into(), render(model, binding).to_string())].into());
    let of_class = model.class.config_maps().iter();
    let of_class = of_class.map(|map| (names::class_config_map(binding, &map.name), map.data.clone()));
    let config_map = |(name, data): (String, BTreeMap<String, String>)| {
        let metadata = ObjectMeta { name: Some(name), ..binding.metadata("") };
        Desired::new(&ConfigMap { metadata, data: Some(data), ..ConfigMap::default() })
    };
    [own].into_iter().chain(of_class).map(config_map).collect()
}

/// What a component's pods are taken to read only at start.
///
/// That is the settings of its own and of earlier components, and its files. Scaling the workers restarts nothing, and
/// nor does an edit that `mountUFS` applies.
pub(super) fn read_at_start(part: &Part, model: &Model, binding: &Binding) -> String {
    let mut config = render(model, binding);
    for later in model.parts.iter().filter(|other| other.role > part.role) {
        config[later.role.as_str()].take();
    }
    if let Some(worker) = config.get_mut(Role::Worker.as_str()).and_then(Value::as_object_mut) {
        worker.remove("replicas");
    }
    let has_mount_entry = model.mount_entry().is_some();
    if let Some(fields) = config.as_object_mut() {
        fields.retain(|key, value| !(value.is_null() || has_mount_entry && key == "mounts"));
    }
    let mounted = part.definition.config_map_mounts();
    let files = model.class.config_maps().iter().filter(|config_map| {
        part.pod.config_maps.contains(&config_map.name) || mounted.iter().any(|mount| mount.name == config_map.name)
    });
    let rereads_secrets = has_mount_entry && part.role == Role::Master;
    let secrets = binding.secrets_revision(|_| part.mounts_secrets && !rereads_secrets);
    json!([config, files.collect::<Vec<_>>(), secrets]).to_string()
}

fn mount(source: &Source) -> MountConfig {
    let (encrypt_options, options) =
        source.options.clone().into_iter().partition(|(name, _)| source.secret(name).is_some());
    MountConfig {
        mount_point: source.mount.mount_point.clone(),
        name: source.mount.name.clone(),
        path: source.path.clone(),
        options,
        encrypt_options,
        read_only: source.mount.read_only,
        shared: source.mount.shared,
    }
}

fn component(part: &Part, binding: &Binding) -> ComponentConfig {
    let levels = part.levels.iter().enumerate().map(|(number, level)| LevelConfig {
        mount_paths: (0..level.quotas.len()).map(|index| store::mount_path(level.kind, number, index)).collect(),
        quotas: level.quotas.clone(),
        medium_type: level.tier.medium,
        high: level.spec.high.clone(),
        low: level.spec.low.clone(),
    });
    ComponentConfig {
        enabled: true,
        name: part.role.workload(binding),
        replicas: part.replicas,
        options: part.options.clone(),
        service: ServiceConfig { name: if part.has_service { part.role.service(binding) } else { String::new() } },
        tiered_store_levels: levels.collect(),
    }
}
