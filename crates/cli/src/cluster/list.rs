//! Lists objects of any kind, a page at a time.

use kube::Api;
use kube::api::{ApiResource, DynamicObject, ListParams};
use serde_json::Value;

use super::connection::{Cluster, RequestError};

const PAGE_SIZE: u32 = 500;
/// How many requests are under way at once.
pub const CONCURRENCY: usize = 8;

pub fn kind<K: kube::Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

/// The calls for one kind, with untyped objects.
pub fn api<K: kube::Resource<DynamicType = ()>>(cluster: &Cluster, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(cluster.client.clone(), namespace, &kind::<K>())
}

/// As JSON, since one object that does not fit its type must not hide the others.
pub async fn list(
    cluster: &Cluster,
    resource: &ApiResource,
    namespace: Option<&str>,
    params: &ListParams,
) -> Result<Vec<Value>, RequestError> {
    let (api, place): (Api<DynamicObject>, _) = match namespace {
        Some(namespace) => {
            (Api::namespaced_with(cluster.client.clone(), namespace, resource), format!(" in namespace {namespace}"))
        }
        None => (Api::all_with(cluster.client.clone(), resource), String::new()),
    };
    let mut params = params.clone().limit(PAGE_SIZE);
    let mut objects = Vec::new();
    loop {
        let page = cluster.request(format!("list {}s{place}", resource.kind), api.list(&params)).await?;
        for mut object in page.items.iter().filter_map(|object| serde_json::to_value(object).ok()) {
            object["apiVersion"] = resource.api_version.as_str().into();
            object["kind"] = resource.kind.as_str().into();
            objects.push(object);
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(objects);
        }
    }
}
