//! One mount of a Dataset, validated without reading any Secret.

use std::collections::BTreeMap;

use forebay_fs_api::source::{self, Backend, Given, Location};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Fluid's contract: an option from `encryptOptions` has a file under this folder as its value.
const SECRETS: &str = "/etc/fluid/secrets/";

/// A mount as `config.json` states it.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Mount {
    pub mount_point: String,
    pub name: String,
    pub path: String,
    pub read_only: bool,
    pub options: BTreeMap<String, String>,
}

#[derive(Clone)]
pub(crate) struct Source {
    pub mount: Mount,
    /// Its address and options.
    pub origin: source::Source,
    /// Where it appears, as path components; none for the Dataset's root.
    pub folder: Vec<String>,
    pub writable: bool,
}

impl Source {
    pub(crate) fn new(index: usize, mount: Mount, dataset_writable: bool) -> Result<Self> {
        let location = Location::parse(&mount.mount_point)
            .map_err(|fix| Error::new(format!("spec.mounts[{index}].mountPoint {fix}")))?;
        let folder = folder(index, &mount)?;
        let writable = dataset_writable && !mount.read_only && location.store != Backend::Http;
        let options: Vec<Given> = (mount.options.iter())
            .map(|(spelling, value)| Given { spelling, value, is_secret_file: value.starts_with(SECRETS) })
            .collect();
        let origin = source::Source::new(index, location, &options)?;
        Ok(Self { mount, origin, folder, writable })
    }

    /// Safe to print: a URL with user info or a query was refused.
    pub(crate) fn describe(&self) -> String {
        format!("spec.mounts[{}] ({})", self.origin.index, self.mount.mount_point)
    }
}

fn folder(index: usize, mount: &Mount) -> Result<Vec<String>> {
    let (field, path) = match mount.path.as_str() {
        "" => ("name", mount.name.as_str()),
        path => ("path", path),
    };
    let parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
    let parts: Vec<String> = parts.map(str::to_owned).collect();
    // rclone cannot put = in a combined folder's name, and uses the others as escapes.
    let reserved = |c: char| c.is_control() || matches!(c, '=' | '／' | '．' | '‛' | '␀'..='␡');
    let fix = if path.is_empty() {
        "is empty; name the mount, or set its path"
    } else if parts.iter().any(|part| part == ".." || part.len() > 255) {
        "must not hold .. or a folder name of more than 255 bytes"
    } else if path.contains(reserved) {
        "holds =, a control character or one of rclone's escapes (／．‛); set a path without it"
    } else {
        return Ok(parts);
    };
    Err(Error::new(format!("spec.mounts[{index}].{field} {fix}")))
}
