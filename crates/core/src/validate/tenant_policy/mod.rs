//! The administrator's limits on what the users of a namespace can reach through a runtime.
//!
//! Each limit is a list of what is allowed, checked against the specs as JSON and against the finished
//! pods. So an engine needs no code for it, and a field that is added later is denied by default.

mod external;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use forebay_api::ManagedResource;
use forebay_api::inline::InlineVolume;
use forebay_api::names::reason::NOT_ALLOWED;
use forebay_controller::{Cause, Desired, Error, Result};
use k8s_openapi::api::core::v1::{PodSpec, Volume};
use serde_json::Value;

use super::binding::Binding;
use super::mounts::Source;
use super::secrets::LIVE_VOLUME;
use crate::objects::workload;
use crate::settings::Settings;
use crate::settings::pattern::Patterns;
use crate::settings::tenant_policy::TenantPolicy;

/// Fields that are always allowed: what they can add to a pod is checked in the finished pod.
#[rustfmt::skip]
const HARMLESS_FIELDS: [&str; 25] = [
    "cleanCachePolicy", "cleanPolicy", "data", "disabled", "disablePrometheus", "enabled", "image", "imagePullPolicy",
    "imagePullSecrets", "imageTag", "management", "metrics", "networkMode", "networkmode", "nodeSelector",
    "profileName", "replicas", "resources", "runtimeClassName", "runtimeVersion", "secret", "serviceAccountName",
    "tieredStore", "tieredstore", "tolerations",
];
const FUSE_DEVICE: &str = "/dev/fuse";

impl TenantPolicy {
    fn check_specs(&self, kind: &str, runtime: &Value, binding: &Binding) -> Result<()> {
        let Some(check) = self.check(kind, binding) else { return Ok(()) };
        if !check.allows(&self.runtimes, kind) {
            let fix = "refer to a Dataset of a trusted namespace with dataset://";
            return Err(check.refusal("kind", kind, "runtimes", fix));
        }
        for (field, noun) in [("profileName", "profile"), ("runtimeClassName", "class")] {
            if let Some(name) = runtime["spec"][field].as_str().filter(|name| !check.allows(&self.profiles, name)) {
                let field = format!("spec.{field}");
                return Err(check.refusal(field, format!("{noun} {name:?}"), "profiles", "name another"));
            }
        }
        check.fields("spec", &runtime["spec"])?;
        let check = Check { kind: "Dataset", ..check };
        binding.sources.iter().enumerate().try_for_each(|(index, source)| check.source(index, source))
    }

    fn check_pods<'a>(
        &self,
        kind: &str,
        objects: impl IntoIterator<Item = &'a Desired>,
        mount_path: &str,
        binding: &Binding,
    ) -> Result<()> {
        let Some(check) = self.check(kind, binding) else { return Ok(()) };
        let mount_dir = mount_path.rsplit_once('/').map_or(mount_path, |(dir, _)| dir);
        for object in objects {
            let field = format!("the pods of {}", object.id().name);
            if let Some(pod) = workload::pod(object) {
                check.pod(&field, pod, mount_dir)?;
            } else if let Some(pod) = serde_json::to_value(object)?.pointer("/spec/template/spec") {
                // Another kind with a pod template, such as a Deployment.
                check.pod(&field, &serde_json::from_value(pod.clone())?, mount_dir)?;
            }
        }
        Ok(())
    }

    fn check<'a>(&'a self, kind: &'a str, binding: &'a Binding) -> Option<Check<'a>> {
        let check = Check { policy: self, kind, binding };
        (!check.allows(&self.trusted_namespaces, &binding.namespace)).then_some(check)
    }
}

impl Settings {
    /// Checks the specs. Call it before the engine's checks, whose errors could reveal what the user may not access.
    pub(crate) fn check_tenant_specs<R: ManagedResource>(&self, runtime: &R, binding: &Binding) -> Result<()> {
        let Some(policy) = &self.tenant_policy else { return Ok(()) };
        policy.check_specs(&R::kind(&()), &serde_json::to_value(runtime)?, binding)
    }

    /// Checks the pods that the engine built.
    pub(crate) fn check_tenant_pods<'a, R: ManagedResource>(
        &self,
        objects: impl IntoIterator<Item = &'a Desired>,
        mount_path: &str,
        binding: &Binding,
    ) -> Result<()> {
        let Some(policy) = &self.tenant_policy else { return Ok(()) };
        policy.check_pods(&R::kind(&()), objects, mount_path, binding)
    }
}

struct Check<'a> {
    policy: &'a TenantPolicy,
    kind: &'a str,
    binding: &'a Binding,
}

impl Check<'_> {
    fn allows(&self, patterns: &Patterns, text: &str) -> bool {
        patterns.allow(text, &self.binding.namespace)
    }

    fn refusal(&self, field: impl Display, what: impl Display, list: &str, fix: &str) -> Error {
        let Binding { namespace, name, .. } = self.binding;
        let message = format!(
            "{} {namespace}/{name}: {field}: {what} is not allowed in this namespace; {fix}, \
            or ask the administrator to allow it in the tenant policy's `{list}`",
            self.kind
        );
        Error::Stalled(Cause::new(NOT_ALLOWED, message).involving(self.kind))
    }

    /// Looks two levels deep: at `spec.FIELD` and `spec.PART.FIELD`.
    fn fields(&self, path: &str, object: &Value) -> Result<()> {
        for (name, value) in object.as_object().into_iter().flatten() {
            let field = format!("{path}.{name}");
            if HARMLESS_FIELDS.contains(&name.as_str()) || self.allows(&self.policy.fields, &field) {
                continue;
            }
            if path != "spec" || !is_part(name) {
                return Err(self.refusal(field, "this field", "fields", "remove it"));
            }
            self.fields(&field, value)?;
        }
        Ok(())
    }

    fn source(&self, index: usize, source: &Source) -> Result<()> {
        let field = format!("spec.mounts[{index}]");
        let address = &source.mount.mount_point;
        if !self.allows(&self.policy.sources, address) {
            return Err(self.refusal(format!("{field}.mountPoint"), source.public_address(), "sources", "use another"));
        }
        for (name, value) in &source.options {
            // The value of an option from a Secret is not known here, so only its bare name can allow it.
            let pair = source.secret(name).is_none().then(|| format!("{name}={value}"));
            let is_allowed = pair.iter().chain([name]).any(|option| self.allows(&self.policy.mount_options, option));
            if !is_allowed || name.contains('=') {
                return Err(self.refusal(
                    field,
                    format!("option {name:?}, or its value,"),
                    "mountOptions",
                    "remove it",
                ));
            }
        }
        Ok(())
    }

    fn pod(&self, field: &str, pod: &PodSpec, mount_dir: &str) -> Result<()> {
        let policy = self.policy;
        let mut images =
            pod.containers.iter().chain(pod.init_containers.iter().flatten()).flat_map(|container| &container.image);
        if let Some(image) = images.find(|image| **image != policy.own_image && !self.allows(&policy.images, image)) {
            return Err(self.refusal(field, format!("image {image}"), "images", "name another"));
        }
        if pod.host_network == Some(true) && !policy.host_network {
            let fix = "set their network mode to ContainerNetwork";
            return Err(self.refusal(field, "the node's network", "hostNetwork", fix));
        }
        if pod.host_pid == Some(true) {
            let fix = "remove the annotation runtime.fluid.io/fuse.hostpid";
            return Err(self.refusal(field, "the node's PID namespace", "trustedNamespaces", fix));
        }
        if let Some(name) =
            pod.service_account_name.as_ref().filter(|account| !self.allows(&policy.service_accounts, account))
        {
            return Err(self.refusal(field, format!("service account {name}"), "serviceAccounts", "name another"));
        }
        pod.volumes.iter().flatten().try_for_each(|volume| self.volume(field, volume, mount_dir))
    }

    fn volume(&self, field: &str, volume: &Volume, mount_dir: &str) -> Result<()> {
        let cache = InlineVolume::of(volume).and_then(|inline| inline.cache_dir(&self.binding.namespace));
        let path = volume.host_path.as_ref().map(|source| source.path.as_str()).or(cache.as_deref());
        let is_denied =
            |path: &&str| ![mount_dir, FUSE_DEVICE].contains(path) && !self.allows(&self.policy.host_paths, path);
        if let Some(path) = path.filter(is_denied) {
            let fix = "change the tiered store, mount or restore location that it comes from";
            return Err(self.refusal(field, format!("the node's folder {path}"), "hostPaths", fix));
        }
        let projected = volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten());
        // The operator's own copy has only the values of the Secrets beside it.
        let is_own_copy = |name: &String| volume.name == LIVE_VOLUME && *name == self.binding.secret_copy_name();
        let projected = projected.filter_map(|source| Some(&source.secret.as_ref()?.name)).enumerate();
        let projected = projected.filter(|(index, name)| *index > 0 || !is_own_copy(name)).map(|(_, name)| name);
        let mut secrets = volume.secret.iter().flat_map(|secret| &secret.secret_name).chain(projected);
        match secrets.find(|name| !self.allows(&self.policy.secrets, name)) {
            Some(name) => Err(self.refusal(field, format!("Secret {name}"), "secrets", "name another")),
            None => Ok(()),
        }
    }
}

/// Whether a field of the spec groups other fields, as `fuse`, `jobWorker` and `alluxioVersion` do.
fn is_part(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["client", "fuse", "master", "worker", "version"].iter().any(|suffix| name.ends_with(suffix))
}
