//! A side that is a Dataset: whether it may be written, and whether its bucket can be used in place of its PVC.

use forebay_api::grant::WRITABLE_BY;
use forebay_api::{Condition, Dataset};
use forebay_controller::{CachedObject, Error, ObjectId, Result};
use forebay_core::cache::{Binding, MountAccess, ResolvedRuntime, Source};
use forebay_fs_api::config::MountConfig;
use forebay_fs_api::copy::Endpoint;

use super::side::{Address, Side, within};
use crate::lifecycle::{Scope, stopped};

const READ_ONLY_MANY: &str = "ReadOnlyMany";
const READ_ONLY: &str = "DatasetReadOnly";
const SHARING_DENIED: &str = "SharingDenied";

/// `path` is absolute and clean.
pub(super) async fn side(
    field: &str,
    id: &ObjectId,
    path: &str,
    is_destination: bool,
    scope: &mut Scope<'_>,
) -> Result<Side> {
    let cached = if *id == scope.dataset.id { scope.dataset.clone() } else { scope.other_dataset(id)? };
    let dataset = cached.parse_leniently::<Dataset>()?.0;
    let mut side = Side::on_pvc(&id.name, path, is_destination);
    let in_pvc = Address::in_pvc(&id.namespace, &id.name, path);
    let subject = format!("{}: {field}", scope.operation.id);
    let read_only = |problem: String| Error::stalled(READ_ONLY, format!("{subject}: {problem}"));
    // A volume is mounted as its first access mode says.
    if is_destination && dataset.spec.access_modes.first().is_none_or(|mode| mode == READ_ONLY_MANY) {
        return Err(read_only(format!("{id} is read-only; give it accessModes: [ReadWriteMany]")));
    }

    let reference =
        dataset.spec.mounts.iter().find_map(|mount| Some((mount.mount_point.strip_prefix("dataset://")?, mount)));
    let (runtime, path) = match reference {
        None => (scope.runtime_of(&cached).await?, path.to_owned()),
        Some((_, mount)) if is_destination && mount.read_only => {
            return Err(read_only(format!("the mount of {id} has readOnly: true")));
        }
        Some((address, _)) => {
            let (runtime, directory) = follow_reference(&cached, &dataset, address, is_destination, scope).await?;
            let parts = directory.split('/').chain(path.split('/')).filter(|part| !matches!(*part, "" | "."));
            let path = format!("/{}", parts.collect::<Vec<_>>().join("/"));
            (runtime, path)
        }
    };
    let ResolvedRuntime { binding, data_access: access, label_name, .. } = &runtime;
    let mount = mount_of(&access.mounts, &path);
    if is_destination {
        if access.mounts.is_empty() {
            return Err(scope.operation.unsupported(format!(
                "{field}: the {label_name} engine can only be a migration's source; \
                 copy into the Dataset's store, or use the native engine or JuiceFS"
            )));
        }
        if !mount.is_some_and(|(index, _)| access.mounts[index].is_writable) {
            let writable = access.mounts.iter().filter(|mount| mount.is_writable && reference.is_none());
            let writable: Vec<&str> = writable.map(|mount| mount.path.as_str()).collect();
            let fix = if writable.is_empty() {
                String::new()
            } else {
                format!("; name one within {}", writable.join(" or "))
            };
            return Err(read_only(format!("its path is in no writable mount of {id}{fix}")));
        }
    }

    // A reference's namespace has no right to its source's Secrets, and may not admit root.
    if reference.is_none() {
        let has_mounts_beneath =
            access.mounts.iter().any(|mount| within(&mount.path, &path).is_some_and(|rest| !rest.is_empty()));
        let direct = mount.filter(|(index, _)| access.mounts[*index].is_direct && !has_mounts_beneath);
        if let Some((source, rest)) = direct.and_then(|(index, rest)| Some((binding.sources.get(index)?, rest))) {
            side = in_bucket(source, rest, access.trusts_any_certificate);
        }
        side.image_pull_secrets.clone_from(&runtime.image_pull_secrets);
    }
    side.user = access.user.filter(|(user, _)| side.pvc.is_some() && (*user != 0 || reference.is_none()));
    side.node_selector.clone_from(&runtime.fuse_node_selector);
    side.engine = Some(*label_name);
    side.addresses = addresses(binding, &path);
    side.addresses.push(in_pvc);
    Ok(side)
}

/// The source's runtime, and the directory that the reference shows. Nothing is told of a source that is not shared.
async fn follow_reference<'a>(
    cached: &CachedObject,
    reference: &Dataset,
    address: &'a str,
    is_destination: bool,
    scope: &mut Scope<'_>,
) -> Result<(ResolvedRuntime, &'a str)> {
    let id = &cached.id;
    let not_ready = |cause: &str| Error::waiting("RuntimeNotReady", format!("{id} is not ready: {cause}"));
    let status = reference.status.as_ref().filter(|status| status.observed_generation == cached.metadata.generation);
    match status.and_then(|status| Condition::find(&status.conditions, Condition::READY)) {
        Some(ready) if ready.holds() => {}
        Some(ready) if ready.reason == SHARING_DENIED => return Err(stopped(&ready.message)),
        Some(ready) => return Err(not_ready(&ready.message)),
        None => return Err(not_ready("it has no status yet")),
    }
    let mut parts = address.splitn(3, '/');
    let [namespace, name, directory] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let source = scope.context.track(&ObjectId::of::<Dataset>(namespace, name));
    let source = source.ok_or_else(|| not_ready("its source is gone"))?;
    let mut writers = source.annotation(WRITABLE_BY).unwrap_or_default().split(|c: char| c == ',' || c.is_whitespace());
    if is_destination && namespace != id.namespace && !writers.any(|writer| writer == "*" || writer == id.namespace) {
        let problem = format!("ask its owner to list {} in its annotation {WRITABLE_BY}", id.namespace);
        return Err(Error::stalled(
            SHARING_DENIED,
            format!("{} may not write to {}; {problem}", scope.operation.id, source.id),
        ));
    }
    let runtime = match scope.runtime_of(&source).await {
        // Its message may quote what belongs to another namespace.
        Err(Error::Waiting(_) | Error::Stalled(_)) => return Err(not_ready("see the status of its source")),
        runtime => runtime?,
    };
    if is_destination && runtime.binding.access_modes.iter().any(|mode| mode == READ_ONLY_MANY) {
        return Err(Error::stalled(READ_ONLY, format!("{}: the source of {id} is read-only", scope.operation.id)));
    }
    Ok((runtime, directory))
}

/// Where `path` is: in the Dataset's PVC, in the mounts that hold it, and in those beneath it.
fn addresses(binding: &Binding, path: &str) -> Vec<Address> {
    let in_stores = binding.sources.iter().filter_map(|source| {
        let rest = within(path, &source.path).or(within(&source.path, path).map(|_| ""))?;
        Some(match source.mount.mount_point.strip_prefix("pvc://") {
            Some(volume) => Address::in_pvc(&binding.namespace, volume, rest),
            None => Address::in_store(&source.mount.mount_point, rest, &source.options),
        })
    });
    in_stores.chain([Address::in_pvc(&binding.namespace, &binding.name, path)]).collect()
}

fn in_bucket(source: &Source, path: &str, trusts_any_certificate: bool) -> Side {
    let mut mount = MountConfig { mount_point: source.mount.mount_point.clone(), ..MountConfig::default() };
    let mut secrets = Vec::new();
    for (name, value) in &source.options {
        if let Some((secret, key)) = source.secret(name) {
            mount.secret_options.insert(name.clone(), value.into());
            secrets.push((secret.into(), key.into()));
        } else {
            mount.options.insert(name.clone(), value.clone());
        }
    }
    Side { secrets, ..Side::new(Endpoint::Store { mount, path: path.into(), trusts_any_certificate }) }
}

/// The position of the innermost mount that holds `path`, and the path within it.
fn mount_of<'a>(mounts: &[MountAccess], path: &'a str) -> Option<(usize, &'a str)> {
    let holders = mounts.iter().enumerate().filter_map(|(index, mount)| Some((index, within(path, &mount.path)?)));
    holders.min_by_key(|(_, rest)| rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_belongs_to_the_innermost_mount() {
        let mounts = ["/a/b", "/", "/a"].map(|path| MountAccess::new(path, true));
        for (path, expected) in [("/", (1, "")), ("/ab", (1, "ab")), ("/a", (2, "")), ("/a/b/c/d", (0, "c/d"))] {
            assert_eq!(mount_of(&mounts, path), Some(expected));
        }
        assert_eq!(mount_of(&mounts[..1], "/a"), None);
    }
}
