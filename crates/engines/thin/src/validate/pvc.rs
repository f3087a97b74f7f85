//! A `pvc://` mount: the FUSE program gets the CSI settings of the PVC's volume, and mounts that itself.

use forebay_core::cache::{Binding, require_secret, secret_volume};
use forebay_core::{Error, Reader, Result};
use k8s_openapi::api::core::v1::{CSIPersistentVolumeSource, PersistentVolume, Volume, VolumeMount};
use kube::ResourceExt;

use crate::api::NodePublishSecretPolicy;
use crate::names::SECRET_VOLUME_PREFIX;

const SCHEME: &str = "pvc://";
const OLD_MOUNT_OPTIONS: &str = "volume.beta.kubernetes.io/mount-options";

pub(crate) struct SourcePvc {
    pub name: String,
    pub csi: CSIPersistentVolumeSource,
    pub mount_options: Vec<String>,
    pub secret: Option<(Volume, VolumeMount)>,
}

pub(crate) async fn resolve(
    binding: &Binding,
    policy: NodePublishSecretPolicy,
    reader: &dyn Reader,
) -> Result<Option<SourcePvc>> {
    let sources = binding.sources.iter().enumerate();
    let mut pvc_mounts =
        sources.filter_map(|(index, source)| Some((index, source.mount.mount_point.strip_prefix(SCHEME)?)));
    let Some((index, address)) = pvc_mounts.next() else { return Ok(None) };
    if let Some((second, _)) = pvc_mounts.next() {
        return Err(binding.invalid(
            format!("spec.mounts[{second}].mountPoint"),
            "a thin runtime takes one pvc:// mount; put this one in a Dataset of its own",
        ));
    }
    let name = address.split('/').next().unwrap_or(address);
    let pvc = binding.pvc(index, name, reader).await?;
    let user = format!("Dataset {}/{}: spec.mounts[{index}].mountPoint", binding.namespace, binding.name);
    let unusable = |problem: &str| Error::stalled_on("ClaimNotUsable", &user, format!("PVC {name} {problem}"));
    let is_bound = pvc.status.is_some_and(|status| status.phase.as_deref() == Some("Bound"));
    let volume = match pvc.spec.and_then(|spec| spec.volume_name).filter(|_| is_bound) {
        Some(volume) => reader.get::<PersistentVolume>("", &volume).await?,
        None => None,
    };
    let volume = volume.ok_or_else(|| unusable("is not bound to a volume yet"))?;
    let old_options =
        volume.annotations().get(OLD_MOUNT_OPTIONS).map(|options| options.split(',').map(String::from).collect());
    let spec = volume.spec.unwrap_or_default();
    let csi = spec.csi.ok_or_else(|| unusable("is not bound to a CSI volume; use one that is"))?;

    let mut secret = None;
    if let Some(secret_ref) =
        csi.node_publish_secret_ref.as_ref().filter(|_| policy != NodePublishSecretPolicy::NotMountNodePublishSecret)
    {
        // A copy from another namespace would hand its readers a Secret that nobody granted them.
        let original = secret_ref.name.as_deref().unwrap_or_default();
        let user = format!("{user}: the publish Secret of PVC {name}, which Forebay does not copy between namespaces");
        require_secret(reader, &binding.namespace, original, &user).await?;
        secret = Some(secret_volume(SECRET_VOLUME_PREFIX, original));
    }
    let mount_options = spec.mount_options.or(old_options).unwrap_or_default();
    Ok(Some(SourcePvc { name: name.into(), csi, mount_options, secret }))
}
