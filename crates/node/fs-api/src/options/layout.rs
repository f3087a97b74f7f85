//! Where mounts may appear, and where a cache may be.

use std::path::Path;

use crate::config::{ConfigError, MountConfig};
use crate::report::is_valid_name;
use crate::settings::{CacheFolder, MIN_QUOTA_BYTES};

/// These leave most of Linux's 4,096 bytes for a path to the volume's own place and to the objects' keys.
const MAX_DEPTH: usize = 32;
const MAX_PATH_BYTES: usize = 1024;

pub(super) fn check_mounts(mounts: &[MountConfig]) -> Result<(), ConfigError> {
    if mounts.is_empty() {
        return Err(ConfigError::new("spec.mounts", "it is empty; add a mount"));
    }
    let invalid = |index: usize, problem| ConfigError::new(format!("spec.mounts[{index}].path"), problem);
    for (index, mount) in mounts.iter().enumerate() {
        check_path(&mount.path).map_err(|problem| invalid(index, problem))?;
    }
    match nested(mounts.iter().map(|mount| Path::new(&mount.path))) {
        Some((outer, inner)) => Err(invalid(
            inner,
            format!("it is at or inside that of spec.mounts[{outer}]; give each mount a folder of its own"),
        )),
        None => Ok(()),
    }
}

fn check_path(path: &str) -> Result<(), String> {
    let names = path.strip_prefix('/').ok_or("it is not absolute; start it with /")?.split('/');
    let (depth, bytes) = (names.clone().count(), path.len());
    if depth > MAX_DEPTH {
        Err(format!("it is {depth} folders deep, and the limit is {MAX_DEPTH}; shorten it"))
    } else if bytes > MAX_PATH_BYTES {
        Err(format!("it has {bytes} bytes, and the limit is {MAX_PATH_BYTES}; shorten it"))
    } else if path != "/" && !names.into_iter().all(is_valid_name) {
        Err("give each of its folders a name of 1 to 255 bytes, other than . and ..".into())
    } else {
        Ok(())
    }
}

pub(super) fn check_cache(cache: &[CacheFolder]) -> Result<(), ConfigError> {
    let invalid = |field: &str, problem| Err(ConfigError::new(format!("spec.tieredstore.levels[0]{field}"), problem));
    if cache.is_empty() {
        invalid("", "the cache has no folder; add a level with a path and a quota")
    } else if cache.iter().any(|folder| folder.quota < MIN_QUOTA_BYTES) {
        invalid(".quota", "it leaves a folder of the cache less than 8Mi; raise it")
    } else if nested(cache.iter().map(|folder| folder.path.as_path())).is_some() {
        invalid(".path", "one of the cache's folders is at or inside another; name each once")
    } else {
        Ok(())
    }
}

/// The positions of a path and of one that is at or inside it.
fn nested<'a>(paths: impl Iterator<Item = &'a Path>) -> Option<(usize, usize)> {
    let mut sorted: Vec<(&Path, usize)> = paths.zip(0..).collect();
    sorted.sort();
    sorted.array_windows().find(|[outer, inner]| inner.0.starts_with(outer.0)).map(|[outer, inner]| (outer.1, inner.1))
}
