//! Saves written files from what a kill did to rclone's notes, before rclone loads the cache.

use std::path::Path;

use serde_json::{Value as Json, json};

use crate::{daemon::Daemon, error::Result, unsent::Files};

/// Leaves room for the suffix in a file name's 255 bytes.
const LONGEST_STEM: usize = 220;

/// `files` is the cache of the source that rclone knows as `store`.
///
/// Nothing on disk says whether a file with no note was written or only read, so the store
/// decides. If it has another object of that name, both are kept.
pub(crate) async fn rescue(daemon: &Daemon, files: &Files, store: &str) -> Result<()> {
    for orphan in files.repair()? {
        let path = orphan.data.strip_prefix(&files.data).unwrap_or(&orphan.data);
        let name = path.file_name().unwrap_or_default();
        let theirs = stat(daemon, store, path).await?;
        if theirs.is_null() && path.to_str().is_some() {
            orphan.requeue_as(name)?;
            continue;
        }
        let ours = stat(daemon, &files.data.to_string_lossy(), path).await?;
        let md5 = |item: &Json| item["Hashes"]["md5"].as_str().map(str::to_owned);
        if md5(&ours).is_some() && md5(&ours) == md5(&theirs) {
            continue;
        }
        let (stem, now) = (name.to_string_lossy(), std::time::UNIX_EPOCH.elapsed().unwrap_or_default());
        let copy = format!("{}.forebay-recovered-{}", &stem[..stem.floor_char_boundary(LONGEST_STEM)], now.as_secs());
        tracing::warn!(file = %path.display(), "it differs from the object, and may be newer; uploading it as {copy}");
        orphan.requeue_as(copy.as_ref())?;
    }
    Ok(())
}

/// Null if there is no such file.
async fn stat(daemon: &Daemon, fs: &str, path: &Path) -> Result<Json> {
    let options = json!({"filesOnly": true, "hashTypes": ["md5"]});
    let input = json!({"fs": fs, "remote": path.to_string_lossy(), "opt": options});
    Ok(daemon.call("operations/stat", input).await?["item"].take())
}
