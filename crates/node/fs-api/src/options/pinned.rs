//! The settings that need a restart, as a FUSE pod's own spec holds them.
//!
//! All pods of a Dataset share one `config.json`. An engine that restarts in an outdated pod, or in one that replaces a
//! failed successor, must not take these from there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::settings::{CacheFolder, MIN_QUOTA_BYTES, Passthrough, Settings};

/// The values behind [`super::fixed`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pinned {
    /// Those that a pod must share with the one whose mount it takes over.
    pub mount: MountSettings,
    memory_bytes: u64,
    uid: u32,
    gid: u32,
    file_mode: u32,
    folder_mode: u32,
    enforces_permissions: bool,
}

/// The settings that change only with a new mount.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MountSettings {
    cache: Vec<PathBuf>,
    passthrough: Passthrough,
    is_writable: bool,
    has_default_permissions: bool,
}

impl Pinned {
    /// The environment variable that holds it, as JSON.
    pub const VARIABLE: &str = "FOREBAY_FIXED_SETTINGS";

    /// Those of `settings`.
    pub fn of(settings: &Settings) -> Self {
        let &Settings { memory_bytes, uid, gid, file_mode, folder_mode, .. } = settings;
        let &Settings { passthrough, is_writable, enforces_permissions, .. } = settings;
        let cache = settings.cache.iter().map(|folder| folder.path.clone()).collect();
        let has_default_permissions = settings.has_default_permissions();
        let mount = MountSettings { cache, passthrough, is_writable, has_default_permissions };
        Self { mount, memory_bytes, uid, gid, file_mode, folder_mode, enforces_permissions }
    }

    /// `desired`, with these in place of its own.
    pub fn over(self, desired: &Settings) -> Settings {
        let Self { mount, memory_bytes, uid, gid, file_mode, folder_mode, enforces_permissions } = self;
        let MountSettings { cache, passthrough, is_writable, .. } = mount;
        // A folder that `desired` no longer has gets no more room than any other.
        let quota = desired.cache.iter().map(|folder| folder.quota).min().unwrap_or(MIN_QUOTA_BYTES);
        let cache = cache.into_iter().map(|path| CacheFolder { path, quota }).collect();
        let fixed = Settings {
            memory_bytes,
            passthrough,
            is_writable,
            uid,
            gid,
            file_mode,
            folder_mode,
            enforces_permissions,
            ..Settings::new(cache)
        };
        super::live(&fixed, desired)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::options::fixed;

    fn folder(path: &str, quota: u64) -> CacheFolder {
        CacheFolder { path: path.into(), quota }
    }

    #[test]
    fn a_pod_keeps_its_fixed_settings_and_takes_the_live_ones() {
        let own = Settings::new(vec![folder("/0", 1), folder("/1", 2)]);
        let edited = Settings {
            memory_bytes: 1,
            passthrough: Passthrough::Off,
            is_writable: true,
            uid: 1,
            gid: 2,
            file_mode: 0o600,
            folder_mode: 0o700,
            enforces_permissions: true,
            timeout: Duration::from_secs(3),
            ..Settings::new(vec![folder("/0", 9)])
        };
        assert!(fixed(&own).values().zip(fixed(&edited).values()).all(|(own, edited)| own != edited));
        let running = Pinned::of(&own).over(&edited);
        assert_eq!(fixed(&running), fixed(&own));
        assert_eq!((running.timeout, running.cache), (edited.timeout, vec![folder("/0", 9), folder("/1", 9)]));
    }
}
