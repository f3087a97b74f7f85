//! Which mounts a migration may reach without a FUSE pod.

use forebay_core::cache::{DataAccess, MountAccess};
use forebay_fs_api::options;
use forebay_fs_api::source::{Backend, Source};

use crate::validate::model::{Model, is_on_host_network};

/// With these a mount acts as its pod or its node.
const IDENTITY_OPTIONS: [&str; 4] = ["env_auth", "use_msi", "msi_client_id", "msi_mi_res_id"];
const CA_CERT: &str = "ca_cert";

pub(crate) fn of(model: &Model) -> DataAccess {
    let mounts = &model.config.mounts;
    let sources: Vec<_> = mounts.iter().enumerate().map(|(index, mount)| Source::parse(index, mount).ok()).collect();
    // One mount's certificates are trusted by all.
    let has_ca_cert = sources.iter().flatten().any(|source| source.settings.contains_key(CA_CERT));
    let needs_fuse_pod = !model.runtime.service_account_name.is_empty()
        || is_on_host_network(&model.runtime)
        || !model.fuse.env.is_empty()
        || !model.fuse.volume_mounts.is_empty();
    let is_self_contained = |source: &Source| {
        let is_on = |name: &&str| source.settings.get(name).is_some_and(|setting| setting.value != "false");
        matches!(source.location.store, Backend::S3 | Backend::Gcs | Backend::Azure)
            && !IDENTITY_OPTIONS.iter().any(is_on)
            && source.settings.contains_key(CA_CERT) == has_ca_cert
    };

    let settings = &model.settings;
    let mut access = DataAccess::default();
    for (mount, source) in mounts.iter().zip(&sources) {
        let mut reached = MountAccess::new(&mount.path, settings.is_writable && !mount.read_only);
        reached.is_direct = !needs_fuse_pod && source.as_ref().is_some_and(is_self_contained);
        access.mounts.push(reached);
    }
    access.user = (settings.enforces_permissions && settings.uid != 0).then_some((settings.uid, settings.gid));
    access.trusts_any_certificate = options::trusts_any_certificate(&model.config);
    access
}
