//! Fluid's `config.json`, validated: everything that can be known without I/O.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    error::{Error, Result},
    remote,
    source::{Mount, Source},
    tuning::{self, Tuning},
};

/// Read-only folders stay bound only while their parents' listings are renewed in time.
const SHORTEST_GUARDED_LISTING: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    mounts: Option<Vec<Mount>>,
    runtime_options: Option<BTreeMap<String, String>>,
    access_modes: Option<Vec<String>>,
}

pub(crate) struct Plan {
    pub sources: Vec<Source>,
    pub tuning: Tuning,
}

impl Plan {
    pub(crate) fn parse(config_json: &str) -> Result<Self> {
        // serde's own message may quote a value.
        let config: Config = serde_json::from_str(config_json).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            Error::new(format!("config.json is malformed at line {line}, column {column}"))
        })?;
        let tuning = Tuning::new(&config.runtime_options.unwrap_or_default())?;
        let mut modes = config.access_modes.iter().flatten();
        let writable = !tuning.read_only && modes.any(|mode| mode.starts_with("ReadWrite"));
        let sources = (config.mounts.into_iter().flatten().enumerate())
            .map(|(index, mount)| Source::new(index, mount, writable))
            .collect::<Result<_>>()?;
        let plan = Self { sources, tuning };
        plan.check_layout()?;
        Ok(plan)
    }

    pub(crate) fn writable(&self) -> bool {
        self.sources.iter().any(|source| source.writable)
    }

    /// The folders that must refuse writes although the file system takes them.
    pub(crate) fn guarded_folders(&self) -> Vec<Vec<String>> {
        let writable = self.writable();
        let guarded = self.sources.iter().filter(|source| writable && !source.writable);
        guarded.map(|source| source.folder.clone()).collect()
    }

    pub(crate) fn ignored(&self) -> Vec<String> {
        let of_mounts = self.sources.iter().flat_map(|source| source.origin.ignored_options());
        of_mounts.chain(self.tuning.ignored.iter().cloned()).collect()
    }

    /// A hash of all that a running rclone cannot change, and the Secrets' files among it.
    pub(crate) fn fixed(&self) -> (String, Vec<String>) {
        let (mut mounts, mut secrets) = (BTreeMap::new(), Vec::new());
        for source in &self.sources {
            let live = remote::live(source.origin.location.store);
            let fixed = source.origin.settings.iter().filter(|(name, _)| live.iter().all(|it| it.0 != **name));
            secrets.extend(fixed.clone().filter(|(_, it)| it.is_secret_file).map(|(_, it)| it.value.clone()));
            let values: BTreeMap<_, _> = fixed.map(|(name, it)| (name, &it.value)).collect();
            mounts.insert(source.folder.join("/"), json!([source.mount.mount_point, source.writable, values]));
        }
        let all = json!([mounts, self.tuning.arguments(), self.tuning.vfs_options(), self.tuning.fuse_options()]);
        (format!("{:x}", Sha256::digest(all.to_string())), secrets)
    }

    fn check_layout(&self) -> Result<()> {
        if self.sources.is_empty() {
            return Err(Error::new("spec.mounts is empty; add a mount"));
        }
        let mut by_folder: Vec<&Source> = self.sources.iter().collect();
        by_folder.sort_by_key(|source| &source.folder);
        for [outer, inner] in by_folder.array_windows() {
            if inner.folder.starts_with(&outer.folder) {
                return Err(Error::new(format!(
                    "spec.mounts[{}].path is at or inside that of spec.mounts[{}]; give each \
                     mount a folder of its own",
                    inner.origin.index, outer.origin.index
                )));
            }
        }
        if self.tuning.lists_more_often_than(SHORTEST_GUARDED_LISTING) && !self.guarded_folders().is_empty() {
            return Err(Error::new(format!(
                "{} must be at least 2s when only some mounts are read-only",
                tuning::field("dir-cache-time")
            )));
        }
        Ok(())
    }
}
