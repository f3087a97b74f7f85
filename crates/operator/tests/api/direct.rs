//! Reads objects without kubectl. Starting it for each look of each wait would be most of the tests' time.

use anyhow::{Context, Result};
use forebay_testkit::block_on;
use kube::Api;
use kube::api::{ApiResource, DynamicObject};
use kube::core::GroupVersionKind;
use serde_json::Value;

/// `what` is `KIND/NAME`, as kubectl takes it. `None` if it is of another form, or of a kind that is seldom read.
pub fn get(client: &kube::Client, namespace: &str, what: &str) -> Option<Result<Value>> {
    let (kind, name) = what.split_once('/')?;
    let kind = kind.to_lowercase();
    let (group, version, kind) = match kind.as_str() {
        "dataset" | "dataload" | "thinruntime" | "jindoruntime" | "alluxioruntime" => {
            ("data.fluid.io", "v1alpha1", &*kind)
        }
        "daemonset" | "statefulset" => ("apps", "v1", &*kind),
        "job" | "cronjob" => ("batch", "v1", &*kind),
        "pod" | "configmap" => ("", "v1", &*kind),
        "pvc" => ("", "v1", "persistentvolumeclaim"),
        _ => return None,
    };
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let object = block_on(Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource).get(name));
    Some(object.and_then(|mut it| {
        it.metadata.managed_fields = None;
        serde_json::to_value(it).context("converting an object")
    }))
}
