//! An object as it is cached: compact, and without the values of Secrets.

use std::collections::BTreeMap;

use forebay_api::names::label;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DynamicObject, ObjectMeta};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::manual_edits::has_manual_edits;
use crate::error::{Error, Result};
use crate::object_id::{Kind, MANAGER, OWNER, ObjectId, Owner};

/// An annotation, `HASH/NAME`. The hash reveals an edit that only removed a field. The name tells the object from a
/// user's copy of it.
pub const APPLIED: &str = "forebay.io/applied";

/// An object from the API server, with parsed metadata.
#[derive(Debug)]
pub struct CachedObject {
    /// Its kind, namespace and name.
    pub id: ObjectId,
    /// Its metadata, without the managed fields.
    pub metadata: ObjectMeta,
    /// Its resource version, as a number.
    pub version: u64,
    pub(crate) has_manual_edits: bool,
    /// The JSON of all but the metadata, which is a tenth of the size of the parsed form.
    body: Box<str>,
}

impl CachedObject {
    /// Of a Secret it keeps only the keys, and under `sha256` the hashes of the values.
    pub fn new(kind: Kind, object: DynamicObject) -> Self {
        let DynamicObject { mut metadata, mut data, .. } = object;
        let has_manual_edits = has_manual_edits(&metadata.managed_fields.take().unwrap_or_default());
        if kind.is::<Secret>() {
            // kubectl's last-applied annotation repeats the values.
            metadata.annotations.iter_mut().for_each(|all| all.retain(|key, _| key.starts_with("forebay.io/")));
            metadata.annotations.take_if(|all| all.is_empty());
            let keys = data["data"].as_object().into_iter().flat_map(Map::keys);
            let empty: Map<_, _> = keys.map(|key| (key.clone(), json!(""))).collect();
            data = json!({"data": empty, "sha256": hashes(data["data"].take())});
        }
        let version = metadata.resource_version.as_deref().and_then(|version| version.parse().ok());
        Self {
            id: ObjectId::from_metadata(kind, &metadata),
            version: version.unwrap_or_default(),
            has_manual_edits,
            body: data.to_string().into(),
            metadata,
        }
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    /// Whether it has this finalizer.
    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.metadata.finalizers.iter().flatten().any(|other| other == finalizer)
    }

    /// Whether it has an owner with this UID.
    pub fn has_owner_uid(&self, uid: &str) -> bool {
        self.metadata.owner_references.iter().flatten().any(|owner| owner.uid == uid)
    }

    /// Whether it has a deletion timestamp.
    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether it has the label by which the watches select Forebay's objects.
    pub fn is_managed(&self) -> bool {
        self.label(label::MANAGED_BY) == Some(MANAGER)
    }

    /// Whether the operator applied it. A user's copy has the same annotations, but another name.
    pub fn is_applied(&self) -> bool {
        self.annotation(APPLIED).and_then(|value| value.split_once('/')).is_some_and(|(_, name)| name == self.id.name)
    }

    /// The object that this was created for. An annotation that names another namespace is not trusted.
    pub fn owner(&self) -> Option<Owner> {
        let owner = Owner::parse(self.annotation(OWNER)?)?;
        let is_trusted =
            owner.namespace.is_empty() || self.id.namespace.is_empty() || owner.namespace == self.id.namespace;
        is_trusted.then_some(owner)
    }

    /// Whether this was created for `owner`.
    pub fn is_owned_by(&self, owner: &ObjectId) -> bool {
        self.owner() == Some(owner.into())
    }

    /// False only if no field outside the metadata has this name.
    pub fn may_have(&self, field: &str) -> bool {
        self.body.contains(field)
    }

    /// All but the metadata.
    pub fn body(&self) -> Result<Map<String, Value>> {
        Ok(serde_json::from_str(&self.body)?)
    }

    /// The whole object.
    pub fn json(&self) -> Result<Value> {
        let mut object = self.body()?;
        object.insert("metadata".into(), serde_json::to_value(&self.metadata)?);
        Ok(object.into())
    }

    /// The object as a `K`. An error names the field.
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

    /// Straight from text, which is faster than through a `Value`.
    fn parse_with<K: DeserializeOwned>(&self, body: &str) -> Result<K, (String, String)> {
        let metadata = serde_json::to_string(&self.metadata).map_err(|error| ("metadata".into(), error.to_string()))?;
        let fields = body.strip_prefix('{').unwrap_or("}");
        let text = ["{\"metadata\":", &metadata, if fields == "}" { "" } else { "," }, fields].concat();
        parse_text(&text)
    }
}

/// Parses JSON. The error is a field and its problem.
///
/// Each kind of deserializer compiles all nested Kubernetes types again, so objects are parsed only by this one and by
/// `serde_json::from_value`.
pub fn parse_text<K: DeserializeOwned>(json: &str) -> Result<K, (String, String)> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        // A position in this text would mean nothing to a user.
        let place = format!(" at line {} column {}", error.inner().line(), error.inner().column());
        (error.path().to_string(), error.inner().to_string().trim_end_matches(&place).into())
    })
}

/// The hashes tell a changed value from changed metadata.
fn hashes(data: Value) -> Map<String, Value> {
    let values: BTreeMap<String, ByteString> = serde_json::from_value(data).unwrap_or_default();
    values.into_iter().map(|(key, value)| (key, format!("{:x}", Sha256::digest(value.0)).into())).collect()
}

#[cfg(test)]
pub(crate) mod tests {
    use forebay_api::Dataset;
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    pub fn cached<K: kube::Resource<DynamicType = ()>>(object: Value) -> CachedObject {
        CachedObject::new(Kind::of::<K>(), serde_json::from_value(object).unwrap())
    }

    #[test]
    fn a_secret_keeps_only_the_names_of_its_keys_and_hashes() {
        let metadata = json!({"name": "keys", "annotations": {"last-applied": "CANARY"}});
        let secret = cached::<Secret>(json!({"metadata": metadata, "data": {"id": "YWJj"}}));
        let of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(
            secret.json().unwrap(),
            json!({"metadata": {"name": "keys"}, "data": {"id": ""}, "sha256": {"id": of_abc}})
        );
    }

    #[test]
    fn an_owner_in_another_namespace_is_not_trusted() {
        let owner_in = |namespace: &str| {
            let metadata = json!({"namespace": namespace, "annotations": {OWNER: "ThinRuntime/lab/pics"}});
            cached::<ConfigMap>(json!({"metadata": metadata})).owner()
        };
        assert_eq!(owner_in("lab"), Some(Owner::parse("ThinRuntime/lab/pics").unwrap()));
        assert_eq!(owner_in(""), owner_in("lab"));
        assert_eq!(owner_in("other"), None);
    }

    #[test]
    fn an_unreadable_spec_is_named_and_the_rest_is_kept() {
        let object = json!({
            "metadata": {"namespace": "lab", "name": "pics"},
            "spec": {"mounts": [{"mountPoint": 7}]},
            "status": {"phase": "Bound", "conditions": []},
        });
        let (dataset, spec) = cached::<Dataset>(object).parse_leniently::<Dataset>().unwrap();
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
        let (dataset, spec) = cached::<Dataset>(object).parse_leniently::<Dataset>().unwrap();
        assert_eq!((dataset.status, spec), (None, Ok(())));
    }
}
