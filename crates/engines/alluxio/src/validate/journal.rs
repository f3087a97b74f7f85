//! Whether the masters' journal outlives their pods.

use std::path::Path;

use crate::api::AlluxioRuntimeSpec;
use crate::process::{Process, master_count};
use crate::validate::FieldError;

pub(crate) const DIR: &str = "/journal";
pub(crate) const PROPERTY: &str = "alluxio.master.journal.folder";
pub(crate) const NODE_LABEL: &str = "kubernetes.io/hostname";

/// With several masters this variable holds the pod's name.
const POD_NAME: &str = "$(ALLUXIO_MASTER_HOSTNAME)";

/// The journal's directory in a master's container.
pub(crate) fn directory(spec: &AlluxioRuntimeSpec) -> String {
    let master = Process::Master.settings(spec);
    master.properties.get(PROPERTY).or(spec.properties.get(PROPERTY)).map_or(DIR, String::as_str).into()
}

pub(crate) fn is_persistent(spec: &AlluxioRuntimeSpec) -> Result<bool, FieldError> {
    let master = Process::Master.settings(spec);
    let folder = &directory(spec);
    // Forebay's own emptyDir covers a volume that is mounted above it.
    let is_covered = |path: &str| Path::new(folder).starts_with(DIR) && !Path::new(path).starts_with(DIR);
    let mounts = master.volume_mounts.iter().enumerate();
    let holding =
        mounts.filter(|(_, mount)| Path::new(folder).starts_with(&mount.mount_path) && !is_covered(&mount.mount_path));
    let Some((index, mount)) = holding.max_by_key(|(_, mount)| mount.mount_path.len()) else { return Ok(false) };

    // On another node, a master would find another journal or none.
    let is_pinned = master.node_selector.contains_key(NODE_LABEL);
    let mut volumes = spec.volumes.iter().filter(|volume| volume.name == mount.name);
    let is_persistent = volumes.any(|volume| {
        volume.persistent_volume_claim.is_some() || volume.nfs.is_some() || volume.host_path.is_some() && is_pinned
    });
    if is_persistent
        && master_count(spec) > 1
        && !mount.sub_path_expr.as_ref().is_some_and(|expression| expression.contains(POD_NAME))
    {
        let problem = format!("all masters would write one journal; set it to {POD_NAME} to give each a folder");
        return Err((format!("spec.master.volumeMounts[{index}].subPathExpr"), problem));
    }
    Ok(is_persistent)
}
