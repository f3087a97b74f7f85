//! Sources and settings that reach an engine's pods as volumes: `local://`, `pvc://` and Hadoop's files.

use forebay_controller::{Error, Reader, Result, digest};
use k8s_openapi::api::core::v1::{
    ConfigMap, HostPathVolumeSource, PersistentVolumeClaim, PersistentVolumeClaimVolumeSource, Volume, VolumeMount,
};

use super::binding::Binding;
use super::mounts::Source;
use super::path::clean_path;

/// Local sources are mounted in here, each at its path in the Dataset.
pub const LOCAL_ROOT: &str = "/underFSStorage";

impl Binding {
    /// For each of [`Self::sources`], its volume and mount if it is `local://` or `pvc://`. A PVC must exist.
    ///
    /// Two sources on one PVC get equal volumes: a pod takes only one of them.
    #[crate::boxed]
    pub async fn local_volumes(&self, reader: &dyn Reader) -> Result<Vec<Option<(Volume, VolumeMount)>>> {
        let mut volumes = Vec::new();
        for (index, source) in self.sources.iter().enumerate() {
            let invalid = |problem: String| self.invalid(format!("spec.mounts[{index}].mountPoint"), problem);
            let mut volume = Volume::default();
            let mut sub_path = None;
            if let Some(path) = source.mount.mount_point.strip_prefix("local://") {
                let path = clean_path(path).map_err(invalid)?;
                volume.name = format!("local-{}", digest(&path));
                // It is the user's own folder, so it is never created.
                volume.host_path = Some(HostPathVolumeSource { path, type_: Some("Directory".into()) });
            } else if let Some(address) = source.mount.mount_point.strip_prefix("pvc://") {
                let (pvc, folder) = address.split_once('/').unwrap_or((address, ""));
                let folder = clean_path(&format!("/{folder}")).map_err(invalid)?;
                self.pvc(index, pvc, reader).await?;
                volume.name = format!("claim-{}", digest(pvc));
                // The CSI plugin sees only this flag, and refuses a writable volume of a read-only reference.
                // Servers of the last release keep their template until they restart anyway, to leave the host network.
                let read_only = (self.only_reads_pvc(pvc) && !self.keeps_host_network).then_some(true);
                volume.persistent_volume_claim =
                    Some(PersistentVolumeClaimVolumeSource { claim_name: pvc.into(), read_only });
                sub_path = Some(folder[1..].to_owned()).filter(|path| !path.is_empty());
            } else {
                volumes.push(None);
                continue;
            }
            let mount = VolumeMount {
                name: volume.name.clone(),
                mount_path: format!("{LOCAL_ROOT}{}", source.path.trim_end_matches('/')),
                read_only: (self.is_read_only() || source.mount.read_only).then_some(true),
                sub_path,
                ..VolumeMount::default()
            };
            volumes.push(Some((volume, mount)));
        }
        Ok(volumes)
    }

    fn only_reads_pvc(&self, name: &str) -> bool {
        let is_on_pvc = |source: &&Source| {
            let address = source.mount.mount_point.strip_prefix("pvc://");
            address.and_then(|address| address.split('/').next()) == Some(name)
        };
        self.is_read_only() || self.sources.iter().filter(is_on_pvc).all(|source| source.mount.read_only)
    }

    /// The PVC `name`, which mount number `index` names and which must exist.
    pub async fn pvc(&self, index: usize, name: &str, reader: &dyn Reader) -> Result<PersistentVolumeClaim> {
        let field = format!("spec.mounts[{index}].mountPoint");
        if name.is_empty() || name == self.name {
            return Err(self.invalid(field, "it must name a PVC other than the Dataset's own"));
        }
        let dataset = format!("Dataset {}/{}", self.namespace, self.name);
        let missing =
            || Error::stalled_on("ClaimNotUsable", dataset, format!("{field}: PVC {name} does not exist; create it"));
        reader.get(&self.namespace, name).await?.ok_or_else(missing)
    }

    /// Which of `core-site.xml` and `hdfs-site.xml` are in the ConfigMap that `runtime`'s `spec.hadoopConfig` names.
    #[crate::boxed]
    pub async fn hadoop_files(&self, runtime: &str, name: &str, reader: &dyn Reader) -> Result<Vec<&'static str>> {
        let config = reader.get::<ConfigMap>(&self.namespace, name).await?;
        let data = config.and_then(|config| config.data).unwrap_or_default();
        let files: Vec<&str> =
            ["core-site.xml", "hdfs-site.xml"].into_iter().filter(|file| data.contains_key(*file)).collect();
        if files.is_empty() {
            let problem = format!("there is no ConfigMap {name:?} with core-site.xml or hdfs-site.xml; create it");
            return Err(Error::stalled("ConfigMapNotFound", format!("{runtime}: spec.hadoopConfig: {problem}")));
        }
        Ok(files)
    }
}

#[cfg(test)]
mod tests {
    use forebay_controller::{MockReader, Result};
    use serde_json::json;

    use crate::fixtures::binding;

    async fn volume(address: &str) -> Result<serde_json::Value, String> {
        let mut reader = MockReader::new();
        reader.expect_json().returning(|_, _, name| Ok((name == "raw").then(|| json!({}))));
        let binding =
            binding(json!({"mounts": [{"name": "a", "mountPoint": address}]})).map_err(|error| error.to_string())?;
        binding.local_volumes(&reader).await.map(|volumes| json!(volumes[0])).map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn a_pvc_is_read_only_if_all_of_its_mounts_are() {
        let mut reader = MockReader::new();
        reader.expect_json().returning(|_, _, _| Ok(Some(json!({}))));
        for (mode, is_second_read_only, expected) in [
            ("ReadOnlyMany", false, [Some(true); 3]),
            ("ReadWriteMany", true, [Some(true), Some(true), None]),
            ("ReadWriteMany", false, [None; 3]),
        ] {
            let mounts = json!([
                {"name": "a", "mountPoint": "pvc://raw", "readOnly": true},
                {"name": "b", "mountPoint": "pvc://raw/b", "readOnly": is_second_read_only},
                {"name": "c", "mountPoint": "pvc://raw-out"},
            ]);
            let binding = binding(json!({"accessModes": [mode], "mounts": mounts})).unwrap();
            let volumes = binding.local_volumes(&reader).await.unwrap().into_iter().flatten();
            let flags: Vec<_> = volumes.map(|(volume, _)| volume.persistent_volume_claim.unwrap().read_only).collect();
            assert_eq!(flags, expected, "{mode} {is_second_read_only}");
        }
    }

    #[tokio::test]
    async fn local_sources_become_read_only_volumes_that_cannot_escape() {
        assert_eq!(volume("s3://bucket").await, Ok(json!(null)));
        assert_eq!(
            volume("local:///mnt/x/").await.unwrap()[0]["hostPath"],
            json!({"path": "/mnt/x", "type": "Directory"})
        );
        let mount = volume("pvc://raw/x/y").await.unwrap()[1].take();
        assert_eq!(
            [&mount["mountPath"], &mount["subPath"], &mount["readOnly"]],
            [&json!("/underFSStorage/a"), &json!("x/y"), &json!(true)]
        );
        for (address, problem) in [
            ("local://mnt", "not absolute"),
            ("pvc://raw/..", "has '..'"),
            ("pvc://lost", "does not exist"),
            ("pvc://pics", "own"),
        ] {
            assert!(volume(address).await.unwrap_err().contains(problem), "{address}");
        }
    }
}
