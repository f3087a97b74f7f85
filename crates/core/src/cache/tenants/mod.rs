//! The administrator's limits on what the users of a namespace can reach through a runtime.
//!
//! Each limit is a list of what is allowed, held against the specs as JSON and against the finished
//! pods. So an engine needs no code for it, and a field that is added later starts out closed.

mod pattern;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use k8s_openapi::api::core::v1::{PodSpec, Volume};
use serde::Deserialize;
use serde_json::Value;

use self::pattern::Patterns;
use super::{Binding, Layout, Settings, Source, live_files};
use crate::{Desired, Error, Result, RuntimeInterface};

/// Fields that put no program, setting or file of the user's into a pod, but for what the pods' check sees.
#[rustfmt::skip]
const HARMLESS_FIELDS: [&str; 22] = [
    "cleanCachePolicy", "cleanPolicy", "data", "disabled", "disablePrometheus", "enabled", "image", "imagePullPolicy",
    "imagePullSecrets", "imageTag", "management", "metrics", "networkMode", "networkmode", "nodeSelector",
    "profileName", "replicas", "resources", "secret", "serviceAccountName", "tieredstore", "tolerations",
];
const FUSE_DEVICE: &str = "/dev/fuse";

/// What runtimes may do in namespaces that are not trusted. A list that is left out allows nothing.
///
/// `docs/tenants.md` describes the fields.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TenantPolicy {
    trusted_namespaces: Patterns,
    runtimes: Patterns,
    profiles: Patterns,
    fields: Patterns,
    images: Patterns,
    host_paths: Patterns,
    host_network: bool,
    sources: Patterns,
    mount_options: Patterns,
    secrets: Patterns,
    service_accounts: Patterns,
    #[serde(skip)]
    own_image: String,
}

impl TenantPolicy {
    /// Allows Forebay's own image, which the administrator has chosen already.
    #[must_use]
    pub fn with_own_image(self, image: impl Into<String>) -> Self {
        Self { own_image: image.into(), ..self }
    }

    fn check_specs(&self, kind: &str, runtime: &Value, binding: &Binding) -> Result<()> {
        let Some(check) = self.check(kind, binding) else { return Ok(()) };
        if !check.allows(&self.runtimes, kind) {
            let fix = "refer to a Dataset of a trusted namespace with dataset://";
            return Err(check.refusal("kind", kind, "runtimes", fix));
        }
        if let Some(name) = runtime["spec"]["profileName"].as_str().filter(|it| !check.allows(&self.profiles, it)) {
            return Err(check.refusal("spec.profileName", format!("profile {name:?}"), "profiles", "name another"));
        }
        check.fields("spec", &runtime["spec"])?;
        let check = Check { kind: "Dataset", ..check };
        binding.sources.iter().enumerate().try_for_each(|(index, it)| check.source(index, it))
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
            if let Some(pod) = object.body.pointer("/spec/template/spec") {
                check.pod(&format!("the pods of {}", object.id.name), &PodSpec::deserialize(pod)?, mount_dir)?;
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
    /// Checks what the user wrote. It comes before the engine's checks, whose errors could tell of what is closed.
    pub(super) fn allow_specs<R: RuntimeInterface>(&self, runtime: &R, binding: &Binding) -> Result<()> {
        let Some(policy) = &self.tenant_policy else { return Ok(()) };
        policy.check_specs(&R::kind(&()), &serde_json::to_value(runtime)?, binding)
    }

    /// Checks the pods that the engine made of it.
    pub(super) fn allow_pods<'a, R: RuntimeInterface>(
        &self,
        objects: impl IntoIterator<Item = &'a Desired>,
        layout: &Layout,
        binding: &Binding,
    ) -> Result<()> {
        let Some(policy) = &self.tenant_policy else { return Ok(()) };
        policy.check_pods(&R::kind(&()), objects, &layout.mount_path, binding)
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
        Error::stalled("NotAllowed", message)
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
        let (field, address) = (format!("spec.mounts[{index}]"), &source.mount.mount_point);
        if !self.allows(&self.policy.sources, address) {
            return Err(self.refusal(format!("{field}.mountPoint"), source.public_address(), "sources", "use another"));
        }
        for (name, value) in &source.options {
            // The value of an option from a Secret is not known here, so only its bare name can allow it.
            let pair = source.secret(name).is_none().then(|| format!("{name}={value}"));
            let is_allowed = pair.iter().chain([name]).any(|it| self.allows(&self.policy.mount_options, it));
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
        let mut images = pod.containers.iter().chain(pod.init_containers.iter().flatten()).flat_map(|it| &it.image);
        if let Some(image) = images.find(|it| **it != policy.own_image && !self.allows(&policy.images, it)) {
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
        if let Some(name) = pod.service_account_name.as_ref().filter(|it| !self.allows(&policy.service_accounts, it)) {
            return Err(self.refusal(field, format!("service account {name}"), "serviceAccounts", "name another"));
        }
        pod.volumes.iter().flatten().try_for_each(|it| self.volume(field, it, mount_dir))
    }

    fn volume(&self, field: &str, volume: &Volume, mount_dir: &str) -> Result<()> {
        let path = volume.host_path.as_ref().map(|it| it.path.as_str());
        let is_closed =
            |path: &&str| ![mount_dir, FUSE_DEVICE].contains(path) && !self.allows(&self.policy.host_paths, path);
        if let Some(path) = path.filter(is_closed) {
            let fix = "change the tiered store or the mount that it comes from";
            return Err(self.refusal(field, format!("the node's folder {path}"), "hostPaths", fix));
        }
        let projected = volume.projected.iter().flat_map(|it| it.sources.iter().flatten());
        // The operator's own copy has only the values of the Secrets beside it.
        let is_own_copy = |name: &String| volume.name == live_files::VOLUME && *name == self.binding.copy_name();
        let projected = projected.filter_map(|it| Some(&it.secret.as_ref()?.name)).enumerate();
        let projected = projected.filter(|(index, name)| *index > 0 || !is_own_copy(name)).map(|(_, name)| name);
        let mut secrets = volume.secret.iter().flat_map(|it| &it.secret_name).chain(projected);
        match secrets.find(|it| !self.allows(&self.policy.secrets, it)) {
            Some(name) => Err(self.refusal(field, format!("Secret {name}"), "secrets", "name another")),
            None => Ok(()),
        }
    }
}

/// Whether a field of the spec groups other fields, as `fuse`, `jobWorker` and `alluxioVersion` do.
fn is_part(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["fuse", "master", "worker", "version"].iter().any(|it| name.ends_with(it))
}
