//! Reads a class, and checks what its schema cannot.

use std::fmt::Display;

use forebay_api::names::reason::CLASS_NOT_FOUND;
use forebay_core::cache::clean_path;
use forebay_core::{Error, Reader, Result};
use kube::api::ApiResource;

use crate::api::{CacheRuntimeClass, ClassKind, ComponentDefinition};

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
        if !config_map.name.ends_with(is_plain) || !config_map.name.chars().all(|c| is_plain(c) || "-.".contains(c)) {
            return Err(invalid(name, field, "write a name of lower-case letters, digits, '-' and '.'"));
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
        clean_path(&mount.mount_path).map_err(|problem| invalid(name, format!("{field}.mountPath"), problem))?;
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
