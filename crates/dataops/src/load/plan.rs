//! What a load's objects are built from.

use std::collections::BTreeMap;

use forebay_api::load::DataLoad;
use forebay_controller::Result;
use forebay_core::cache::Binding;
use forebay_core::cache::load::{ALL_NODES, Loader, Request};
use k8s_openapi::api::core::v1::Affinity;

use crate::lifecycle::{Names, Operation};

pub(crate) struct Plan {
    pub operation: Operation,
    pub names: Names,
    pub request: Request,
    pub loader: Loader,
    pub binding: Binding,
    pub affinity: Option<Affinity>,
    pub node_selector: BTreeMap<String, String>,
}

/// A loader pod that mounts the volume can start only where a FUSE pod can.
pub(super) fn node_selector(
    load: &DataLoad,
    request: &Request,
    loader: &Loader,
    of_fuse: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>> {
    let mut selector = load.spec.node_selector.clone();
    if request.on_all_nodes && !loader.on_each_node {
        return Err(request.unsupported(format!(
            "spec.options.{ALL_NODES}: this cache is spread over workers, and all nodes read from them; \
             for more copies, set spec.target[].replicas"
        )));
    }
    for (key, value) in of_fuse.iter().filter(|_| loader.on_each_node) {
        if selector.insert(key.clone(), value.clone()).is_some_and(|own| own != *value) {
            let problem =
                format!("the runtime's FUSE pods run only where it is {value:?}; write that, or leave it out");
            return Err(request.invalid(format!("spec.nodeSelector.{key}"), problem));
        }
    }
    Ok(selector)
}

pub(super) fn ignored_fields(load: &DataLoad, request: &Request, loader: &Loader) -> Vec<String> {
    let spec = &load.spec;
    let has_replicas = request.targets.iter().any(|target| target.replicas > 1);
    let mut claims = spec.resources.iter().flat_map(|resources| &resources.claims);
    let fields = [
        ("spec.target[].replicas (allNodes is set)", request.on_all_nodes && has_replicas),
        ("spec.resources.claims", claims.any(|claims| !claims.is_empty())),
    ];
    let fields = fields.into_iter().filter(|(_, is_set)| *is_set).map(|(field, _)| field.into());
    let options = spec.options.keys().filter(|name| *name != ALL_NODES && !loader.options.contains(&name.as_str()));
    fields.chain(options.map(|name| format!("spec.options.{name}"))).chain(loader.ignored.clone()).collect()
}
