//! The commonest requests, without kubectl. Starting it for each would be much of the tests' time.

use anyhow::{Context, Result};
use kube::api::{ApiResource, DynamicObject, ListParams, PostParams};
use kube::core::Request;
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use crate::{block_on, resource};

const FLUID: &str = "data.fluid.io/v1alpha1";
#[rustfmt::skip]
const NAMESPACED: [(&str, &str); 19] = [
    (FLUID, "Dataset"), (FLUID, "DataLoad"), (FLUID, "ThinRuntime"), (FLUID, "AlluxioRuntime"), (FLUID, "JindoRuntime"),
    (FLUID, "JuiceFSRuntime"), ("apps/v1", "DaemonSet"), ("apps/v1", "StatefulSet"), ("batch/v1", "Job"),
    ("batch/v1", "CronJob"), ("policy/v1", "PodDisruptionBudget"), ("v1", "Pod"), ("v1", "ConfigMap"), ("v1", "Secret"),
    ("v1", "Service"), ("v1", "PersistentVolumeClaim"), ("v1", "Event"), (FLUID, "VineyardRuntime"), (FLUID, "CacheRuntime"),
];
const CLUSTER_WIDE: [(&str, &str); 4] =
    [(FLUID, "ThinRuntimeProfile"), ("v1", "Namespace"), ("v1", "Node"), ("v1", "PersistentVolume")];

/// Each method gives `None` for a kind that is not listed above, or a form that it does not know.
pub struct Direct {
    pub client: Client,
    pub namespace: String,
}

impl Direct {
    /// `what` is `KIND/NAME`, as kubectl takes it.
    pub fn object<'a>(&self, what: &'a str) -> Option<(Api<DynamicObject>, &'a str)> {
        let (kind, name) = what.split_once('/')?;
        Some((self.api(kind)?.0, name))
    }

    pub fn get(&self, what: &str) -> Option<Result<Value>> {
        let (api, name) = self.object(what)?;
        Some(block_on(api.get(name)).and_then(|mut object| {
            object.metadata.managed_fields = None;
            serde_json::to_value(object).context("converting an object")
        }))
    }

    /// As `kubectl get KIND,KIND -o name` prints them.
    pub fn names(&self, kinds: &str) -> Option<Result<Vec<String>>> {
        let apis = kinds.split(',').map(|kind| self.api(kind)).collect::<Option<Vec<_>>>()?;
        let of_kind = |(api, resource): &(Api<DynamicObject>, ApiResource)| {
            let kind = format!("{}.{}", resource.kind.to_lowercase(), resource.group);
            let all = block_on(api.list_metadata(&ListParams::default()))?;
            Ok(all.iter().map(|object| format!("{}/{}", kind.trim_end_matches('.'), object.name_any())).collect())
        };
        Some(apis.iter().map(of_kind).collect::<Result<Vec<Vec<_>>>>().map(|names| names.concat()))
    }

    /// Refuses unknown fields, as kubectl does.
    pub fn create(&self, manifest: &Value, params: &PostParams) -> Option<Result<()>> {
        let (api, _) = self.api(manifest["kind"].as_str()?)?;
        let send = || {
            let mut request = Request::new(api.resource_url()).create(params, manifest.to_string().into_bytes())?;
            *request.uri_mut() = format!("{}&fieldValidation=Strict", request.uri()).parse()?;
            block_on(self.client.request_text(request)).map(drop)
        };
        Some(send())
    }

    /// What the server says to its creation. Nothing is stored.
    pub fn try_create(&self, manifest: &Value) -> Result<()> {
        self.create(manifest, &PostParams { dry_run: true, field_manager: None }).unwrap()
    }

    /// What `kubectl apply` sends for an object that is not there yet.
    pub fn apply_new(&self, manifest: &Value) -> Option<()> {
        let mut noted = manifest.clone();
        noted.get_mut("metadata")?["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
            manifest.to_string().into();
        let params = PostParams { field_manager: Some("kubectl-client-side-apply".into()), dry_run: false };
        self.create(&noted, &params)?.ok()
    }

    fn api(&self, word: &str) -> Option<(Api<DynamicObject>, ApiResource)> {
        let word = match word {
            "pv" => "persistentvolume",
            "pvc" => "persistentvolumeclaim",
            "pdb" => "poddisruptionbudget",
            _ => word.trim_end_matches('s'),
        };
        let find = |kinds: &[(&str, &str)]| {
            kinds.iter().find(|entry| entry.1.eq_ignore_ascii_case(word)).map(|(version, kind)| resource(version, kind))
        };
        let client = self.client.clone();
        match find(&NAMESPACED) {
            Some(kind) => Some((Api::namespaced_with(client, &self.namespace, &kind), kind)),
            None => find(&CLUSTER_WIDE).map(|kind| (Api::all_with(client, &kind), kind)),
        }
    }
}
