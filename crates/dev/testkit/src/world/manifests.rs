//! Small manifests and specs as JSON, and the lookup of a condition.

use serde_json::{Value, json};

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn bucket() -> Value {
    json!({"mounts": [{"name": "train", "mountPoint": "s3://example-bucket/train"}]})
}

pub fn rclone() -> Value {
    json!({"profileName": "rclone"})
}

pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

/// The spec of a runtime with two workers and a cache at `path`.
pub fn with_cache(path: &str) -> Value {
    json!({"replicas": 2, "tieredstore": {"levels": [{"mediumtype": "SSD", "path": path, "quota": "1Gi"}]}})
}

/// A CacheRuntimeClass with every component, entry and kind of file, whose programs do not exist.
pub fn cache_class(name: &str) -> Value {
    let component = |container: &str| {
        let container =
            json!({"name": container, "image": "engine:1", "ports": [{"name": "rpc", "containerPort": 7000}]});
        json!({
            "service": {"headless": {}},
            "dependencies": {"extraResources": {"configMaps": [{"name": "files", "mountPath": "/files"}]}},
            "template": {"spec": {"containers": [container]}},
        })
    };
    let entries = json!({"mountUFS": {"command": ["mount-all"]}, "reportSummary": {"command": ["summary"]}});
    json!({
        "apiVersion": "data.fluid.io/v1alpha1", "kind": "CacheRuntimeClass", "metadata": {"name": name},
        "fileSystemType": "demo",
        "extraResources": {"configMaps": [{"name": "files", "data": {"settings": "1"}}]},
        "dataOperationSpecs": [{"name": "DataLoad", "command": ["load"], "pathSeparator": "\n"}],
        "topology": {
            "master": with(component("master"), json!({"executionEntries": entries})),
            "worker": component("worker"),
            "client": component("client"),
        },
    })
}
