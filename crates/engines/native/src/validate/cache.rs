//! The cache on each node: a folder for each path of the tiered store's first level.

use forebay_api::inline::{self, InlineVolume, Purpose};
use forebay_api::spec::Medium;
use forebay_core::cache::{Binding, Tier, mounted};
use forebay_fs_api::settings::CacheFolder;
use k8s_openapi::api::core::v1::{Volume, VolumeMount};

/// The folders are numbered in here. A pod that still has an earlier path thus takes the new quota too.
const DIR_IN_POD: &str = "/var/cache/forebay";
pub(crate) const VOLUME_PREFIX: &str = inline::CACHE_VOLUME_PREFIX;

const DEFAULT_PATH: &str = "/var/lib/forebay/cache";
const DEFAULT_BYTES: u64 = 10 << 30;
const DEFAULT_BYTES_IN_MEMORY: u64 = 1 << 30;

pub(crate) struct Cache {
    pub tier: Option<Tier>,
    /// As the pod sees them.
    pub folders: Vec<CacheFolder>,
    pub volumes: Vec<(Volume, VolumeMount)>,
    is_in_memory: bool,
}

impl Cache {
    pub fn new(tier: Option<&Tier>, binding: &Binding) -> Self {
        let dirs: Vec<(Option<&str>, Option<u64>)> = match tier {
            Some(tier) => tier.dirs.iter().map(|dir| (dir.path.as_deref(), dir.quota)).collect(),
            None => vec![(None, None)],
        };
        let is_in_memory = tier.is_some_and(|tier| match &tier.empty_dir {
            Some(source) => source.medium.as_deref() == Some("Memory"),
            None => tier.medium == Medium::Mem && dirs.iter().all(|(path, _)| path.is_some()),
        });
        let default_quota = if is_in_memory { DEFAULT_BYTES_IN_MEMORY } else { DEFAULT_BYTES } / dirs.len() as u64;
        let high = u128::from(tier.and_then(|tier| tier.high).unwrap_or(1000));

        let mut cache = Self { tier: tier.cloned(), folders: Vec::new(), volumes: Vec::new(), is_in_memory };
        for (index, (root, quota)) in dirs.into_iter().enumerate() {
            let name = format!("{VOLUME_PREFIX}{index}");
            let in_pod = format!("{DIR_IN_POD}/{index}");
            let volume = match tier.and_then(|tier| tier.empty_dir.clone()) {
                Some(source) => Volume { name, empty_dir: Some(source), ..Volume::default() },
                None => {
                    let purpose = Purpose::Cache { root: root.unwrap_or(DEFAULT_PATH).into(), disks: Vec::new() };
                    InlineVolume { dataset: binding.name.clone(), purpose }.volume(&name)
                }
            };
            cache.volumes.push(mounted(volume, &in_pod, false));
            let quota = quota.unwrap_or(default_quota);
            let quota = u64::try_from(u128::from(quota) * high / 1000).unwrap_or(quota);
            cache.folders.push(CacheFolder { path: in_pod.into(), quota });
        }
        cache
    }

    pub fn bytes(&self) -> u64 {
        self.folders.iter().map(|folder| folder.quota).fold(0, u64::saturating_add)
    }

    /// What the cache adds to its pod's memory.
    pub fn memory_bytes(&self) -> u64 {
        if self.is_in_memory { self.bytes() } else { 0 }
    }
}
