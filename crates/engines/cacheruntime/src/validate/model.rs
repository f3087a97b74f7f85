//! Resolves a runtime against its class.

use std::collections::BTreeMap;

use forebay_api::pod_spec::secret_names;
use forebay_core::cache::Binding;
use forebay_core::{Error, Reader, Result};
use serde_json::json;

use super::class;
use super::pod::Pod;
use super::store::{self, CheckedLevel};
use crate::api::{CacheRuntime, CacheRuntimeClass, CacheRuntimeSpec, ComponentDefinition, ExecutionEntry, PodSettings};
use crate::names::Role;

/// So that `svc-NAME-client` is a DNS label. Core has a lower limit for a runtime with masters or workers.
const MAX_NAME: usize = 52;

/// A runtime and its class, validated and merged.
pub struct Model {
    pub(crate) spec: CacheRuntimeSpec,
    pub(crate) class: CacheRuntimeClass,
    /// The components that run, in the order of their roles; at least one.
    pub(crate) parts: Vec<Part>,
}

/// A component that the class has and the runtime does not disable.
pub(crate) struct Part {
    pub role: Role,
    /// Without its template, which is in `pod`.
    pub definition: ComponentDefinition,
    pub pod: Pod,
    /// Clients have none.
    pub replicas: Option<i32>,
    pub options: BTreeMap<String, String>,
    pub levels: Vec<CheckedLevel>,
    pub has_service: bool,
    pub mounts_secrets: bool,
    /// Whether a container asked for its log as its termination message, and does not get that.
    pub hides_log: bool,
}

impl Model {
    pub(crate) async fn resolve(runtime: &CacheRuntime, binding: &Binding, reader: &dyn Reader) -> Result<Self> {
        let object = binding.runtime::<CacheRuntime>();
        let spec = &runtime.spec;
        if binding.name.len() > MAX_NAME {
            let problem = format!("Services are named after it, so it can have at most {MAX_NAME} characters");
            return Err(binding.invalid("metadata.name", format!("{problem}; use a shorter name")));
        }
        let class = class::read(&object, &spec.runtime_class_name, reader).await?;
        let topology = class.topology.clone().unwrap_or_default();
        let definitions =
            [(Role::Master, topology.master), (Role::Worker, topology.worker), (Role::Client, topology.client)];
        if definitions.iter().all(|(_, definition)| definition.is_none()) {
            let problem = "it has no component; add a master, a worker or a client";
            return Err(class::invalid(&spec.runtime_class_name, "topology", problem));
        }
        let mut parts = Vec::new();
        for (role, definition) in definitions {
            if let Some(definition) = definition.filter(|_| !settings(spec, role).is_some_and(|own| own.disabled)) {
                parts.push(Part::resolve(role, definition, spec, &class, binding)?);
            }
        }
        if parts.is_empty() {
            return Err(Error::invalid(object, "spec", "every component of its class is disabled; enable one"));
        }
        // With no client, a Service is the applications' only way in.
        if parts.iter().all(|part| part.role != Role::Client) {
            parts.iter_mut().for_each(|part| part.has_service = true);
        }
        Ok(Self { spec: spec.clone(), class, parts })
    }

    pub(crate) fn part(&self, role: Role) -> Option<&Part> {
        self.parts.iter().find(|part| part.role == role)
    }

    /// The Secrets that the class or the runtime gives to a pod, whose entries or probes could print their values.
    pub(crate) fn secrets(&self) -> Vec<String> {
        self.parts.iter().flat_map(|part| secret_names(&json!(part.pod.spec))).collect()
    }

    /// The master, and its `mountUFS`.
    pub(crate) fn mount_entry(&self) -> Option<(&Part, &ExecutionEntry)> {
        self.part(Role::Master).and_then(|master| Some((master, master.definition.mount_entry()?)))
    }

    /// The first server that has a `reportSummary`, and that entry.
    pub(crate) fn summary_entry(&self) -> Option<(&Part, &ExecutionEntry)> {
        let mut servers = self.parts.iter().filter(|part| part.role != Role::Client);
        servers.find_map(|part| Some((part, part.definition.summary_entry()?)))
    }
}

impl Part {
    fn resolve(
        role: Role,
        mut definition: ComponentDefinition,
        spec: &CacheRuntimeSpec,
        class: &CacheRuntimeClass,
        binding: &Binding,
    ) -> Result<Self> {
        let object = binding.runtime::<CacheRuntime>();
        let class_name = &spec.runtime_class_name;
        class::check_component(class_name, &format!("topology.{}", role.as_str()), &definition, class)?;
        let own = settings(spec, role).cloned().unwrap_or_default();
        let mut pod = Pod::of_class(class_name, role, definition.template.take().unwrap_or_default(), class, binding)?;
        pod.merge(role, &own, spec, binding)?;

        let worker = spec.worker.as_ref();
        let (replicas, store) = match role {
            Role::Master => (Some(spec.master.as_ref().and_then(|master| master.replicas).unwrap_or(1)), None),
            Role::Worker => (
                Some(worker.and_then(|worker| worker.replicas).unwrap_or(1)),
                worker.and_then(|worker| worker.tiered_store.as_ref()),
            ),
            Role::Client => (None, spec.client.as_ref().and_then(|client| client.tiered_store.as_ref())),
        };
        let secret_mount = definition.dependencies.as_ref().and_then(|dependencies| dependencies.secret_mount.as_ref());
        let mounts_secrets = secret_mount.map_or(role != Role::Client, |mount| mount.enabled);
        let has_secrets = mounts_secrets || !secret_names(&json!(pod.spec)).is_empty();
        Ok(Self {
            role,
            hides_log: has_secrets && pod.hide_log(),
            pod,
            replicas,
            options: definition.options.clone().into_iter().chain(spec.options.clone()).chain(own.options).collect(),
            levels: store::levels(&object, role, store)?,
            has_service: definition.service.as_ref().is_some_and(|service| service.headless.is_some()),
            mounts_secrets,
            definition,
        })
    }

    /// The name of the container that the entries run in.
    pub fn container(&self) -> String {
        self.pod.spec.containers.first().map(|container| container.name.clone()).unwrap_or_default()
    }
}

pub(super) fn settings(spec: &CacheRuntimeSpec, role: Role) -> Option<&PodSettings> {
    match role {
        Role::Master => spec.master.as_ref().map(|master| &master.pods),
        Role::Worker => spec.worker.as_ref().map(|worker| &worker.pods),
        Role::Client => spec.client.as_ref().map(|client| &client.pods),
    }
}
