//! Merges a runtime's settings into a class's pod template.

use std::collections::BTreeSet;

use forebay_api::pod_spec::flatten_claim_sources;
use forebay_api::spec::PodMetadata;
use forebay_core::cache::{Binding, image, require_volumes, upsert};
use forebay_core::{Error, Result};
use k8s_openapi::api::core::v1::{EnvVar, PodSpec, ResourceRequirements, Toleration, Volume, VolumeMount};
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

use super::class;
use crate::api::{CacheRuntime, CacheRuntimeClass, CacheRuntimeSpec, PodSettings, Template};
use crate::names::{self, Role};

/// The keys under which a pod's spec refers to a ConfigMap.
const CONFIG_MAP_REFERENCES: [&str; 3] = ["configMap", "configMapRef", "configMapKeyRef"];

/// A component's pod, before it gets the Dataset's files and variables.
pub(crate) struct Pod {
    pub metadata: PodMetadata,
    /// It has a container.
    pub spec: PodSpec,
    /// The class's ConfigMaps that the template refers to.
    pub config_maps: BTreeSet<String>,
}

impl Pod {
    pub fn of_class(
        name: &str,
        role: Role,
        template: Template,
        class: &CacheRuntimeClass,
        binding: &Binding,
    ) -> Result<Self> {
        let field = format!("topology.{}.template", role.as_str());
        let mut spec = flatten_claim_sources(template.spec.unwrap_or_default());
        if spec["containers"][0].is_null() {
            return Err(class::invalid(name, format!("{field}.spec.containers"), "there is none; add one"));
        }
        let mut config_maps = BTreeSet::new();
        rename_config_maps(&mut spec, class, binding, &mut config_maps);
        let invalid = |error| class::invalid(name, &field, error);
        let metadata = from_value(template.metadata.unwrap_or_else(|| json!({}))).map_err(invalid)?;
        Ok(Self { metadata, spec: from_value(spec).map_err(invalid)?, config_maps })
    }

    pub fn merge(&mut self, role: Role, own: &PodSettings, spec: &CacheRuntimeSpec, binding: &Binding) -> Result<()> {
        let object = binding.runtime::<CacheRuntime>();
        let field = |name: &str| format!("spec.{}.{name}", role.as_str());
        for metadata in spec.pod_metadata.iter().chain(&own.pod_metadata) {
            self.metadata.labels.extend(metadata.labels.clone());
            self.metadata.annotations.extend(metadata.annotations.clone());
        }
        let pod = &mut self.spec;
        if !own.node_selector.is_empty() {
            pod.node_selector.get_or_insert_default().extend(own.node_selector.clone());
        }
        let tolerations: Vec<Toleration> = parse(&object, &field("tolerations"), json!(own.tolerations))?;
        upsert(&mut pod.tolerations, tolerations, Toleration::clone);
        upsert(&mut pod.image_pull_secrets, spec.image_pull_secrets.clone(), |secret| secret.name.clone());

        let mounts: Vec<VolumeMount> = parse(&object, &field("volumeMounts"), json!(own.volume_mounts))?;
        let mut volumes: Vec<Volume> = parse(&object, "spec.volumes", json!(spec.volumes))?;
        volumes.retain(|volume| mounts.iter().any(|mount| mount.name == volume.name));
        upsert(&mut pod.volumes, volumes, |volume| volume.name.clone());
        require_volumes(&object, role.as_str(), &mounts, pod.volumes.as_deref().unwrap_or_default())?;

        let Some(main) = pod.containers.first_mut() else { return Ok(()) };
        upsert(&mut main.volume_mounts, mounts, |mount| mount.mount_path.clone());
        let env: Vec<EnvVar> = parse(&object, &field("env"), json!(own.env))?;
        upsert(&mut main.env, env, |variable| variable.name.clone());
        if !own.args.is_empty() {
            main.args = Some(own.args.clone());
        }
        let resources: Option<ResourceRequirements> = parse(&object, &field("resources"), json!(own.resources))?;
        if let Some(resources) = resources.filter(|resources| *resources != ResourceRequirements::default()) {
            main.resources = Some(resources);
        }

        let version = own.runtime_version.clone().unwrap_or_default();
        let name = if version.image.is_empty() { main.image.take().unwrap_or_default() } else { version.image };
        if name.is_empty() {
            let problem = "neither the runtime nor its class names an image; set one";
            return Err(Error::invalid(object, field("runtimeVersion.image"), problem));
        }
        main.image = Some(image(&name, &version.image_tag));
        match version.image_pull_policy.as_str() {
            "" => {}
            policy @ ("Always" | "IfNotPresent" | "Never") => main.image_pull_policy = Some(policy.into()),
            other => {
                let problem = format!("{other:?} is unknown; use Always, IfNotPresent or Never");
                return Err(Error::invalid(object, field("runtimeVersion.imagePullPolicy"), problem));
            }
        }
        Ok(())
    }

    /// Keeps the logs out of termination messages, which reach the status unredacted. Returns whether any asked for that.
    pub fn hide_log(&mut self) -> bool {
        let containers = self.spec.init_containers.iter_mut().flatten().chain(&mut self.spec.containers);
        let policies = containers.map(|container| &mut container.termination_message_policy);
        policies.filter_map(|policy| policy.take_if(|policy| policy == "FallbackToLogsOnError")).count() > 0
    }
}

fn parse<T: DeserializeOwned>(object: &str, field: &str, value: Value) -> Result<T> {
    from_value(value).map_err(|error| Error::invalid(object, field, error))
}

/// Points the references to the class's ConfigMaps at the runtime's own copies.
fn rename_config_maps(value: &mut Value, class: &CacheRuntimeClass, binding: &Binding, found: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| rename_config_maps(item, class, binding, found)),
        Value::Object(fields) => {
            for (key, field) in fields {
                let named = class.config_maps().iter().find(|config_map| field["name"] == config_map.name);
                match named.filter(|_| CONFIG_MAP_REFERENCES.contains(&key.as_str())) {
                    Some(config_map) => {
                        field["name"] = names::class_config_map(binding, &config_map.name).into();
                        found.insert(config_map.name.clone());
                    }
                    None => rename_config_maps(field, class, binding, found),
                }
            }
        }
        _ => {}
    }
}
