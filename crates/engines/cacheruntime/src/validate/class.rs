//! Reads a class, and checks what its schema cannot.

use std::fmt::Display;

use forebay_api::names::reason::CLASS_NOT_FOUND;
use forebay_core::cache::clean_path;
use forebay_core::{Error, Reader, Result};
use kube::api::ApiResource;

use crate::api::{CacheRuntimeClass, ClassKind, ComponentDefinition};
use crate::names::CONFIG_DIR;

/// `runtime` is the object that names the class.
pub(super) async fn read(runtime: &str, name: &str, reader: &dyn Reader) -> Result<CacheRuntimeClass> {
    if name.is_empty() {
        return Err(Error::invalid(runtime, "spec.runtimeClassName", "it is empty; name a CacheRuntimeClass"));
    }
    let Some(json) = reader.json(&ApiResource::erase::<ClassKind>(&()), "", name).await? else {
        let problem = format!("spec.runtimeClassName: CacheRuntimeClass {name:?} does not exist; create it");
        return Err(Error::stalled_on(CLASS_NOT_FOUND, runtime, problem));
    };
    let class: CacheRuntimeClass = serde_json::from_value(json).map_err(|error| invalid(name, "its fields", error))?;
    let config_maps = class.config_maps();
    for (index, config_map) in config_maps.iter().enumerate() {
        let field = format!("extraResources.configMaps[{index}].name");
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_label = |label: &str| {
            label.starts_with(is_plain) && label.ends_with(is_plain) && label.chars().all(|c| is_plain(c) || c == '-')
        };
        if !config_map.name.split('.').all(is_label) {
            return Err(invalid(name, field, "write a name of lower-case letters and digits, with '-' or '.' between"));
        }
        let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if let Some(key) = config_map.data.keys().find(|key| !is_key(key)) {
            let problem = format!("{key:?} is no file name; use letters, digits, '-', '_' and '.'");
            return Err(invalid(name, format!("extraResources.configMaps[{index}].data"), problem));
        }
        if config_maps[..index].iter().any(|earlier| earlier.name == config_map.name) {
            return Err(invalid(name, field, format!("{:?} is repeated; keep one", config_map.name)));
        }
    }
    Ok(class)
}

/// `field` is the component's, such as `topology.master`.
pub(super) fn check_component(
    name: &str,
    field: &str,
    definition: &ComponentDefinition,
    class: &CacheRuntimeClass,
) -> Result<()> {
    for (index, mount) in definition.config_map_mounts().iter().enumerate() {
        let field = format!("{field}.dependencies.extraResources.configMaps[{index}]");
        if class.config_maps().iter().all(|config_map| config_map.name != mount.name) {
            let problem = format!("there is no ConfigMap {:?}; add it to extraResources.configMaps", mount.name);
            return Err(invalid(name, format!("{field}.name"), problem));
        }
        let invalid_path = |problem| invalid(name, format!("{field}.mountPath"), problem);
        if clean_path(&mount.mount_path).map_err(invalid_path)? == CONFIG_DIR {
            return Err(invalid_path("runtime.json is there; use another path".into()));
        }
    }
    for (key, entry) in [("mountUFS", definition.mount_entry()), ("reportSummary", definition.summary_entry())] {
        if entry.is_some_and(|entry| entry.command.is_empty()) {
            return Err(invalid(
                name,
                format!("{field}.executionEntries.{key}.command"),
                "it is empty; name a program",
            ));
        }
    }
    Ok(())
}

/// A field of the class is wrong.
pub(super) fn invalid(name: &str, field: impl Display, problem: impl Display) -> Error {
    Error::invalid(format!("CacheRuntimeClass {name}"), field, problem)
}
