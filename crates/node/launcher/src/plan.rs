//! The launcher's input from the operator, as JSON. It holds no secrets, only the paths of their files.
//!
//! A pod keeps the plan that it was made with, since it has only that plan's Secrets and folders.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::files::read;

/// The variable with the pod's own plan, which has no quota.
pub const VARIABLE: &str = "FOREBAY_JUICEFS_PLAN";
/// Set if the container is a sidecar in a user's pod.
pub const SIDECAR_VARIABLE: &str = "FOREBAY_JUICEFS_SIDECAR";
/// The files of a ConfigMap with the present [`Volume`].
pub const DIR: &str = "/etc/forebay-juicefs";
pub const FILE: &str = "volume.json";

/// What one pod mounts, and how.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    #[serde_with(skip_apply)]
    pub volume: Volume,
    pub mount_point: String,
    pub read_only: bool,
    /// Whether the launcher too must not write: it then neither formats the volume nor changes a quota.
    pub leaves_volume: bool,
    /// The flags of `juicefs mount`.
    pub flags: Vec<String>,
    /// More flags, each passed only if the client's help lists it. An older one would refuse to start.
    pub flags_if_known: Vec<String>,
    /// Whether it has no cache, so that a read tries the bucket.
    pub tries_bucket: bool,
    /// Where the user's own volumes are mounted.
    pub lasting_paths: Vec<String>,
}

/// The part that comes from the Dataset.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    /// Absolute; `/` for all of the volume.
    pub subdir: String,
    /// The limit on `subdir`. A running launcher follows it.
    pub quota_gib: Option<u64>,
    /// The limits that it had before, newest first. With no quota, a launcher lifts one of these.
    pub earlier_quotas_gib: Vec<u64>,
    /// By the names in [`key`].
    pub settings: BTreeMap<String, Setting>,
    /// Variables for the client.
    pub env: BTreeMap<String, Setting>,
    /// More flags of `juicefs format` or `juicefs auth`.
    pub setup_flags: Vec<String>,
}

/// The value of a mount's option, or where to read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Setting {
    Text(String),
    /// In a Secret's file.
    File(String),
}

/// The options of a mount that hold the volume's location and credentials.
pub mod key {
    pub const META_URL: &str = "metaurl";
    pub const STORAGE: &str = "storage";
    pub const BUCKET: &str = "bucket";
    pub const ACCESS_KEY: &str = "access-key";
    pub const SECRET_KEY: &str = "secret-key";
    pub const SESSION_TOKEN: &str = "session-token";
    pub const TOKEN: &str = "token";
    pub const BUCKET_2: &str = "bucket2";
    pub const ACCESS_KEY_2: &str = "access-key2";
    pub const SECRET_KEY_2: &str = "secret-key2";

    pub const PLACES: [&str; 4] = [META_URL, STORAGE, BUCKET, BUCKET_2];
    /// In the order in which `juicefs auth` asks for those that it takes.
    pub const CREDENTIALS: [&str; 6] = [TOKEN, ACCESS_KEY, SECRET_KEY, ACCESS_KEY_2, SECRET_KEY_2, SESSION_TOKEN];
    /// The bucket's credentials, with the variables from which `juicefs format` would store them.
    pub const STORE_KEYS: [(&str, &str); 3] =
        [(ACCESS_KEY, "ACCESS_KEY"), (SECRET_KEY, "SECRET_KEY"), (SESSION_TOKEN, "SESSION_TOKEN")];
}

impl Plan {
    /// All flags for a client that prints this `help`.
    pub fn flags_for<'a>(&'a self, help: &'a str) -> impl Iterator<Item = &'a String> {
        let is_known = |flag: &&String| help.split_whitespace().any(|word| flag.split('=').next() == Some(word));
        self.flags_if_known.iter().filter(is_known).chain(&self.flags)
    }
}

impl Setting {
    /// A Secret that was made from a file often ends in a newline.
    pub(crate) fn value(&self) -> Result<String> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::File(file) => Ok(read(Path::new(file))?.trim_start_matches('\u{feff}').trim().into()),
        }
    }
}

impl Volume {
    pub(crate) fn get(&self, name: &str) -> Result<Option<String>> {
        self.settings.get(name).map(Setting::value).transpose()
    }

    /// The enterprise edition keeps the metadata itself.
    pub fn is_enterprise(&self) -> bool {
        !self.settings.contains_key(key::META_URL)
    }

    pub fn program(&self) -> &'static str {
        if self.is_enterprise() { "/usr/bin/juicefs" } else { "/usr/local/bin/juicefs" }
    }

    /// Whether the two are one folder of one volume.
    pub fn is_same_folder(&self, other: &Self) -> bool {
        let database = |volume: &Self| volume.settings.get(key::META_URL).cloned();
        (&self.name, &self.subdir, database(self)) == (&other.name, &other.subdir, database(other))
    }

    /// Whether a running client takes a new value of this file, or has no use for one.
    pub fn follows(&self, file: &str) -> bool {
        let is_at = |name: &str| self.settings.get(name) == Some(&Setting::File(file.into()));
        !self.is_enterprise() && key::STORE_KEYS.iter().any(|(name, _)| is_at(name))
    }
}

pub(crate) fn read_plan() -> Result<Plan> {
    let text = std::env::var(VARIABLE).map_err(|error| format!("{VARIABLE}: {error}"))?;
    serde_json::from_str(&text).map_err(|error| format!("{VARIABLE}: {error}"))
}

/// The volume in the ConfigMap, which may be newer than this pod's plan.
pub(crate) fn read_current_volume() -> Result<Volume> {
    let path = Path::new(DIR).join(FILE);
    serde_json::from_str(&read(&path)?).map_err(|error| format!("{}: {error}", path.display()))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
