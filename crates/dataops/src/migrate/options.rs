//! A migration's `spec.options`. Where `juicefs sync` has such a flag, the option has its name.

use std::collections::BTreeMap;

use forebay_api::load::BANDWIDTH_LIMIT;
use forebay_fs_api::config::ConfigError;
use forebay_fs_api::copy::{self, Overwrite};
use forebay_fs_api::source::value::duration;
use forebay_fs_api::units;

/// Flags of `juicefs sync` without which other files would be copied or deleted than were meant.
#[rustfmt::skip]
const UNSAFE_TO_IGNORE: [&str; 14] = [
    "delete-src", "deleteSrc", "delete-src-after", "start", "end", "limit", "max-size", "min-size", "max-age",
    "min-age", "start-time", "end-time", "files-from", "match-full-path",
];
const OVERWRITES: [(&str, Overwrite); 4] = [
    ("check-all", Overwrite::IfContentDiffers),
    ("force-update", Overwrite::Always),
    ("ignore-existing", Overwrite::Never),
    ("update", Overwrite::IfNewer),
];
const BYTES_PER_MEGABIT: u64 = 125_000;

#[derive(Debug, Default)]
pub(super) struct Options {
    pub copy: copy::Options,
    pub timeout_seconds: Option<i64>,
    pub user: Option<i64>,
    pub group: Option<i64>,
    pub fs_group: Option<i64>,
    /// Those of the external store, and those with no effect.
    pub rest: BTreeMap<String, String>,
}

impl Options {
    pub fn parse(given: &BTreeMap<String, String>) -> Result<Self, ConfigError> {
        let mut options = Self::default();
        for (name, value) in given {
            options.set(name, value).map_err(|problem| ConfigError::new(format!("spec.options.{name}"), problem))?;
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let flag = || match value {
            "" | "true" => Ok(true),
            "false" => Ok(false),
            _ => Err("write \"true\" or \"false\""),
        };
        let id =
            || value.parse::<i32>().ok().filter(|id| *id >= 0).map(|id| Some(id.into())).ok_or("write a numeric ID");
        let globs = || value.lines().map(str::trim).filter(|glob| !glob.is_empty()).map(String::from).collect();
        let copy = &mut self.copy;
        match name {
            "delete-dst" | "deleteDst" => copy.deletes |= flag()?,
            "dry" | "dry-run" => copy.is_dry_run |= flag()?,
            "existing" | "ignore-non-existing" => copy.only_existing |= flag()?,
            "include" => copy.include = globs(),
            "exclude" => copy.exclude = globs(),
            // Each copy is verified.
            "check-new" => flag().map(drop)?,
            "threads" => {
                let threads = value.parse().ok().filter(|threads| (1..=256).contains(threads));
                copy.threads = Some(threads.ok_or("write a number from 1 to 256")?);
            }
            BANDWIDTH_LIMIT => copy.bytes_per_second = units::rate(value)?,
            "bwlimit" if copy.bytes_per_second.is_some() => return Err("it repeats bandwidthLimit; keep one"),
            "bwlimit" => {
                let megabits = value.parse::<u32>().map_err(|_| "write the megabits a second, such as 800")?;
                copy.bytes_per_second = (megabits > 0).then(|| u64::from(megabits) * BYTES_PER_MEGABIT);
            }
            "timeout" => {
                let seconds = value.parse::<u32>().ok().map(f64::from).or_else(|| Some(duration(value)?.as_secs_f64()));
                let seconds = seconds.ok_or("write a time such as 30m or 2h, or 0 for no limit")?.ceil() as i64;
                self.timeout_seconds = (seconds > 0).then_some(seconds);
            }
            "runAsUser" => self.user = id()?,
            "runAsGroup" => self.group = id()?,
            "fsGroup" => self.fs_group = id()?,
            "no-https" => self.rest.extend(flag()?.then(|| ("use_tls".into(), "false".into()))),
            _ if UNSAFE_TO_IGNORE.contains(&name) => return Err("it is not supported; remove it"),
            _ => match OVERWRITES.into_iter().find(|(known, _)| *known == name) {
                Some(_) if !flag()? => {}
                Some((_, overwrite)) if copy.overwrite == Overwrite::default() => copy.overwrite = overwrite,
                Some(_) => {
                    return Err("check-all, force-update, ignore-existing and update exclude each other; keep one");
                }
                None => drop(self.rest.insert(name.into(), value.into())),
            },
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(given: &[(&str, &str)]) -> Result<Options, ConfigError> {
        Options::parse(&given.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect())
    }

    #[test]
    fn the_flags_of_juicefs_sync_keep_their_meaning() {
        let given = [
            ("delete-dst", ""),
            ("dry", "false"),
            ("bwlimit", "8"),
            ("exclude", "*.tmp\n/a\n"),
            ("update", ""),
            ("perms", ""),
        ];
        let options = parse(&given).unwrap();
        let expected = copy::Options {
            deletes: true,
            bytes_per_second: Some(1_000_000),
            exclude: vec!["*.tmp".into(), "/a".into()],
            overwrite: Overwrite::IfNewer,
            ..copy::Options::default()
        };
        assert_eq!((options.copy, Vec::from_iter(options.rest.into_keys())), (expected, vec!["perms".into()]));
        for (timeout, seconds) in [("90", Some(90)), ("1h30m", Some(5400)), ("500ms", Some(1)), ("0", None)] {
            assert_eq!(parse(&[("timeout", timeout)]).unwrap().timeout_seconds, seconds);
        }
    }

    #[test]
    fn an_option_that_cannot_be_honoured_is_refused() {
        let cases = [("delete-src", ""), ("delete-dst", "no"), ("threads", "0"), ("runAsUser", "-1"), ("update", "")];
        for option in cases {
            let error = parse(&[("force-update", ""), option]).unwrap_err();
            assert_eq!(error.field, format!("spec.options.{}", option.0));
        }
    }
}
