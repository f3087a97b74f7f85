//! Secrets reach pods as files. The operator keeps only the names of their keys, and hashes of the values.

use std::collections::BTreeSet;

use forebay_api::dataset::SecretKeyRef;
use k8s_openapi::api::core::v1::{Secret, SecretVolumeSource, Volume, VolumeMount};
use kube::api::ApiResource;
use serde_json::Value;

use super::{Binding, mounts};
use crate::admin::{EngineMount, Fingerprint};
use crate::objects::digest;
use crate::{Error, Reader, Result};

/// Each Secret is a folder in here, and each key a file.
pub(super) const SECRETS_DIR: &str = "/etc/fluid/secrets";

const NOT_FOUND: &str = "SecretNotFound";

impl Binding {
    /// A volume and its mount for each Secret that the Dataset names. Volume names start with `prefix`.
    pub fn secret_volumes(&self, prefix: &str) -> Result<Vec<(Volume, VolumeMount)>> {
        let names: BTreeSet<String> = self.secret_keys()?.into_iter().map(|(_, key)| key.name).collect();
        Ok(names.iter().map(|name| secret_volume(prefix, name)).collect())
    }

    /// A hash that changes with the values in those of the Secrets' files that `is_read` picks. It is safe to show.
    ///
    /// It is empty if there are none, and until `resolve` has returned. Give it to [`super::Component::restart_on`].
    pub fn secrets_revision(&self, is_read: impl Fn(&str) -> bool) -> String {
        Fingerprint::revision(self.fingerprints.iter().filter(|(file, _)| is_read(file)).map(|(_, it)| it))
    }

    pub(super) fn note_secrets(&self, mounts: &mut [EngineMount]) {
        for mount in mounts {
            let known = mount.options.values().filter_map(|it| Some((it.clone(), self.fingerprints.get(it)?.clone())));
            mount.secrets = known.collect();
        }
    }

    pub(super) async fn require_secrets(&mut self, reader: &dyn Reader) -> Result<()> {
        for (field, wanted) in self.secret_keys()? {
            let user = format!("Dataset {}/{}: {field}", self.namespace, self.name);
            let (name, key) = (&wanted.name, &wanted.key);
            let secret = read(reader, &self.namespace, name, &user).await?;
            let keys = keys(&secret);
            if !keys.contains(key) {
                let message = format!("{user}: Secret {name} has no key {key:?}; add it, or use one of {keys:?}");
                return Err(Error::stalled(NOT_FOUND, message));
            }
            let [sha256, uid] =
                [&secret["sha256"][key], &secret["metadata"]["uid"]].map(|it| it.as_str().unwrap_or_default());
            self.fingerprints.insert(format!("{SECRETS_DIR}/{name}/{key}"), Fingerprint::new(sha256, uid));
        }
        Ok(())
    }

    pub(super) fn secret_keys(&self) -> Result<Vec<(String, SecretKeyRef)>> {
        let mut keys = mounts::shared_secrets(self)?;
        keys.extend(self.sources.iter().flat_map(|it| it.secrets.clone()));
        Ok(keys)
    }
}

/// The keys of a Secret that must exist. `user` is the object and field that name it.
pub async fn require_secret(reader: &dyn Reader, namespace: &str, name: &str, user: &str) -> Result<Vec<String>> {
    read(reader, namespace, name, user).await.map(|it| keys(&it))
}

async fn read(reader: &dyn Reader, namespace: &str, name: &str, user: &str) -> Result<Value> {
    let resource = ApiResource::erase::<Secret>(&());
    let secret = if could_be_a_name(name) { reader.json(&resource, namespace, name).await? } else { None };
    secret.ok_or_else(|| {
        Error::stalled(NOT_FOUND, format!("{user}: Secret {name:?} does not exist in namespace {namespace}; create it"))
    })
}

fn keys(secret: &Value) -> Vec<String> {
    secret["data"].as_object().into_iter().flat_map(|it| it.keys().cloned()).collect()
}

/// Other text would change the URL that it is put in.
pub(super) fn could_be_a_name(name: &str) -> bool {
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
    use serde_json::json;

    use super::*;
    use crate::MockReader;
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
            assert_eq!(outcome.err().map(|it| it.to_string()), expected.map(|it| format!("{field}: {it}")));
        }
    }

    #[test]
    fn any_secret_gets_a_valid_volume_name() {
        assert_eq!(secret_volume("conf-", "keys").0.name, "conf-keys");
        assert_eq!(secret_volume("conf-", "s3.keys").0.name, format!("conf-{}", digest("s3.keys")));
        assert_eq!(secret_volume("conf-", &"k".repeat(200)).0.name.len(), 21);
    }
}
