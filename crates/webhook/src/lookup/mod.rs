//! Resolves a pod's PVCs to Datasets. It reads from the API server, so a standby replica answers as the leader does.

mod fuse;

use std::collections::BTreeSet;

use forebay_api::dataset::phase;
use forebay_api::names::{annotation, attribute, visited_label};
use forebay_api::{Dataset, Identity, Naming};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Node, PersistentVolume, PersistentVolumeClaim};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::core::GroupVersionKind;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::Value;

use crate::pod::{self, Cache, Pvc, Pvcs, SIDECAR};
use crate::{AdaptSidecar, Context};

const DATASET_LABEL_PREFIX: &str = "fluid.io/s-";
/// On a PVC that stands for a Dataset of another name.
const MANAGED_BY: &str = "fluid.io/managed-by";
const MAX_CONCURRENT_LOOKUPS: usize = 8;

type Result<T> = std::result::Result<T, String>;

/// A Dataset that has a runtime of its own.
struct Source {
    identity: Identity,
    runtime: DynamicObject,
    adapt_sidecar: AdaptSidecar,
}

/// The pod's PVCs, and those that its FUSE sidecars mount in turn.
pub async fn pvcs(context: &Context, namespace: &str, pod: &Value) -> Result<Pvcs> {
    let mut found = Pvcs::new();
    let mut names = pod::pvcs_to_look_up(pod);
    while !names.is_empty() {
        let lookups = futures::stream::iter(names).map(|name| async move {
            let pvc = pvc(context, namespace, &name, pod).await?;
            Ok::<_, String>((name, pvc))
        });
        found.extend(lookups.buffer_unordered(MAX_CONCURRENT_LOOKUPS).try_collect::<Vec<_>>().await?);
        names = pvcs_of_sidecars(&found);
    }
    Ok(found)
}

/// Those that have not been looked up yet.
fn pvcs_of_sidecars(found: &Pvcs) -> BTreeSet<String> {
    let templates =
        found.values().filter_map(|pvc| if let Pvc::Sidecar(fuse) = pvc { Some(&fuse.template) } else { None });
    let sources =
        templates.flat_map(|pod| pod.volumes.iter().flatten()).flat_map(|volume| &volume.persistent_volume_claim);
    sources.map(|source| source.claim_name.clone()).filter(|name| !found.contains_key(name)).collect()
}

async fn pvc(context: &Context, namespace: &str, name: &str, pod: &Value) -> Result<Pvc> {
    let client = &context.client;
    let wants_sidecars = pod::wants_sidecars(pod);
    // The API server has not validated the pod yet, and the name goes into a URL.
    if !is_name(name) {
        return Ok(Pvc::Missing);
    }
    let Some(pvc) = get::<PersistentVolumeClaim>(client, namespace, name).await? else {
        return Ok(get::<Dataset>(client, namespace, name).await?.map_or(Pvc::Missing, |dataset| unbound(&dataset)));
    };
    let dataset_name = match pvc.labels().get(MANAGED_BY) {
        Some(dataset) if is_name(dataset) => dataset.as_str(),
        _ if pvc.labels().keys().any(|key| key.starts_with(DATASET_LABEL_PREFIX)) => name,
        _ => return Ok(Pvc::Other),
    };
    let (dataset, volume) = tokio::try_join!(get::<Dataset>(client, namespace, dataset_name), volume(client, &pvc))?;
    let Some(dataset) = dataset else {
        return Ok(Pvc::Unbound(format!("Dataset {dataset_name} does not exist")));
    };
    // Pods of a Failed Dataset are admitted, since its recovery may depend on them.
    let is_bound = dataset.data["status"]["phase"].as_str().is_some_and(phase::was_bound);
    let may_be_unbound = wants_sidecars && pod::skips_precheck(pod);
    if !is_bound && !may_be_unbound {
        return Ok(unbound(&dataset));
    }

    // A reference's volume names the runtime of its source.
    let attribute = |key: &str| volume["csi"]["volumeAttributes"][key].as_str().filter(|value| is_name(value));
    let source = match attribute(attribute::RUNTIME_NAMESPACE).zip(attribute(attribute::RUNTIME_NAME)) {
        Some((other, _)) if wants_sidecars && other != namespace => {
            return Ok(Pvc::Refused(format!(
                "Dataset {dataset_name} refers to namespace {other}, whose credentials a sidecar would bring into this \
                pod; remove the label {SIDECAR} to mount it through the CSI plugin"
            )));
        }
        Some(source) if source != (namespace, dataset_name) => get::<Dataset>(client, source.0, source.1).await?,
        _ => Some(dataset.clone()),
    };
    let Some(source) = with_runtime(context, source).await? else {
        return Ok(Pvc::Unbound(format!("no runtime serves Dataset {dataset_name}")));
    };
    if wants_sidecars {
        return fuse::find(client, &dataset, &source, &volume).await;
    }
    let mut cache = cache(&source);
    // The operator writes one term.
    let mount_requirements = volume["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"].as_array();
    cache.mount_requirements = mount_requirements.cloned().unwrap_or_default();
    if pod::requires(pod, name) {
        let nodes = Api::<Node>::all(client.clone());
        let one = ListParams::default().labels(&cache.label).limit(1);
        cache.has_no_nodes = nodes.list_metadata(&one).await.is_ok_and(|nodes| nodes.items.is_empty());
    }
    Ok(Pvc::Dataset(cache))
}

/// The spec of the PV that is meant for this PVC, or null.
async fn volume(client: &Client, pvc: &DynamicObject) -> Result<Value> {
    let Some(name) = pvc.data["spec"]["volumeName"].as_str().filter(|name| is_name(name)) else {
        return Ok(Value::Null);
    };
    let spec = get::<PersistentVolume>(client, "", name).await?.map(|mut pv| pv.data["spec"].take());
    let is_bound_to_pvc = |spec: &Value| {
        spec["claimRef"]["namespace"].as_str() == pvc.metadata.namespace.as_deref()
            && spec["claimRef"]["name"].as_str() == pvc.metadata.name.as_deref()
    };
    Ok(spec.filter(is_bound_to_pvc).unwrap_or_default())
}

async fn with_runtime(context: &Context, dataset: Option<DynamicObject>) -> Result<Option<Source>> {
    let Some(dataset) = dataset else { return Ok(None) };
    let naming = dataset.annotations().get(annotation::NAMING).and_then(|value| Naming::parse(value));
    let kind = dataset.annotations().get(annotation::RUNTIME_KIND);
    let known = context.options.runtimes.iter().find(|(known, _)| Some(known) == kind);
    let (Some(naming), Some((kind, adapt_sidecar))) = (naming, known) else { return Ok(None) };
    let namespace = dataset.namespace().unwrap_or_default();
    let name = dataset.name_any();
    let runtime = get_with(&context.client, &data_kind(kind), &namespace, &name).await?;
    let identity = Identity::new(&namespace, &name, &dataset.uid().unwrap_or_default(), naming);
    Ok(runtime.map(|runtime| Source { identity, runtime, adapt_sidecar: *adapt_sidecar }))
}

fn cache(Source { identity, runtime, .. }: &Source) -> Cache {
    let status = &runtime.data["status"];
    let has_workers =
        status["workerPhase"].as_str().is_some_and(|phase| !phase.is_empty()) && status["cachePerNode"] != true;
    Cache {
        // Without workers, each node that has had a FUSE pod holds what was read or loaded there.
        label: if has_workers { identity.storage_label() } else { visited_label(&identity.fuse_label()) },
        worker_affinity: status["cacheAffinity"].clone(),
        ..Cache::default()
    }
}

/// A kind in the Dataset's API group.
fn data_kind(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(&Dataset::group(&()), &Dataset::version(&()), kind))
}

fn unbound(dataset: &DynamicObject) -> Pvc {
    let mut conditions = dataset.data["status"]["conditions"].as_array().into_iter().flatten();
    let reason = conditions
        .find(|condition| condition["type"] == "Ready" && condition["status"] != "True")
        .and_then(|condition| condition["reason"].as_str());
    let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    Pvc::Unbound(format!("Dataset {} is not bound{reason}", dataset.name_any()))
}

/// Untyped, so that one odd field in a user's object refuses no pod.
async fn get<K: Resource<DynamicType = ()>>(
    client: &Client,
    namespace: &str,
    name: &str,
) -> Result<Option<DynamicObject>> {
    get_with(client, &ApiResource::erase::<K>(&()), namespace, name).await
}

async fn get_with(client: &Client, kind: &ApiResource, namespace: &str, name: &str) -> Result<Option<DynamicObject>> {
    let api = match namespace {
        "" => Api::all_with(client.clone(), kind),
        _ if is_name(namespace) => Api::namespaced_with(client.clone(), namespace, kind),
        _ => return Ok(None),
    };
    api.get_opt(name)
        .await
        .map_err(|error| crate::api_error_message(format_args!("reading {} {name}", kind.kind), &error))
}

fn is_name(text: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    text.len() <= 253 && text.starts_with(plain) && text.chars().all(|letter| plain(letter) || "-.".contains(letter))
}
