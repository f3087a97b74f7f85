//! Reads what a Dataset's sidecar is made from.

use forebay_api::names::{annotation, attribute, label};
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::{Result, Source, data_kind, get_with, is_name};
use crate::pod::{Fuse, Pvc, items};

/// `volume` is the spec of the PV of `dataset`, which may be a reference to `source`.
pub(super) async fn find(client: &Client, dataset: &DynamicObject, source: &Source, volume: &Value) -> Result<Pvc> {
    let name = dataset.name_any();
    let namespace = dataset.namespace().unwrap_or_default();
    if [dataset, &source.runtime].iter().any(|object| object.metadata.deletion_timestamp.is_some()) {
        return Ok(Pvc::Refused(format!("Dataset {name} or its runtime is being deleted, and takes no new pod")));
    }
    let attributes = &volume["csi"]["volumeAttributes"];
    let source_id = source.identity.id();
    let found = daemon_set(client, &namespace, &source_id).await?.zip(attributes[attribute::PATH].as_str());
    let Some((mut daemon_set, mount_path)) = found else {
        return Ok(Pvc::Unbound(format!("Dataset {name} has no FUSE DaemonSet or no volume yet")));
    };
    let mut template = daemon_set.data["spec"]["template"].take();
    let runtime = &source.runtime.data;
    let has_masters = runtime["status"]["masterPhase"].as_str().is_some_and(|phase| !phase.is_empty());
    let needs_pod_network = has_masters && template["spec"]["hostNetwork"] != true;
    let is_read_only = items(&volume["accessModes"]).all(|mode| mode == "ReadOnlyMany")
        || template["metadata"]["annotations"][annotation::WRITES_DISABLED] == "true";
    let template = serde_json::from_value(template["spec"].take())
        .map_err(|error| format!("reading DaemonSet {}: {error}", daemon_set.name_any()))?;

    let profile = match runtime["spec"]["profileName"].as_str().filter(|name| is_name(name)) {
        Some(profile) => get_with(client, &data_kind("ThinRuntimeProfile"), "", profile).await?,
        None => None,
    };
    let specs = profile.iter().map(|profile| &profile.data["spec"]).chain([&runtime["spec"]]);
    let users_volumes = specs.flat_map(|spec| items(&spec["volumes"])).filter_map(|volume| volume["name"].as_str());
    Ok(Pvc::Sidecar(Box::new(Fuse {
        dataset: name,
        source_id,
        namespace,
        template,
        users_volumes: users_volumes.map(String::from).collect(),
        adapt: source.adapt_sidecar,
        mount_path: mount_path.into(),
        sub_path: attributes[attribute::SUB_PATH].as_str().unwrap_or_default().into(),
        is_read_only,
        service_account: runtime["spec"]["serviceAccountName"].as_str().filter(|name| !name.is_empty()).map(Into::into),
        needs_pod_network,
        skips_wait: targets_sidecars(&attributes[attribute::SKIP_MOUNT_CHECK]),
        exposes_metrics: targets_sidecars(&runtime["spec"]["fuse"]["metrics"]["scrapeTarget"]),
    })))
}

async fn daemon_set(client: &Client, namespace: &str, dataset_id: &str) -> Result<Option<DynamicObject>> {
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &ApiResource::erase::<DaemonSet>(&()));
    let labels = format!("{}=forebay,{}=fuse,{}={dataset_id}", label::MANAGED_BY, label::COMPONENT, label::DATASET_ID);
    let listed = api.list(&ListParams::default().labels(&labels)).await;
    Ok(listed.map_err(|error| crate::api_error_message("listing the FUSE DaemonSets", &error))?.items.pop())
}

/// Reads one of Fluid's lists of `All`, `None`, `MountPod` and `Sidecar`.
fn targets_sidecars(list: &Value) -> bool {
    list.as_str().unwrap_or_default().split(',').any(|target| ["All", "Sidecar"].contains(&target.trim()))
}
