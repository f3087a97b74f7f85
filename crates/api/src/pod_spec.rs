//! A pod's spec that a resource holds as JSON.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PodSpec;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

/// A PodSpec that also takes the forms of Kubernetes 1.29, which Fluid's CRD has.
pub fn schema(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = PodSpec::json_schema(generator);
    if let Some(Value::Object(alias)) = schema.pointer_mut("/properties/hostAliases/items") {
        alias.remove("required");
    }
    if let Some(claim) = schema.pointer_mut("/properties/resourceClaims/items/properties") {
        let names = json!({"resourceClaimName": {"type": "string"}, "resourceClaimTemplateName": {"type": "string"}});
        claim["source"] = json!({"type": "object", "properties": names});
    }
    schema
}

/// Before Kubernetes 1.31, a resource claim had its fields under `source`.
pub fn flatten_claim_sources(mut pod: Value) -> Value {
    let claims = pod.get_mut("resourceClaims").and_then(Value::as_array_mut).into_iter().flatten();
    for claim in claims.filter_map(Value::as_object_mut) {
        if let Some(Value::Object(source)) = claim.remove("source") {
            claim.extend(source);
        }
    }
    pod
}

/// The Secrets that the volumes and variables in any part of a pod name.
pub fn secret_names(part: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut pending = vec![part];
    while let Some(value) = pending.pop() {
        pending.extend(value.as_array().into_iter().flatten());
        for (key, inner) in value.as_object().into_iter().flatten() {
            let name = match key.as_str() {
                "secretName" => inner,
                "secret" | "secretRef" | "secretKeyRef" | "nodePublishSecretRef" => &inner["name"],
                _ => &Value::Null,
            };
            found.extend(name.as_str().map(String::from));
            pending.push(inner);
        }
    }
    found
}
