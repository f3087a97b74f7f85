//! One volume of settings and Secrets' values, which follows every edit of the Dataset in a running FUSE pod.
//!
//! A pod gets its Secrets straight from the kubelet, but cannot be given another Secret once it runs. So the volume
//! also has an optional Secret of the operator's. That holds a copy of the values, and exists only while a pod runs
//! that was created for other Secrets.

use std::collections::{BTreeMap, BTreeSet};

use forebay_controller::{Desired, ReadContext, Result, SecretValue, digest};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec, Secret, Volume};
use kube::ResourceExt;
use serde_json::{Value, from_value, json};

use crate::objects::workload::FUSE;
use crate::objects::{pods, workload};
use crate::validate::binding::Binding;
use crate::validate::mounts::Source;
use crate::validate::secrets::{COPY_SUFFIX, LIVE_VOLUME};

/// The chart's admission policy lets the operator write no other type of Secret.
const COPY_TYPE: &str = "forebay.io/credentials";
/// On a pod: a hash of the Secrets and keys that it gets directly.
const SECRETS: &str = "forebay.io/secrets";
/// On the copy: a hash of its values.
const VALUES: &str = "forebay.io/values";

/// A key always has the same file name, so stale settings are never used with another source's credentials.
fn file_name(secret: &str, key: &str) -> String {
    format!("secret-{}", digest(&format!("{secret}/{key}")))
}

impl Source {
    /// The file in [`Binding::live_volume`] that holds this option's value, if it comes from a Secret.
    pub fn live_secret_file(&self, option: &str) -> Option<String> {
        self.secret(option).map(|(secret, key)| file_name(secret, key))
    }
}

impl Binding {
    /// A volume with the files of the ConfigMap `NAME-suffix`, and each [`Source::live_secret_file`].
    ///
    /// Naming other Secrets outdates no FUSE pod that has it. The engine must watch its own Secrets.
    pub fn live_volume(&self, suffix: &str) -> Result<Volume> {
        // A later source wins. Each Secret is optional, since a missing one would stop all updates of the volume.
        let mut sources = vec![json!({"secret": {"name": self.secret_copy_name(), "optional": true}})];
        for (secret, keys) in self.keys_by_secret()? {
            let items: Value = keys.iter().map(|key| json!({"key": key, "path": file_name(&secret, key)})).collect();
            sources.push(json!({"secret": {"name": secret, "items": items, "optional": true}}));
        }
        sources.push(json!({"configMap": {"name": format!("{}-{suffix}", self.name)}}));
        Ok(from_value(json!({"name": LIVE_VOLUME, "projected": {"sources": sources}}))?)
    }

    fn keys_by_secret(&self) -> Result<BTreeMap<String, BTreeSet<String>>> {
        let mut secrets: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (_, key_ref) in self.secret_keys()? {
            secrets.entry(key_ref.name).or_default().insert(key_ref.key);
        }
        Ok(secrets)
    }
}

/// Gives `pod` the live volume of `fuse`, if both have one.
pub(crate) fn share(fuse: &PodTemplateSpec, pod: &mut PodSpec) {
    let live =
        fuse.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).find(|volume| volume.name == LIVE_VOLUME);
    if let Some((own, live)) = pod.volumes.iter_mut().flatten().find(|volume| volume.name == LIVE_VOLUME).zip(live) {
        own.clone_from(live);
    }
}

/// Annotates the FUSE pods with their Secrets, and adds the copy to `objects` if a pod has others.
pub(crate) fn add_secret_copy(objects: &mut Vec<Desired>, binding: &Binding, context: &ReadContext) -> Result<()> {
    let mut volumes = objects.iter().filter_map(workload::pod).flat_map(|pod| pod.volumes.iter().flatten());
    if !volumes.any(|volume| volume.name == LIVE_VOLUME) {
        return Ok(());
    }
    let secrets = binding.keys_by_secret()?;
    let current = digest(&json!(secrets).to_string());
    workload::annotate_pods(objects, SECRETS, &current);
    let pods = pods::of_component(FUSE, context)?;
    if secrets.is_empty() || pods.iter().all(|pod| pod.annotations().get(SECRETS).is_none_or(|own| *own == current)) {
        return Ok(());
    }

    let keys = secrets.iter().flat_map(|(secret, keys)| keys.iter().map(move |key| (secret, key)));
    let values: Vec<SecretValue> = keys
        .map(|(secret, key)| SecretValue { file: file_name(secret, key), secret: secret.clone(), key: key.clone() })
        .collect();
    let mut metadata = binding.metadata(COPY_SUFFIX);
    metadata.annotations = Some([(VALUES.into(), binding.secrets_revision(|_| true))].into());
    let data = values.iter().map(|value| (value.file.clone(), ByteString::default())).collect();
    let copy = Secret { metadata, data: Some(data), type_: Some(COPY_TYPE.into()), ..Secret::default() };
    objects.push(Desired::new(&copy)?.with_secret_values(values));
    Ok(())
}
