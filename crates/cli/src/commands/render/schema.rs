//! Validates an object against its CRD's schema and rules, as `kubectl apply` would.

use std::cell::OnceCell;

use forebay_api::quantity;
use forebay_core::catalog::Crd;
use serde_json::{Map, Value, json};

use super::rules;
use crate::engines;
use crate::flags::{namespace, object_name};

/// Set by the API server, and present in what `kubectl get` prints.
const SERVER_FIELDS: [&str; 7] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
];

/// Each schema is built when an object first needs it.
pub struct Schemas(Vec<(Crd, OnceCell<Schema>)>);

pub struct Schema {
    pub is_namespaced: bool,
    root: Value,
}

impl Schemas {
    pub fn new() -> Self {
        Self(engines::sources().map(|(_, crd)| (crd, OnceCell::new())).collect())
    }

    /// Nothing for an object of another API.
    pub fn of(&self, object: &Value) -> Result<Option<&Schema>, String> {
        let [api_version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
        let group = api_version.split('/').next().unwrap_or_default();
        let is_near = |crd: &Crd| strsim::damerau_levenshtein(&crd.resource.group, group) <= 2;
        let of_group = self.0.iter().map(|(crd, _)| &crd.resource).filter(|resource| resource.group == group);
        let kinds: Vec<&str> = of_group.map(|resource| resource.kind.as_str()).collect();
        match self.0.iter().find(|(crd, _)| crd.resource.kind == kind) {
            Some((crd, schema)) if api_version == crd.resource.api_version => {
                Ok(Some(schema.get_or_init(|| Schema::new(crd))))
            }
            Some((crd, _)) if is_near(crd) || !group.contains('.') => {
                Err(format!("apiVersion: {api_version:?} is unknown; write {}", crd.resource.api_version))
            }
            _ if kinds.is_empty() => Ok(None),
            _ => Err(format!("kind: Forebay does not serve {kind:?}; it serves {}", kinds.join(", "))),
        }
    }
}

impl Schema {
    fn new(crd: &Crd) -> Self {
        let text = json!({"type": "string"});
        let list = json!({"type": "array"});
        let map = json!({"type": "object", "additionalProperties": text});
        let metadata = json!({"type": "object", "required": ["name"], "properties": {
            "name": text, "generateName": text, "namespace": text, "uid": text,
            "labels": map, "annotations": map, "finalizers": list, "ownerReferences": list,
        }});
        let spec = (crd.build)().spec;
        let mut root = json!(spec.versions.into_iter().find_map(|version| version.schema?.open_api_v3_schema));
        root["required"] = json!(["metadata"]);
        for (field, schema) in [("apiVersion", &text), ("kind", &text), ("metadata", &metadata)] {
            root["properties"][field] = schema.clone();
        }
        rules::prepare(&mut root);
        Self { is_namespaced: spec.scope == "Namespaced", root }
    }

    /// Drops what a new object cannot have, and sets defaults. Returns the problems, each after its field.
    pub fn admit(&self, object: &mut Value) -> Vec<String> {
        object.as_object_mut().map(|fields| fields.remove("status"));
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| !SERVER_FIELDS.contains(&field.as_str()));
        }
        let mut problems = Vec::new();
        check(object, &self.root, "", &mut problems);
        for (field, rule) in [("name", object_name as fn(&str) -> _), ("namespace", namespace)] {
            let failure = object["metadata"][field].as_str().and_then(|value| rule(value).err());
            problems.extend(failure.map(|error| format!("metadata.{field}: {error}")));
        }
        // As on the API server, the rules may assume that the types are right.
        if problems.is_empty() { rules::violations(&self.root, object) } else { problems }
    }
}

fn check(value: &mut Value, schema: &Value, path: &str, problems: &mut Vec<String>) {
    if let Some(problem) = wrong_type(value, schema).or_else(|| out_of_bounds(value, schema)) {
        return problems.push(format!("{path}: {problem}"));
    }
    match value {
        Value::Array(items) => {
            (0..)
                .zip(items)
                .for_each(|(index, item)| check(item, &schema["items"], &format!("{path}[{index}]"), problems));
        }
        Value::Object(fields) if !schema.is_null() => check_fields(fields, schema, path, problems),
        _ => {}
    }
}

fn check_fields(fields: &mut Map<String, Value>, schema: &Value, path: &str, problems: &mut Vec<String>) {
    let none = Map::new();
    let known = schema["properties"].as_object().unwrap_or(&none);
    let at = |name: &str| if path.is_empty() { name.into() } else { format!("{path}.{name}") };
    fields.retain(|_, value| !value.is_null());
    for (name, default) in known.iter().filter_map(|(name, field)| Some((name, field.get("default")?))) {
        fields.entry(name).or_insert_with(|| default.clone());
    }
    let mut meant = Vec::new();
    for (name, value) in fields.iter_mut() {
        match (known.get(name), schema.get("additionalProperties")) {
            (Some(own), _) => check(value, own, &at(name), problems),
            (None, Some(any)) => check(value, any, &format!("{path}[{name}]"), problems),
            (None, None) if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
            (None, None) => {
                let distance =
                    |candidate: &String| strsim::damerau_levenshtein(&candidate.to_lowercase(), &name.to_lowercase());
                let near = known
                    .keys()
                    .min_by_key(|candidate| distance(candidate))
                    .filter(|candidate| distance(candidate) <= name.len() / 3);
                let fix = near.map_or("remove it, or check its indentation".into(), |candidate| {
                    format!("did you mean {candidate}?")
                });
                problems.push(format!("{}: there is no such field; {fix}", at(name)));
                meant.extend(near.map(String::as_str));
            }
        }
    }
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let missing = required.filter(|name| !fields.contains_key(*name) && !meant.contains(name));
    problems.extend(missing.map(|name| format!("{}: it is missing; add it", at(name))));
}

/// Never quotes the value, which may be a credential.
fn wrong_type(value: &mut Value, schema: &Value) -> Option<String> {
    // kubectl sends 2.0 as 2.
    if let Some(whole) = value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() < 1e15)
    {
        *value = (whole as i64).into();
    }
    let found = match value {
        Value::Null => "empty",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    };
    let is_either = schema["x-kubernetes-int-or-string"] == true;
    let fix = match if is_either { "string" } else { schema["type"].as_str()? } {
        _ if is_either && value.is_i64() => return None,
        "string" if value.is_number() || value.is_boolean() => "put it in quotes",
        "string" if !value.is_string() => "write text",
        "integer" if !value.is_i64() => "write a whole number, with no quotes",
        "number" if !value.is_number() => "write a number, with no quotes",
        "boolean" if !value.is_boolean() => "write true or false, with no quotes",
        "array" if !value.is_array() => "write a list",
        "object" if !value.is_object() => "write a map",
        _ => return None,
    };
    Some(format!("it is {found}; {fix}"))
}

fn out_of_bounds(value: &Value, schema: &Value) -> Option<String> {
    if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.contains(value)) {
        let allowed: Vec<&str> = allowed.iter().filter_map(Value::as_str).filter(|name| !name.is_empty()).collect();
        return Some(format!("{value} is unknown; use {}", allowed.join(", ")));
    }
    if schema["x-kubernetes-int-or-string"] == true && schema["pattern"].is_string() {
        return quantity::millis(value.as_str()?).err().map(|error| error.to_string());
    }
    let (size, [least, most], unit) = match value {
        Value::Number(number) => (number.as_f64()?, ["minimum", "maximum"], ""),
        Value::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"], " characters"),
        Value::Array(items) => (items.len() as f64, ["minItems", "maxItems"], " entries"),
        Value::Object(fields) => (fields.len() as f64, ["minProperties", "maxProperties"], " entries"),
        _ => return None,
    };
    let verb = if unit.is_empty() { "is" } else { "has" };
    let under = schema[least].as_f64().filter(|minimum| size < *minimum).map(|minimum| format!("least is {minimum}"));
    let over = schema[most].as_f64().filter(|maximum| size > *maximum).map(|maximum| format!("limit is {maximum}"));
    under.or(over).map(|bound| format!("it {verb} {size}{unit}; the {bound}"))
}
