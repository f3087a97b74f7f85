//! Turns a [`Config`] into [`Settings`]: the runtime's options, the cache's folders and the mounts' paths.

mod layout;
mod names;
mod pinned;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use names::LogLevel;
use names::{Choice, choice};
pub use pinned::{MountSettings, Pinned};

use crate::config::{Config, ConfigError};
use crate::settings::Settings;

/// Validates all but the sources, with no I/O.
pub fn settings(config: &Config) -> Result<Settings, ConfigError> {
    layout::check_mounts(&config.mounts)?;
    layout::check_cache(&config.cache)?;
    let (mut settings, mut umask) = (Settings::new(config.cache.clone()), 0);
    settings.is_writable = config.is_writable && !is_read_only(config);
    if settings.is_writable {
        (settings.file_mode, settings.folder_mode) = (0o666, 0o777);
    }
    for choice in choices(config)? {
        match choice {
            Choice::Memory(bytes) => settings.memory_bytes = bytes,
            Choice::MetadataTtl(ttl) => settings.metadata_ttl = ttl,
            Choice::Timeout(timeout) => settings.timeout = timeout,
            Choice::BandwidthLimit(limit) => settings.bytes_per_second = limit,
            Choice::MinFreeSpace(minimum) => settings.min_free_space = minimum,
            Choice::Passthrough(mode) => settings.passthrough = mode,
            Choice::Uid(uid) => settings.uid = uid,
            Choice::Gid(gid) => settings.gid = gid,
            Choice::FileMode(mode) => settings.file_mode = mode,
            Choice::FolderMode(mode) => settings.folder_mode = mode,
            Choice::Umask(bits) => umask = bits,
            Choice::DefaultPermissions(is_on) => settings.enforces_permissions = is_on,
            Choice::LogLevel(_) | Choice::ReadOnly | Choice::TrustsAnyCertificate(_) | Choice::AlwaysSo => {}
        }
    }
    settings.file_mode &= !umask;
    settings.folder_mode &= !umask;
    (settings.uid, settings.gid) = config.owner.unwrap_or((settings.uid, settings.gid));
    Ok(settings)
}

/// The runtime's options that have no effect, each like `spec.fuse.options.transfers`.
pub fn ignored(config: &Config) -> Vec<String> {
    let unknown = config.options.iter().filter(|(name, value)| choice(name, value) == Ok(None));
    unknown.map(|(name, _)| field(name)).collect()
}

/// Whether the option `ro` is on, which makes a Dataset read-only whatever its access modes.
pub fn is_read_only(config: &Config) -> bool {
    choices(config).is_ok_and(|choices| choices.contains(&Choice::ReadOnly))
}

/// Whether the option `no-check-certificate` is on.
pub fn trusts_any_certificate(config: &Config) -> bool {
    choices(config).is_ok_and(|choices| choices.contains(&Choice::TrustsAnyCertificate(true)))
}

/// The option `log-level`, if it is set.
pub fn log_level(config: &Config) -> Option<LogLevel> {
    let level = |choice| if let Choice::LogLevel(level) = choice { Some(level) } else { None };
    choices(config).ok()?.into_iter().find_map(level)
}

/// What a file system reads only at its start, by name. It must be restarted when one of the values changes.
pub fn fixed(settings: &Settings) -> BTreeMap<&'static str, String> {
    let folders: Vec<String> = settings.cache.iter().map(|folder| folder.path.display().to_string()).collect();
    BTreeMap::from([
        ("the cache's folders", folders.join("\n")),
        ("memory", settings.memory_bytes.to_string()),
        ("passthrough", format!("{:?}", settings.passthrough)),
        ("the access modes", settings.is_writable.to_string()),
        ("uid", settings.uid.to_string()),
        ("gid", settings.gid.to_string()),
        ("file-mode", settings.file_mode.to_string()),
        ("dir-mode", settings.folder_mode.to_string()),
        ("default-permissions", settings.enforces_permissions.to_string()),
    ])
}

/// The `running` settings, with those of `desired` that need no restart. A folder that is in both takes its new quota.
pub fn live(running: &Settings, desired: &Settings) -> Settings {
    let mut cache = running.cache.clone();
    for folder in &mut cache {
        folder.quota = desired.cache.iter().find(|other| other.path == folder.path).unwrap_or(folder).quota;
    }
    let &Settings { min_free_space, metadata_ttl, timeout, bytes_per_second, .. } = desired;
    Settings { cache, min_free_space, metadata_ttl, timeout, bytes_per_second, ..*running }
}

fn field(name: &str) -> String {
    format!("spec.fuse.options.{}", name.escape_debug())
}

fn choices(config: &Config) -> Result<Vec<Choice>, ConfigError> {
    let mut chosen: Vec<(&str, Choice)> = Vec::new();
    for (name, value) in &config.options {
        let Some(new) = choice(name, value).map_err(|fix| ConfigError::new(field(name), fix))? else { continue };
        let contradicts = |old: &Choice| std::mem::discriminant(old) == std::mem::discriminant(&new) && *old != new;
        if let Some((other, _)) = chosen.iter().find(|(_, old)| contradicts(old)) {
            return Err(ConfigError::new(field(name), format!("{other:?} sets the same thing; keep one of them")));
        }
        chosen.push((name, new));
    }
    Ok(chosen.into_iter().map(|(_, choice)| choice).collect())
}
