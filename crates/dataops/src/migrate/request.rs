//! Checks all of a DataMigrate that needs no cluster.

use std::collections::BTreeMap;

use forebay_api::Dataset;
use forebay_api::migrate::{self, DataMigrate, DataMigrateSpec};
use forebay_controller::{Error, Kind, ObjectId, Result};
use forebay_core::cache::clean_path;
use forebay_fs_api::config::ConfigError;

use super::bucket::Bucket;
use super::options::Options;
use crate::lifecycle::reserved;

const MOST_PODS: i32 = 256;
const PULL_POLICIES: [&str; 4] = ["", "Always", "IfNotPresent", "Never"];

/// A valid spec.
pub(crate) struct Request {
    pub(super) from: Location,
    pub(super) to: Location,
    pub(super) options: Options,
    pub(super) pods: i32,
    pub(super) ignored: Vec<String>,
}

/// One side, as it is written.
pub(super) struct Location {
    /// Such as `spec.to.dataset`.
    pub field: String,
    pub is_destination: bool,
    pub storage: Storage,
}

/// The paths are absolute and clean.
pub(super) enum Storage {
    Dataset { id: ObjectId, path: String },
    Pvc { name: String, path: String },
    Bucket(Bucket),
}

impl Request {
    pub(super) fn new(migrate: &DataMigrate) -> Result<Self> {
        let id = ObjectId::from_metadata(Kind::of::<DataMigrate>(), &migrate.metadata);
        let request = Self::parse(&migrate.spec, &id.namespace);
        let request = request.map_err(|error| Error::invalid(&id, error.field, error.problem))?;
        reserved::check_metadata(&id, "spec.podMetadata", migrate.spec.pod_metadata.as_ref())?;
        for Location { field, storage, .. } in [&request.to, &request.from] {
            if let Storage::Dataset { id: ObjectId { namespace, name, .. }, .. } = storage
                && *namespace != id.namespace
            {
                let message = format!(
                    "{id}: {field}.namespace: a DataMigrate reaches only its own namespace; create a Dataset here \
                     that mounts dataset://{namespace}/{name}, and name that"
                );
                return Err(Error::stalled("TargetDatasetNamespaceNotSame", message));
            }
        }
        Ok(request)
    }

    fn parse(spec: &DataMigrateSpec, namespace: &str) -> Result<Self, ConfigError> {
        if [&spec.from, &spec.to].into_iter().flatten().all(|side| side.dataset.is_none()) {
            return Err(ConfigError::new("spec.from and spec.to", "at least one must be a Dataset"));
        }
        let mut options = Options::parse(&spec.options)?;
        let mut ignored = ignored_fields(spec);
        let from = Location::parse("spec.from", spec.from.as_ref(), namespace, &mut options.rest, &mut ignored)?;
        let to = Location::parse("spec.to", spec.to.as_ref(), namespace, &mut options.rest, &mut ignored)?;
        ignored.extend(options.rest.keys().map(|name| format!("spec.options.{name}")));
        let pods = spec.parallelism.unwrap_or(1);
        if !(1..=MOST_PODS).contains(&pods) {
            return Err(ConfigError::new("spec.parallelism", format!("write a number from 1 to {MOST_PODS}")));
        }
        if !PULL_POLICIES.contains(&spec.image_pull_policy.as_str()) {
            return Err(ConfigError::new("spec.imagePullPolicy", "write Always, IfNotPresent or Never"));
        }
        Ok(Self { from, to, options, pods, ignored })
    }
}

fn ignored_fields(spec: &DataMigrateSpec) -> Vec<String> {
    let mut claims = spec.resources.iter().flat_map(|resources| &resources.claims);
    let fields = [
        ("spec.image (Forebay's own program copies)", !spec.image.is_empty()),
        ("spec.imageTag", !spec.image_tag.is_empty()),
        ("spec.parallelOptions (the pods need no SSH)", !spec.parallel_options.is_empty()),
        ("spec.block (readers are never blocked)", spec.block),
        ("spec.resources.claims", claims.any(|claims| !claims.is_empty())),
    ];
    fields.into_iter().filter(|(_, is_set)| *is_set).map(|(field, _)| field.into()).collect()
}

impl Location {
    fn parse(
        side: &str,
        location: Option<&migrate::Location>,
        namespace: &str,
        options: &mut BTreeMap<String, String>,
        ignored: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let is_destination = side == "spec.to";
        let absolute = |field: String, path: &str| {
            clean_path(&format!("/{}", path.trim_start_matches('/')))
                .map_err(|problem| ConfigError::new(field, problem))
        };
        let storage = match location.map(|location| (&location.dataset, &location.external_storage)) {
            Some((Some(dataset), None)) => {
                let field = format!("{side}.dataset");
                if dataset.name.is_empty() {
                    return Err(ConfigError::new(format!("{field}.name"), "it is empty; name a Dataset"));
                }
                let namespace = if dataset.namespace.is_empty() { namespace } else { &dataset.namespace };
                let id = ObjectId::of::<Dataset>(namespace, &dataset.name);
                let path = absolute(format!("{field}.path"), &dataset.path)?;
                return Ok(Self { field, is_destination, storage: Storage::Dataset { id, path } });
            }
            Some((None, Some(storage))) => storage,
            _ => return Err(ConfigError::new(side, "set either dataset or externalStorage")),
        };
        let field = format!("{side}.externalStorage");
        let uri_field = format!("{field}.uri");
        let Some(address) = storage.uri.strip_prefix("pvc://") else {
            let mut bucket = Bucket::parse(&field, storage, options)?;
            if is_destination && !bucket.takes_writes {
                return Err(ConfigError::new(uri_field, "this kind of store takes no writes; name a bucket or a PVC"));
            }
            ignored.append(&mut bucket.ignored);
            return Ok(Self { field, is_destination, storage: Storage::Bucket(bucket) });
        };
        let (name, path) = address.split_once('/').unwrap_or((address, ""));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c)) {
            return Err(ConfigError::new(uri_field, "write pvc://NAME or pvc://NAME/PATH"));
        }
        ignored.extend((!storage.encrypt_options.is_empty()).then(|| format!("{field}.encryptOptions")));
        let storage = Storage::Pvc { name: name.into(), path: absolute(uri_field, path)? };
        Ok(Self { field, is_destination, storage })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// Of a copy from a bucket to a Dataset, with these fields replaced.
    fn request(fields: &Value) -> Result<Request> {
        let mut spec = json!({"from": {"externalStorage": {"uri": "s3://b"}}, "to": {"dataset": {"name": "pics"}}});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let migrate = json!({"metadata": {"name": "in", "namespace": "lab"}, "spec": spec});
        Request::new(&from_value(migrate).unwrap())
    }

    #[test]
    fn a_mistake_names_its_field() {
        let external = |uri: &str| json!({"externalStorage": {"uri": uri}});
        let pics = json!({"dataset": {"name": "pics"}});
        for (fields, expected) in [
            (json!({"to": external("s3://c")}), "spec.from and spec.to: at least one"),
            (json!({"from": {}}), "spec.from: set either"),
            (json!({"to": {"dataset": {"name": "pics", "path": "a/../.."}}}), "spec.to.dataset.path"),
            (json!({"from": external("pvc://a/../b")}), "spec.from.externalStorage.uri"),
            (json!({"from": external("pvc:///b")}), "write pvc://NAME"),
            (json!({"from": pics, "to": external("hf://org/model")}), "takes no writes"),
            (json!({"from": {"dataset": {"name": "x", "namespace": "other"}}}), "mounts dataset://other/x"),
            (json!({"podMetadata": {"labels": {"fluid.io/dataset-id": "a"}}}), "spec.podMetadata.labels"),
            (json!({"parallelism": 257}), "spec.parallelism"),
            (json!({"imagePullPolicy": "Often"}), "spec.imagePullPolicy"),
        ] {
            let error = request(&fields).err().unwrap().to_string();
            assert!(error.starts_with("DataMigrate lab/in: ") && error.contains(expected), "{error}");
        }
    }

    #[test]
    fn each_field_with_no_effect_is_named() {
        let fields = json!({"image": "x", "imageTag": "1", "block": true, "parallelOptions": {"sshPort": "22"},
            "options": {"perms": "", "region": "r", "threads": "2"}});
        let ignored = request(&fields).unwrap().ignored;
        let names: Vec<_> = ignored.iter().filter_map(|field| field.split(' ').next()).collect();
        assert_eq!(names, ["spec.image", "spec.imageTag", "spec.parallelOptions", "spec.block", "spec.options.perms"]);
    }
}
