//! An object as it is kept in memory: compact, and without what must not be kept.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::ByteString;
use kube::api::{DynamicObject, ObjectMeta};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::objects::has_hand_edits;
use crate::{Error, Result};

/// The field manager, and the value of the label that the watches select.
pub(crate) const MANAGER: &str = "forebay";

/// The annotation that marks an object as made by Forebay, and says for which runtime.
pub(crate) const OWNER: &str = "forebay.io/owner";

/// The namespace is empty for a cluster-scoped object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ObjectId {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    /// Following this is following every object of a kind that is kept in memory.
    pub fn any(kind: &str) -> Self {
        Self::new(kind, "", "")
    }

    pub fn of(kind: &str, metadata: &ObjectMeta) -> Self {
        let (namespace, name) = (metadata.namespace.as_deref(), metadata.name.as_deref());
        Self::new(kind, namespace.unwrap_or_default(), name.unwrap_or_default())
    }

    /// The value of [`OWNER`]. It has no UID, so that restored or re-created runtimes find their objects.
    pub fn mark(&self) -> String {
        format!("{}/{}/{}", self.kind, self.namespace, self.name)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Debug)]
pub(crate) struct Stored {
    pub id: ObjectId,
    pub metadata: ObjectMeta,
    pub version: u64,
    pub has_hand_edits: bool,
    /// The JSON of all but the metadata: a tenth of the size of the parsed form.
    body: Box<str>,
}

impl Stored {
    pub fn new(kind: &str, object: DynamicObject) -> Self {
        let DynamicObject { mut metadata, mut data, .. } = object;
        let has_hand_edits = has_hand_edits(kind, &metadata.managed_fields.take().unwrap_or_default());
        match kind {
            "Secret" => {
                // kubectl's last-applied annotation repeats the values.
                metadata.annotations.iter_mut().for_each(|all| all.retain(|key, _| key.starts_with("forebay.io/")));
                metadata.annotations.take_if(|all| all.is_empty());
                let keys = data["data"].as_object().into_iter().flat_map(Map::keys);
                let empty: Map<_, _> = keys.map(|key| (key.clone(), json!(""))).collect();
                data = json!({"data": empty, "sha256": hashes(data["data"].take())});
            }
            "Pod" => data = json!({"spec": short_pod_spec(&data["spec"]), "status": data["status"]}),
            _ => {}
        }
        let version = metadata.resource_version.as_deref().and_then(|it| it.parse().ok());
        Self {
            id: ObjectId::of(kind, &metadata),
            version: version.unwrap_or_default(),
            has_hand_edits,
            body: data.to_string().into(),
            metadata,
        }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    /// Whether it has the label by which the watches select Forebay's objects.
    pub fn is_watched(&self) -> bool {
        self.label(forebay_api::names::label::MANAGED_BY) == Some(MANAGER)
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// The runtime that this was made for. A mark that points into another namespace is not ours.
    pub fn owner(&self) -> Option<ObjectId> {
        let (kind, rest) = self.annotation(OWNER)?.split_once('/')?;
        let (namespace, name) = rest.split_once('/')?;
        let near = namespace.is_empty() || [namespace, ""].contains(&self.id.namespace.as_str());
        near.then(|| ObjectId::new(kind, namespace, name))
    }

    /// Whether all that has happened to a PV or PVC is a step of its binding. There are four, and no pass cares.
    pub fn is_only_bound_since(&self, before: &Self) -> bool {
        let essence = |object: &Self| {
            let mut json = object.json().ok()?;
            let phase = json["status"]["phase"].as_str()?;
            let is_sound =
                ["Available", "Bound"].contains(&phase) || phase == "Pending" && self.id.kind.ends_with("Claim");
            let of_binder =
                json!({"pv.kubernetes.io/bind-completed": null, "pv.kubernetes.io/bound-by-controller": null});
            let binding = json!({
                "status": null, "spec": {"claimRef": {"uid": null, "resourceVersion": null}},
                "metadata": {"resourceVersion": null, "annotations": of_binder},
            });
            json_patch::merge(&mut json, &binding);
            is_sound.then_some(json)
        };
        let is_step = self.id.kind.starts_with("PersistentVolume") && self.version > before.version;
        is_step && essence(self).is_some_and(|it| Some(it) == essence(before))
    }

    /// False only if no field outside the metadata has this name.
    pub fn may_have(&self, field: &str) -> bool {
        self.body.contains(field)
    }

    /// All but the metadata.
    pub fn body(&self) -> Result<Map<String, Value>> {
        Ok(serde_json::from_str(&self.body)?)
    }

    pub fn json(&self) -> Result<Value> {
        let mut object = self.body()?;
        object.insert("metadata".into(), serde_json::to_value(&self.metadata)?);
        Ok(object.into())
    }

    pub fn parse<K: DeserializeOwned>(&self) -> Result<K> {
        self.parse_with(&self.body).map_err(|(field, problem)| Error::invalid(&self.id, field, problem))
    }

    /// For users' resources: as much as can be read, and what is wrong with the spec if that cannot be.
    pub fn parse_leniently<K: DeserializeOwned>(&self) -> Result<(K, Result<()>)> {
        if let Ok(object) = self.parse_with(&self.body) {
            return Ok((object, Ok(())));
        }
        let mut body = Value::Object(self.body()?);
        if body["spec"].is_null() {
            body["spec"] = json!({});
        }
        let mut spec = Ok(());
        loop {
            let (field, problem) = match self.parse_with(&body.to_string()) {
                Ok(object) => return Ok((object, spec)),
                Err(error) => error,
            };
            let invalid = Error::invalid(&self.id, &field, problem);
            if field.starts_with("status") && !body["status"].is_null() {
                body["status"] = Value::Null;
            } else if spec.is_ok() {
                body["spec"] = json!({});
                spec = Err(invalid);
            } else {
                return Err(invalid);
            }
        }
    }

    /// Straight from text, which is faster than through a `Value`. The error is a field and its problem.
    fn parse_with<K: DeserializeOwned>(&self, body: &str) -> Result<K, (String, String)> {
        let metadata = serde_json::to_string(&self.metadata).map_err(|error| ("metadata".into(), error.to_string()))?;
        let fields = body.strip_prefix('{').unwrap_or("}");
        let text = ["{\"metadata\":", &metadata, if fields == "}" { "" } else { "," }, fields].concat();
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text)).map_err(|error| {
            // A place in this text would mean nothing to a user.
            let place = format!(" at line {} column {}", error.inner().line(), error.inner().column());
            (error.path().to_string(), error.inner().to_string().trim_end_matches(&place).into())
        })
    }
}

/// By these a changed value is told from a changed label.
fn hashes(data: Value) -> Map<String, Value> {
    let values: BTreeMap<String, ByteString> = serde_json::from_value(data).unwrap_or_default();
    values.into_iter().map(|(key, value)| (key, format!("{:x}", Sha256::digest(value.0)).into())).collect()
}

/// The node, and what an outdated pod may have that its workload no longer tells: its probe, ConfigMaps and grace.
fn short_pod_spec(spec: &Value) -> Value {
    let first = &spec["containers"][0];
    let probe = first["readinessProbe"].get("exec");
    let probed = probe.map(|exec| json!({"name": first["name"], "readinessProbe": {"exec": exec}}));
    let volumes = spec["volumes"].as_array().into_iter().flatten();
    let sources =
        volumes.flat_map(|volume| volume["projected"]["sources"].as_array().into_iter().flatten().chain([volume]));
    let config_maps = sources.filter_map(|source| source["configMap"].get("name"));
    let mut short = json!({
        "nodeName": spec["nodeName"],
        "containers": Value::from_iter(probed),
        "volumes": config_maps.map(|name| json!({"name": "", "configMap": {"name": name}})).collect::<Value>(),
        "terminationGracePeriodSeconds": spec["terminationGracePeriodSeconds"],
    });
    // Until a DaemonSet's pod is scheduled, only this names its node.
    if spec["nodeName"].is_null() {
        short["affinity"] = json!({"nodeAffinity": spec["affinity"]["nodeAffinity"]});
    }
    short
}

#[cfg(test)]
pub(crate) mod tests {
    use forebay_api::Dataset;

    use super::*;

    pub fn stored(kind: &str, object: Value) -> Stored {
        Stored::new(kind, serde_json::from_value(object).unwrap())
    }

    #[test]
    fn a_secret_keeps_only_the_names_of_its_keys_and_hashes() {
        let metadata = json!({"name": "keys", "annotations": {"last-applied": "CANARY"}});
        let secret = stored("Secret", json!({"metadata": metadata, "data": {"id": "YWJj"}}));
        let of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(
            secret.json().unwrap(),
            json!({"metadata": {"name": "keys"}, "data": {"id": ""}, "sha256": {"id": of_abc}})
        );
    }

    #[test]
    fn a_mark_from_another_namespace_is_not_believed() {
        let marked = |namespace: &str| {
            let metadata = json!({"namespace": namespace, "annotations": {OWNER: "ThinRuntime/lab/pics"}});
            stored("ConfigMap", json!({"metadata": metadata})).owner()
        };
        assert_eq!(marked("lab"), Some(ObjectId::new("ThinRuntime", "lab", "pics")));
        assert_eq!(marked(""), marked("lab"));
        assert_eq!(marked("other"), None);
    }

    #[test]
    fn only_the_steps_of_a_binding_are_no_news() {
        let volume = |version: u8, phase: &str, size: &str| {
            let metadata = json!({"name": "a", "resourceVersion": version.to_string()});
            stored(
                "PersistentVolume",
                json!({"metadata": metadata, "spec": {"size": size}, "status": {"phase": phase}}),
            )
        };
        assert!(volume(2, "Bound", "1").is_only_bound_since(&volume(1, "Available", "1")));
        assert!(!volume(2, "Available", "1").is_only_bound_since(&volume(1, "Pending", "1")));
        assert!(!volume(2, "Released", "1").is_only_bound_since(&volume(1, "Bound", "1")));
        assert!(!volume(2, "Bound", "2").is_only_bound_since(&volume(1, "Bound", "1")));
    }

    #[test]
    fn an_unreadable_spec_is_named_and_the_rest_is_kept() {
        let object = json!({
            "metadata": {"namespace": "lab", "name": "pics"},
            "spec": {"mounts": [{"mountPoint": 7}]},
            "status": {"phase": "Bound", "conditions": []},
        });
        let (dataset, spec) = stored("Dataset", object).parse_leniently::<Dataset>().unwrap();
        assert_eq!(dataset.status.unwrap().phase, "Bound");
        let message = spec.unwrap_err().to_string();
        assert_eq!(
            message,
            "Dataset lab/pics: spec.mounts[0].mountPoint: invalid type: integer `7`, expected a string"
        );
    }

    #[test]
    fn an_unreadable_status_and_a_missing_spec_count_as_empty() {
        let object = json!({"metadata": {"name": "pics"}, "status": {"conditions": 3}});
        let (dataset, spec) = stored("Dataset", object).parse_leniently::<Dataset>().unwrap();
        assert_eq!((dataset.status, spec), (None, Ok(())));
    }
}
