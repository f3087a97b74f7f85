//! The Dataset's `dataRestoreLocation`.

use forebay_api::backup::{Location, archive_name};
use forebay_core::cache::Binding;
use forebay_core::{Error, Reader, Result};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use crate::api::AlluxioRuntimeSpec;
use crate::process::{Process, master_count};
use crate::validate::journal;

pub(crate) const FIELD: &str = "spec.dataRestoreLocation";
pub(crate) const VOLUME: &str = "alluxio-restore";

/// The backup from which a master with an empty journal starts.
pub(crate) struct Restore {
    pub location: Location,
    /// The backup's file name.
    pub archive: String,
    /// The node of a local backup.
    pub node: Option<String>,
    /// A file in the journal's directory. It exists from the start of a restore until the mounts are the Dataset's.
    pub marker: String,
}

impl Restore {
    /// `None` too for masters that were created without the field: restarting them would lose a newer journal.
    pub async fn resolve(
        spec: &AlluxioRuntimeSpec,
        runtime_uid: &str,
        binding: &Binding,
        reader: &dyn Reader,
    ) -> Result<Option<Self>> {
        let Some(field) = &binding.dataset.spec.data_restore_location else { return Ok(None) };
        let masters = reader.get::<StatefulSet>(&binding.namespace, &format!("{}-master", binding.name)).await?;
        let volumes = masters.and_then(|set| set.spec?.template.spec?.volumes);
        if volumes.is_some_and(|volumes| volumes.iter().all(|volume| volume.name != VOLUME)) {
            return Ok(None);
        }
        let location = Location::parse(&field.path, &binding.name)
            .map_err(|problem| binding.invalid(format!("{FIELD}.path"), problem))?;
        let mut node = None;
        match &location.pvc {
            Some(pvc) => require_pvc(pvc, binding, reader).await?,
            None => {
                check_node(&field.node_name, spec)
                    .map_err(|problem| binding.invalid(format!("{FIELD}.nodeName"), problem))?;
                node = Some(field.node_name.clone());
            }
        }
        let archive = archive_name(&binding.namespace, &binding.name);
        // With the UID, the marker of an earlier runtime's restore never discards a journal that has grown since.
        let marker = format!("{}/.forebay-restoring-{runtime_uid}", journal::directory(spec));
        Ok(Some(Self { location, archive, node, marker }))
    }
}

async fn require_pvc(name: &str, binding: &Binding, reader: &dyn Reader) -> Result<()> {
    let pvc = reader.get::<PersistentVolumeClaim>(&binding.namespace, name).await?;
    let dataset = format!("Dataset {}/{}", binding.namespace, binding.name);
    let problem = format!("{FIELD}.path: PVC {name} does not exist; create it");
    pvc.map(drop).ok_or_else(|| Error::stalled_on("ClaimNotUsable", dataset, problem))
}

fn check_node(node: &str, spec: &AlluxioRuntimeSpec) -> Result<(), String> {
    let selector = Process::Master.settings(spec).node_selector;
    if ["", "NA"].contains(&node) {
        Err("a local:// backup is on one node; copy BackupLocationNodeName from the DataBackup's status.infos".into())
    } else if let Some(other) = selector.get(journal::NODE_LABEL).filter(|other| *other != node) {
        Err(format!("the runtime's spec.master.nodeSelector puts the masters on node {other}; make the two agree"))
    } else if master_count(spec) > 1 && Process::Master.is_on_host_network(spec) {
        Err("several masters on the host network cannot share the backup's node; restore from a pvc://".into())
    } else {
        Ok(())
    }
}
