//! Volumes and environment variables for pod specs.

use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, EnvVar, EnvVarSource, HostPathVolumeSource, ObjectFieldSelector, Volume, VolumeMount,
};

/// A volume on a folder of the node, created if it is missing.
pub fn host_path(name: &str, path: &str) -> Volume {
    let source = HostPathVolumeSource { path: path.into(), type_: Some("DirectoryOrCreate".into()) };
    Volume { name: name.into(), host_path: Some(source), ..Volume::default() }
}

/// A volume with the files of a ConfigMap.
pub fn config_map_volume(name: &str, config_map: &str) -> Volume {
    let source = ConfigMapVolumeSource { name: config_map.into(), ..ConfigMapVolumeSource::default() };
    Volume { name: name.into(), config_map: Some(source), ..Volume::default() }
}

/// `volume`, and its mount at `path`.
pub fn mounted(volume: Volume, path: &str, read_only: bool) -> (Volume, VolumeMount) {
    let name = volume.name.clone();
    let read_only = read_only.then_some(true);
    (volume, VolumeMount { name, mount_path: path.into(), read_only, ..VolumeMount::default() })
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

/// Adds each item, or puts it in the place of the one with its key. Server-side apply refuses a repeated key.
pub fn upsert<T, K: PartialEq>(list: &mut Option<Vec<T>>, items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) {
    for item in items {
        let list = list.get_or_insert_default();
        match list.iter_mut().find(|old| key(old) == key(&item)) {
            Some(old) => *old = item,
            None => list.push(item),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_kubelet_would_expand_is_escaped() {
        assert_eq!(literal("A", "a b&c'd$e").value.unwrap(), "a b&c'd$e");
        assert_eq!(literal("A", "$(HOME) $$ $").value.unwrap(), "$$(HOME) $$$ $");
    }
}
