//! Checks one side against the cluster and the tenant policy.

use forebay_controller::{Error, Result};
use forebay_core::cache::require_secret;
use forebay_fs_api::copy::Endpoint;

use super::bucket::Bucket;
use super::dataset;
use super::request::{Location, Storage};
use super::side::{Address, Side};
use crate::lifecycle::Scope;

pub(super) async fn side(location: Location, scope: &mut Scope<'_>) -> Result<Side> {
    let Location { field, is_destination, storage } = location;
    match storage {
        Storage::Dataset { id, path } => dataset::side(&field, &id, &path, is_destination, scope).await,
        Storage::Bucket(bucket) => in_bucket(&field, bucket, scope).await,
        Storage::Pvc { name, path } => {
            let address = format!("pvc://{name}{}", path.trim_end_matches('/'));
            scope.settings.check_tenant_storage(&scope.operation.id, &field, &address, &[], &[])?;
            let addresses = vec![Address::in_pvc(&scope.operation.id.namespace, &name, &path)];
            Ok(Side { addresses, ..Side::on_pvc(&name, &path, is_destination) })
        }
    }
}

async fn in_bucket(field: &str, bucket: Bucket, scope: &Scope<'_>) -> Result<Side> {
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
    let addresses = vec![Address::in_store(&address, "", &mount.options)];
    Ok(Side { secrets, addresses, ..Side::new(Endpoint::Store { mount, path: name, trusts_any_certificate: false }) })
}
