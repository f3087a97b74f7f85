//! One mount of a Dataset, validated without reading any Secret.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    location::{Location, Store},
    spellings::{self, BUCKET_URL},
    value::Kind,
};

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
pub(crate) struct Setting {
    /// How messages name it.
    pub field: String,
    pub kind: Kind,
    pub value: String,
}

impl Setting {
    pub(crate) fn is_secret_file(&self) -> bool {
        self.value.starts_with(SECRETS)
    }
}

#[derive(Clone)]
pub(crate) struct Source {
    pub mount: Mount,
    /// The mount's place in `spec.mounts`.
    pub index: usize,
    /// Where it appears, as path components; none for the Dataset's root.
    pub folder: Vec<String>,
    pub location: Location,
    pub writable: bool,
    /// By rclone's name.
    pub settings: BTreeMap<&'static str, Setting>,
    pub ignored: Vec<String>,
}

impl Source {
    pub(crate) fn new(index: usize, mount: Mount, dataset_writable: bool) -> Result<Self> {
        let location = Location::parse(&mount.mount_point)
            .map_err(|fix| Error::new(format!("spec.mounts[{index}].mountPoint {fix}")))?;
        let mut source = Self {
            index,
            folder: folder(index, &mount)?,
            writable: dataset_writable && !mount.read_only && location.store != Store::Http,
            location,
            settings: BTreeMap::new(),
            ignored: Vec::new(),
            mount: mount.clone(),
        };
        for (spelling, value) in mount.options {
            source.set(&spelling, value)?;
        }
        source.check_complete()?;
        Ok(source)
    }

    /// Safe to print: a URL with user info or a query was refused.
    pub(crate) fn describe(&self) -> String {
        format!("spec.mounts[{}] ({})", self.index, self.mount.mount_point)
    }

    fn set(&mut self, spelling: &str, value: String) -> Result<()> {
        let field = format!("option {spelling:?} of spec.mounts[{}]", self.index);
        if spellings::runs_a_program(spelling) {
            return Err(Error::new(format!("{field} could run a program; remove it")));
        }
        let Some((name, kind)) = self.meaning(spelling, &value) else {
            self.ignored.push(field);
            return Ok(());
        };
        let setting = Setting { field, kind, value };
        if setting.value.is_empty() && kind != Kind::Flag {
            self.ignored.push(setting.field);
            return Ok(());
        }
        if !setting.is_secret_file() {
            kind.parse(&setting.value).map_err(|fix| Error::new(format!("{} {fix}", setting.field)))?;
        }
        match self.settings.get(name) {
            Some(other) if other.value != setting.value => {
                Err(Error::new(format!("{} and {} both set {name}; keep one", other.field, setting.field)))
            }
            _ => {
                self.settings.insert(name, setting);
                Ok(())
            }
        }
    }

    fn meaning(&self, spelling: &str, value: &str) -> Option<(&'static str, Kind)> {
        let store = self.location.store;
        // Hadoop ends an Azure option with the account's host; another account's is not ours.
        let account = self.location.implied.iter().find(|(name, _)| *name == "account");
        let own_host = account.and_then(|(_, account)| {
            let (stem, host) = spelling.rsplit_once(&format!(".{account}."))?;
            (host.starts_with("blob.") || host.starts_with("dfs.")).then_some(stem)
        });
        // s3fs calls the server `url` and the region `endpoint`.
        let is_s3fs_region =
            spelling == "endpoint" && self.mount.options.contains_key("url") && !value.contains(['.', ':', '/']);
        if store == Store::S3 && is_s3fs_region {
            return spellings::find(store, "region");
        }
        spellings::find(store, own_host.unwrap_or(spelling))
            // A bare bucket name repeats the mount point, and is no server's address.
            .filter(|(name, _)| *name != BUCKET_URL || value.contains("://"))
    }

    fn check_complete(&self) -> Result<()> {
        let has = |name: &str| self.settings.contains_key(name) || self.location.implied.iter().any(|i| i.0 == name);
        let lack = match self.location.store {
            Store::S3 if has("access_key_id") && !has("secret_access_key") => {
                "has an access key but no secret key; add \"secret_access_key\" to encryptOptions"
            }
            Store::S3 if has("secret_access_key") && !has("access_key_id") => {
                "has a secret key but no access key; add \"access_key_id\" to encryptOptions"
            }
            Store::S3 if self.location.needs_endpoint && !has("endpoint") && !has(BUCKET_URL) => {
                "needs the server's address; add the option \"endpoint\""
            }
            Store::Azure if !has("account") && !has("sas_url") && !has("connection_string") => {
                "needs its storage account; add the option \"account\""
            }
            _ => return Ok(()),
        };
        Err(Error::new(format!("spec.mounts[{}] {lack}", self.index)))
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
