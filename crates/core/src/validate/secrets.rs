//! Secrets reach pods as files. The operator keeps only the names of their keys, and hashes of the values.

use std::collections::BTreeSet;

use forebay_api::dataset::SecretKeyRef;
use forebay_api::names::reason::SECRET_NOT_FOUND;
use forebay_controller::{Error, Reader, Result, digest};
use k8s_openapi::api::core::v1::{Secret, SecretVolumeSource, Volume, VolumeMount};
use kube::api::ApiResource;
use serde_json::Value;

use super::binding::Binding;
use super::mounts;
use super::mounts::SECRETS_DIR;
use crate::admin::EngineMount;
use crate::admin::fingerprint::Fingerprint;

/// The name of [`Binding::live_volume`]. In a former engine's [`crate::cache::Sweep`], core replaces a volume of this
/// name with that of the current FUSE pods.
pub const LIVE_VOLUME: &str = "forebay-files";
/// The end of the name of the Secret that holds the operator's copy of the values, for the live volume.
pub(crate) const COPY_SUFFIX: &str = forebay_api::names::SECRET_COPY_SUFFIX;

impl Binding {
    /// A volume and its mount for each Secret that the Dataset names. Volume names start with `prefix`.
    pub fn secret_volumes(&self, prefix: &str) -> Result<Vec<(Volume, VolumeMount)>> {
        let names: BTreeSet<String> = self.secret_keys()?.into_iter().map(|(_, key)| key.name).collect();
        Ok(names.iter().map(|name| secret_volume(prefix, name)).collect())
    }

    /// A hash that changes with the values in those of the Secrets' files that `is_read` picks. It is safe to show.
    ///
    /// It is empty if there are none, and until `resolve` has returned. Give it to [`crate::cache::Component::restart_on`].
    pub fn secrets_revision(&self, is_read: impl Fn(&str) -> bool) -> String {
        Fingerprint::revision(
            self.fingerprints.iter().filter(|(file, _)| is_read(file)).map(|(_, fingerprint)| fingerprint),
        )
    }

    pub(crate) fn secret_copy_name(&self) -> String {
        format!("{}-{COPY_SUFFIX}", self.name)
    }

    pub(crate) fn add_fingerprints(&self, mounts: &mut [EngineMount]) {
        for mount in mounts {
            let known =
                mount.options.values().filter_map(|file| Some((file.clone(), self.fingerprints.get(file)?.clone())));
            mount.secrets = known.collect();
        }
    }

    #[crate::boxed]
    pub(crate) async fn require_secrets(&mut self, reader: &dyn Reader) -> Result<()> {
        for (field, key_ref) in self.secret_keys()? {
            let user = format!("Dataset {}/{}: {field}", self.namespace, self.name);
            let name = &key_ref.name;
            let key = &key_ref.key;
            let secret = read(reader, &self.namespace, name, &user).await?;
            let keys = keys(&secret);
            if !keys.contains(key) {
                let problem = format!("Secret {name} has no key {key:?}; add it, or use one of {keys:?}");
                return Err(Error::stalled_on(SECRET_NOT_FOUND, user, problem));
            }
            let [sha256, uid] =
                [&secret["sha256"][key], &secret["metadata"]["uid"]].map(|value| value.as_str().unwrap_or_default());
            self.fingerprints.insert(format!("{SECRETS_DIR}/{name}/{key}"), Fingerprint::new(sha256, uid));
        }
        Ok(())
    }

    pub(crate) fn secret_keys(&self) -> Result<Vec<(String, SecretKeyRef)>> {
        let mut keys = mounts::shared_secrets(&self.dataset)?;
        keys.extend(self.sources.iter().flat_map(|source| source.secrets.clone()));
        Ok(keys)
    }
}

/// The keys of a Secret that must exist. `user` is the object and field that name it.
#[crate::boxed]
pub async fn require_secret(reader: &dyn Reader, namespace: &str, name: &str, user: &str) -> Result<Vec<String>> {
    read(reader, namespace, name, user).await.map(|secret| keys(&secret))
}

async fn read(reader: &dyn Reader, namespace: &str, name: &str, user: &str) -> Result<Value> {
    let resource = ApiResource::erase::<Secret>(&());
    let secret = if is_valid_name(name) { reader.json(&resource, namespace, name).await? } else { None };
    secret.ok_or_else(|| {
        Error::stalled_on(
            SECRET_NOT_FOUND,
            user,
            format!("Secret {name:?} does not exist in namespace {namespace}; create it"),
        )
    })
}

fn keys(secret: &Value) -> Vec<String> {
    secret["data"].as_object().into_iter().flat_map(|data| data.keys().cloned()).collect()
}

/// An invalid name could change the path of the API request that it is put in.
pub(crate) fn is_valid_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)) && !name.starts_with('.')
}

/// A volume of `secret`, named after `prefix`, and its mount in `/etc/fluid/secrets`.
pub fn secret_volume(prefix: &str, secret: &str) -> (Volume, VolumeMount) {
    // A Secret's name may be longer than a volume's, and have dots.
    let fits = prefix.len() + secret.len() <= 63 && !secret.contains('.');
    let name = format!("{prefix}{}", if fits { secret.into() } else { digest(secret) });
    let source = SecretVolumeSource { secret_name: Some(secret.into()), ..SecretVolumeSource::default() };
    let mount = VolumeMount {
        name: name.clone(),
        mount_path: format!("{SECRETS_DIR}/{secret}"),
        read_only: Some(true),
        ..VolumeMount::default()
    };
    (Volume { name, secret: Some(source), ..Volume::default() }, mount)
}

#[cfg(test)]
mod tests {
    use forebay_controller::MockReader;
    use serde_json::json;

    use super::*;
    use crate::fixtures::binding;

    #[tokio::test]
    async fn a_missing_secret_or_key_names_the_field() {
        let mut reader = MockReader::new();
        reader.expect_json().returning(|_, _, name| Ok((name == "keys").then(|| json!({"data": {"id": ""}}))));
        for (name, key, expected) in [
            ("keys", "id", None),
            ("keys", "pass", Some(r#"Secret keys has no key "pass"; add it, or use one of ["id"]"#)),
            ("lost", "id", Some(r#"Secret "lost" does not exist in namespace lab; create it"#)),
            ("../keys", "id", Some(r#"Secret "../keys" does not exist in namespace lab; create it"#)),
        ] {
            let option = json!({"name": "a", "valueFrom": {"secretKeyRef": {"name": name, "key": key}}});
            let outcome = binding(json!({"sharedEncryptOptions": [option]})).unwrap().require_secrets(&reader).await;
            let field = "Dataset lab/pics: spec.sharedEncryptOptions[0].valueFrom.secretKeyRef";
            assert_eq!(
                outcome.err().map(|error| error.to_string()),
                expected.map(|problem| format!("{field}: {problem}"))
            );
        }
    }

    #[test]
    fn any_secret_gets_a_valid_volume_name() {
        assert_eq!(secret_volume("conf-", "keys").0.name, "conf-keys");
        assert_eq!(secret_volume("conf-", "s3.keys").0.name, format!("conf-{}", digest("s3.keys")));
        assert_eq!(secret_volume("conf-", &"k".repeat(200)).0.name.len(), 21);
    }
}
