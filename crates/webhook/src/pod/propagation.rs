//! Lets a repaired FUSE mount reach the pod's containers.

use serde_json::Value;

use super::{containers_mut, items, items_at, pvc_name};

const PROPAGATION: &str = "mountPropagation";

pub fn set(pod: &mut Value, pvcs: &[&str], warnings: &mut Vec<String>) {
    let volumes =
        items(&pod["spec"]["volumes"]).filter(|volume| pvc_name(volume).is_some_and(|name| pvcs.contains(&name)));
    let volumes: Vec<Value> = volumes.map(|volume| volume["name"].clone()).collect();
    for container in containers_mut(pod) {
        let name = container["name"].as_str().unwrap_or_default().to_owned();
        for mount in items_at(container, "/volumeMounts").filter(|mount| volumes.contains(&mount["name"])) {
            set_on(mount, &name, warnings);
        }
    }
}

pub fn set_on(mount: &mut Value, container: &str, warnings: &mut Vec<String>) {
    if let Some(obstacle) = obstacle(mount) {
        let path = mount["mountPath"].as_str().unwrap_or_default();
        warnings.push(format!("container {container}: with {obstacle}, {path} stays broken after a FUSE restart"));
    } else if mount[PROPAGATION].is_null() {
        mount[PROPAGATION] = "HostToContainer".into();
    }
}

/// The setting that keeps a later mount from reaching the container.
pub fn obstacle(mount: &Value) -> Option<&'static str> {
    match (mount[PROPAGATION].as_str(), mount["recursiveReadOnly"].as_str()) {
        (Some("None"), _) => Some("mountPropagation: None"),
        // Kubernetes refuses the two together.
        (None, Some("Enabled" | "IfPossible")) => Some("recursiveReadOnly"),
        _ => None,
    }
}
