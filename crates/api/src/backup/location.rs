//! Where a backup is kept, and what its files are called. Both are Fluid's.

use k8s_openapi::api::core::v1::{HostPathVolumeSource, PersistentVolumeClaimVolumeSource, Volume, VolumeMount};

const FORM: &str = "write pvc://NAME/DIRECTORY, or local:///DIRECTORY for a directory of a node";

/// A DataBackup's `backupPath`, or a Dataset's `dataRestoreLocation.path`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The PVC. With none, the directory is a node's.
    pub pvc: Option<String>,
    /// An absolute path with no trailing slash. Empty for the PVC's root.
    pub directory: String,
}

impl Location {
    /// Parses the address of a backup of `dataset`. An error says what to write instead.
    pub fn parse(address: &str, dataset: &str) -> Result<Self, String> {
        let (pvc, path) = match address.split_once("://") {
            Some(("pvc", rest)) => {
                let (pvc, path) = rest.split_once('/').unwrap_or((rest, ""));
                (Some(pvc), path)
            }
            Some(("local", path)) if path.starts_with('/') => (None, path),
            _ => return Err(FORM.into()),
        };
        if path.contains(char::is_control) || path.split('/').any(|part| part == "..") {
            return Err("the directory has '..' or a control character; write its plain path".into());
        }
        let parts = path.split('/').filter(|part| !["", "."].contains(part));
        let directory: String = parts.flat_map(|part| ["/", part]).collect();
        let is_in_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        match pvc {
            None if directory.is_empty() => Err("it is the node's root; name a directory".into()),
            Some(pvc) if pvc == dataset => Err("it is the Dataset's own PVC; name another".into()),
            Some(pvc) if !pvc.starts_with(char::is_alphanumeric) || !pvc.chars().all(is_in_name) => {
                Err(format!("{pvc:?} is not the name of a PVC; {FORM}"))
            }
            _ => Ok(Self { pvc: pvc.map(String::from), directory }),
        }
    }

    /// The volume and its mount. A node's directory is created only for writing.
    pub fn volume(&self, name: &str, read_only: bool) -> (Volume, VolumeMount) {
        let mut volume = Volume { name: name.into(), ..Volume::default() };
        let type_ = Some(if read_only { "Directory" } else { "DirectoryOrCreate" }.into());
        let read_only = read_only.then_some(true);
        match self.pvc.clone() {
            Some(claim_name) => {
                volume.persistent_volume_claim = Some(PersistentVolumeClaimVolumeSource { claim_name, read_only });
            }
            None => volume.host_path = Some(HostPathVolumeSource { path: self.directory.clone(), type_ }),
        }
        let mount_path = self.mount_path().into();
        (volume, VolumeMount { name: name.into(), mount_path, read_only, ..VolumeMount::default() })
    }

    /// The directory, in a container with [`Self::volume`].
    pub fn in_container(&self) -> String {
        format!("{}{}", self.mount_path(), if self.pvc.is_some() { self.directory.as_str() } else { "" })
    }

    /// A PVC is mounted whole, since the kubelet would create a missing `subPath` as root.
    fn mount_path(&self) -> &'static str {
        if self.pvc.is_some() { "/pvc" } else { "/host" }
    }
}

/// The file with a Dataset's metadata.
pub fn archive_name(namespace: &str, dataset: &str) -> String {
    format!("metadata-backup-{dataset}-{namespace}.gz")
}

/// The file with the size of its sources.
pub fn summary_name(namespace: &str, dataset: &str) -> String {
    format!("{dataset}-{namespace}.yaml")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_address_gives_a_directory_or_the_fix() {
        for (address, expected) in [
            ("pvc://saved", Ok("/pvc")),
            ("pvc://saved/a b//./c/", Ok("/pvc/a b/c")),
            ("local:///srv/saved/", Ok("/host")),
            ("s3://saved", Err("write pvc://")),
            ("local://srv", Err("write pvc://")),
            ("local:///", Err("node's root")),
            ("pvc:///a", Err("not the name of a PVC")),
            ("pvc://pics/a", Err("own PVC")),
            ("pvc://saved/a/../..", Err("'..'")),
        ] {
            match (Location::parse(address, "pics"), expected) {
                (Ok(location), Ok(expected)) => assert_eq!(location.in_container(), expected),
                (Err(problem), Err(expected)) => assert!(problem.contains(expected), "{address}: {problem}"),
                (outcome, _) => panic!("{address}: {outcome:?}"),
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

        #[test]
        fn no_address_leaves_its_volume(address in r"(pvc://a/|local:///)[a./\n é]{0,12}") {
            if let Ok(location) = Location::parse(&address, "pics") {
                let mut parts = location.directory.split('/').skip(1);
                prop_assert!(parts.all(|part| !["", ".", ".."].contains(&part) && !part.contains('\n')));
            }
        }
    }
}
