//! Matches the options that a user wrote with those that a store has.

use std::collections::BTreeMap;

use super::{
    Backend, Location, Source,
    spellings::{self, BUCKET_URL},
    value::Kind,
};
use crate::config::ConfigError;

/// An option as it was written.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    /// Its name, in any engine's spelling.
    pub spelling: &'a str,
    /// Its value, or the file that holds it.
    pub value: &'a str,
    /// Whether `value` is the file of a Secret.
    pub is_secret_file: bool,
}

/// An option that the store has.
#[derive(Clone)]
pub struct Setting {
    /// How messages name it.
    pub field: String,
    /// Its type.
    pub kind: Kind,
    /// Its value, or the file that holds it.
    pub value: String,
    /// Whether `value` is the file of a Secret.
    pub is_secret_file: bool,
}

impl Source {
    /// Makes the checks that hold for every engine.
    pub fn new(index: usize, location: Location, options: &[Given]) -> Result<Self, ConfigError> {
        let mut source = Self { index, location, settings: BTreeMap::new(), ignored: Vec::new() };
        let has_url = options.iter().any(|option| option.spelling == "url");
        for option in options {
            source.set(option, has_url)?;
        }
        source.check_complete()?;
        Ok(source)
    }

    pub(super) fn field(&self, spelling: &str) -> String {
        format!("option {spelling:?} of spec.mounts[{}]", self.index)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.settings.contains_key(name) || self.location.implied.iter().any(|(implied, _)| *implied == name)
    }

    fn set(&mut self, option: &Given, has_url: bool) -> Result<(), ConfigError> {
        let field = self.field(option.spelling);
        if spellings::runs_a_program(option.spelling) {
            return Err(ConfigError::new(field, "could run a program; remove it"));
        }
        let meaning = self.meaning(option, has_url).filter(|(_, kind)| !option.value.is_empty() || *kind == Kind::Flag);
        let Some((name, kind)) = meaning else {
            self.ignored.push(field);
            return Ok(());
        };
        if !option.is_secret_file {
            kind.parse(option.value).map_err(|fix| ConfigError::new(&field, fix))?;
        }
        if let Some(other) = self.settings.get(name).filter(|other| other.value != option.value) {
            return Err(ConfigError::new(format!("{} and {field}", other.field), format!("both set {name}; keep one")));
        }
        let setting = Setting { field, kind, value: option.value.to_owned(), is_secret_file: option.is_secret_file };
        self.settings.insert(name, setting);
        Ok(())
    }

    fn meaning(&self, &Given { spelling, value, .. }: &Given, has_url: bool) -> Option<(&'static str, Kind)> {
        let store = self.location.store;
        // Hadoop ends an Azure option with the account's host; another account's is not ours.
        let account = self.location.implied.iter().find(|(name, _)| *name == "account");
        let own_host = account.and_then(|(_, account)| {
            let (stem, host) = spelling.rsplit_once(&format!(".{account}."))?;
            (host.starts_with("blob.") || host.starts_with("dfs.")).then_some(stem)
        });
        // s3fs calls the server `url` and the region `endpoint`.
        let is_s3fs_region = spelling == "endpoint" && has_url && !value.contains(['.', ':', '/']);
        if store == Backend::S3 && is_s3fs_region {
            return spellings::find(store, "region");
        }
        spellings::find(store, own_host.unwrap_or(spelling))
            // A bare bucket name repeats the mount point, and is no server's address.
            .filter(|(name, _)| *name != BUCKET_URL || value.contains("://"))
    }

    fn check_complete(&self) -> Result<(), ConfigError> {
        let has = |name| self.has(name);
        let lack = match self.location.store {
            Backend::S3 if has("access_key_id") && !has("secret_access_key") => {
                "has an access key but no secret key; add \"secret_access_key\" to encryptOptions"
            }
            Backend::S3 if has("secret_access_key") && !has("access_key_id") => {
                "has a secret key but no access key; add \"access_key_id\" to encryptOptions"
            }
            Backend::S3 if self.location.needs_endpoint && !has("endpoint") && !has(BUCKET_URL) => {
                "needs the server's address; add the option \"endpoint\""
            }
            Backend::Azure if !has("account") && !has("sas_url") && !has("connection_string") => {
                "needs its storage account; add the option \"account\""
            }
            _ => return Ok(()),
        };
        Err(ConfigError::new(format!("spec.mounts[{}]", self.index), lack))
    }
}
