//! Where each engine keeps a runtime's cache on a node: a folder of its own in `BASE/<namespace>/<name>`.
//!
//! It is read from the pods' volumes, so that it holds for the pods of an earlier release too.

use std::path::{Path, PathBuf};

use forebay_api::{
    inline::InlineVolume,
    names::{annotation, label},
};
use k8s_openapi::api::core::v1::PodSpec;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

/// The bases of the runtimes that name none.
pub const DEFAULT_BASES: [&str; 2] = ["/var/lib/forebay/cache", "/var/jfsCache"];

const RCLONE_ACCESS: &str = "forebay.io/rclone-access";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Native,
    Rclone,
    JuiceFsFuse,
    JuiceFsWorker,
    Alluxio,
    JindoWorker,
    JindoMaster,
    ClassWorker,
    ClassClient,
    VineyardWorker,
}

impl Kind {
    pub const ALL: [Self; 10] = [
        Self::Native,
        Self::Rclone,
        Self::JuiceFsFuse,
        Self::JuiceFsWorker,
        Self::Alluxio,
        Self::JindoWorker,
        Self::JindoMaster,
        Self::ClassWorker,
        Self::ClassClient,
        Self::VineyardWorker,
    ];

    /// The engine's folder, beneath the runtime's.
    pub fn folder(self) -> &'static Path {
        Path::new(match self {
            Self::Native => "forebay-native",
            Self::Rclone => "forebay-rclone",
            Self::JuiceFsFuse => "juicefs-fuse",
            Self::JuiceFsWorker => "juicefs-worker",
            Self::Alluxio => "alluxioworker",
            Self::JindoWorker => "jindocache",
            Self::JindoMaster => "jindocache/server",
            Self::ClassWorker => "cache-worker",
            Self::ClassClient => "cache-client",
            Self::VineyardWorker => "vineyard-worker",
        })
    }

    /// Whether only the engine knows which of the files are copies.
    pub fn hides_writes(self) -> bool {
        matches!(self, Self::Alluxio | Self::JindoWorker | Self::JindoMaster | Self::ClassWorker | Self::ClassClient)
    }

    fn of_volume(name: &str, pod: &ObjectMeta) -> Option<Self> {
        let label = |key| Some(pod.labels.as_ref()?.get(key)?.as_str());
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        Some(match (label("role")?, stem) {
            ("thin-fuse", "forebay-cache-") if label(label::ENGINE).is_some() => Self::Native,
            ("thin-fuse", "cache-dir") if rclone_access(pod).is_some() => Self::Rclone,
            ("juicefs-fuse", "cache-dir-") => Self::JuiceFsFuse,
            ("juicefs-worker", "cache-dir-") => Self::JuiceFsWorker,
            ("alluxio-worker", "mem-" | "ssd-" | "hdd-") => Self::Alluxio,
            ("jindofs-worker", "datavolume-") => Self::JindoWorker,
            ("jindofs-master", "datavolume-") => Self::JindoMaster,
            ("cache-worker", "tiered-store-") => Self::ClassWorker,
            ("cache-client", "tiered-store-") => Self::ClassClient,
            ("vineyard-worker", "vineyard-spill") => Self::VineyardWorker,
            _ => return None,
        })
    }

    /// How many names the volume's path has after the base.
    fn volume_depth(self) -> usize {
        match self {
            Self::JindoWorker => 0,
            Self::Native | Self::Rclone | Self::Alluxio => 2,
            Self::JuiceFsFuse | Self::JuiceFsWorker | Self::JindoMaster => 3,
            Self::ClassWorker | Self::ClassClient | Self::VineyardWorker => 3,
        }
    }
}

/// One engine's folder on this node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cache {
    /// The user's folder, from the tiered store.
    pub base: PathBuf,
    pub namespace: String,
    pub runtime: String,
    pub kind: Kind,
}

impl Cache {
    /// The caches that a pod or a pod template fills, or asks for.
    pub fn of_pod(namespace: &str, metadata: &ObjectMeta, spec: Option<&PodSpec>) -> Vec<Self> {
        let runtime = metadata.labels.as_ref().and_then(|labels| labels.get("release"));
        let inline = spec.into_iter().flat_map(InlineVolume::of_pod).filter(|volume| Some(&volume.dataset) == runtime);
        let inline = inline.filter_map(|volume| {
            let base = volume.cache_root()?.into();
            Some(Self { base, namespace: namespace.into(), runtime: volume.dataset, kind: Kind::Native })
        });
        inline.chain(Self::of_host_paths(namespace, metadata, spec)).collect()
    }

    /// Those that it gets from the kubelet. Any pod may ask for an inline volume, so only publishing one records it.
    pub fn of_host_paths(namespace: &str, metadata: &ObjectMeta, spec: Option<&PodSpec>) -> Vec<Self> {
        let Some(runtime) = metadata.labels.as_ref().and_then(|labels| labels.get("release")) else {
            return Vec::new();
        };
        let volumes = spec.into_iter().flat_map(|spec| spec.volumes.iter().flatten());
        let caches = volumes.filter_map(|volume| {
            let kind = Kind::of_volume(&volume.name, metadata)?;
            let path = Path::new(&volume.host_path.as_ref()?.path);
            let base = path.ancestors().nth(kind.volume_depth())?.into();
            let cache = Self { base, namespace: namespace.into(), runtime: runtime.clone(), kind };
            cache.path().starts_with(path).then_some(cache)
        });
        caches.collect()
    }

    pub fn runtime_folder(&self) -> PathBuf {
        self.base.join(&self.namespace).join(&self.runtime)
    }

    pub fn path(&self) -> PathBuf {
        self.runtime_folder().join(self.kind.folder())
    }
}

/// Whether it is an rclone pod, of an earlier release, that takes writes.
pub fn is_writable_rclone(pod: &ObjectMeta) -> bool {
    rclone_access(pod) == Some("read-write")
}

/// Whether the pod is read-only despite its Dataset's access modes. The pods of an earlier release never are.
pub fn has_writes_disabled(pod: &ObjectMeta) -> bool {
    pod.annotations.as_ref().is_some_and(|annotations| annotations.contains_key(annotation::WRITES_DISABLED))
}

fn rclone_access(pod: &ObjectMeta) -> Option<&str> {
    pod.annotations.as_ref()?.get(RCLONE_ACCESS).map(String::as_str)
}
