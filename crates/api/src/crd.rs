//! Turns a derived CRD into the one that is installed.

use std::collections::HashSet;
use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodSpec};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::resource::ManagedResource;
use crate::rules::{self, SharedRules};

/// The descriptions that come from Kubernetes' own types.
static BORROWED: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let mut found = HashSet::new();
    for schema in [schemars::schema_for!(PodSpec), schemars::schema_for!(PersistentVolumeClaim)] {
        collect_descriptions(schema.as_value(), &mut found);
    }
    found
});

/// The CRD of `K`, ready to install.
///
/// Kubernetes' own descriptions are dropped, since they would take it past the 256 KiB that
/// `kubectl apply` allows. What k8s-openapi's schemas lack is added: defaults, and the form of a quantity.
/// So are the limits and rules of shared fields, and every rule is made to pass a value that is already stored.
pub fn definition<K: CustomResourceExt + ManagedResource>() -> CustomResourceDefinition {
    installable(K::crd(), K::SHARED_RULES)
}

/// [`definition`] for a kind that has no status, given its derived CRD.
pub fn installable(mut crd: CustomResourceDefinition, shared_rules: SharedRules) -> CustomResourceDefinition {
    for version in &mut crd.spec.versions {
        if let Some(root) = version.schema.as_mut().and_then(|schema| schema.open_api_v3_schema.as_mut()) {
            finish(root, ["", ""], &BORROWED);
            // A Dataset with no spec is stored, and its status says what is missing.
            root.required = None;
            rules::add(shared_rules, root);
        }
    }
    crd
}

fn collect_descriptions(schema: &Value, found: &mut HashSet<String>) {
    for (key, child) in schema.as_object().into_iter().flatten() {
        match child {
            Value::String(text) if key == "description" => drop(found.insert(text.clone())),
            _ => collect_descriptions(child, found),
        }
    }
}

/// `place` is the parent field's name and this field's.
fn finish(schema: &mut JSONSchemaProps, place: [&str; 2], borrowed: &HashSet<String>) {
    schema.description.take_if(|text| borrowed.contains(text));
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    if schema.x_kubernetes_int_or_string == Some(true) && place[1] != "port" {
        schema.pattern = Some(rules::QUANTITY_PATTERN.into());
    }
    if let Some(default) = built_in_default(place) {
        schema.default = Some(JSON(default));
    }
    for (name, child) in schema.properties.iter_mut().flatten() {
        // k8s-openapi requires an object's metadata, and the name in a reference to one; Kubernetes does not.
        let is_referent = child.description.as_ref().is_some_and(|text| text.starts_with("Name of the referent"));
        if let Some(required) = schema.required.as_mut().filter(|_| is_referent || name == "metadata") {
            required.retain(|required_name| required_name != name);
        }
        finish(child, [place[1], name], borrowed);
    }
    schema.required.take_if(|names| names.is_empty());
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        finish(items, place, borrowed);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(values)) = &mut schema.additional_properties {
        finish(values, place, borrowed);
    }
}

/// Defaults that Kubernetes declares for its own types, and that Fluid's CRDs therefore have.
fn built_in_default(place: [&str; 2]) -> Option<Value> {
    match place {
        ["ports", "protocol"] => Some(json!("TCP")),
        ["grpc", "service"] => Some(json!("")),
        _ => None,
    }
}
