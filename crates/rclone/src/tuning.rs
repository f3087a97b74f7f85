//! The runtime's `spec.fuse.options`: settings of the one cache and process that all mounts share.

use std::{collections::BTreeMap, time::Duration};

use forebay_fs_api::source::{
    normalize, runs_a_program,
    value::{
        self,
        Kind::{self, Count, Flag, Mode, Size, Text, Time},
    },
};
use serde_json::{Map, Value as Json};

use crate::error::{Error, Result};

/// Where rclone takes a setting: a field of its API, or its command line.
#[derive(Clone, Copy)]
enum Place {
    Vfs(&'static str),
    Fuse(&'static str),
    Process,
}
use Place::{Fuse, Process, Vfs};

/// rclone's name, the type, the place, and our default where rclone's does not suit.
#[rustfmt::skip]
const OPTIONS: &[(&str, Kind, Place, Option<&str>)] = &[
    ("dir_cache_time", Time, Vfs("DirCacheTime"), Some("1m")),
    // Only the quota evicts: an epoch may come back to a file days later.
    ("vfs_cache_max_age", Time, Vfs("CacheMaxAge"), Some("3650d")),
    // The quota is enforced only this often.
    ("vfs_cache_poll_interval", Time, Vfs("CachePollInterval"), Some("5s")),
    ("vfs_cache_min_free_space", Size, Vfs("CacheMinFreeSpace"), None),
    ("vfs_read_ahead", Size, Vfs("ReadAhead"), None),
    ("vfs_read_chunk_size", Size, Vfs("ChunkSize"), Some("32M")),
    ("vfs_read_chunk_size_limit", Size, Vfs("ChunkSizeLimit"), None),
    ("vfs_read_chunk_streams", Count, Vfs("ChunkStreams"), None),
    ("vfs_write_back", Time, Vfs("WriteBack"), None),
    ("vfs_refresh", Flag, Vfs("Refresh"), None),
    ("dir_perms", Mode, Vfs("DirPerms"), None),
    ("file_perms", Mode, Vfs("FilePerms"), None),
    ("umask", Mode, Vfs("Umask"), Some("0")),
    ("uid", Count, Vfs("UID"), None),
    ("gid", Count, Vfs("GID"), None),
    ("attr_timeout", Time, Fuse("AttrTimeout"), None),
    ("max_read_ahead", Size, Fuse("MaxReadAhead"), None),
    ("direct_io", Flag, Fuse("DirectIO"), None),
    ("default_permissions", Flag, Fuse("DefaultPermissions"), None),
    // Otherwise `ls -l` costs a request for each file.
    ("use_server_modtime", Flag, Process, Some("true")),
    // It is fetched past each range that is read, and held for each open file.
    ("buffer_size", Size, Process, Some("1M")),
    ("max_buffer_memory", Size, Process, None),
    ("bwlimit", Size, Process, None),
    ("tpslimit", Count, Process, None),
    ("transfers", Count, Process, Some("8")),
    ("checkers", Count, Process, None),
    // rclone nests three loops of these, and a store that is down shows only after them all.
    ("low_level_retries", Count, Process, Some("4")),
    ("timeout", Time, Process, None),
    ("contimeout", Time, Process, Some("15s")),
    ("no_check_certificate", Flag, Process, None),
    ("user_agent", Text, Process, None),
    ("log_level", Text, Process, None),
];

#[derive(Clone, Default)]
pub(crate) struct Tuning {
    /// What the user set, valid, by rclone's name.
    chosen: BTreeMap<&'static str, String>,
    pub read_only: bool,
    pub ignored: Vec<String>,
}

pub(crate) fn field(spelling: &str) -> String {
    format!("option {spelling:?} of the runtime's spec.fuse.options")
}

pub(crate) fn default_flags() -> Vec<String> {
    OPTIONS
        .iter()
        .filter_map(|(name, _, _, default)| Some(format!("--{}={}", name.replace('_', "-"), (*default)?)))
        .collect()
}

impl Tuning {
    pub(crate) fn new(options: &BTreeMap<String, String>) -> Result<Self> {
        let mut tuning = Self::default();
        for (spelling, value) in options {
            tuning.set(spelling, value).map_err(|fix| Error::new(format!("{} {fix}", field(spelling))))?;
        }
        Ok(tuning)
    }

    fn set(&mut self, spelling: &str, value: &str) -> Result<(), &'static str> {
        let name = normalize(spelling);
        if let Some((name, kind, ..)) = OPTIONS.iter().find(|row| row.0 == name) {
            // libfuse's spelling of this option counts seconds.
            let value = match (*name, value.parse::<u32>()) {
                ("attr_timeout", Ok(seconds)) => format!("{seconds}s"),
                _ => value.to_owned(),
            };
            check_range(name, &kind.parse(&value)?)?;
            return match self.chosen.insert(name, value.clone()) {
                Some(other) if other != value => Err("is also set in another spelling; keep one"),
                _ => Ok(()),
            };
        }
        match name.as_str() {
            _ if runs_a_program(spelling) => {
                return Err("could run a program; remove it");
            }
            "vfs_cache_max_size" | "cache_dir" => {
                return Err("is set by the runtime's spec.tieredstore; remove it");
            }
            "ro" | "read_only" => self.read_only |= Flag.parse(value)? == true,
            // These ask for what is always so.
            "allow_other" if Flag.parse(value)? == true => {}
            "vfs_cache_mode" if value == "full" => {}
            _ => self.ignored.push(field(spelling)),
        }
        Ok(())
    }

    fn effective(&self) -> impl Iterator<Item = (&'static str, Kind, Place, &str)> {
        OPTIONS.iter().filter_map(|&(name, kind, place, default)| {
            let value = self.chosen.get(name).map(String::as_str).or(default)?;
            Some((name, kind, place, value))
        })
    }

    fn fields(&self, pick: impl Fn(Place) -> Option<&'static str>) -> Map<String, Json> {
        self.effective()
            .filter_map(|(_, kind, place, value)| Some((pick(place)?.into(), kind.parse(value).ok()?)))
            .collect()
    }

    pub(crate) fn vfs_options(&self) -> Map<String, Json> {
        self.fields(|place| if let Vfs(field) = place { Some(field) } else { None })
    }

    pub(crate) fn fuse_options(&self) -> Map<String, Json> {
        self.fields(|place| if let Fuse(field) = place { Some(field) } else { None })
    }

    pub(crate) fn arguments(&self) -> Vec<String> {
        self.effective()
            .filter(|(_, _, place, _)| matches!(place, Process))
            .filter_map(|(name, kind, _, value)| {
                Some(format!("--{}={}", name.replace('_', "-"), kind.canonical(value).ok()?))
            })
            .collect()
    }

    pub(crate) fn lists_more_often_than(&self, period: Duration) -> bool {
        let chosen = self.chosen.get("dir_cache_time");
        chosen.and_then(|text| value::duration(text)).is_some_and(|time| time < period)
    }
}

fn check_range(name: &str, value: &Json) -> Result<(), &'static str> {
    let text = value.as_str().unwrap_or_default();
    match name {
        // At zero rclone stops retrying uploads, or stops enforcing the quota.
        "vfs_write_back" | "vfs_cache_poll_interval" if value::duration(text) < Some(Duration::from_millis(100)) => {
            Err("must be at least 100ms")
        }
        "transfers" | "checkers" | "low_level_retries" if value == 0 => Err("must be at least 1"),
        // Uploads that fail are found in the log, so errors cannot be silenced.
        "log_level" if !matches!(text, "DEBUG" | "INFO" | "NOTICE" | "ERROR") => {
            Err("must be DEBUG, INFO, NOTICE or ERROR")
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tuning(options: &[(&str, &str)]) -> Result<Tuning> {
        Tuning::new(&options.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect())
    }

    #[test]
    fn every_default_is_a_valid_choice() {
        for (name, _, _, default) in OPTIONS {
            assert!(default.is_none_or(|value| tuning(&[(name, value)]).is_ok()), "{name}");
        }
    }

    #[test]
    fn each_option_reaches_its_place_as_one_value() {
        let tuning = tuning(&[
            ("--dir-cache-time", "5s"),
            ("attr_timeout", "7200"),
            ("user-agent", "a b&c'd$e"),
            ("kernel_cache", ""),
        ])
        .unwrap();
        assert_eq!(tuning.vfs_options()["DirCacheTime"], "5s");
        assert_eq!(tuning.fuse_options()["AttrTimeout"], "7200s");
        assert!(tuning.arguments().contains(&"--user-agent=a b&c'd$e".to_owned()));
        assert_eq!(tuning.ignored, [field("kernel_cache")]);
    }

    #[test]
    fn options_that_would_break_a_promise_are_refused() {
        for option in [
            ("password-command", "id"),
            ("vfs-cache-max-size", "1T"),
            ("vfs-write-back", "0"),
            ("vfs-cache-poll-interval", "0s"),
            ("transfers", "0"),
            ("log-level", "EMERGENCY"),
        ] {
            let error = tuning(&[option]).err().unwrap().to_string();
            assert!(error.starts_with(&field(option.0)), "{error}");
        }
    }
}
