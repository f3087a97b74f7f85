//! Checks a component's `tieredStore`.

use forebay_api::spec::{Level, Medium};
use forebay_core::cache::Tier;
use forebay_core::{Error, Result};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::api::{StoreLevel, TieredStore};
use crate::names::Role;

/// One level, validated.
pub(crate) struct CheckedLevel {
    pub spec: StoreLevel,
    pub kind: StorageKind,
    pub tier: Tier,
    /// Those of the tier's folders, as the user wrote them.
    pub quotas: Vec<Quantity>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StorageKind {
    ProcessMemory,
    EmptyDir,
    HostPath,
}

pub(super) fn levels(runtime: &str, role: Role, store: Option<&TieredStore>) -> Result<Vec<CheckedLevel>> {
    let mut levels: Vec<CheckedLevel> = Vec::new();
    for (index, spec) in store.iter().flat_map(|store| &store.levels).enumerate() {
        let level = check(spec, &levels).map_err(|(field, problem)| {
            Error::invalid(runtime, format!("spec.{}.tieredStore.levels[{index}]{field}", role.as_str()), problem)
        })?;
        levels.push(level);
    }
    Ok(levels)
}

/// An error has the end of the field's path, and what is wrong.
fn check(spec: &StoreLevel, earlier: &[CheckedLevel]) -> Result<CheckedLevel, (&'static str, String)> {
    let mut level = Level::default();
    level.mediumtype = Medium::Hdd;
    level.high.clone_from(&spec.high);
    level.low.clone_from(&spec.low);
    let (kind, quota_field, quotas) = match (&spec.process_memory, &spec.empty_dir, &spec.host_path) {
        (Some(memory), None, None) => {
            if earlier.iter().any(|other| other.kind == StorageKind::ProcessMemory) {
                return Err((".processMemory", "an earlier level has /dev/shm; keep one".into()));
            }
            level.mediumtype = Medium::Mem;
            (StorageKind::ProcessMemory, ".processMemory.quota", vec![memory.quota.clone()])
        }
        (None, Some(dir), None) => {
            match dir.medium.as_str() {
                "" => {}
                "Memory" => level.mediumtype = Medium::Mem,
                other => {
                    return Err((".emptyDir.medium", format!("{other:?} is unknown; use Memory, or leave it out")));
                }
            }
            (StorageKind::EmptyDir, ".emptyDir.quota", vec![dir.quota.clone()])
        }
        (None, None, Some(host)) => {
            if host.paths.is_empty() || host.paths.iter().any(|path| path.is_empty() || path.contains(',')) {
                return Err((".hostPath.paths", "write absolute paths, with no comma in them".into()));
            }
            level.path = host.paths.join(",");
            (StorageKind::HostPath, ".hostPath.quotas", host.quotas.clone())
        }
        _ => return Err(("", "write exactly one of processMemory, emptyDir and hostPath".into())),
    };
    level.quota_list = quotas.iter().map(|quota| quota.0.as_str()).collect::<Vec<_>>().join(",");
    if level.quota_list.is_empty() {
        return Err((quota_field, "it is missing; write a size such as 50Gi".into()));
    }
    let tier = Tier::of(&level).map_err(|(field, problem)| match field {
        "path" => (".hostPath.paths", problem),
        "high" => (".high", problem),
        "low" => (".low", problem),
        _ => (quota_field, problem),
    })?;
    let is_used =
        |path: &&String| earlier.iter().flat_map(|other| &other.tier.dirs).any(|dir| dir.path.as_ref() == Some(*path));
    if let Some(path) = tier.dirs.iter().flat_map(|dir| &dir.path).find(is_used) {
        return Err((".hostPath.paths", format!("{path:?} is in an earlier level too; keep one")));
    }
    Ok(CheckedLevel { spec: spec.clone(), kind, tier, quotas })
}
