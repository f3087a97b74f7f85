//! Validates a runtime's `tieredstore`.

use std::collections::BTreeMap;
use std::fmt::Debug;

use forebay_api::quantity;
use forebay_api::spec::{Level, Medium, TieredStore, VolumeType};
use forebay_controller::{Error, Result};
use k8s_openapi::api::core::v1::{EmptyDirVolumeSource, ResourceRequirements, Volume};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::limits;
use super::path::clean_path;
use crate::objects::pod_spec::host_path;

/// A smaller quota is a typo, such as `512m` for `512Mi`.
const SMALLEST_QUOTA: u64 = 1 << 20;

/// One level of a tiered store.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tier {
    /// What it is made of.
    pub medium: Medium,
    /// Its folders; at least one.
    pub dirs: Vec<TierDir>,
    /// The share of the quota at which eviction starts, in thousandths.
    pub high: Option<u16>,
    /// The share of the quota at which eviction stops, in thousandths.
    pub low: Option<u16>,
    /// Set if the folders are emptyDirs and not host paths.
    pub empty_dir: Option<EmptyDirVolumeSource>,
}

/// One folder of a level.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TierDir {
    /// Its absolute path, if the user gave one.
    pub path: Option<String>,
    /// Its quota in bytes, if the user gave one.
    pub quota: Option<u64>,
}

impl Tier {
    /// The cache of a worker whose runtime has no tiered store.
    pub fn in_memory(quota: u64) -> Self {
        let dirs = vec![TierDir { path: Some("/dev/shm".into()), quota: Some(quota) }];
        Self { medium: Medium::Mem, dirs, high: None, low: None, empty_dir: None }
    }

    /// Checks a level of a runtime whose API has another form. An error has the level's field, and what is wrong.
    pub fn of(level: &Level) -> Result<Self, (&'static str, String)> {
        tier(level)
    }

    /// For engines that have no default for either. `index` is this level's place in the spec.
    pub fn require_paths_and_quotas(&self, runtime: &str, index: usize) -> Result<()> {
        let missing = |field: &str, example: &str| {
            Err(Error::invalid(
                runtime,
                format!("spec.tieredstore.levels[{index}].{field}"),
                format!("it is missing; write one such as {example}"),
            ))
        };
        match self.dirs.first() {
            Some(TierDir { path: None, .. }) => missing("path", "/var/lib/forebay/cache"),
            Some(TierDir { quota: None, .. }) => missing("quota", "50Gi"),
            _ => Ok(()),
        }
    }

    /// The sum of the quotas.
    pub fn bytes(&self) -> u64 {
        self.dirs.iter().filter_map(|dir| dir.quota).fold(0, u64::saturating_add)
    }

    /// The part of [`Self::bytes`] that is in memory.
    pub fn memory_bytes(&self) -> u64 {
        if self.medium == Medium::Mem { self.bytes() } else { 0 }
    }

    /// A volume of this level's type. `path` is the folder on the node, for a host path.
    pub fn volume(&self, name: &str, path: &str) -> Volume {
        match self.empty_dir.clone() {
            Some(source) => Volume { name: name.into(), empty_dir: Some(source), ..Volume::default() },
            None => host_path(name, path),
        }
    }
}

/// The resources of `spec.PART`, with a memory request of at least `bytes`: a cache in memory is charged to its pod.
pub fn reserve_memory(
    runtime: &str,
    part: &str,
    resources: Option<ResourceRequirements>,
    bytes: u64,
) -> Result<Option<ResourceRequirements>> {
    if bytes == 0 {
        return Ok(resources);
    }
    let mut resources = resources.unwrap_or_default();
    let memory = |all: &Option<BTreeMap<String, Quantity>>| quantity::bytes(&all.as_ref()?.get("memory")?.0).ok();
    if memory(&resources.limits).is_some_and(|limit| limit < bytes) {
        let problem = format!(
            "it is below the {} of cache in memory; raise it, or lower the quota",
            quantity::display_exact(bytes)
        );
        return Err(Error::invalid(runtime, format!("spec.{part}.resources.limits.memory"), problem));
    }
    // With no request, Kubernetes uses the limit as the request.
    if memory(&resources.requests).or(memory(&resources.limits)).is_none_or(|request| request < bytes) {
        let size = quantity::display_exact(bytes).trim_end_matches('B').into();
        resources.requests.get_or_insert_default().insert("memory".into(), Quantity(size));
    }
    Ok(Some(resources))
}

/// The levels of `store`, in order. `runtime` names its object in errors, like `ThinRuntime lab/pics`.
pub fn tiers(runtime: &str, store: Option<&TieredStore>) -> Result<Vec<Tier>> {
    store.map_or(Ok(()), limits::check_store).map_err(|(field, problem)| Error::invalid(runtime, field, problem))?;
    let levels = store.into_iter().flat_map(|store| &store.levels).enumerate();
    let checked = |(index, level): (usize, &Level)| {
        tier(level).map_err(|(field, problem)| {
            Error::invalid(runtime, format!("spec.tieredstore.levels[{index}].{field}"), problem)
        })
    };
    levels.map(checked).collect()
}

/// The field, and what is wrong with it.
type Problem = (&'static str, String);

fn tier(level: &Level) -> Result<Tier, Problem> {
    let paths = paths(&level.path).map_err(|problem| ("path", problem))?;
    let quotas: Vec<Option<u64>> = if level.quota_list.is_empty() {
        let total = level.quota.as_ref().map(|size| quota("quota", &size.0)).transpose()?;
        vec![total.map(|total| total / paths.len() as u64); paths.len()]
    } else {
        level.quota_list.split(',').map(|size| quota("quotaList", size.trim()).map(Some)).collect::<Result<_, _>>()?
    };
    if quotas.len() != paths.len() {
        return Err((
            "quotaList",
            format!("it has {} sizes for {} paths; give one for each path", quotas.len(), paths.len()),
        ));
    }
    let high = watermark("high", &level.high)?;
    let low = watermark("low", &level.low)?;
    if low.zip(high).is_some_and(|(low, high)| low > high) {
        return Err(("low", format!("{} is above high, {}; lower it", level.low, level.high)));
    }
    let mut empty_dir = level.volume_source.as_ref().and_then(|source| source.empty_dir.clone()).unwrap_or_default();
    if level.mediumtype == Medium::Mem {
        empty_dir.medium.get_or_insert("Memory".into());
    }
    Ok(Tier {
        medium: level.mediumtype,
        dirs: paths.into_iter().zip(quotas).map(|(path, quota)| TierDir { path, quota }).collect(),
        high,
        low,
        empty_dir: (level.volume_type == VolumeType::EmptyDir).then_some(empty_dir),
    })
}

fn paths(list: &str) -> Result<Vec<Option<String>>, String> {
    if list.is_empty() {
        return Ok(vec![None]);
    }
    let mut paths = Vec::new();
    for path in list.split(',') {
        let path = clean_path(path.trim())?;
        if path == "/" {
            return Err("the cache cannot be the node's root folder; name a folder in it".into());
        }
        if paths.contains(&Some(path.clone())) {
            return Err(format!("{path:?} is repeated; keep one"));
        }
        paths.push(Some(path));
    }
    Ok(paths)
}

fn quota(field: &'static str, text: &str) -> Result<u64, Problem> {
    match quantity::bytes(text) {
        Ok(bytes) if bytes >= SMALLEST_QUOTA => Ok(bytes),
        Ok(_) => Err((field, format!("{text:?} is less than 1Mi; write a size such as 512Mi or 50Gi"))),
        Err(error) => Err((field, format!("{text:?}: {error}"))),
    }
}

fn watermark(field: &'static str, text: &str) -> Result<Option<u16>, Problem> {
    if text.is_empty() {
        return Ok(None);
    }
    let share = quantity::millis(text).ok().and_then(|millis| u16::try_from(millis).ok());
    let share = share.filter(|share| (1..=1000).contains(share));
    share.map(Some).ok_or_else(|| {
        (field, format!("{text:?} is no share of the quota; write one above 0 and up to 1, such as 0.95"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn one(mut level: Value) -> Result<Tier> {
        level["mediumtype"] = "SSD".into();
        let store = from_value(json!({"levels": [level]})).unwrap();
        tiers("ThinRuntime lab/pics", Some(&store)).map(|mut tiers| tiers.remove(0))
    }

    fn quotas(level: Value) -> Vec<Option<u64>> {
        one(level).unwrap().dirs.iter().map(|dir| dir.quota).collect()
    }

    #[test]
    fn a_quota_is_split_and_a_list_wins() {
        assert_eq!(quotas(json!({"path": "/a, /b", "quota": "3Gi"})), [Some(3 << 29); 2]);
        assert_eq!(
            quotas(json!({"path": "/a,/b", "quota": "3Gi", "quotaList": "1Mi,2Mi"})),
            [Some(1 << 20), Some(2 << 20)]
        );
        assert_eq!(quotas(json!({"quota": 5_000_000})), [Some(5_000_000)]);
        assert_eq!(one(json!({"high": "0.95"})).unwrap().high, Some(950));
    }

    #[test]
    fn memory_is_reserved_exactly_and_must_fit_the_limit() {
        let reserved = |resources: Value| {
            reserve_memory("R", "worker", from_value(resources).unwrap(), 512 << 20).map(|resources| json!(resources))
        };
        assert_eq!(reserved(Value::Null), Ok(json!({"requests": {"memory": "512Mi"}})));
        assert_eq!(reserved(json!({"requests": {"memory": "1G"}})), Ok(json!({"requests": {"memory": "1G"}})));
        assert!(reserved(json!({"limits": {"memory": "512M"}})).unwrap_err().to_string().contains("below the 512MiB"));
    }

    #[test]
    fn bad_levels_name_their_field() {
        for (level, expected) in [
            (json!({"path": "cache"}), "path: \"cache\" is not absolute"),
            (json!({"path": "/a/../etc"}), "path: \"/a/../etc\" has '..'"),
            (json!({"path": "/"}), "path: the cache cannot be the node's root"),
            (json!({"path": "/a,/a/"}), "path: \"/a\" is repeated"),
            (json!({"quota": "512m"}), "quota: \"512m\" is less than 1Mi"),
            (json!({"quota": "-1Gi"}), "quota: \"-1Gi\": it is not a size"),
            (json!({"quotaList": "10GB"}), "quotaList: \"10GB\": it is not a size"),
            (json!({"path": "/a,/b", "quotaList": "1Gi"}), "quotaList: it has 1 sizes for 2 paths"),
            (json!({"high": "95"}), "high: \"95\" is no share"),
            (json!({"high": "0.5", "low": "0.7"}), "low: 0.7 is above high, 0.5"),
        ] {
            let error = one(level).unwrap_err().to_string();
            assert!(
                error.starts_with(&format!("ThinRuntime lab/pics: spec.tieredstore.levels[0].{expected}")),
                "{error}"
            );
        }
    }
}
