//! Reads objects without kubectl. Starting it for each look of each wait would be most of the tests' time.

use anyhow::{Context, Result};
use forebay_testkit::block_on;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, PostParams};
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

/// What the server says to the creation of one of Fluid's kinds. Nothing is stored.
pub fn try_create(client: &kube::Client, namespace: &str, manifest: &Value) -> Result<()> {
    let kind = manifest["kind"].as_str().context("no kind")?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("data.fluid.io", "v1alpha1", kind));
    let api: Api<DynamicObject> = match kind {
        "ThinRuntimeProfile" => Api::all_with(client.clone(), &resource),
        _ => Api::namespaced_with(client.clone(), namespace, &resource),
    };
    let params = PostParams { dry_run: true, ..PostParams::default() };
    block_on(api.create(&params, &serde_json::from_value(manifest.clone())?)).map(drop)
}
