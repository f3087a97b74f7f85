//! Small parts of a pod that every engine needs.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, EnvVar, EnvVarSource, HostPathVolumeSource, ObjectFieldSelector, Volume, VolumeMount,
};
use kube::api::ObjectMeta;

use super::Binding;
use crate::{Error, Result};

/// A volume on a folder of the node, made if it is missing.
pub fn host_path(name: &str, path: &str) -> Volume {
    let source = HostPathVolumeSource { path: path.into(), type_: Some("DirectoryOrCreate".into()) };
    Volume { name: name.into(), host_path: Some(source), ..Volume::default() }
}

/// A volume with the files of a ConfigMap.
pub fn config_map_volume(name: &str, config_map: &str) -> Volume {
    let source = ConfigMapVolumeSource { name: config_map.into(), ..ConfigMapVolumeSource::default() };
    Volume { name: name.into(), config_map: Some(source), ..Volume::default() }
}

/// A variable that the container gets as it is: the kubelet would expand `$(NAME)` and `$$`.
pub fn literal(name: &str, value: &str) -> EnvVar {
    let mut escaped = String::new();
    for (index, character) in value.char_indices() {
        if character == '$' && value[index + 1..].starts_with(['$', '(']) {
            escaped.push('$');
        }
        escaped.push(character);
    }
    EnvVar { name: name.into(), value: Some(escaped), value_from: None }
}

/// A variable that holds a field of the pod, such as `status.hostIP`.
pub fn field_env(name: &str, path: &str) -> EnvVar {
    let field_ref = Some(ObjectFieldSelector { api_version: None, field_path: path.into() });
    EnvVar { name: name.into(), value: None, value_from: Some(EnvVarSource { field_ref, ..EnvVarSource::default() }) }
}

/// Checks that each of `spec.PART.volumeMounts` of `object` names one of `volumes`.
pub fn require_volumes(object: &str, part: &str, mounts: &[VolumeMount], volumes: &[Volume]) -> Result<()> {
    let Some(index) = mounts.iter().position(|mount| volumes.iter().all(|it| it.name != mount.name)) else {
        return Ok(());
    };
    let problem = format!("there is no volume {:?}; add it to spec.volumes", mounts[index].name);
    Err(Error::invalid(object, format!("spec.{part}.volumeMounts[{index}].name"), problem))
}

/// Checks `spec.replicas` of `object`.
pub fn require_replicas(object: &str, replicas: Option<i32>) -> Result<()> {
    match replicas {
        Some(..0) => Err(Error::invalid(object, "spec.replicas", "it is negative; use 0 or more")),
        _ => Ok(()),
    }
}

/// For [`super::Layout::ignored`]: those of a runtime's `volumes` that none of `mounts` names.
pub fn unmounted_volumes(kind: &str, volumes: &[Volume], mounts: &[VolumeMount]) -> Vec<String> {
    let unmounted = volumes.iter().filter(|volume| mounts.iter().all(|it| it.name != volume.name));
    unmounted.map(|it| format!("{kind} volume {:?} (nothing mounts it)", it.name)).collect()
}

/// `volume`, and its mount at `path`.
pub fn mounted(volume: Volume, path: &str, read_only: bool) -> (Volume, VolumeMount) {
    let (name, read_only) = (volume.name.clone(), read_only.then_some(true));
    (volume, VolumeMount { name, mount_path: path.into(), read_only, ..VolumeMount::default() })
}

/// An image reference. A `tag` that is not empty takes the place of the image's own.
pub fn image(image: &str, tag: &str) -> String {
    if tag.is_empty() {
        return image.into();
    }
    let (folder, last) = image.split_at(image.rfind('/').unwrap_or(0));
    format!("{folder}{}:{tag}", last.split([':', '@']).next().unwrap_or(last))
}

/// A pod's image and pull policy. Each array is an image, a tag and a policy; the pod's `own` go over the runtime's.
pub fn pick_image(default: &str, runtime: [&str; 3], own: [&str; 3]) -> (String, Option<String>) {
    let [name, tag, policy] = own;
    let first = |texts: [&str; 2]| texts.into_iter().find(|it| !it.is_empty()).map(String::from);
    let common = image(&first([runtime[0], default]).unwrap_or_default(), runtime[1]);
    (image(&first([name, &common]).unwrap_or_default(), tag), first([policy, runtime[2]]))
}

/// Whether the runtime asks that its FUSE pods share the node's PID namespace.
pub fn wants_host_pid(runtime: &ObjectMeta) -> bool {
    let value = runtime.annotations.as_ref().and_then(|it| it.get("runtime.fluid.io/fuse.hostpid"));
    value.is_some_and(|it| it.eq_ignore_ascii_case("true"))
}

impl Binding {
    /// The volume `name` on [`Self::mount_dir`], at the same path. What a FUSE pod mounts in it reaches the node.
    pub fn mount_volume(&self, engine: &str, name: &str) -> (Volume, VolumeMount) {
        let dir = self.mount_dir(engine);
        let (volume, mount) = mounted(host_path(name, &dir), &dir, false);
        (volume, VolumeMount { mount_propagation: Some("Bidirectional".into()), ..mount })
    }

    /// The selector that Fluid's chart `app`, at this version, gives the pods of a role.
    pub fn chart_selector(&self, app: &str, version: &str, role: &str) -> BTreeMap<String, String> {
        let chart = format!("{app}-{version}");
        let labels = [("app", app), ("chart", &chart), ("heritage", "Helm"), ("release", &self.name), ("role", role)];
        labels.map(|(key, value)| (key.into(), value.into())).into()
    }

    /// The variables by which Fluid tells a FUSE pod its runtime.
    pub fn identity_env(&self, engine: &str) -> Vec<EnvVar> {
        let all =
            [("FLUID_RUNTIME_TYPE", engine), ("FLUID_RUNTIME_NS", &self.namespace), ("FLUID_RUNTIME_NAME", &self.name)];
        all.map(|(name, value)| literal(name, value)).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_replaces_the_images_own_and_spares_a_port() {
        assert_eq!(image("host:5000/fuse", ""), "host:5000/fuse");
        assert_eq!(image("host:5000/fuse", "2"), "host:5000/fuse:2");
        assert_eq!(image("fuse:1", "2"), "fuse:2");
    }

    #[test]
    fn only_what_the_kubelet_would_expand_is_escaped() {
        assert_eq!(literal("A", "a b&c'd$e").value.unwrap(), "a b&c'd$e");
        assert_eq!(literal("A", "$(HOME) $$ $").value.unwrap(), "$$(HOME) $$$ $");
    }
}
