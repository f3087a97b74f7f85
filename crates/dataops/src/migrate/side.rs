//! What the copier and its pod need in order to reach one side.

use std::collections::BTreeMap;

use forebay_controller::{Error, ObjectId, Result};
use forebay_core::cache::require_secret;
use forebay_fs_api::copy::Endpoint;
use k8s_openapi::api::core::v1::LocalObjectReference;

use super::bucket::Bucket;
use super::dataset;
use super::request::{Location, Storage};
use crate::lifecycle::Scope;

pub(super) struct Side {
    pub endpoint: Endpoint,
    /// The PVC that an [`Endpoint::Directory`] is on.
    pub pvc: Option<String>,
    /// The name and key of each Secret that an [`Endpoint::Store`] reads.
    pub secrets: Vec<(String, String)>,
    /// The labels that a node needs.
    pub node_selector: BTreeMap<String, String>,
    pub image_pull_secrets: Vec<LocalObjectReference>,
    /// The user and group that its files ask for.
    pub user: Option<(u32, u32)>,
    /// A Dataset's engine, as labels name it.
    pub engine: Option<&'static str>,
    /// The Dataset that has the files, which is never a reference, and their path in it.
    pub origin: Option<(ObjectId, String)>,
}

impl Side {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            pvc: None,
            secrets: Vec::new(),
            node_selector: BTreeMap::new(),
            image_pull_secrets: Vec::new(),
            user: None,
            engine: None,
            origin: None,
        }
    }

    /// `path` is absolute.
    pub fn on_pvc(name: &str, path: &str, is_destination: bool) -> Self {
        let volume = if is_destination { "/to" } else { "/from" };
        let endpoint = Endpoint::Directory { volume: volume.into(), path: path.trim_start_matches('/').into() };
        Self { pvc: Some(name.into()), ..Self::new(endpoint) }
    }

    pub async fn resolve(location: Location, scope: &mut Scope<'_>) -> Result<Self> {
        let Location { field, is_destination, storage } = location;
        match storage {
            Storage::Dataset { id, path } => dataset::side(&field, &id, &path, is_destination, scope).await,
            Storage::Bucket(bucket) => Self::in_bucket(&field, bucket, scope).await,
            Storage::Pvc { name, path } => {
                let address = format!("pvc://{name}{}", path.trim_end_matches('/'));
                scope.settings.check_tenant_storage(&scope.operation.id, &field, &address, &[], &[])?;
                Ok(Self::on_pvc(&name, &path, is_destination))
            }
        }
    }

    async fn in_bucket(field: &str, bucket: Bucket, scope: &Scope<'_>) -> Result<Self> {
        let Bucket { mount, name, address, secrets, .. } = bucket;
        let id = &scope.operation.id;
        let plain = mount.options.iter().map(|(name, value)| (name.as_str(), Some(value.as_str())));
        let options: Vec<_> = plain.chain(mount.secret_options.keys().map(|name| (name.as_str(), None))).collect();
        let names: Vec<&str> = secrets.iter().map(|(_, key)| key.name.as_str()).collect();
        scope.settings.check_tenant_storage(id, field, &address, &options, &names)?;

        // A Secret is often applied together with the migration, or rotated under it.
        for (field, key) in &secrets {
            let user = format!("{id}: {field}");
            let keys = match require_secret(scope.context, &id.namespace, &key.name, &user).await {
                Err(Error::Stalled(cause)) => return Err(Error::Waiting(cause)),
                keys => keys?,
            };
            if !keys.contains(&key.key) {
                let problem = format!("Secret {} has no key {:?}; add it, or use one of {keys:?}", key.name, key.key);
                return Err(Error::waiting("SecretNotFound", format!("{user}: {problem}")));
            }
        }
        let secrets = secrets.into_iter().map(|(_, key)| (key.name, key.key)).collect();
        Ok(Self { secrets, ..Self::new(Endpoint::Store { mount, path: name, trusts_any_certificate: false }) })
    }

    /// Whether one side is inside the other in a way that the copier cannot see: through a PVC and in its bucket.
    pub fn hides_overlap_with(&self, other: &Self) -> bool {
        let Some(((one, path), (another, other_path))) = self.origin.as_ref().zip(other.origin.as_ref()) else {
            return false;
        };
        let is_nested = dataset::within(path, other_path).or(dataset::within(other_path, path)).is_some();
        one == another && is_nested && self.pvc.is_some() != other.pvc.is_some()
    }
}
